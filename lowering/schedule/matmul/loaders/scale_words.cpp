// Stages the scales that the instruction applies. Each row gets one byte for each block that the instruction scales, so
// a coarser scale is repeated. Scales beyond the tensor or the group are 0, since padding may hold NaN.
#include <numeric>

#include "lowering/schedule/matmul/loaders/loader.h"
#include "lowering/schedule/matmul/loaders/operand_tiler.h"
#include "lowering/schedule/matmul/loaders/scale_blocks.h"
#include "lowering/schedule/matmul/loaders/scales.h"

namespace warpsmith::matmul {
namespace {

using fuse::Storage;

/// What a producer needs besides the words of a stage.
constexpr int64_t kSpareRegisters = 48;
constexpr int64_t kCopyingRegisters = 64;

int64_t wordsInRow(const Plan& plan) {
  return llvm::divideCeilSigned(plan.tileK, kScalesInWord * plan.atom.getScaleDepth());
}

/// Loads the scales of one operand's tile: a vector of words, one a row, for each column of its buffer.
class WordReader {
 public:
  /// `first` is the tile's first row in the operand, and `live` how many of its `rows` exist.
  WordReader(const Context& context, const Operand& operand, Value group, Value first, Value live, int64_t rows)
      : c_(&context),
        b_(&context.b),
        operand_(&operand),
        access_(context.host, TensorAccess::Strides::Any),
        depth_(context.plan.atom.getScaleDepth()),
        span_(std::min(kScalesInWord * depth_, context.plan.tileK)),
        layout_(tile::laneLayout(rows)) {
    const Value place = b_->iota({rows}, 0, b_->getI32Type());
    rows_ = {.shape = {rows}, .mask = b_->less(place, live)};
    if (fuse::rankOf(operand.scaleValue) == 3) rows_.subscripts.push_back({.index = context.i64(group)});
    rows_.subscripts.push_back(operand.blockRows == 1
                                   ? Subscript{0, context.i64(first)}
                                   : Subscript{.index = context.i64(operand.scaleRow(*b_, b_->add(place, first)))});
  }

  /// Whole words need `hasScaleWords`, and to be aligned.
  Value load(Value k, Value column, bool byWords) {
    const Value at = b_->add(k, b_->mul(column, span_));
    return c_->laidOut(byWords ? loadWord(at) : gatherWord(at), layout_);
  }

 private:
  /// The scale of each row that covers `k`.
  Window at(Value k) {
    Window window = rows_;
    window.subscripts.push_back(
        {.index = operand_->blockK == 0 ? Value() : c_->i64(b_->divUnsigned(k, operand_->blockK))});
    if (c_->overrunsK()) window.mask = b_->both(window.mask, b_->less(k, c_->problem.k));
    return window;
  }

  Value loadWord(Value k) {
    fuse::Builder& b = *b_;
    const int64_t wordDepth = kScalesInWord * depth_;
    const Value start = span_ == wordDepth ? k : b.bitAnd(k, -wordDepth);
    Value word = access_.loadWords(b, *operand_->scales, at(start));
    if (const int64_t inLastWord = c_->problem.k % wordDepth / depth_; inLastWord != 0) {
      const Value isLast = b.less(c_->problem.k - wordDepth, start);
      word = b.bitAnd(word, b.select(isLast, b.i32(llvm::maxIntN(8 * inLastWord + 1)), -1));
    }
    return span_ == wordDepth ? word : b.shiftRightUnsigned(word, b.mul(b.divUnsigned(b.sub(k, start), depth_), 8));
  }

  Value gatherWord(Value k) {
    fuse::Builder& b = *b_;
    const int64_t step = std::gcd(operand_->blockK, span_);
    Value word;
    for (int64_t ahead = 0; ahead < span_; ahead += step) {
      const Value scale = access_.load(b, *operand_->scales, at(b.add(k, ahead)));
      const Value byte = b.shiftLeft(b.zeroExtend(b.bitcast(scale, b.getI8Type()), b.getI32Type()), ahead / depth_ * 8);
      word = word ? b.bitOr(word, byte) : byte;
    }
    const auto repeats = static_cast<int64_t>(llvm::maxUIntN(step / depth_ * 8) / 0xFF);
    return b.mul(word, repeats);
  }

