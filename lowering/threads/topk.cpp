// Top-k: each thread sorts its own keys in registers, and the threads of a line then agree on the winners.
#include "lowering/threads/ranking.h"
#include "lowering/threads/rules.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace warpsmith {
namespace {

using tile::Axis;
using tile::Layout;

/// Up to this many keys, a mask compares all pairs.
constexpr int64_t kMostKeysInPairs = 32;

/// Takes one winner a round with a warp-wide maximum; the lane that had it moves its list up.
Candidates popWinners(ThreadEmitter& b, Ranking& ranking, Candidates own, size_t k) {
  const Candidate nothing{b.i32(0), own.front().tag ? b.i32(0) : Value()};
  Candidates winners;
  while (winners.size() < k) {
    Candidate winner{b.warpReduce("max.u32", own.front().key), {}};
    Value won = b.equal(own.front().key, winner.key);
    if (nothing.tag) {
      const Value offer = b.select(won, own.front().tag, 0);
      winner.tag = b.warpReduce("max.u32", offer);
      won = b.equal(own.front().tag, winner.tag);
    }
    winners.push_back(winner);
    for (size_t i = 0; i < own.size(); ++i)
      own[i] = ranking.choose(won, i + 1 < own.size() ? own[i + 1] : nothing, own[i]);
  }
  return winners;
}

Candidates winnersOfWarp(ThreadEmitter& b, Ranking& ranking, Candidates own, size_t k, bool distinct) {
  const int64_t lanes = laneBitsAlong(ranking.layout(), ranking.dim());
  const int64_t copies = laneBitsAlong(ranking.layout(), tile::Factor::kCopy);
  if (distinct && lanes != 0 && (lanes | copies) == tile::kLanes - 1)
    return popWinners(b, ranking, own, std::min<size_t>(k, own.size() << llvm::popcount<uint64_t>(lanes)));
  for (int64_t bit = 1; bit < tile::kLanes; bit *= 2)
    if ((lanes & bit) != 0)
      own = ranking.merge(own, llvm::map_to_vector(own, [&](Candidate c) { return ranking.shuffleXor(c, bit); }), k);
  return own;
}

Candidates winnersOfBlock(ThreadEmitter& b, Operation* op, Ranking& ranking, ArrayRef<Candidate> own, size_t k) {
  const bool hasTags = static_cast<bool>(own.front().tag);
  Registers words = llvm::map_to_vector(own, [](Candidate c) { return c.key; });
  if (hasTags) llvm::append_range(words, llvm::map_range(own, [](Candidate c) { return c.tag; }));
  Candidates winners;
  for (const Registers& warp : gatherAcrossWarps(b, op, ranking.layout(), ranking.dim(), words)) {
    Candidates list;
    for (size_t i = 0; i < own.size(); ++i) list.push_back({warp[i], hasTags ? warp[own.size() + i] : Value()});
    winners = ranking.merge(winners, list, k);
  }
  return winners;
}

/// The winner that a register with this offset along the last dimension holds in this thread.
Candidate ownWinner(ThreadEmitter& b, Ranking& ranking, ArrayRef<Candidate> winners, const Layout& layout,
                    int64_t offset) {
  SmallVector<int64_t> threadOffsets = {0};
  for (const tile::Digit& digit : layout.threadDigits())
    if (digit.dim == ranking.dim())
      for (size_t i = 0, count = threadOffsets.size() * (digit.size - 1); i < count; ++i)
        threadOffsets.push_back(threadOffsets[i] + digit.dimStride);
  const Value own = b.threadOffset(layout, ranking.dim());
  Candidate chosen = winners[std::min<size_t>(offset, winners.size() - 1)];
  for (const int64_t thread : llvm::drop_begin(threadOffsets))
    if (offset + thread < std::ssize(winners))
      chosen = ranking.choose(b.equal(own, thread), winners[offset + thread], chosen);
  return chosen;
}

LogicalResult emitTopK(ThreadEmitter& b, fuse::TopKOp op) {
  const bool tagged = !op.getIndices().use_empty();
  Ranking ranking(b, op.getKeys(), op.getEligible(), tagged);
  const int64_t dim = ranking.dim();
  const Layout result = tile::layoutOf(op.getValues());
  if (result.without(dim, dim + 1) != ranking.layout().without(dim, dim + 1))
    return op.emitOpError() << "needs its keys and values in layouts that differ only along the last dimension";

  const size_t k = fuse::shapeOf(op.getValues()).back();
  const Candidates local = ranking.localCandidates();
  const SmallVector<tile::Coordinates> offsets = result.registerOffsets(dim + 1);
  Registers values(offsets.size());
  Registers indices(offsets.size());
  for (auto [keyLine, resultLine] :
       llvm::zip(registerLines(ranking.layout(), dim, dim + 1), registerLines(result, dim, dim + 1))) {
    Candidates own = ranking.best(llvm::map_to_vector(keyLine, [&](int64_t i) { return local[i]; }), k);
    for (Candidate& candidate : own) candidate = ranking.placed(candidate);
    const Candidates winners = winnersOfBlock(b, op, ranking, winnersOfWarp(b, ranking, own, k, tagged), k);
    for (const int64_t i : resultLine) {
      const Candidate winner = ownWinner(b, ranking, winners, result, offsets[i][dim]);
      values[i] = ranking.valueOf(winner);
      indices[i] = ranking.indexOf(winner);
    }
  }
  b.bind(op.getValues(), values);
  b.bind(op.getIndices(), indices);
  return success();
}

/// A candidate is chosen when fewer than k beat it.
Registers chooseByRank(ThreadEmitter& b, Ranking& ranking, ArrayRef<Candidate> local, int64_t k) {
  const int64_t lanes = laneBitsAlong(ranking.layout(), ranking.dim());
  Candidates rivals;
  for (int64_t partner = 0; partner < tile::kLanes; ++partner) {
    if ((partner & ~lanes) != 0) continue;
    for (const Candidate candidate : local) {
      const Value key = partner == 0 ? candidate.key : b.shuffleXor(candidate.key, partner);
      rivals.push_back(ranking.placed({key, candidate.tag}, b.bitXor(b.team().thread, partner)));
    }
  }
  return llvm::map_to_vector(llvm::seq(local.size()), [&](size_t own) {
    Value rank = b.i32(0);
    for (size_t rival = 0; rival < rivals.size(); ++rival)
      if (rival != own) rank = b.add(rank, b.convert(ranking.beats(rivals[rival], rivals[own]), b.getI32Type()));
    return b.less(rank, k);
  });
}

/// Finds the k-th best candidate one bit at a time: the largest number that k of them reach.
Registers chooseByThreshold(ThreadEmitter& b, Operation* op, Ranking& ranking, ArrayRef<Candidate> local, int64_t k) {
  constexpr int64_t kTagBits = 16;
  const Type i64 = b.getI64Type();
  const Registers numbers = llvm::map_to_vector(local, [&](Candidate candidate) {
    candidate = ranking.placed(candidate);
    const Value key = b.zeroExtend(candidate.key, i64);
    return candidate.tag ? b.bitOr(b.shiftLeft(key, kTagBits), b.zeroExtend(candidate.tag, i64)) : key;
  });
  const int64_t bits = local.front().tag ? 32 + kTagBits : 32;
  auto tryBit = [&](OpBuilder& /*same builder*/, Location /*location*/, Value step, ValueRange known) {
    const Value trial = b.bitOr(known.front(), b.shiftLeft(1, b.sub(bits - 1, step)));
    Value count = b.i32(0);
    for (const Value number : numbers) count = b.add(count, b.convert(b.lessEqual(trial, number), b.getI32Type()));
    count =
        combineAcrossThreads(
            b, op, ranking.layout(), ranking.dim(), {count}, [&](Value x, Value y) { return b.add(x, y); }, "add.s32")
            .front();
    scf::YieldOp::create(b, b.select(b.lessEqual(k, count), trial, known.front()));
  };
  const Value zero = b.i64(0);
  const Value end = b.i64(bits);
  const Value threshold = scf::ForOp::create(b, zero, end, b.i64(1), zero, tryBit).getResult(0);
  return llvm::map_to_vector(numbers, [&](Value number) { return b.lessEqual(threshold, number); });
}

LogicalResult emitTopKMask(ThreadEmitter& b, fuse::TopKMaskOp op) {
  Ranking ranking(b, op.getKeys(), {}, /*tagged=*/true);
  const int64_t dim = ranking.dim();
  const int64_t k = op.getKAttr().getInt();
  const bool inPairs = ranking.layout().extent(dim) <= kMostKeysInPairs && ranking.layout().count(Axis::Warp, dim) == 1;
  const Candidates local = ranking.localCandidates();
  Registers result(local.size());
  for (const auto& line : registerLines(ranking.layout(), dim, dim + 1)) {
    const Candidates own = llvm::map_to_vector(line, [&](int64_t i) { return local[i]; });
    const Registers chosen = inPairs ? chooseByRank(b, ranking, own, k) : chooseByThreshold(b, op, ranking, own, k);
    for (auto [i, isChosen] : llvm::zip(line, chosen)) result[i] = isChosen;
  }
  b.bind(op, result);
  return success();
}

}  // namespace

void addTopKRules(ThreadEmitter& emitter) {
  emitter.addRule(emitTopK);
  emitter.addRule(emitTopKMask);
}

}  // namespace warpsmith
