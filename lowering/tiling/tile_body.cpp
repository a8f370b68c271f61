#include "lowering/tiling/tile_body.h"

#include <numeric>

#include "llvm/ADT/TypeSwitch.h"

namespace warpsmith {
namespace {

/// Where a static dimension of `value` is in its tile.
int64_t tileDim(Value value, int64_t dim) { return dim - rowRank(value) + 1; }

/// Without recursion, since a kernel may be one long chain.
SmallVector<Value> operandsFirst(ValueRange roots, function_ref<bool(Value)> skip, function_ref<bool(Value)> isLeaf) {
  SmallVector<Value> order;
  DenseSet<Value> seen;
  SmallVector<std::pair<Value, bool>> stack;
  for (const Value root : llvm::reverse(roots)) stack.emplace_back(root, false);
  while (!stack.empty()) {
    auto [value, operandsDone] = stack.pop_back_val();
    if (operandsDone) order.push_back(value);
    if (operandsDone || skip(value) || !seen.insert(value).second) continue;
    stack.emplace_back(value, true);
    if (inputOf(value) || isLeaf(value)) continue;
    for (const Value operand : llvm::reverse(value.getDefiningOp()->getOperands())) stack.emplace_back(operand, false);
  }
  return order;
}

}  // namespace

SmallVector<Value> valuesBehind(ValueRange roots, ArrayRef<Value> given) {
  return operandsFirst(
      roots, [](Value) { return false; }, [&](Value value) { return llvm::is_contained(given, value); });
}

SmallVector<int64_t> TileBody::tileShape(Value value) const {
  SmallVector<int64_t> shape = {share_.rows};
  llvm::append_range(shape, rowShape(value));
  if (share_.split && shape.size() > 1) shape[1] = share_.strips * share_.split->columnsPerStrip(value);
  return shape;
}

Type TileBody::tileType(Value value) const {
  return isa<ShapedType>(value.getType()) ? RankedTensorType::get(tileShape(value), getElementTypeOrSelf(value))
                                          : value.getType();
}

Value TileBody::firstColumn(Value value) {
  return device_->mul(share_.firstStrip, share_.split->columnsPerStrip(value));
}

Value TileBody::beforeColumn(Value value, int64_t columns) {
  if (!share_.split || rowShape(value).empty()) return {};
  const SmallVector<int64_t> shape = tileShape(value);
  if (llvm::divideCeilSigned(share_.split->strips(), share_.strips) * shape[1] <= columns) return {};
  fuse::Builder& b = *device_;
  const Value room = b.convert(b.min(b.sub(columns, firstColumn(value)), shape[1]), b.getI32Type());
  return b.less(b.iota(shape, 1, b.getI32Type()), room);
}

Value TileBody::rowIndex(Value value, int64_t dim) const {
  const bool isDynamic = ShapedType::isDynamic(fuse::shapeOf(value)[dim]);
  return share_.indices.lookup(isDynamic ? program_->sizes().nameOf(value, dim).symbol : "");
}

Window TileBody::windowOf(Value value, bool sameInEachRow) {
  Window window{.shape = tileShape(value)};
  for (int64_t dim = 0; dim < fuse::rankOf(value); ++dim) {
    if (dim < rowRank(value))
      window.subscripts.push_back({.index = rowIndex(value, dim)});
    else
      window.subscripts.push_back(
          {tileDim(value, dim), share_.split && dim == rowRank(value) ? firstColumn(value) : Value()});
  }
  if (!rowShape(value).empty()) window.mask = beforeColumn(value, rowShape(value).front());
  if (share_.split && rowShape(value).size() == 1) window.period = std::gcd(window.shape[1], rowShape(value).front());
  if (rowRank(value) > 0 && !sameInEachRow) {
    window.mask = device_->both(window.mask, share_.mask);
    window.access = share_.access;
  }
  return window;
}

Value TileBody::load(Value value) {
  fuse::SliceOp slice = asInputSlice(value);
  const fuse::Port& port = program_->inputPort(inputOf(value));
  if (!port.isTensor()) return program_->scalar(port);
  Window window = windowOf(value);
  if (window.subscripts.empty()) {
    // The only element of an input, which belongs to no strip.
    window.shape.push_back(1);
    window.subscripts.assign(fuse::rankOf(port.value), {1});
    return device_->reshape(access_->load(*device_, port, window), {share_.rows});
  }
  if (slice) window.subscripts[slice.getDim()].origin = slice.getOffsetAttr().getInt();
  return access_->load(*device_, port, window);
}

void TileBody::loadInputs(ArrayRef<Value> values) {
  for (const Value value : values)
    if (inputOf(value)) tileOf(value);
}

void TileBody::storeScattered(const fuse::Port& port, fuse::ScatterOp scatter) {
  fuse::Builder& b = *device_;
  const Value source = tileOf(scatter.getSource());
  const Value places = tileOf(scatter.getPlaces());
  const Window own = windowOf(scatter.getSource());
  for (int64_t copy = 0; copy < fuse::shapeOf(places).back(); ++copy) {
    const Value place = b.convert(b.reshape(b.slice(places, copy, 1), {share_.rows}), b.getI64Type());
    Window window = own;
    window.subscripts.front().index = place;
    window.mask = b.both(own.mask, b.lessUnsigned(place, program_->size(scatter, 0)));
    access_->store(b, port, window, source);
  }
}

void TileBody::store(const fuse::Port& port) {
  if (auto scatter = port.value.getDefiningOp<fuse::ScatterOp>()) return storeScattered(port, scatter);
  access_->store(*device_, port, windowOf(port.value), tileOf(port.value));
}

Value TileBody::tileOf(Value value) {
  for (const Value needed :
       operandsFirst(value, [&](Value v) { return tiles_.contains(v); }, [](Value) { return false; })) {
    if (tiles_.contains(needed)) continue;
    if (inputOf(needed))
      bind(needed, load(needed));
    else
      emit(needed.getDefiningOp());
  }
  return tiles_.at(value);
}

/// The ops whose meaning depends on where the tile lies. Null for any other.
Value TileBody::emitRearranged(Operation* op) {
  fuse::Builder& b = *device_;
  const Value result = op->getResult(0);
  const Type element = getElementTypeOrSelf(result);
  auto cutsColumns = [&](int64_t dim) { return share_.split && dim == rowRank(result); };
  return llvm::TypeSwitch<Operation*, Value>(op)
      .Case([&](fuse::IotaOp iota) {
        const int64_t dim = iota.getDimAttr().getInt();
        if (dim < rowRank(result)) return b.as(b.convert(rowIndex(result, dim), element), tileType(result));
        const Value own = b.iota(tileShape(result), tileDim(result, dim), element);
        return cutsColumns(dim) ? b.add(own, b.convert(firstColumn(result), element)) : own;
      })
      .Case([&](fuse::BroadcastOp broadcast) {
        SmallVector<int64_t> dims;
        if (isa<ShapedType>(broadcast.getSource().getType())) dims.push_back(0);
        for (const int64_t dim : broadcast.getDims().drop_front(rowRank(broadcast.getSource())))
          dims.push_back(tileDim(result, dim));
        return b.broadcast(tiles_.at(broadcast.getSource()), tileShape(result), dims);
      })
      .Case([&](fuse::ScatterOp scatter) { return tiles_.at(scatter.getSource()); })
      .Case([&](fuse::SliceOp slice) {
        return cutsColumns(slice.getDimAttr().getInt()) ? tiles_.at(slice.getSource()) : Value();
      })
      .Case([&](fuse::PadOp pad) {
        if (!cutsColumns(pad.getDimAttr().getInt())) return Value();
        const Value source = tiles_.at(pad.getSource());
        const Value inside = beforeColumn(result, rowShape(pad.getSource()).front());
        const Type bits = b.getIntegerType(fuse::elementBits(element));
        return inside ? b.select(inside, source, b.bitcast(b.as(0, bits), element)) : source;
      })
      .Default([](Operation*) { return Value(); });
}

void TileBody::emit(Operation* op) {
  fuse::Builder& b = *device_;
  const Location outer = b.getLoc();
  b.setLoc(op->getLoc());
  if (const Value tile = emitRearranged(op)) {
    bind(op->getResult(0), tile);
  } else {
    Operation* copy = b.clone(*op);
    copy->setOperands(llvm::map_to_vector(op->getOperands(), [&](Value operand) { return tiles_.at(operand); }));
    if (auto dim = op->getAttrOfType<IntegerAttr>("dim"))
      copy->setAttr("dim", b.getI64IntegerAttr(tileDim(op->getOperand(0), dim.getInt())));
    for (auto [value, made] : llvm::zip(op->getResults(), copy->getResults())) {
      made.setType(tileType(value));
      bind(value, made);
    }
  }
  b.setLoc(outer);
}

}  // namespace warpsmith
