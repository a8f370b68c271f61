#include "dialects/fuse/builder.h"

#include <cmath>

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace warpsmith::fuse {
namespace {

bool isFloat(Value value) { return isa<FloatType>(getElementTypeOrSelf(value)); }

/// The type of `x` with its last `dropped` dimensions replaced by `sizes`.
RankedTensorType withTail(Value x, int64_t dropped, ArrayRef<int64_t> sizes) {
  SmallVector<int64_t> shape(shapeOf(x).drop_back(dropped));
  llvm::append_range(shape, sizes);
  return RankedTensorType::get(shape, getElementTypeOrSelf(x));
}

}  // namespace

Operand identityOf(Combiner combiner, Type type) {
  const bool lowest = combiner == Combiner::Max;
  if (combiner == Combiner::Add) return -0.0;
  if (type.isF32()) return lowest ? -HUGE_VAL : HUGE_VAL;
  return lowest ? llvm::minIntN(32) : llvm::maxIntN(32);
}

Value Builder::as(Operand operand, Type type) {
  const Type element = getElementTypeOrSelf(type);
  Value value;
  if (const auto* given = std::get_if<Value>(&operand.held_)) {
    value = *given;
  } else {
    const auto* integer = std::get_if<int64_t>(&operand.held_);
    const double real = integer ? static_cast<double>(*integer) : std::get<double>(operand.held_);
    if (isa<FloatType>(element)) {
      value = arith::ConstantOp::create(*this, getFloatAttr(element, real));
    } else {
      const APInt bits(elementBits(element), integer ? *integer : static_cast<int64_t>(real), /*isSigned=*/true,
                       /*implicitTrunc=*/true);
      value = arith::ConstantOp::create(*this, getIntegerAttr(element, bits));
    }
  }
  if (value.getType() == type || type == element) return value;
  return BroadcastOp::create(*this, type, value, llvm::to_vector(llvm::seq(rankOf(value))));
}

SmallVector<Value, 3> Builder::unify(ArrayRef<Operand> operands, Value shaped) {
  Type element;
  for (const Operand& operand : operands)
    if (const auto* value = std::get_if<Value>(&operand.held_)) {
      element = getElementTypeOrSelf(*value);
      if (!shaped || !isa<ShapedType>(shaped.getType()) || rankOf(*value) > rankOf(shaped)) shaped = *value;
    }
  if (!element) element = std::holds_alternative<double>(operands.front().held_) ? Type(getF32Type()) : getI32Type();
  const Type type = shaped ? withElement(shaped.getType(), element) : element;
  return llvm::map_to_vector<3>(operands, [&](const Operand& operand) { return as(operand, type); });
}

template <class Op, class... Arguments>
Value Builder::make(Value first, Arguments&&... arguments) {
  // Folding a tensor op could give a dense constant, which neither a dynamic shape nor a layout can have.
  if (isa<ShapedType>(first.getType())) return Op::create(*this, std::forward<Arguments>(arguments)...);
  return createOrFold<Op>(std::forward<Arguments>(arguments)...);
}

template <class FloatOp, class IntegerOp>
Value Builder::elementwise(ArrayRef<Operand> operands) {
  const SmallVector<Value, 3> values = unify(operands);
  const Type type = values.front().getType();
  if (isFloat(values.front())) return make<FloatOp>(values.front(), TypeRange(type), ValueRange(values));
  return make<IntegerOp>(values.front(), TypeRange(type), ValueRange(values));
}

template <class FloatPredicate, class IntegerPredicate>
Value Builder::compare(FloatPredicate onFloats, IntegerPredicate onIntegers, Operand a, Operand b) {
  const SmallVector<Value, 3> values = unify({a, b});
  if (isFloat(values[0])) return make<arith::CmpFOp>(values[0], onFloats, values[0], values[1]);
  return make<arith::CmpIOp>(values[0], onIntegers, values[0], values[1]);
}

Value Builder::add(Operand a, Operand b) { return elementwise<arith::AddFOp, arith::AddIOp>({a, b}); }
Value Builder::sub(Operand a, Operand b) { return elementwise<arith::SubFOp, arith::SubIOp>({a, b}); }
Value Builder::mul(Operand a, Operand b) { return elementwise<arith::MulFOp, arith::MulIOp>({a, b}); }
Value Builder::div(Operand a, Operand b) { return elementwise<arith::DivFOp, arith::DivSIOp>({a, b}); }
Value Builder::rem(Operand a, Operand b) { return elementwise<arith::RemSIOp>({a, b}); }
Value Builder::ceilDiv(Operand a, Operand b) {
  const SmallVector<Value, 3> values = unify({a, b});
  return div(add(values[0], sub(values[1], 1)), values[1]);
}
Value Builder::divUnsigned(Operand a, Operand b) { return elementwise<arith::DivUIOp>({a, b}); }
Value Builder::remUnsigned(Operand a, Operand b) { return elementwise<arith::RemUIOp>({a, b}); }
Value Builder::max(Operand a, Operand b) { return elementwise<arith::MaxNumFOp, arith::MaxSIOp>({a, b}); }
Value Builder::min(Operand a, Operand b) { return elementwise<arith::MinNumFOp, arith::MinSIOp>({a, b}); }
Value Builder::maximum(Operand a, Operand b) { return elementwise<arith::MaximumFOp, arith::MaxSIOp>({a, b}); }
Value Builder::maxUnsigned(Operand a, Operand b) { return elementwise<arith::MaxUIOp>({a, b}); }
Value Builder::minUnsigned(Operand a, Operand b) { return elementwise<arith::MinUIOp>({a, b}); }

Value Builder::combine(Combiner combiner, Operand a, Operand b) {
  if (combiner == Combiner::Add) return add(a, b);
  return combiner == Combiner::Max ? maximum(a, b) : elementwise<arith::MinimumFOp, arith::MinSIOp>({a, b});
}

Value Builder::bitAnd(Operand a, Operand b) { return elementwise<arith::AndIOp>({a, b}); }
Value Builder::bitOr(Operand a, Operand b) { return elementwise<arith::OrIOp>({a, b}); }
Value Builder::bitXor(Operand a, Operand b) { return elementwise<arith::XOrIOp>({a, b}); }
Value Builder::shiftLeft(Operand a, Operand b) { return elementwise<arith::ShLIOp>({a, b}); }
Value Builder::shiftRight(Operand a, Operand b) { return elementwise<arith::ShRSIOp>({a, b}); }
Value Builder::shiftRightUnsigned(Operand a, Operand b) { return elementwise<arith::ShRUIOp>({a, b}); }

Value Builder::both(Value a, Value b) {
  if (a && b) return bitAnd(a, b);
  return a ? a : b;
}

Value Builder::equal(Operand a, Operand b) {
  return compare(arith::CmpFPredicate::OEQ, arith::CmpIPredicate::eq, a, b);
}
Value Builder::notEqual(Operand a, Operand b) {
  return compare(arith::CmpFPredicate::UNE, arith::CmpIPredicate::ne, a, b);
}
Value Builder::less(Operand a, Operand b) {
  return compare(arith::CmpFPredicate::OLT, arith::CmpIPredicate::slt, a, b);
}
Value Builder::lessEqual(Operand a, Operand b) {
  return compare(arith::CmpFPredicate::OLE, arith::CmpIPredicate::sle, a, b);
}
Value Builder::lessUnsigned(Operand a, Operand b) {
  return compare(arith::CmpFPredicate::OLT, arith::CmpIPredicate::ult, a, b);
}

Value Builder::select(Value condition, Operand yes, Operand no) {
  const SmallVector<Value, 3> values = unify({yes, no}, condition);
  const Value mask = as(condition, withElement(values[0].getType(), getI1Type()));
  return make<arith::SelectOp>(mask, mask, values[0], values[1]);
}

Value Builder::pick(Value number, ArrayRef<Value> choices) {
  Value picked = choices.front();
  for (size_t i = 1; i < choices.size(); ++i) picked = select(equal(number, i), choices[i], picked);
  return picked;
}

Value Builder::neg(Value x) { return isFloat(x) ? elementwise<arith::NegFOp>({x}) : sub(0, x); }
Value Builder::abs(Value x) { return elementwise<math::AbsFOp>({x}); }
Value Builder::exp(Value x) { return elementwise<math::ExpOp>({x}); }
Value Builder::exp2(Value x) { return elementwise<math::Exp2Op>({x}); }
Value Builder::log(Value x) { return elementwise<math::LogOp>({x}); }
Value Builder::log2(Value x) { return elementwise<math::Log2Op>({x}); }
Value Builder::log1p(Value x) { return elementwise<math::Log1pOp>({x}); }
Value Builder::sqrt(Value x) { return elementwise<math::SqrtOp>({x}); }
Value Builder::rsqrt(Value x) { return elementwise<math::RsqrtOp>({x}); }
Value Builder::tanh(Value x) { return elementwise<math::TanhOp>({x}); }
Value Builder::erf(Value x) { return elementwise<math::ErfOp>({x}); }
Value Builder::fma(Operand a, Operand b, Operand c) { return elementwise<math::FmaOp>({a, b, c}); }

Value Builder::approximate(Value x) {
  if (auto op = x.getDefiningOp<arith::ArithFastMathInterface>())
    op->setAttr(op.getFastMathAttrName(), arith::FastMathFlagsAttr::get(x.getContext(), arith::FastMathFlags::afn));
  return x;
}

Value Builder::sigmoid(Value x) { return approximate(div(1.0, add(approximate(exp(neg(x))), 1.0))); }

Value Builder::convert(Value x, Type element) {
  const Type type = withElement(x.getType(), element);
  if (type == x.getType()) return x;
  if (isFloat(x))
    return isa<FloatType>(element) ? ConvertOp::create(*this, type, x) : make<arith::FPToSIOp>(x, type, x);
  if (elementBits(x.getType()) == 1) return convert(zeroExtend(x, getI32Type()), element);
  if (isa<FloatType>(element)) return make<arith::SIToFPOp>(x, type, x);
  return elementBits(element) > elementBits(x.getType()) ? make<arith::ExtSIOp>(x, type, x)
                                                         : make<arith::TruncIOp>(x, type, x);
}

Value Builder::zeroExtend(Value x, Type element) {
  const Type type = withElement(x.getType(), element);
  return type == x.getType() ? x : make<arith::ExtUIOp>(x, type, x);
}

Value Builder::bitcast(Value x, Type element) {
  const Type type = withElement(x.getType(), element);
  return type == x.getType() ? x : make<arith::BitcastOp>(x, type, x);
}

Value Builder::iota(ArrayRef<int64_t> shape, int64_t dim, Type element) {
  return IotaOp::create(*this, RankedTensorType::get(shape, element), dim);
}

Value Builder::broadcast(Value x, ArrayRef<int64_t> shape, ArrayRef<int64_t> dims) {
  const Type type = RankedTensorType::get(shape, getElementTypeOrSelf(x));
  return type == x.getType() ? x : BroadcastOp::create(*this, type, x, dims);
}

Value Builder::broadcastTrailing(Value x, Value like) {
  return broadcast(x, shapeOf(like), llvm::to_vector(llvm::seq(rankOf(like) - rankOf(x), rankOf(like))));
}

Value Builder::reshape(Value x, ArrayRef<int64_t> shape) {
  return shape == shapeOf(x) ? x : ReshapeOp::create(*this, withTail(x, rankOf(x), shape), x);
}

Value Builder::transpose(Value x, ArrayRef<int64_t> dims) {
  if (isIdentityPermutation(dims)) return x;
  return TransposeOp::create(*this, RankedTensorType::get(applyPermutation(shapeOf(x), dims), getElementTypeOrSelf(x)),
                             x, dims);
}

Value Builder::concat(ValueRange parts) {
  if (parts.size() == 1) return parts.front();
  SmallVector<int64_t> shape(shapeOf(parts.front()));
  for (const Value part : parts.drop_front()) shape.back() += shapeOf(part).back();
  return ConcatOp::create(*this, RankedTensorType::get(shape, getElementTypeOrSelf(parts.front())), parts,
                          shape.size() - 1);
}

Value Builder::split(Value x, int64_t inner) {
  return ReshapeOp::create(*this, withTail(x, 1, {shapeOf(x).back() / inner, inner}), x);
}

Value Builder::flatten(Value x) {
  return ReshapeOp::create(*this, withTail(x, 2, {ShapedType::getNumElements(shapeOf(x).take_back(2))}), x);
}

Value Builder::slice(Value x, int64_t offset, int64_t size) {
  return size == shapeOf(x).back() ? x : SliceOp::create(*this, withTail(x, 1, {size}), x, rankOf(x) - 1, offset);
}

Value Builder::pad(Value x, int64_t size) {
  return size == shapeOf(x).back() ? x : PadOp::create(*this, withTail(x, 1, {size}), x, rankOf(x) - 1);
}

Value Builder::reduce(Combiner combiner, Value x) {
  return ReduceOp::create(*this, withTail(x, 1, {}), combiner, x, rankOf(x) - 1);
}

TopKOp Builder::topK(Value keys, int64_t k, Value eligible) {
  return topK(keys, k, eligible, /*length=*/{}, /*count=*/{}, /*unordered=*/false);
}

TopKOp Builder::topK(Value keys, int64_t k, Value eligible, Value length, Value count, bool unordered) {
  const Type values = withTail(keys, 1, {k});
  return TopKOp::create(*this, values, withElement(values, getI32Type()), keys, eligible, length, count, unordered);
}

CutoffOp Builder::cutoff(Value keys, Value weights, Value budget, Value length) {
  return CutoffOp::create(*this, withTail(keys, 1, {}), budget.getType(), keys, weights, budget, length);
}

Value Builder::scan(Value x) { return ScanOp::create(*this, x.getType(), Combiner::Add, x); }

Value Builder::chunk(Value x, int64_t size, Operand fill, Value length, Value picks) {
  int64_t chunks = shapeOf(picks ? picks : x).back();
  if (!picks && ShapedType::isStatic(chunks)) chunks = llvm::divideCeilSigned(chunks, size);
  return ChunkOp::create(*this, withTail(x, 1, {chunks, size}), x, picks, as(fill, getElementTypeOrSelf(x)), length);
}

Value Builder::unchunk(Value chunks) {
  if (ShapedType::isStatic(shapeOf(chunks).end()[-2])) return flatten(chunks);
  return UnchunkOp::create(*this, withTail(chunks, 2, {ShapedType::kDynamic}), chunks);
}

Value Builder::take(Value x, Value indices) {
  return TakeOp::create(*this, withElement(indices.getType(), getElementTypeOrSelf(x)), x, indices);
}

KernelBuilder::KernelBuilder(OpBuilder& builder, Location location, StringRef name)
    : Builder(location, builder),
      kernel_(KernelOp::create(builder, location, name, builder.getFunctionType({}, {}), builder.getArrayAttr({}),
                               builder.getArrayAttr({}), /*schedule=*/nullptr)) {
  createBlock(&kernel_.getBodyRegion());
}

Value KernelBuilder::input(StringRef name, Type type, ArrayRef<NamedAttribute> attrs) {
  const Value value = kernel_.getBody()->addArgument(type, getLoc());
  ports_.push_back({getStringAttr(name), type, getDictionaryAttr(attrs), /*isOutput=*/false, value});
  return value;
}

Value KernelBuilder::input(StringRef name, ArrayRef<int64_t> shape, Type element, ArrayRef<NamedAttribute> attrs) {
  return input(name, RankedTensorType::get(shape, element), attrs);
}

Value KernelBuilder::scalar(StringRef name, double defaultValue) {
  return input(name, getF32Type(), {getNamedAttr("default", getF64FloatAttr(defaultValue))});
}

void KernelBuilder::output(StringRef name, Value value, ArrayRef<NamedAttribute> attrs) {
  ports_.push_back({getStringAttr(name), value.getType(), getDictionaryAttr(attrs), /*isOutput=*/true, value});
}

KernelOp KernelBuilder::finish() {
  SmallVector<Value> outputs;
  for (const Port& port : ports_)
    if (port.isOutput) outputs.push_back(port.value);
  ReturnOp::create(*this, outputs);
  setPorts(kernel_, ports_);
  return kernel_;
}

}  // namespace warpsmith::fuse
