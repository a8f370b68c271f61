#include "lowering/schedule/matmul/dequantiser.h"

#include <cmath>

#include "dialects/tile/pipeline_ops.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"

namespace warpsmith::matmul {
namespace {

using fuse::shapeOf;

/// A factor that changes more often takes more room than the codes.
constexpr int64_t kShortestBlock = 16;

/// A dimension's coordinate is that along `axis` of the weights over `stride`, modulo its size unless it is outermost.
struct Digit {
  int64_t axis, stride, size;
  bool isOutermost;

  bool operator==(const Digit&) const = default;
};
using Digits = SmallVector<Digit, 5>;

/// Those of `shape`, which has the same elements in the same order. Nothing if a dimension would mix two axes.
std::optional<Digits> reshaped(Digits from, ArrayRef<int64_t> shape) {
  llvm::erase_if(from, [](const Digit& digit) { return digit.size == 1; });
  Digits to;
  for (const int64_t size : llvm::reverse(shape)) {
    if (size == 1) {
      to.push_back({-1, 1, 1, true});
      continue;
    }
    Digit own = from.pop_back_val();
    while (own.size % size != 0) {
      if (from.empty() || from.back().axis != own.axis || from.back().stride != own.stride * own.size) return {};
      own.size *= from.back().size;
      own.isOutermost = from.pop_back_val().isOutermost;
    }
    if (own.size > size) from.push_back({own.axis, own.stride * size, own.size / size, own.isOutermost});
    to.push_back({own.axis, own.stride, size, own.isOutermost && own.size == size});
  }
  std::ranges::reverse(to);
  return to;
}

bool isView(Operation* op) { return isa<fuse::ReshapeOp, fuse::BroadcastOp, fuse::SliceOp>(op); }

std::optional<Digits> digitsOfSource(Operation* view, Digits digits) {
  const ArrayRef<int64_t> shape = shapeOf(view->getOperand(0));
  if (auto broadcast = dyn_cast<fuse::BroadcastOp>(view))
    return llvm::map_to_vector<5>(broadcast.getDims(), [&](int64_t dim) { return digits[dim]; });
  auto slice = dyn_cast<fuse::SliceOp>(view);
  if (!slice) return reshaped(std::move(digits), shape);
  Digit& cut = digits[slice.getDim()];
  if (slice.getOffset() != 0 || !cut.isOutermost || cut.axis < 0) return {};
  cut.size = shape[slice.getDim()];
  return digits;
}

/// Beyond k all inputs read as zeros, of which these make nothing that is not finite.
bool keepsZerosFinite(Operation* op) {
  return isa<fuse::ConvertOp, arith::AddFOp, arith::SubFOp, arith::MulFOp, arith::NegFOp, arith::AddIOp, arith::SubIOp,
             arith::ExtUIOp, arith::ExtSIOp, arith::UIToFPOp, arith::SIToFPOp>(op);
}

class Analysis {
 public:
  Analysis(const ProgramBuilder& program, Value weights) : program_(&program), shape_(shapeOf(weights)) {
    Digits digits;
    for (const auto [axis, size] : llvm::enumerate(shape_))
      digits.push_back({static_cast<int64_t>(axis), 1, size, true});
    isUnderstood_ = visit(weights, digits) && codes_ && inputsOf_[weights].contains(codes_);
    if (isUnderstood_) collectFactors(weights);
  }

  void applyTo(Problem& problem) {
    if (!isUnderstood_) return;
    problem.weights.decodedType = problem.weights.codeType();
    problem.weights.codeValue = codes_;
    problem.weights.codes = &program_->inputPort(codes_);
    problem.factors = std::move(factors_);
  }

 private:
  bool visit(Value value, const Digits& digits) {
    if (const auto [known, isNew] = digits_.try_emplace(value, digits); !isNew) return known->second == digits;
    Operation* op = value.getDefiningOp();
    if (!op) return addInput(value, digits);
    if (APFloat real(0.0F); isa<arith::ConstantOp>(op))
      return !matchPattern(op, m_ConstantFloat(&real)) || real.isFinite();
    std::optional<Digits> below;
    if (isView(op)) below = digitsOfSource(op, digits);
    if (keepsZerosFinite(op)) below = digits;
    if (!below) return false;
    DenseSet<Value> inputs;
    for (const Value operand : op->getOperands()) {
      if (!visit(operand, *below)) return false;
      inputs.insert_range(inputsOf_[operand]);
    }
    inputsOf_[value] = std::move(inputs);
    return true;
  }

  bool addInput(Value input, const Digits& digits) {
    const fuse::Port& port = program_->inputPort(input);
    if (digits.size() != shape_.size() || port.isOptional()) return false;
    SmallVector<int64_t> blocks;
    for (const auto [axis, digit] : llvm::enumerate(digits)) {
      if (digit.size > 1 && (std::cmp_not_equal(digit.axis, axis) || !digit.isOutermost)) return false;
      blocks.push_back(digit.size > 1 ? digit.stride : shape_[axis]);
    }
    if (shape_.size() == 3 && blocks.front() != 1) return false;
    inputsOf_[input] = {input};
    const int64_t bits = fuse::elementBits(port.type);
    if (shapeOf(input) == shape_) {
      const bool canBeStaged = (bits == 4 || bits == 8) && port.storage() == fuse::Storage::Strided;
      return !std::exchange(codes_, input) && canBeStaged && !port.has("any_strides");
    }
    tables_[input] = {.scaleValue = input,
                      .scales = &port,
                      .blockRows = blocks.end()[-2],
                      .blockK = blocks.back() >= shape_.back() ? 0 : blocks.back()};
    return bits >= 8 && bits <= 32 && tables_[input].blockK % kShortestBlock == 0;
  }

