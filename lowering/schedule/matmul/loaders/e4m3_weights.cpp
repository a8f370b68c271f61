#include "lowering/schedule/matmul/loaders/e4m3_weights.h"

#include "lowering/schedule/matmul/loaders/scales.h"
#include "lowering/schedule/matmul/repair_flags.h"

namespace warpsmith::matmul {
namespace {

using fuse::Combiner;
using tile::Axis;
using tile::kLanes;
using tile::RebiasOp;

/// One warp takes each row.
constexpr int64_t kRows = 8;
/// A lane loads two words of codes at a time, so that a warp stores whole lines; and has up to so many loads under way.
constexpr int64_t kWordsInChunk = 2, kChunk = 16, kMostChunksALane = 8;
/// A row's scale is applied last. It is a normal number, and at most 1, so that no total underflows before its result.
constexpr int64_t kLeastTopByte = 7, kMostTopByte = 133;
/// With larger scales of tokens, a total could overflow where its result does not.
constexpr double kLargestTokenScale = 0x1p72;

class Requantiser {
 public:
  explicit Requantiser(const Context& context)
      : c_(&context),
        b_(&context.b),
        chunks_(chunksAtOnce(context.problem.k)),
        ofRows_(ofLanes(1).keep(0)),
        ofChunks_(ofLanes(chunks_)) {}

  void run() {
    fuse::Builder& b = *b_;
    const int64_t strips = llvm::divideCeilSigned(c_->problem.n, kRows);
    // Backwards, since the product starts with the first rows, and L2 keeps those that were written last.
    const Values end = loopWhile(
        b, {b.sub(strips - 1, blockIndex(b)), haveLargeTokenScales()},
        [&](ValueRange now) { return b.lessEqual(0, now[0]); },
        [&](ValueRange now) {
          return Values{b.sub(now[0], kFlagCount), requantiseRows(b.mul(now[0], kRows), now[1])};
        });
    storeFlag(*c_, extremeOf(b, Combiner::Max, end[1]), Value());
  }

 private:
  /// The fewest that take a row in as few turns as the most would.
  static int64_t chunksAtOnce(int64_t k) {
    const int64_t ofLane = llvm::divideCeilSigned(k, kLanes * kChunk);
    return kLanes * llvm::divideCeilSigned(ofLane, llvm::divideCeilSigned(ofLane, kMostChunksALane));
  }

  /// Rows by so many columns, which go round a warp's lanes.
  static tile::Layout ofLanes(int64_t columns) {
    return tile::Layout({{Axis::Lane, kLanes, 1},
                         {Axis::Register, llvm::divideCeilSigned(columns, kLanes), 1},
                         {Axis::Warp, kRows, 0}});
  }

  Value zeros(int64_t columns) {
    return c_->laidOut(b_->as(0, RankedTensorType::get({kRows, columns}, b_->getI32Type())), ofLanes(columns));
  }

  /// The scales of `kRows` rows of an operand, for so many places along k that are `step` apart.
  Value loadScales(const Operand& operand, Value row, Value exist, Value k, int64_t count, int64_t step) {
    fuse::Builder& b = *b_;
    const Value starts = b.add(b.mul(b.iota({kRows, count}, 1, b.getI32Type()), step), k);
    const Subscript block =
        operand.blockK == 0 ? Subscript() : Subscript{.index = c_->i64(b.divUnsigned(starts, operand.blockK))};
    const Window window{{kRows, count}, {{0, c_->i64(row)}, block}, b.both(b.less(starts, c_->problem.k), exist)};
    return inLayout(b, TensorAccess(c_->host, TensorAccess::Strides::Any).load(b, *operand.scales, window),
                    ofLanes(count));
  }

  Value rowsBelow(Value row, fuse::Operand end) {
    return b_->less(b_->add(b_->iota({kRows}, 0, b_->getI32Type()), row), end);
  }

  /// Carries one tile through the pieces of a row that are `length` long.
  Value alongK(int64_t length, Value carried, function_ref<Value(Value k, Value carried)> body) {
    return rolledLoop(*b_, llvm::divideCeilSigned(c_->problem.k, length), carried,
                      [&](Value piece, ValueRange now) {
                        return Values{c_->laidOut(body(b_->mul(piece, length), hideLayout(*b_, now[0])),
                                                  tile::layoutOf(carried))};
                      })
        .front();
  }

  /// Faults are a tile with a column for each lane, in which anything but 0 calls for a repair.
  Value addFaults(Value faults, Value are) {
    fuse::Builder& b = *b_;
    const int64_t columns = fuse::shapeOf(are).back();
    for (int64_t first = 0; first < columns; first += kLanes)
      faults = b.bitOr(faults, b.convert(b.slice(are, first, kLanes), b.getI32Type()));
    return faults;
  }

  Value haveLargeTokenScales() {
    fuse::Builder& b = *b_;
    const Operand& tokens = c_->problem.tokens;
    const int64_t step = tokens.blockK == 0 ? c_->problem.k : tokens.blockK;
    return loopWhile(
        b, {b.mul(blockIndex(b), kRows), zeros(kLanes)}, [&](ValueRange now) { return b.less(now[0], c_->rowCount()); },
        [&](ValueRange now) {
          return Values{b.add(now[0], kFlagCount * kRows), alongK(kLanes * step, now[1], [&](Value k, Value faults) {
                          const Value scales =
                              loadScales(tokens, now[0], rowsBelow(now[0], c_->rowCount()), k, kLanes, step);
                          return addFaults(faults, b.less(kLargestTokenScale, b.abs(scales)));
                        })};
        })[1];
  }

