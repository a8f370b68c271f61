// Shifts MXFP8 weights to fewer scales, once, so that a GEMM can run at the speed of plain FP8.
#include <cmath>

#include "kernels_spec/recipe.h"
#include "kernels_spec/recipes/quantize_steps.h"
#include "kernels_spec/recipes/row_steps.h"

namespace warpsmith {
namespace {

using fuse::Combiner;

constexpr int64_t kMxBlock = 32;
constexpr int64_t kBias = 127;
constexpr int64_t kNaNByte = 255;

// Scales stay exponents throughout, since a value times its scale may lie outside f32.
class Prepack : public fuse::KernelBuilder {
 public:
  Prepack(const Entry& entry, ImplicitLocOpBuilder& builder)
      : KernelBuilder(builder, builder.getLoc(), entry.text("name")),
        k_(entry.integer("k")),
        block_(entry.has("block") ? std::min(entry.integer("block"), k_) : k_),
        blocks_(llvm::divideCeilSigned(k_, block_)),
        e4m3_(getType<Float8E4M3FNType>()),
        ue8m0_(getType<Float8E8M0FNUType>()) {}

  void build(const Entry& entry) {
    const NamedAttribute rows = dims({"R"});
    const Value codes = input("b", {kRows, k_}, e4m3_, rows);
    const Value scales = input("b_scale", {kRows, k_ / kMxBlock}, ue8m0_, {rows, flag("any_strides")});
    const Value bound = scalar("max_error", entry.number("max_error"));

    // [row, new block, old block, 32]. An old block of zeros must not drag the others down to its scale.
    if (entry.has("block")) setLoc(entry.location("block"));
    const int64_t perBlock = block_ / kMxBlock;
    auto toBlocks = [&](Value row) {
      return reshape(pad(row, blocks_ * block_), {kRows, blocks_, perBlock, kMxBlock});
    };
    const Value values = blocksLineUp(k_, block_) ? toBlocks(toF32(codes)) : toF32(toBlocks(codes));
    Value exponents = split(pad(byteOf(scales), blocks_ * perBlock), perBlock);
    exponents =
        select(bitOr(notEqual(reduce(Combiner::Max, abs(values)), 0.0), equal(exponents, kNaNByte)), exponents, 0);
    const Value highest = reduce(Combiner::Max, exponents);
    const Value aligned = flatten(mul(values, powerOfTwo(sub(exponents, highest))));

    // Whatever room is left above the largest value saves as many small ones from rounding.
    const Value largest = max(reduce(Combiner::Max, abs(aligned)), 0x1p-9);
    const Value room = min(sub(kBias, byteOf(convert(div(largest, fuse::largestValue(e4m3_)), ue8m0_))), highest);
    const Value isNumber =
        both(less(highest, kNaNByte), equal(reduce(Combiner::Max, aligned), reduce(Combiner::Max, aligned)));
    const Value shift = select(isNumber, room, 0);
    const Value exact = mul(aligned, powerOfTwo(shift));
    const Value packed = convert(exact, e4m3_);
    const Value exponent = sub(highest, shift);

    const Value error = relativeError(exact, toF32(packed), exponent);
    const Value byte = select(less(bound, error), kNaNByte, exponent);
    output("packed", slice(flatten(packed), 0, k_), rows);
    output("packed_scale", convert(bitcast(convert(byte, getI8Type()), ue8m0_), entry.type("scale")),
           {rows, flag("any_strides")});
    output("error", error, rows);
    finish();
  }

 private:
  Value byteOf(Value scale) { return zeroExtend(bitcast(scale, getI8Type()), getI32Type()); }

  /// Exact, and 0 below 2^-126.
  Value powerOfTwo(Value exponent) { return bitcast(shiftLeft(max(add(exponent, kBias), 0), 23), getF32Type()); }

  /// Of each row, in the 2-norm.
  Value relativeError(Value exact, Value rounded, Value exponent) {
    const Value weight = powerOfTwo(mul(sub(exponent, reduce(Combiner::Max, exponent)), 2));
    auto energy = [&](Value x) { return reduce(Combiner::Add, mul(reduce(Combiner::Add, mul(x, x)), weight)); };
    return sqrt(div(energy(sub(rounded, exact)), max(energy(exact), 0x1p-126)));
  }

  int64_t k_, block_, blocks_;
  Type e4m3_, ue8m0_;
};

LogicalResult build(const Entry& entry, ImplicitLocOpBuilder& builder) {
  Prepack(entry, builder).build(entry);
  return success();
}

const RecipeRegistration kRegistration([] {
  return Recipe{
      .op = "prepack_mxfp8",
      .doc = "Shifts MXFP8 weights to one scale a row or a block, which is not exact, and reports the error.",
      .keys = {Key::integer("k", kMxBlock, 32768, "The length of a row.").multipleOf(kMxBlock),
               Key::integer("block", 128, 32768, "Columns that share a new scale; the whole row if left out.")
                   .multipleOf(kMxBlock)
                   .optional(),
               Key::type("scale", {"f32", "ue8m0"}, "The type of the new scales.").orElse("f32"),
               Key::number("max_error", "A row with a larger relative error gets NaN scales.").atLeast(0).orElse(1e-3)},
      .scheduleKeys = rowScheduleKeys(),
      .build = build};
});

}  // namespace
}  // namespace warpsmith
