#include "lowering/schedule/matmul/prologue.h"

#include "lowering/analysis/legality.h"
#include "lowering/analysis/tiling_rules.h"

namespace warpsmith::matmul {
namespace {

using fuse::DimUse;
using fuse::shapeOf;

constexpr int64_t kLongestLine = 256;
constexpr int64_t kMostExpansion = 16;
constexpr int64_t kUsualTileK = 128;

/// How the rows of a value follow from the product's.
struct Route {
  SmallVector<fuse::GatherOp, 1> gathers;
  int64_t rowDims = 0;
  /// False if it is reached in several ways, or through an op that mixes rows.
  bool isUnique = true;

  bool operator==(const Route&) const = default;
};

Route routeOf(OpOperand& operand, Route result) {
  auto gather = dyn_cast<fuse::GatherOp>(operand.getOwner());
  if (gather && operand.getOperandNumber() == 0) {
    result.isUnique &= fuse::rankOf(gather.getIndices()) == result.rowDims;
    result.gathers.push_back(gather);
    result.rowDims = 1;
    return result;
  }
  const fuse::Indexing indexing = fuse::indexingOf(operand);
  const auto isRow = [&](const DimUse& use) { return use.resultDim && *use.resultDim < result.rowDims; };
  if (llvm::none_of(indexing, isRow)) return {};
  for (const int64_t dim : llvm::seq(result.rowDims))
    result.isUnique &=
        dim < std::ssize(indexing) && indexing[dim].kind == DimUse::Same && indexing[dim].resultDim == dim;
  return result;
}

class Analysis {
 public:
  Analysis(fuse::ProductOp product, ValueRange roots) : product_(product), values_(valuesBehind(roots)) {
    for (const Value root : roots) routes_[root] = {.rowDims = fuse::rankOf(root) - 1};
    for (Operation& op : llvm::reverse(*product->getBlock()))
      for (const Value result : op.getResults()) {
        if (!routes_.contains(result)) continue;
        for (OpOperand& operand : op.getOpOperands()) {
          const Route route = routeOf(operand, routes_.at(result));
          Route& known = routes_.try_emplace(operand.get(), route).first->second;
          if (known != route) known.isUnique = false;
        }
      }
  }

  LogicalResult run(Prologue& prologue, bool isTokens) {
    for (const Value value : values_) {
      Operation* op = value.getDefiningOp();
      if (!op && isa<ShapedType>(value.getType())) prologue.inputs.push_back(value);
      if (!needsWholeLine(op)) continue;
      if (selectsByRadix(op))
        return refuseBeside(op, "takes a whole block for each row, so it must end before the start of", product());
      if (!isTokens)
        return refuseBeside(op, "would be repeated for each tile of tokens, if it made the weights of", product());
      const int64_t dim = fuse::movedDimOf(op)->dim;
      if (dim < rowRank(op->getOperand(0)))
        return refuseBeside(op, "works across rows, so it must end before the start of", product());
      if (isStatistic(value))
        prologue.statistics.push_back(statistic(cast<fuse::ReduceOp>(op), prologue));
      else if (failed(addLine(op, dim, prologue)))
        return failure();
    }
    return success();
  }

 private:
  Value product() { return product_.getProduct(); }

  [[nodiscard]] int64_t elementsOfRow(Value value) const {
    const int64_t rowDims = std::min(routes_.at(value).rowDims, fuse::rankOf(value));
    return ShapedType::getNumElements(shapeOf(value).drop_front(std::max(rowDims, rowRank(value))));
  }

  [[nodiscard]] bool isStatistic(Value value) const {
    auto reduce = value.getDefiningOp<fuse::ReduceOp>();
    const Route& route = routes_.at(value);
    return reduce && route.isUnique && reduce.getDimAttr().getInt() >= route.rowDims &&
           rowRank(value) <= route.rowDims && elementsOfRow(value) == 1;
  }

  [[nodiscard]] RowStatistic statistic(fuse::ReduceOp reduce, const Prologue& prologue) const {
    const Route& route = routes_.at(reduce);
    const auto earlier = llvm::map_to_vector(prologue.statistics, [](RowStatistic each) -> Value { return each.op; });
    int64_t most = 1;
    for (const Value value : valuesBehind(reduce.getSource(), earlier))
      if (value.getDefiningOp()) most = std::max(most, elementsOfRow(value));
    return {reduce, route.gathers, route.rowDims,
            llvm::divideCeilSigned(most, shapeOf(reduce.getSource())[reduce.getDim()])};
  }

  /// A value with fewer elements than k is not cut into stages, and a producer holds all of its row.
  LogicalResult addLine(Operation* op, int64_t dim, Prologue& prologue) {
    const Value source = op->getOperand(0);
    const int64_t k = shapeOf(product_.getA()).back();
    const int64_t elements = elementsOfRow(source);
    const int64_t length = shapeOf(source)[dim];
    const bool isAlongK = elements >= k && dim + 1 == fuse::rankOf(source);
    prologue.expansion =
        std::max(prologue.expansion, llvm::divideCeilSigned(elements, elements >= k ? k : kUsualTileK));
    if (isAlongK) prologue.line = std::max(prologue.line, length);
    if (prologue.expansion <= kMostExpansion && (!isAlongK || (length <= kLongestLine && llvm::isPowerOf2_64(length))))
      return success();
    return refuseBeside(op, "needs " + Twine(length) + " columns together, which is not a piece of one stage of",
                        product());
  }

  fuse::ProductOp product_;
  SmallVector<Value> values_;
  DenseMap<Value, Route> routes_;
};

}  // namespace

bool needsWholeLine(Operation* op) {
  const std::optional<fuse::MovedDim> moved = op ? fuse::movedDimOf(op) : std::nullopt;
  return moved && (moved->use.kind == DimUse::Whole || isa<fuse::TakeOp>(op));
}

FailureOr<Prologue> Prologue::find(fuse::ProductOp product, Value codes, Value scales, bool isTokens) {
  SmallVector<Value> roots = {codes, scales};
  llvm::erase(roots, Value());
  Prologue prologue{.chunksCodes = static_cast<bool>(codes)};
  if (failed(Analysis(product, roots).run(prologue, isTokens))) return failure();
  const auto reduced = llvm::map_to_vector(prologue.statistics, [](RowStatistic each) -> Value { return each.op; });
  prologue.chunksScales = scales && llvm::any_of(valuesBehind(scales, reduced), [&](Value value) {
                            return needsWholeLine(value.getDefiningOp()) && !llvm::is_contained(reduced, value);
                          });
  return prologue;
}

}  // namespace warpsmith::matmul
