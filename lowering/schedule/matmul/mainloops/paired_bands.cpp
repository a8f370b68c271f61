#include "lowering/schedule/matmul/mainloops/paired_bands.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace warpsmith::matmul {
namespace {

using tile::Axis;

/// The share of one band in a layout whose first dimension is the MMA's M side.
struct BandShare {
  explicit BandShare(const tile::Layout& both) : registers(both.count(Axis::Register)) {
    for (int64_t before = 1; const tile::Factor& factor : both.factors()) {
      if (factor.axis == Axis::Register && factor.dim == 0) {
        run = before;
        continue;
      }
      factors.push_back(factor);
      if (factor.axis == Axis::Register) before *= factor.size;
    }
  }

  /// For each register of the pair, its place when those of the second band follow all of the first.
  [[nodiscard]] SmallVector<int64_t> places() const {
    return llvm::map_to_vector(llvm::seq(registers),
                               [&](int64_t i) { return i / run % 2 * registers / 2 + i / run / 2 * run + i % run; });
  }

  SmallVector<tile::Factor> factors;
  /// Of both bands, which take turns in runs.
  int64_t registers, run = 1;
};

}  // namespace

Value readWeightRows(const Context& c, Type type, const Pass& pass, int64_t column,
                     function_ref<Value(int64_t)> bufferOf, ArrayRef<int64_t> repeat) {
  const auto read = [&](Type rows, int64_t band) -> Value {
    return tile::ReadOp::create(c.b, rows, bufferOf(band), ArrayRef<int64_t>{pass.m, column}, repeat);
  };
  if (!c.plan.pairsBands()) return read(type, pass.band);
  const auto both = cast<RankedTensorType>(type);
  const BandShare share(tile::Layout(cast<tile::LayoutAttr>(both.getEncoding()).getFactors()));
  SmallVector<int64_t> shape(both.getShape());
  shape.front() /= 2;
  const Type half = tile::withLayout(RankedTensorType::get(shape, both.getElementType()), tile::Layout(share.factors));
  return tile::ReinterpretOp::create(c.b, type, Values{read(half, 0), read(half, 1)}, share.places());
}

Values separateBands(const Context& c, ValueRange totals) {
  const Plan& plan = c.plan;
  BandShare share(plan.atom.getAccumulatorLayout(plan.warpgroups, plan.tileN));
  for (tile::Factor& factor : share.factors) factor.dim = 1 - factor.dim;
  const tile::Layout ofBand(share.factors);
  share.factors.push_back({Axis::Register, 2, 1});
  const Type sideBySide =
      tile::withLayout(RankedTensorType::get({plan.tileN, plan.tileM}, c.b.getF32Type()), tile::Layout(share.factors));
  const Value both =
      hideLayout(c.b, tile::ReinterpretOp::create(c.b, sideBySide, totals, invertPermutationVector(share.places())));
  return {c.laidOut(c.b.slice(both, 0, plan.weights()), ofBand),
          c.laidOut(c.b.slice(both, plan.weights(), plan.weights()), ofBand)};
}

}  // namespace warpsmith::matmul