  const Context* c_;
  fuse::Builder* b_;
  const Operand* operand_;
  TensorAccess access_;
  /// The k of one byte, and of the bytes that a stage uses of one word.
  int64_t depth_, span_;
  tile::Layout layout_;
  Window rows_;
};

/// Null if they always are, or if it has none.
Value areWordsAligned(const Context& c, const Operand& operand) {
  if (!operand.scales || !hasScaleWords(c.plan, operand) || operand.scales->storage() == Storage::PackedI32) return {};
  return c.b.equal(wordFault(c.host, *operand.scales, kScalesInWord), 0);
}

Values loadWords(const Context& c, const WorkItem& item, const ScaledRows& rows, Value k, bool areAligned) {
  WordReader reader(c, *rows.operand, item.group, rows.first, rows.live,
                    cast<tile::BufferType>(rows.buffer.getType()).rows());
  return llvm::map_to_vector<6>(llvm::seq(wordsInRow(c.plan)), [&](int64_t column) {
    return reader.load(k, c.b.i32(column), areAligned && hasScaleWords(c.plan, *rows.operand));
  });
}

void writeWords(const Context& c, ValueRange columns, Value buffer) {
  for (auto [column, words] : llvm::enumerate(columns))
    tile::WriteOp::create(c.b, words, buffer, Value(), ArrayRef<int64_t>{0, static_cast<int64_t>(column)});
}

/// Each byte has a 64-bit address, and SM100's deep stages have too many for the registers. So a lane gathers one word
/// at a time.
void stageSlowly(const Context& c, const WorkItem& item, const ScaledRows& rows, Value k) {
  fuse::Builder& b = c.b;
  const int64_t all = cast<tile::BufferType>(rows.buffer.getType()).rows();
  const int64_t count = std::gcd(all, tile::kLanes);
  const int64_t columns = wordsInRow(c.plan);
  rolledLoop(b, all / count * columns, {}, [&](Value index, ValueRange /*carried*/) {
    const Value down = b.mul(b.divUnsigned(index, columns), count);
    const Value column = b.remUnsigned(index, columns);
    WordReader reader(c, *rows.operand, item.group, b.add(rows.first, down), b.sub(rows.live, down), count);
    const Value words = reader.load(k, column, /*byWords=*/false);
    for (const int64_t place : llvm::seq(columns))
      emitIf(b, b.equal(column, place),
             [&] { tile::WriteOp::create(b, words, rows.buffer, down, ArrayRef<int64_t>{0, place}); });
    return Values();
  });
}

void stageAtOnce(const Context& c, const WorkItem& item, ArrayRef<ScaledRows> inputs, Value k, bool areAligned,
                 function_ref<void()> meanwhile) {
  // All loads start before the first is stored.
  SmallVector<std::pair<Value, Values>> loaded;
  for (const ScaledRows& rows : inputs)
    if (copiesScaleBlocks(c.plan, *rows.operand))
      copyScaleBlocks(c, item.group, rows, k);
    else
      loaded.emplace_back(rows.buffer, loadWords(c, item, rows, k, areAligned));
  meanwhile();
  for (const auto& [buffer, columns] : loaded) writeWords(c, columns, buffer);
}

void stageScaleWords(const Context& c, const WorkItem& item, Value k, const Stage& stage, OperandTiler* ofTokens) {
  fuse::Builder& b = c.b;
  const Operand& tokens = c.problem.tokens;
  const Operand& weights = c.problem.weights;
  SmallVector<ScaledRows> inputs;
  if (tokens.scales) inputs.push_back({&tokens, item.row, item.rows, stage.tokenScales});
  const int64_t width = c.problem.bandWidth();
  const Value live = width % c.plan.weights() == 0 ? b.i32(c.plan.weights()) : b.sub(width, item.column);
  for (auto [band, buffer] : llvm::enumerate(stage.weightScales)) {
    const Value first = b.add(item.column, band * width);
    if (weights.scales) {
      inputs.push_back({&weights, first, live, buffer});
      continue;
    }
    const Value ahead = b.iota({c.plan.weights()}, 0, b.getI32Type());
    OperandTiler tiler(c, weights, item.group, weights.scaleRow(b, b.add(ahead, first)), b.less(ahead, live));
    writeComputedScales(c, weights, tiler, k, buffer);
  }
  const auto computeTokenScales = [&] {
    if (!ofTokens) return;
    // What it makes in one branch is not valid in the other.
    OperandTiler tiler = *ofTokens;
    writeComputedScales(c, tokens, tiler, k, stage.tokenScales);
  };
  emitIf(
      b, b.both(areWordsAligned(c, tokens), areWordsAligned(c, weights)),
      [&] { stageAtOnce(c, item, inputs, k, /*areAligned=*/true, computeTokenScales); },
      [&] {
        if (!c.plan.hasIssuer()) return stageAtOnce(c, item, inputs, k, /*areAligned=*/false, computeTokenScales);
        for (const ScaledRows& rows : inputs) stageSlowly(c, item, rows, k);
        computeTokenScales();
      });
}

class ScaleWords : public Loader {
 public:
  void addBuffers(const Problem& /*problem*/, const Plan& plan, StageTypes& stage) const override {
    const Type word = IntegerType::get(plan.atom.getContext(), 32);
    const int64_t words = wordsInRow(plan);
    const auto arrangement = plan.hasIssuer() ? tile::Arrangement::ScaleBlocks : tile::Arrangement::Rows;
    stage.tokenScales = plainBuffer(plan.tokens(), words, word).in(arrangement);
    stage.weightScales.assign(plan.bands, plainBuffer(plan.weights(), words, word).in(arrangement));
  }

  [[nodiscard]] int64_t registers(const Problem& problem, const Plan& plan) const override {
    if (copiesScaleBlocks(plan, problem.tokens) && copiesScaleBlocks(plan, problem.weights)) return kCopyingRegisters;
    const int64_t words = llvm::divideCeilSigned((plan.tileM + plan.tileN) * wordsInRow(plan), 8 * tile::kLanes) * 8;
    return kSpareRegisters + words;
  }

  [[nodiscard]] Fill startTile(const Context& c, const WorkItem& item) const override {
    return [&c, item, tiler = tilerOfTokenScales(c, item)](Value k, const Stage& stage) {
      stageScaleWords(c, item, k, stage, tiler.get());
    };
  }
};

}  // namespace

const Loader& scaleWords() { return instanceOf<ScaleWords>(); }

}  // namespace warpsmith::matmul
