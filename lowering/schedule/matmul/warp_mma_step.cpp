// One stage of the product by the block-scaled mma.sync. The warps of a team share out the M side and each takes all of
// the N side, so any multiple of 8 columns suits any team.
#include "lowering/schedule/matmul/warp_mma.h"

namespace warpsmith::matmul {
namespace {

using tile::kHalfFragmentWords;
using tile::MmaSide;

constexpr int64_t kWordBits = 32;
constexpr int64_t kUnitScales = 0x7F7F;

/// Gives each of the four codes at the low end of a word its own byte, in the bits where the instruction wants it.
Value spreadCodes(fuse::Builder& b, Value packed, int64_t bits) {
  auto separate = [&](Value x, int64_t fieldBits, int64_t distance, int64_t eachField) {
    const int64_t low = ((int64_t{1} << fieldBits) - 1) * eachField;
    return b.bitOr(b.bitAnd(x, low), b.bitAnd(b.shiftLeft(x, distance - fieldBits), low << distance));
  };
  return b.shiftLeft(separate(separate(packed, 2 * bits, 16, 1), bits, 8, 0x10001), 6 - bits);
}

/// Reads one side's operands from its buffers, each once.
class OperandReader {
 public:
  /// `scales` is null if the instruction does not apply them.
  OperandReader(const Context& context, MmaSide side, Type code, Value codes, Value scales)
      : c_(&context),
        format_(warpMmaFormat(context.problem)),
        side_(side),
        rows_(side == MmaSide::A ? context.plan.passM() : context.plan.passN),
        code_(code),
        codes_(codes),
        scales_(scales) {}

  [[nodiscard]] Type code() const { return code_; }

  Value codes(int64_t row, int64_t k) {
    Value& fragment = fragments_[{row, k}];
    if (fragment) return fragment;
    const int64_t word = wordsOfCodes(code_, k);
    if (format_.takesNibbles() || fuse::elementBits(code_) == 8)
      return fragment = tile::ReadOp::create(c_->b, fragmentType(2), codes_, ArrayRef<int64_t>{row, word});

    const Values halves = {unpackHalf(row, word), unpackHalf(row, word + wordsOfCodes(code_, format_.depth() / 2))};
    // The registers of A come half by half, and those of B in pairs from both halves.
    const int64_t inHalf = side_ == MmaSide::A ? 1 : rows_ / 8;
    SmallVector<int64_t> order;
    for (int64_t i = 0; i < inHalf; ++i) order.append({i, inHalf + i});
    return fragment = tile::ReinterpretOp::create(c_->b, fragmentType(2), halves, order);
  }

  Value scales(int64_t row, int64_t k) {
    fuse::Builder& b = c_->b;
    const Type type = tile::withLayout(RankedTensorType::get({rows_}, b.getI32Type()), layout(2).keep(0));
    if (!scales_) return b.as(kUnitScales, type);
    const int64_t byte = k / format_.scaleDepth();
    Value& word = scaleWords_[{row, byte / kScalesInWord}];
    if (!word) word = tile::ReadOp::create(b, type, scales_, ArrayRef<int64_t>{row, byte / kScalesInWord});
    if (format_.scaleCount() == kScalesInWord) return word;
    return b.bitAnd(b.shiftRightUnsigned(word, byte % kScalesInWord * 8), llvm::maxUIntN(8 * format_.scaleCount()));
  }

 private:
  [[nodiscard]] tile::Layout layout(int64_t halves) const {
    return tile::fragmentLayout(side_, c_->plan.warpgroups * tile::kWarpgroupWarps, rows_, halves);
  }

  [[nodiscard]] Type fragmentType(int64_t halves) const {
    return tile::withLayout(RankedTensorType::get({rows_, halves * kHalfFragmentWords}, c_->b.getI32Type()),
                            layout(halves));
  }

  /// All lanes of a quad read the same 16 packed codes, and each keeps its own 4.
  Value unpackHalf(int64_t row, int64_t firstWord) {
    fuse::Builder& b = c_->b;
    const int64_t bits = fuse::elementBits(code_);
    auto read = [&](int64_t i) -> Value {
      return tile::ReadOp::create(b, fragmentType(1), codes_,
                                  ArrayRef<int64_t>{row, (firstWord + i) * kHalfFragmentWords},
                                  ArrayRef<int64_t>{1, kHalfFragmentWords});
    };
    const Value start = c_->laidOut(b.mul(b.iota({rows_, kHalfFragmentWords}, 1, b.getI32Type()), 4 * bits), layout(1));
    const Values words = llvm::map_to_vector(llvm::seq(wordsOfCodes(code_, format_.depth() / 2)), read);
    auto wordAt = [&](Value bit) {
      Value chosen = words.front();
      for (int64_t i = 1; i < std::ssize(words); ++i) chosen = b.select(b.less(bit, i * kWordBits), chosen, words[i]);
      return chosen;
    };
    const Value shift = b.remUnsigned(start, kWordBits);
    if (kWordBits % bits == 0) return spreadCodes(b, b.shiftRightUnsigned(wordAt(start), shift), bits);
    auto wide = [&](Value x) { return b.zeroExtend(x, b.getI64Type()); };
    const Value pair = b.bitOr(wide(wordAt(start)), b.shiftLeft(wide(wordAt(b.add(start, kWordBits))), kWordBits));
    return spreadCodes(b, b.convert(b.shiftRightUnsigned(pair, wide(shift)), b.getI32Type()), bits);
  }

