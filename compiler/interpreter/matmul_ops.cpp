// fuse.matmul and fuse.scaled_matmul. Rows that are in no group have no product, and no output is written there.
#include "compiler/interpreter/interpreter.h"
#include "compiler/interpreter/numeric/product.h"

namespace warpsmith::reference {
namespace {

using fuse::GroupLayout;

constexpr int64_t kNoGroup = -1;

std::vector<int64_t> contiguousGroups(const Tensor& ids, int64_t groups) {
  std::vector<int64_t> result(ids.elements.size(), kNoGroup);
  for (auto [group, id] : llvm::zip(result, ids.elements))
    if (id.integer() >= 0 && id.integer() < groups) group = id.integer();
  return result;
}

/// `rows` is the size of the dynamic dimension.
std::vector<int64_t> groupsOfRows(GroupLayout layout, const Tensor& grouping, int64_t groups, int64_t rows) {
  if (layout == GroupLayout::Contiguous) return contiguousGroups(grouping, groups);
  std::vector<int64_t> result(layout == GroupLayout::Masked ? groups * rows : rows, kNoGroup);
  auto given = [&](int64_t index) { return grouping.elements[index].integer(); };
  for (int64_t group = 0; group < groups; ++group) {
    const bool masked = layout == GroupLayout::Masked;
    const int64_t start = masked ? 0 : std::clamp<int64_t>(given(group), 0, rows);
    const int64_t end = std::clamp(given(masked ? group : group + 1), start, rows);
    std::fill_n(result.begin() + (masked ? group * rows : start), end - start, group);
  }
  return result;
}

/// The product that decides which rows a kernel writes. The outputs of a chain have rows of their own.
fuse::ProductOp productOf(fuse::KernelOp kernel) {
  auto products = kernel.getOps<fuse::ProductOp>();
  return products.empty() || kernel.getAutoStages() || !kernel.getOps<fuse::StageOp>().empty() ? nullptr
                                                                                               : *products.begin();
}

void fillRowsWithoutGroup(const Tensor& groups, Tensor& rows, const Number& filler) {
  for (auto [index, element] : llvm::enumerate(rows.elements))
    if (!groups.elements.empty() &&
        groups.elements[index * groups.elements.size() / rows.elements.size()].integer() == kNoGroup)
      element = filler;
}

}  // namespace

void skipRowsWithoutGroup(fuse::KernelOp kernel, Evaluation& values) {
  fuse::ProductOp product = productOf(kernel);
  for (const Value output : kernel.getBody()->getTerminator()->getOperands())
    if (product && !output.getDefiningOp<fuse::ScatterOp>())
      fillRowsWithoutGroup(values[product.getGroups()], values[output], Number::unwritten());
  if (!kernel.getAutoStages()) return;
  // Whether they are written depends on where the kernel is cut.
  for (fuse::ProductOp each : kernel.getOps<fuse::ProductOp>())
    for (const Value output : kernel.getBody()->getTerminator()->getOperands())
      if (const Tensor& groups = values[each.getGroups()];
          ArrayRef(values[output].shape).take_front(groups.shape.size()) == ArrayRef(groups.shape))
        fillRowsWithoutGroup(groups, values[output], Number::undecided());
}

Tensor placesOfRowsInGroups(fuse::ScatterOp scatter, Evaluation& values) {
  Tensor places = values[scatter.getPlaces()];
  if (fuse::ProductOp product = productOf(scatter->getParentOfType<fuse::KernelOp>());
      product && product->isBeforeInBlock(scatter))
    fillRowsWithoutGroup(values[product.getGroups()], places, Number::ofInteger(-1));
  return places;
}

bool evaluateMatmulOp(Operation* op, Evaluation& values) {
  auto matmul = dyn_cast<fuse::ProductOp>(op);
  if (!matmul) return false;
  Tensor groups(formatOf(matmul.getGroups().getType()), values.shapeOf(matmul.getGroups()));
  const Shape shape = values.shapeOf(matmul.getProduct());
  const int64_t rows = groups.shape.back();
  const std::vector<int64_t> ofRows =
      matmul.getGrouping()
          ? groupsOfRows(matmul.getLayout(), values[matmul.getGrouping()], fuse::shapeOf(matmul.getB()).front(), rows)
          : std::vector<int64_t>(rows, 0);
  for (auto [element, group] : llvm::zip(groups.elements, ofRows)) element = Number::ofInteger(group, group >= 0);

  ScaledRows a = {.codes = &values[matmul.getA()], .matrixRows = rows};
  ScaledRows b = {.codes = &values[matmul.getB()], .matrixRows = shape.back()};
  if (auto scaled = dyn_cast<fuse::ScaledMatmulOp>(op)) {
    a = {a.codes, &values[scaled.getAScale()], rows, 1, scaled.getABlockAttr().getInt()};
    b = {b.codes, &values[scaled.getBScale()], shape.back() / static_cast<int64_t>(scaled.getBStacked()),
         scaled.getBBlock()[0], scaled.getBBlock()[1]};
  }
  values.define(matmul.getProduct(), scaledProduct(a, b, ofRows, shape));
  values.define(matmul.getGroups(), std::move(groups));
  return true;
}

}  // namespace warpsmith::reference