  /// The largest values that have one table behind them, so that each is computed once a block.
  void collectFactors(Value value) {
    const DenseSet<Value> inputs = inputsOf_[value];
    if (inputs.size() == 1 && !inputs.contains(codes_)) {
      isUnderstood_ &= !fuse::isNarrowFloat(value.getType()) && fuse::elementBits(value.getType()) <= 32;
      if (llvm::none_of(factors_, [&](const WeightFactor& factor) { return factor.value == value; }))
        factors_.push_back({value, tables_.at(*inputs.begin())});
    } else if (Operation* op = value.getDefiningOp()) {
      for (const Value operand : op->getOperands()) collectFactors(operand);
    }
  }

  const ProgramBuilder* program_;
  ArrayRef<int64_t> shape_;
  bool isUnderstood_ = false;
  Value codes_;
  DenseMap<Value, Digits> digits_;
  DenseMap<Value, DenseSet<Value>> inputsOf_;
  DenseMap<Value, Operand> tables_;
  SmallVector<WeightFactor, 0> factors_;
};

Value behindViews(Value value) {
  while (value.getDefiningOp() && isView(value.getDefiningOp())) value = value.getDefiningOp()->getOperand(0);
  return value;
}

/// The folding of weights that are `number` x `scale`, if there is one.
std::optional<Folding> foldingOf(const Problem& problem, Value number, Value scale) {
  const auto factorOf = [&](Value value) -> std::optional<size_t> {
    const auto* found = llvm::find_if(
        problem.factors, [&](const WeightFactor& factor) { return behindViews(factor.value) == behindViews(value); });
    return found == problem.factors.end() ? std::nullopt : std::optional(found - problem.factors.begin());
  };
  const std::optional<size_t> factor = factorOf(scale);
  if (!factor) return {};
  Folding folding{.scale = *factor};
  if (auto difference = behindViews(number).getDefiningOp<arith::SubFOp>()) {
    number = difference.getLhs();
    const Value offset = behindViews(difference.getRhs());
    // The offset must stay exact: times the scale if it is a constant, and otherwise as a subnormal.
    if (APFloat real(0.0F);
        matchPattern(offset, m_ConstantFloat(&real)) && real.getExactLog2() >= 0 && real.getExactLog2() <= 3)
      folding.offset = std::exp2(real.getExactLog2());
    else if (folding.zeroPoint = factorOf(offset);
             !folding.zeroPoint || folding.zeroPoint == factor || !offset.getDefiningOp<arith::UIToFPOp>())
      return {};
  }
  Operation* widening = behindViews(number).getDefiningOp();
  const bool isOfCodes = isa_and_present<fuse::ConvertOp, arith::UIToFPOp>(widening) &&
                         behindViews(widening->getOperand(0)) == problem.weights.codeValue;
  return isOfCodes && fuse::elementBits(problem.weights.codeType()) == 4 ? std::optional(folding) : std::nullopt;
}

void findFolding(Problem& problem) {
  auto product = behindViews(problem.op.getB()).getDefiningOp<arith::MulFOp>();
  if (!product) return;
  problem.folding = foldingOf(problem, product.getLhs(), product.getRhs());
  if (!problem.folding) problem.folding = foldingOf(problem, product.getRhs(), product.getLhs());
  if (!problem.folding) return;
  const int64_t deficit = tile::EmbedOp::deficit(problem.weights.codeType(), problem.weights.decodedType);
  problem.factors[problem.folding->scale].foldedExponent = deficit;
  if (problem.folding->zeroPoint) problem.factors[*problem.folding->zeroPoint].foldedExponent = -deficit;
}

}  // namespace

void findDequantiser(const ProgramBuilder& program, Problem& problem) {
  if (problem.isScaled() || problem.weights.codes) return;
  Analysis(program, problem.weights.codeValue).applyTo(problem);
  if (problem.weights.decodedType) findFolding(problem);
}

Value evaluateOnTiles(fuse::Builder& b, Value value, RankedTensorType like, function_ref<Value(Value)> given) {
  if (const Value tile = given(value)) return tile;
  Operation* op = value.getDefiningOp();
  if (isView(op)) return evaluateOnTiles(b, op->getOperand(0), like, given);
  const Type type = fuse::withElement(like, getElementTypeOrSelf(value));
  if (isa<arith::ConstantOp>(op)) return b.as(b.clone(*op)->getResult(0), type);
  const SmallVector<Value> operands =
      llvm::map_to_vector(op->getOperands(), [&](Value operand) { return evaluateOnTiles(b, operand, like, given); });
  return b.create(b.getLoc(), op->getName().getIdentifier(), operands, type, op->getAttrs())->getResult(0);
}

}  // namespace warpsmith::matmul
