// Stages the scales that the instruction applies. Each row gets one byte for each block that the instruction scales, so
// a coarser scale is repeated. Scales beyond the tensor or the group are 0, since padding may hold NaN.
#include <numeric>

#include "lowering/schedule/matmul/loaders/loader.h"
#include "lowering/schedule/matmul/loaders/operand_tiler.h"
#include "lowering/schedule/matmul/loaders/scales.h"

namespace warpsmith::matmul {
namespace {

using fuse::Storage;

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

  Values load(Value k) {
    auto columns = [&](Value (WordReader::*loadColumn)(Value)) {
      Values words;
      for (int64_t ahead = 0; ahead < c_->plan.tileK; ahead += span_)
        words.push_back(c_->laidOut((this->*loadColumn)(b_->add(k, ahead)), layout_));
      return words;
    };
    auto byWords = [&] { return columns(&WordReader::loadWord); };
    auto byBytes = [&] { return columns(&WordReader::gatherWord); };
    const fuse::Port& port = *operand_->scales;
    const bool endsInsideWord =
        port.storage() == Storage::Strided && fuse::shapeOf(port.type).back() % kScalesInWord != 0;
    if (operand_->blockK != depth_ || endsInsideWord) return byBytes();
    if (port.storage() == Storage::PackedI32) return byWords();
    return branch(*b_, b_->equal(wordFault(c_->host, port, kScalesInWord), 0), byWords, byBytes);
  }

 private:
  /// The scale of each row that covers `k`.
  Window at(Value k) {
    const Plan& plan = c_->plan;
    Window window = rows_;
    window.subscripts.push_back(
        {.index = operand_->blockK == 0 ? Value() : c_->i64(b_->divUnsigned(k, operand_->blockK))});
    if (plan.steps * plan.splitK * plan.tileK != c_->problem.k)
      window.mask = b_->both(window.mask, b_->less(k, c_->problem.k));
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

/// Whether the operand has a stage's scales just as its buffer does, for a tile that starts with a block of them.
bool liesAsStaged(const Context& c, const Operand& operand, Value buffer) {
  const auto type = cast<tile::BufferType>(buffer.getType());
  return type.getArrangement() == tile::Arrangement::ScaleBlocks && type.rows() == tile::kScaleBlockRows &&
         operand.scales->storage() == Storage::Swizzled128x4 && operand.blockRows == 1 && !c.overrunsK() &&
         operand.blockK == c.plan.atom.getScaleDepth() && c.plan.tileK % (kScalesInWord * operand.blockK) == 0;
}

/// One tile's rows of an operand whose scales are an input.
struct ScaledRows {
  const Operand* operand;
  Value first, live, buffer;
};

Values loadWords(const Context& c, const WorkItem& item, const ScaledRows& rows, Value k) {
  const int64_t count = cast<tile::BufferType>(rows.buffer.getType()).rows();
  return WordReader(c, *rows.operand, item.group, rows.first, rows.live, count).load(k);
}

void writeWords(const Context& c, ValueRange columns, Value buffer) {
  for (auto [column, words] : llvm::enumerate(columns))
    tile::WriteOp::create(c.b, words, buffer, ArrayRef<int64_t>{0, static_cast<int64_t>(column)});
}

/// By one cp.async.bulk, where the tile is whole and aligned.
void copyBlocks(const Context& c, const WorkItem& item, const ScaledRows& rows, Value k) {
  fuse::Builder& b = c.b;
  const fuse::Port& port = *rows.operand->scales;
  Window corner;
  if (fuse::rankOf(port.value) == 3) corner.subscripts.push_back({.index = c.i64(item.group)});
  corner.subscripts.append({{.index = c.i64(rows.first)}, {.index = c.i64(b.divUnsigned(k, rows.operand->blockK))}});
  const Value address =
      b.add(c.host.address(port), TensorAccess(c.host, TensorAccess::Strides::Any).packedScaleOffsets(b, port, corner));
  const Value fault =
      b.bitOr(c.i64(b.remUnsigned(rows.first, tile::kScaleBlockRows)), b.bitAnd(address, kTmaAlignment - 1));
  emitIf(
      b, b.both(b.equal(fault, 0), b.lessEqual(tile::kScaleBlockRows, rows.live)),
      [&] { tile::CopyOp::create(b, address, rows.buffer); },
      [&] { writeWords(c, loadWords(c, item, rows, k), rows.buffer); });
}

void stageScaleWords(const Context& c, const WorkItem& item, Value k, const Stage& stage, OperandTiler* ofTokens) {
  fuse::Builder& b = c.b;
  // All loads start before the first is stored.
  SmallVector<std::pair<Value, Values>> loaded;
  const auto load = [&](const ScaledRows& rows) {
    if (liesAsStaged(c, *rows.operand, rows.buffer)) return copyBlocks(c, item, rows, k);
    loaded.emplace_back(rows.buffer, loadWords(c, item, rows, k));
  };
  const Operand& tokens = c.problem.tokens;
  const Operand& weights = c.problem.weights;
  if (tokens.scales) load({&tokens, item.row, item.rows, stage.tokenScales});
  const int64_t width = c.problem.bandWidth();
  const Value live = width % c.plan.weights() == 0 ? b.i32(c.plan.weights()) : b.sub(width, item.column);
  for (auto [band, buffer] : llvm::enumerate(stage.weightScales)) {
    const Value first = b.add(item.column, band * width);
    if (weights.scales) {
      load({&weights, first, live, buffer});
      continue;
    }
    const Value ahead = b.iota({c.plan.weights()}, 0, b.getI32Type());
    OperandTiler tiler(c, weights, item.group, weights.scaleRow(b, b.add(ahead, first)), b.less(ahead, live));
    writeComputedScales(c, weights, tiler, k, buffer);
  }
  if (ofTokens) writeComputedScales(c, tokens, *ofTokens, k, stage.tokenScales);
  for (const auto& [buffer, columns] : loaded) writeWords(c, columns, buffer);
}

int64_t wordsInRow(const Plan& plan) {
  return llvm::divideCeilSigned(plan.tileK, kScalesInWord * plan.atom.getScaleDepth());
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

  [[nodiscard]] int64_t registers(const Problem& /*problem*/, const Plan& plan) const override {
    return std::max<int64_t>(56, registersForScales((plan.tileM + plan.tileN) * wordsInRow(plan)));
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
