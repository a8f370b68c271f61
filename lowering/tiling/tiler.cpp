#include "lowering/tiling/tiler.h"

#include <numeric>

#include "llvm/Support/SaveAndRestore.h"
#include "lowering/analysis/loop_axes.h"
#include "lowering/analysis/tiling_rules.h"
#include "lowering/tiling/operand_placement.h"

namespace warpsmith {
namespace {

using fuse::shapeOf;

/// Lookups and loops evaluate their operands by recursion.
constexpr int64_t kMostNesting = 128;

/// The places of a scatter's rows.
Placement placesOf(fuse::ScatterOp scatter, const Placement& at) {
  Placement places = at.withRanges({at.ranges.front(), {}});
  places.span(1, shapeOf(scatter.getPlaces()).back());
  return places;
}

bool isEvaluated(Operation* op) {
  return op && !needsOwnSchedule(op) && !isa<fuse::ReduceScatterOp, fuse::AllGatherOp>(op);
}

/// The operands whose placements follow from the result's without any code, and those placements.
SmallVector<std::pair<Value, Placement>, 0> directOperands(Value value, const Placement& at) {
  Operation* op = value.getDefiningOp();
  if (!isEvaluated(op)) return {};
  const Evaluation evaluation = evaluationOf(op, at);
  if (evaluation == Evaluation::Picked) return {{value, wholeLines(value, at)}};
  if (llvm::is_contained({Evaluation::Loop, Evaluation::Selection, Evaluation::Delinearized}, evaluation)) return {};
  SmallVector<std::pair<Value, Placement>, 0> operands;
  for (OpOperand& operand : op->getOpOperands()) {
    const auto isPassedOn = [](const fuse::DimUse& use) { return use.kind == fuse::DimUse::Same; };
    if (evaluation != Evaluation::Lookup || llvm::all_of(fuse::indexingOf(operand), isPassedOn))
      operands.emplace_back(operand.get(), operandPlacement(operand, at));
    else if (picksFromTile(op))
      operands.emplace_back(operand.get(), wholeLines(operand.get(), at));
  }
  return operands;
}

}  // namespace

Tile Tiler::lookUp(Value value, const Placement& at) const {
  if (const Value vector = ofRows_.lookup(value)) return {vector, {*at.keptDim}};
  const auto known = tiles_.find(value);
  if (known == tiles_.end()) return {};
  const Dims dims = at.usedDims();
  const Placement key = at.keep(dims);
  for (const auto& [placement, tile] : known->second)
    if (placement == key) return {tile.value, llvm::map_to_vector<4>(tile.dims, [&](int64_t i) { return dims[i]; })};
  return {};
}

void Tiler::bind(Value value, const Placement& at, const Tile& tile) {
  const Dims dims = at.usedDims();
  const Placement key = at.keep(dims);
  auto& known = tiles_[value];
  llvm::erase_if(known, [&](const auto& entry) { return entry.first == key; });
  const auto position = [&](int64_t dim) -> int64_t { return llvm::find(dims, dim) - dims.begin(); };
  known.emplace_back(key, Tile{tile.value, llvm::map_to_vector<4>(tile.dims, position)});
}

/// Visits what `root` needs and is not yet known, operands first. Without recursion: a kernel may be one long chain.
void Tiler::walk(const Request& root, function_ref<void(const Request&)> visit) {
  DenseMap<Value, SmallVector<Placement, 1>> seen;
  SmallVector<std::pair<Request, bool>, 0> stack = {{root, false}};
  while (!stack.empty()) {
    auto [request, operandsDone] = stack.pop_back_val();
    if (lookUp(request.value, request.at)) continue;
    if (operandsDone) {
      visit(request);
      continue;
    }
    request.at = request.at.keep(request.at.usedDims());
    if (llvm::is_contained(seen[request.value], request.at)) continue;
    seen[request.value].push_back(request.at);
    stack.emplace_back(request, true);
    const auto operands = directOperands(request.value, request.at);
    for (const auto& [operand, at] : llvm::reverse(operands)) stack.emplace_back(Request{operand, at}, false);
  }
}

Tile Tiler::get(Value value, const Placement& at) {
  if (const Tile known = lookUp(value, at)) return known;
  const llvm::SaveAndRestore nesting(nesting_, nesting_ + 1);
  if (nesting_ > kMostNesting) return refuse(value, "lies under too many lookups and loops; keep it in a fuse.stage");
  walk({value, at}, [&](const Request& request) { evaluateOutsideLoops(request); });
  return lookUp(value, at);
}

void Tiler::loadInputs(Value value, const Placement& at, function_ref<bool(Value)> wanted) {
  Destination destination = Destination::of(value);
  const auto loadIfWanted = [&](const Request& request) {
    if (isa<BlockArgument>(request.value) && wanted(request.value)) evaluateOutsideLoops(request);
  };
  if (destination.writeIf) walk({destination.writeIf.getRows(), at.withRanges(at.ranges.front())}, loadIfWanted);
  walk({destination.value, at}, loadIfWanted);
  if (destination.scatter) walk({destination.scatter.getPlaces(), placesOf(destination.scatter, at)}, loadIfWanted);
}

void Tiler::evaluateOutsideLoops(const Request& request) {
  const OpBuilder::InsertionGuard guard(*device_);
  const llvm::SaveAndRestore loops(loops_);
  if (const size_t depth = request.at.depth(); depth < loops_.size()) {
    device_->setInsertionPoint(loops_[depth]);
    loops_.truncate(depth);
  }
  const Location outer = device_->getLoc();
  if (Operation* op = request.value.getDefiningOp()) device_->setLoc(op->getLoc());
  bind(request.value, request.at, evaluate(request.value, request.at));
  device_->setLoc(outer);
}

Tile Tiler::evaluate(Value value, const Placement& at) {
  Operation* op = value.getDefiningOp();
  if (!op) return load(program_->inputPort(value), at);
  if (op->hasTrait<OpTrait::ConstantLike>()) return {device_->clone(*op)->getResult(0)};
  const TileBuilder tiles(*device_, at.shape);
  const auto pickFromLines = [&] {
    return pick(value, at, tiles.coordinates(at.ranges.back(), device_->getI32Type()));
  };
  if (!isEvaluated(op))
    return !rowShape(value).empty() && lookUp(value, wholeLines(value, at))
               ? pickFromLines()
               : refuse(value, "is needed in other pieces than a block has; put a fuse.stage after it");
  if (auto iota = dyn_cast<fuse::IotaOp>(op))
    return tiles.coordinates(at.ranges[iota.getDim()], iota.getType().getElementType());

  const int64_t dim = fuse::movedDimOf(op).value_or(fuse::MovedDim()).dim;
  switch (evaluationOf(op, at)) {
    case Evaluation::OnTile: return evaluateOnTile(cast<OpResult>(value), at);
    case Evaluation::Shifted: return evaluateShifted(op, dim, at);
    case Evaluation::Delinearized: return evaluateDelinearized(op, dim, at);
    case Evaluation::Picked: return pickFromLines();
    case Evaluation::Lookup: return evaluateLookup(op, dim, at);
    case Evaluation::Loop: return reduceInLoop(op, dim, at);
    case Evaluation::Selection: return selectByRadix(cast<OpResult>(value), at);
    case Evaluation::Pointwise: break;
  }
  const auto operands = llvm::map_to_vector(
      op->getOpOperands(), [&](OpOperand& operand) { return get(operand.get(), operandPlacement(operand, at)); });
  // A broadcast costs nothing until its tile meets a larger one.
  return fuse::isElementwise(op) ? tiles.elementwise(op, operands) : operands.front();
}

Tile Tiler::evaluateOnTile(OpResult result, const Placement& at) {
  Operation* op = result.getOwner();
  Values operands;
  for (OpOperand& operand : op->getOpOperands()) {
    const Placement from = operandPlacement(operand, at);
    operands.push_back(TileBuilder(*device_, from.shape).expand(get(operand.get(), from)));
  }
  Operation* copy = device_->clone(*op);
  copy->setOperands(operands);
  if (auto dim = op->getAttrOfType<IntegerAttr>("dim")) {
    const DimRange moved = operandPlacement(op->getOpOperand(0), at).ranges[dim.getInt()];
    copy->setAttr("dim", device_->getI64IntegerAttr(*moved.tileDim));
  }
  if (auto transpose = dyn_cast<fuse::TransposeOp>(copy))
    transpose.setDims(tilePermutation(cast<fuse::TransposeOp>(op), at));
  for (auto [value, made] : llvm::zip(op->getResults(), copy->getResults())) {
    made.setType(RankedTensorType::get(at.shape, getElementTypeOrSelf(value)));
    bind(value, at, {made, at.allDims()});
  }
  return lookUp(result, at);
}

Tile Tiler::evaluateShifted(Operation* op, int64_t dim, const Placement& at) {
  const TileBuilder tiles(*device_, at.shape);
  Tile result;
  for (OpOperand& operand : op->getOpOperands()) {
    const Placement from = operandPlacement(operand, at);
    const Tile part = get(operand.get(), from);
    const int64_t offset = fuse::indexingOf(operand)[dim].offset;
    const int64_t size = shapeOf(operand.get())[dim];
    if (offset >= 0 && offset + shapeOf(op->getResult(0))[dim] <= size) return part;
    result = tiles.select(tiles.inside(from.ranges[dim], size), part, result);
  }
  return result;
}

Tile Tiler::refuse(Value value, const Twine& reason) {
  program_->refuseLaunch(value.getLoc(), "this value " + reason);
  return {device_->as(0, getElementTypeOrSelf(value))};
}

Window Tiler::windowOf(Value value, const Placement& at) {
  const TileBuilder tiles(*device_, at.shape);
  // A window takes tiles over its leading dimensions as they are.
  const auto leading = [&](const Tile& tile) {
    return tile.dims.empty() || tile.dims.back() + 1 == std::ssize(tile.dims) ? tile.value : tiles.expand(tile);
  };
  Window window{.shape = llvm::to_vector(at.shape),
                .access = rowRank(value) > 0 ? options_.access : tile::Access::Plain};
  Tile mask;
  for (const auto [range, size] : llvm::zip(at.ranges, shapeOf(value))) {
    Tile index = range.index;
    if (range.scale != 1) index.value = device_->mul(index.value, range.scale);
    window.subscripts.push_back({range.tileDim, leading(index), range.origin});
    mask = tiles.both(mask, range.mask);
    if (ShapedType::isStatic(size)) mask = tiles.both(mask, tiles.inside(range, size));
    if (&range != &at.ranges.back() || !range.tileDim || !(range.index || range.mask)) continue;
    const int64_t extent = at.shape[*range.tileDim];
    // A dynamic line's mask marks only its end, which is aligned wherever the port is.
    if (ShapedType::isDynamic(size))
      window.period = std::gcd(extent, range.scale);
    else if (!range.mask)
      window.period = std::gcd(extent, size);
    else
      window.period =
          llvm::is_contained(range.mask.dims, *range.tileDim) ? 1 : std::gcd(std::gcd(extent, size), range.scale);
  }
  window.mask = leading(mask);
  return window;
}

Tile Tiler::load(const fuse::Port& port, const Placement& at) {
  if (!port.isTensor()) return {program_->scalar(port)};
  Placement varying = at;
  varying.keptDim.reset();
  const Dims dims = varying.usedDims();
  return {access_->load(*device_, port, windowOf(port.value, varying.keep(dims))), dims};
}

void Tiler::compute(Value output, const Placement& at) {
  Destination destination = Destination::of(output);
  if (destination.writeIf) get(destination.writeIf.getRows(), at.withRanges(at.ranges.front()));
  get(destination.value, at);
  if (destination.scatter) get(destination.scatter.getPlaces(), placesOf(destination.scatter, at));
}

void Tiler::write(const fuse::Port& port, const Placement& at, const Tile& tile) {
  const Dims dims = unite(at.usedDims(), tile.dims);
  access_->store(*device_, port, windowOf(port.value, at.keep(dims)),
                 TileBuilder(*device_, at.shape).expand(tile, dims));
}

void Tiler::store(const fuse::Port& port, const Placement& at, Tile source) {
  fuse::Builder& b = *device_;
  const TileBuilder tiles(b, at.shape);
  Destination destination = Destination::of(port.value);
  if (!source) source = get(destination.value, at);
  Placement to = at;
  if (destination.writeIf) {
    const Tile isWritten = get(destination.writeIf.getRows(), at.withRanges(at.ranges.front()));
    to.ranges.front().mask = tiles.both(at.ranges.front().mask, isWritten);
  }
  if (!destination.scatter) return write(port, to, source);

  const Placement placesAt = placesOf(destination.scatter, at);
  Dims dims = placesAt.usedDims();
  const Value places = TileBuilder(b, placesAt.shape).expand(get(destination.scatter.getPlaces(), placesAt), dims);
  dims.pop_back();
  const int64_t placeRank = destination.scatter.getPlaceRank();
  Tile hasRow = at.ranges.front().mask;
  if (const int64_t rows = shapeOf(destination.value).front(); ShapedType::isStatic(rows))
    hasRow = tiles.both(hasRow, tiles.inside(at.ranges.front(), rows));
  Value rows = program_->size(port.value, 0);
  for (const int64_t dim : llvm::seq<int64_t>(1, placeRank))
    rows = program_->mul(rows, program_->size(port.value, dim));
  to.ranges.insert(to.ranges.begin(), placeRank - 1, DimRange());
  for (const int64_t copy : llvm::seq(shapeOf(places).back())) {
    Value place = b.reshape(b.slice(places, copy, 1), shapeOf(places).drop_back());
    const Tile exists = tiles.both(hasRow, {b.lessUnsigned(b.convert(place, b.getI64Type()), rows), dims});
    for (int64_t dim = placeRank - 1; dim > 0; --dim) {
      const Value size = b.max(program_->tripCount(port.value, dim), 1);
      to.ranges[dim] = {.index = {b.zeroExtend(b.remUnsigned(place, size), b.getI64Type()), dims}, .mask = exists};
      place = b.divUnsigned(place, size);
    }
    to.ranges.front() = {.index = {b.convert(place, b.getI64Type()), dims}, .mask = exists};
    write(port, to, source);
  }
}

}  // namespace warpsmith
