#pragma once

#include <variant>

#include "dialects/fuse/port.h"

namespace warpsmith::fuse {

/// A value, or a number that takes the type of the other operands.
class Operand {
 public:
  template <std::convertible_to<Value> V>
  Operand(V value) : held_(Value(value)) {}  // NOLINT(google-explicit-constructor)
  template <std::integral I>
  Operand(I number) : held_(static_cast<int64_t>(number)) {}  // NOLINT(google-explicit-constructor)
  Operand(double number) : held_(number) {}                   // NOLINT(google-explicit-constructor)

 private:
  friend class Builder;
  std::variant<Value, int64_t, double> held_;
};

/// The f32 or i32 that leaves any other as it is when the two are combined.
Operand identityOf(Combiner combiner, Type type);

/// Writes arithmetic briefly, on scalars, tiles and whole tensors alike.
///
/// Operands of lower rank are matched to the *leading* dimensions of the largest, so `div(x, reduce(Add, x))` divides
/// each row by its sum. Integers are signed unless a name says otherwise. Operations on scalars are folded.
class Builder : public ImplicitLocOpBuilder {
 public:
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;
  Builder(const ImplicitLocOpBuilder& builder)
      : ImplicitLocOpBuilder(builder) {}  // NOLINT(google-explicit-constructor)

  /// `operand` as a value of `type`: a number becomes a constant, and a smaller value is broadcast.
  Value as(Operand operand, Type type);
  Value i32(int64_t number) { return as(number, getI32Type()); }
  Value i64(int64_t number) { return as(number, getI64Type()); }
  Value f32(double number) { return as(number, getF32Type()); }
  Value truth(bool holds) { return as(holds, getI1Type()); }

  Value add(Operand a, Operand b);
  Value sub(Operand a, Operand b);
  Value mul(Operand a, Operand b);
  Value div(Operand a, Operand b);
  Value rem(Operand a, Operand b);
  /// For `a` >= 0 and `b` > 0.
  Value ceilDiv(Operand a, Operand b);
  Value divUnsigned(Operand a, Operand b);
  Value remUnsigned(Operand a, Operand b);
  /// These two ignore a NaN; `maximum` returns it.
  Value max(Operand a, Operand b);
  Value min(Operand a, Operand b);
  Value maximum(Operand a, Operand b);
  Value maxUnsigned(Operand a, Operand b);
  Value minUnsigned(Operand a, Operand b);
  Value combine(Combiner combiner, Operand a, Operand b);

  Value bitAnd(Operand a, Operand b);
  Value bitOr(Operand a, Operand b);
  Value bitXor(Operand a, Operand b);
  Value shiftLeft(Operand a, Operand b);
  Value shiftRight(Operand a, Operand b);
  Value shiftRightUnsigned(Operand a, Operand b);
  /// Both conditions. A null one always holds.
  Value both(Value a, Value b);

  /// False with a NaN, except for `notEqual`.
  Value equal(Operand a, Operand b);
  Value notEqual(Operand a, Operand b);
  Value less(Operand a, Operand b);
  Value lessEqual(Operand a, Operand b);
  Value lessUnsigned(Operand a, Operand b);
  Value select(Value condition, Operand yes, Operand no);
  /// The choice with this number, or the first if there is none.
  Value pick(Value number, ArrayRef<Value> choices);

  Value neg(Value x);
  Value abs(Value x);
  Value exp(Value x);
  Value exp2(Value x);
  Value log(Value x);
  Value log2(Value x);
  Value log1p(Value x);
  Value sqrt(Value x);
  Value rsqrt(Value x);
  Value tanh(Value x);
  Value erf(Value x);
  Value fma(Operand a, Operand b, Operand c);
  /// Lets the op that defines `x` use the hardware's approximation, which flushes subnormals to zero.
  static Value approximate(Value x);
  Value sigmoid(Value x);

  /// To another element type, by value. An i1 counts as 0 or 1.
  Value convert(Value x, Type element);
  Value toF32(Value x) { return convert(x, getF32Type()); }
  Value zeroExtend(Value x, Type element);
  Value bitcast(Value x, Type element);

  Value iota(ArrayRef<int64_t> shape, int64_t dim, Type element);
  Value broadcast(Value x, ArrayRef<int64_t> shape, ArrayRef<int64_t> dims);
  /// Repeats `x` as the trailing dimensions of `like`.
  Value broadcastTrailing(Value x, Value like);
  Value reshape(Value x, ArrayRef<int64_t> shape);
  Value transpose(Value x, ArrayRef<int64_t> dims);
  /// The rest work on the last dimension.
  Value split(Value x, int64_t inner);
  Value flatten(Value x);
  Value slice(Value x, int64_t offset, int64_t size);
  Value pad(Value x, int64_t size);
  Value concat(ValueRange parts);
  Value reduce(Combiner combiner, Value x);
  TopKOp topK(Value keys, int64_t k, Value eligible = {});
  /// `length` and `count` may be null too.
  TopKOp topK(Value keys, int64_t k, Value eligible, Value length, Value count, bool unordered);
  CutoffOp cutoff(Value keys, Value weights, Value budget, Value length);
  Value take(Value x, Value indices);
  Value scan(Value x);
  Value chunk(Value x, int64_t size, Operand fill, Value length = {}, Value picks = {});
  /// Static chunks keep their fill.
  Value unchunk(Value chunks);

 private:
  SmallVector<Value, 3> unify(ArrayRef<Operand> operands, Value shaped = {});
  template <class FloatOp, class IntegerOp = FloatOp>
  Value elementwise(ArrayRef<Operand> operands);
  template <class Op, class... Arguments>
  Value make(Value first, Arguments&&... arguments);
  template <class FloatPredicate, class IntegerPredicate>
  Value compare(FloatPredicate onFloats, IntegerPredicate onIntegers, Operand a, Operand b);
};

/// Builds a kernel port by port. Inputs come in the order of their declaration, and so do outputs.
class KernelBuilder : public Builder {
 public:
  /// Creates the kernel at the insertion point of `builder`.
  KernelBuilder(OpBuilder& builder, Location location, StringRef name);

  Value input(StringRef name, Type type, ArrayRef<NamedAttribute> attrs = {});
  Value input(StringRef name, ArrayRef<int64_t> shape, Type element, ArrayRef<NamedAttribute> attrs = {});
  /// An f32 given at launch.
  Value scalar(StringRef name, double defaultValue);
  void output(StringRef name, Value value, ArrayRef<NamedAttribute> attrs = {});
  KernelOp finish();

  /// Attributes of a port.
  NamedAttribute flag(StringRef name) { return {name, getUnitAttr()}; }
  NamedAttribute dims(ArrayRef<StringRef> names) { return {"dims", getStrArrayAttr(names)}; }
  NamedAttribute mayAlias(ArrayRef<StringRef> inputs) { return {"may_alias", getStrArrayAttr(inputs)}; }

 private:
  KernelOp kernel_;
  SmallVector<Port> ports_;
};

}  // namespace warpsmith::fuse