  /// Of each row, the scale byte that gets e4m3's largest exponents.
  Value topBytes(Value row, Value exist) {
    fuse::Builder& b = *b_;
    const Operand& weights = c_->problem.weights;
    const int64_t blocks =
        kLanes * std::min(llvm::divideCeilSigned(c_->problem.k, kLanes * weights.blockK), kMostChunksALane);
    const Value largest = alongK(blocks * weights.blockK, zeros(blocks), [&](Value k, Value most) {
      return b.max(most, Scales{loadScales(weights, row, exist, k, blocks, weights.blockK)}.bytes(b));
    });
    return inLayout(b, b.max(b.reduce(Combiner::Max, hideLayout(b, largest)), kLeastTopByte), ofRows_);
  }

  Value requantiseRows(Value row, Value faults) {
    fuse::Builder& b = *b_;
    const Value exist = rowsBelow(row, c_->problem.n);
    const Value top = topBytes(row, exist);
    tile::StoreOp::create(b, RebiasedScales::restOf(b, top),
                          b.add(c_->host.address(*c_->problem.requantisedWeights->scales), b.mul(c_->i64(row), 4)),
                          ValueRange(), ArrayRef<int64_t>{4}, Value(), exist);
    return alongK(chunks_ * kChunk, faults,
                  [&](Value k, Value before) { return addFaults(before, requantiseChunks(row, exist, k, top)); });
  }

  /// Returns for each chunk whether it calls for a repair.
  Value requantiseChunks(Value row, Value rowsExist, Value k, Value top) {
    fuse::Builder& b = *b_;
    const Problem& problem = c_->problem;
    const Value starts = b.add(b.mul(b.iota({kRows, chunks_}, 1, b.getI32Type()), kChunk), k);
    const Value exist = b.both(b.less(starts, problem.k), rowsExist);
    const auto spread = [&](Value ofChunks, int64_t parts) {
      return c_->laidOut(b.broadcast(ofChunks, {kRows, chunks_, parts}, {0, 1}), withParts(ofChunks_, parts));
    };
    const auto typeOf = [&](int64_t parts, Type element) {
      return tile::withLayout(RankedTensorType::get({kRows, chunks_, parts}, element), withParts(ofChunks_, parts));
    };

    const Value rowBytes = c_->host.strideBytes(*problem.weights.codes, 0);
    const Value from = b.add(c_->host.address(*problem.weights.codes),
                             b.add(b.mul(c_->i64(row), rowBytes), c_->i64(b.divUnsigned(k, 2))));
    const Value words = tile::LoadOp::create(b, typeOf(kWordsInChunk, b.getI32Type()), from, rowBytes,
                                             ArrayRef<int64_t>{ShapedType::kDynamic, kChunk / 2, 4}, Value(),
                                             spread(exist, kWordsInChunk), /*alignment=*/kChunk / 2);
    const Value bytes = Scales{loadScales(problem.weights, row, rowsExist, k, chunks_, kChunk)}.bytes(b);
    const Value fields = b.add(b.sub(bytes, top), RebiasOp::kLargestField);

    const Operand& wide = *problem.requantisedWeights;
    const Value codes = tile::UnpackOp::create(b, typeOf(kChunk, problem.weights.codeType()), words);
    const Value tables = spread(RebiasedScales::tablesOf(b, b.max(fields, 1), b.i32(0)), kChunk);
    const Value to = b.add(c_->host.address(*wide.codes), b.add(b.mul(c_->i64(row), problem.k), c_->i64(k)));
    tile::StoreOp::create(b, RebiasOp::create(b, typeOf(kChunk, wide.codeType()), codes, tables), to, ValueRange(),
                          ArrayRef<int64_t>{problem.k, kChunk, 1}, Value(), spread(exist, kChunk),
                          /*alignment=*/kChunk);

    // Zeros are exact under any scale, and checkpoints give them the least.
    const Value magnitudes = b.reduce(Combiner::Max, b.bitAnd(hideLayout(b, words), 0x77777777));
    return b.bitOr(b.both(b.less(fields, 1), b.notEqual(magnitudes, 0)), b.less(kMostTopByte, bytes));
  }

  const Context* c_;
  fuse::Builder* b_;
  int64_t chunks_;
  tile::Layout ofRows_, ofChunks_;
};

}  // namespace

std::optional<Operand> findRequantisedWeights(ProgramBuilder& host, const Problem& problem) {
  if (!problem.canRebiasWeights() || problem.grouping || !problem.tokens.isPlain() || problem.interleavesBands ||
      !problem.aliasesAcrossTiles.empty() || !problem.target.hasAtom(tile::WgmmaAttr::getMnemonic()))
    return std::nullopt;
  const Value address = host.add(flagsInWorkspace(host), kFlagCount);
  const fuse::Port& codes = host.addScratch(
      "requantised codes", RankedTensorType::get({problem.n, problem.k}, problem.weights.decodedType), address);
  const fuse::Port& scales =
      host.addScratch("requantised scales", RankedTensorType::get({problem.n, 1}, host.getF32Type()),
                      host.add(address, problem.n * problem.k));
  return Operand{.name = problem.weights.name,
                 .codeValue = codes.value,
                 .scaleValue = scales.value,
                 .codes = &codes,
                 .scales = &scales};
}

int64_t requantisedBytes(const Problem& problem) { return problem.n * (problem.k + 4); }

LogicalResult addRequantisingLaunch(ProgramBuilder& host, const Problem& problem, const Plan& plan) {
  return host.addLaunch({.grid = {host.i64(kFlagCount)}, .threads = kRows * kLanes}, [&](fuse::Builder& b) {
    tile::WaitForPredecessorOp::create(b);
    tile::StartSuccessorOp::create(b);
    const Context context{host, problem, plan, b, {flagsInWorkspace(host)}};
    Requantiser(context).run();
    return success();
  });
}

}  // namespace warpsmith::matmul