  const Context* c_;
  tile::WarpMmaFormat format_;
  MmaSide side_;
  int64_t rows_;
  Type code_;
  Value codes_, scales_;
  DenseMap<std::pair<int64_t, int64_t>, Value> fragments_, scaleWords_;
};

class Step {
 public:
  Step(const Context& c, const Stage& stage)
      : c_(&c),
        stage_(&stage),
        inInstruction_(scalesInInstruction(c.problem)),
        tokens_(c, c.plan.swapped ? MmaSide::B : MmaSide::A, c.problem.tokens.codeType(), stage.tokens,
                inInstruction_ ? stage.tokenScales : Value()) {
    for (auto [band, codes] : llvm::enumerate(stage.weights))
      weights_.emplace_back(c, c.plan.swapped ? MmaSide::A : MmaSide::B, c.problem.weights.codeType(), codes,
                            inInstruction_ ? stage.weightScales[band] : Value());
  }

  void addTo(MutableArrayRef<Value> totals) {
    const SmallVector<Pass> passes = passesOf(c_->plan);
    // Passes that share a fragment of the N side run together, so that it need not be kept.
    SmallVector<size_t> order = llvm::to_vector(llvm::seq(passes.size()));
    auto place = [&](size_t i) { return std::tuple(c_->plan.swapped ? 0 : passes[i].band, passes[i].n, i); };
    llvm::sort(order, [&](size_t i, size_t j) { return place(i) < place(j); });

    const int64_t depth = inInstruction_ ? warpMmaFormat(c_->problem).depth() : sumDepth();
    for (int64_t k = 0; k < c_->plan.tileK; k += depth)
      for (const size_t i : order)
        totals[i] = inInstruction_ ? multiply(passes[i], k, totals[i]) : promote(passes[i], k, totals[i]);
  }

 private:
  [[nodiscard]] int64_t sumDepth() const { return std::min(c_->problem.sumDepth(), c_->plan.tileK); }

  Value multiply(const Pass& pass, int64_t k, Value addend) {
    OperandReader& a = c_->plan.swapped ? weights_[pass.band] : tokens_;
    OperandReader& b = c_->plan.swapped ? tokens_ : weights_[pass.band];
    const Values operands = {a.codes(pass.m, k), a.scales(pass.m, k), b.codes(pass.n, k), b.scales(pass.n, k)};
    return tile::WarpMmaOp::create(c_->b, addend.getType(), operands[0], operands[1], operands[2], operands[3], addend,
                                   a.code(), b.code(), warpMmaFormat(c_->problem).scale);
  }

  Value promote(const Pass& pass, int64_t first, Value total) {
    const Context& c = *c_;
    Value sum = c.b.as(0.0, passType(c));
    for (int64_t k = first; k < first + sumDepth(); k += warpMmaFormat(c.problem).depth()) sum = multiply(pass, k, sum);
    const int64_t tokenSide = c.plan.swapped ? 1 : 0;
    Value scale = readScales(c, stage_->tokenScales, ScaleGrid::ofTokens(c.problem, c.plan), tokenSide, pass, first);
    if (!stage_->weightScales.empty())
      scale = c.b.mul(scale, readScales(c, stage_->weightScales[pass.band], ScaleGrid::ofWeights(c.problem, c.plan),
                                        1 - tokenSide, pass, first));
    return tile::PinOp::create(c.b, total.getType(), c.b.fma(sum, scale, total));
  }

  const Context* c_;
  const Stage* stage_;
  bool inInstruction_;
  OperandReader tokens_;
  SmallVector<OperandReader, 2> weights_;
};

}  // namespace

void warpMmaStep(const Context& c, const Stage& stage, MutableArrayRef<Value> totals, function_ref<void()> release) {
  Step(c, stage).addTo(totals);
  release();
}

}  // namespace warpsmith::matmul
