// Tokens for 4-bit weights that are read a word at a time. A dot product takes k in any order, so the weights stay as
// the checkpoint has them: a producer loads 8 neighbouring k into each lane, in 16 bits pairs them as tile.unpack pairs
// a word's nibbles, and stmatrix puts them where the MMA looks for that lane's k.
#include "lowering/schedule/matmul/loaders/loader.h"
#include "lowering/schedule/matmul/loaders/operand_tiler.h"

namespace warpsmith::matmul {
namespace {

using tile::Axis;

/// Each piece of a stage is one trip to L2.
constexpr double kTripClocks = 700;
constexpr int64_t kSpareRegisters = 32;

/// The rows that a producer holds at a time.
int64_t pieceRows(const Plan& plan) {
  const int64_t registers = plan.evenRegisters() >= 64 + 2 * kSpareRegisters ? 64 : 32;
  return std::gcd(plan.tokens(), std::max<int64_t>(registers * 4 / plan.tokenBytes() * tile::kLanes / plan.tileK, 8));
}

/// Each lane of a quad holds `run` neighbours, and its next registers the rest of 32 k.
tile::Layout pieceLayout(const Plan& plan, int64_t run) {
  return tile::Layout({{Axis::Register, run, 1},
                       {Axis::Lane, 4, 1},
                       {Axis::Lane, 8, 0},
                       {Axis::Register, plan.tileK / 4 / run, 1},
                       {Axis::Register, pieceRows(plan) / 8, 0}});
}

/// The rows of the tokens' input for a piece, or -1.
Value rowsOfPiece(const Context& c, const WorkItem& item, int64_t down) {
  fuse::Builder& b = c.b;
  const Operand& tokens = c.problem.tokens;
  const int64_t count = pieceRows(c.plan);
  const Value place = b.add(b.iota({count}, 0, b.getI32Type()), down);
  const Value rows = tokens.gatheredRows
                         ? OperandTiler(c, item, b.i32(down), count).tableRows(tokens.gatheredRows, *tokens.codes)
                         : b.select(b.less(place, item.rows), b.add(place, item.row), -1);
  return inLayout(b, rows, pieceLayout(c.plan, 8).keep(0));
}

Value loadPiece(const Context& c, Value group, Value rows, Value k) {
  fuse::Builder& b = c.b;
  const fuse::Port& port = *c.problem.tokens.codes;
  const SmallVector<int64_t> shape = {pieceRows(c.plan), c.plan.tileK};
  Window window{.shape = shape, .mask = b.lessEqual(0, rows)};
  if (c.overrunsK()) window.mask = b.both(window.mask, b.less(b.iota(shape, 1, b.getI32Type()), b.sub(c.problem.k, k)));
  if (fuse::rankOf(port.value) == 3) window.subscripts.push_back({.index = c.i64(group)});
  window.subscripts.append({{.index = c.i64(rows)}, {1, c.i64(k)}});
  return c.laidOut(TensorAccess(c.host, TensorAccess::Strides::Aligned).load(b, port, window), pieceLayout(c.plan, 8));
}

class PermutedTokens : public Loader {
 public:
  llvm::Error check(const Problem& problem, const Plan& plan) const override {
    if (plan.multicast == Multicast::Tokens) return refuse("multicast_a needs TMA, but the tokens are permuted");
    if (registers(problem, plan) > plan.evenRegisters())
      return refuse("permute_k needs {0} registers for a tile_k of {1}, but a thread has {2}", registers(problem, plan),
                    plan.tileK, plan.evenRegisters());
    return llvm::Error::success();
  }

  [[nodiscard]] int64_t registers(const Problem& /*problem*/, const Plan& plan) const override {
    return pieceRows(plan) * plan.tileK * plan.tokenBytes() / 4 / tile::kLanes + kSpareRegisters;
  }

  [[nodiscard]] double clocks(const Problem& /*problem*/, const Plan& plan, int64_t tokens) const override {
    const int64_t trips = llvm::divideCeilSigned(std::min(tokens, plan.tokens()), pieceRows(plan));
    return kTripClocks * static_cast<double>(trips * kLongestSum) /
           static_cast<double>(plan.tileK * plan.commonProducers());
  }

  [[nodiscard]] Fill startTile(const Context& c, const WorkItem& item) const override {
    Values pieces;
    for (int64_t down = 0; down < c.plan.tokens(); down += pieceRows(c.plan))
      pieces.push_back(rowsOfPiece(c, item, down));
    return [&c, item, pieces](Value k, const Stage& stage) {
      fuse::Builder& b = c.b;
      // No output comes from the rows beyond the group.
      for (int64_t down = 0; const Value rows : pieces) {
        emitIf(b, down == 0 ? Value() : b.less(down, item.rows), [&] {
          const Value loaded = loadPiece(c, item.group, rows, k);
          const Type words = tile::withLayout(loaded.getType(), pieceLayout(c.plan, 4 / c.plan.tokenBytes()));
          const std::array<int64_t, 1> asLoaded = {0};
          const ArrayRef<int64_t> order = c.plan.tokenBytes() == 2 ? ArrayRef<int64_t>(tile::kAcrossHalves) : asLoaded;
          tile::WriteOp::create(b, tile::ReinterpretOp::create(b, words, loaded, order), stage.tokens,
                                ArrayRef<int64_t>{down, 0});
        });
        down += pieceRows(c.plan);
      }
    };
  }
};

}  // namespace

bool canPermuteK(const Problem& problem, tile::MmaAtom atom) {
  // The tensor cores add the products of one instruction in their own way, so the order of k shows in a sum's bits.
  return atom.isAsync() && (!problem.isScaled() || problem.canRebiasWeights()) && problem.weights.decodedType &&
         fuse::elementBits(problem.weights.codeType()) == 4 && problem.tokens.codes &&
         !problem.tokens.codes->has("any_strides") && !problem.batchInvariant;
}

const Loader& permutedTokens() { return instanceOf<PermutedTokens>(); }

}  // namespace warpsmith::matmul
