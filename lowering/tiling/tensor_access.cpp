#include "lowering/tiling/tensor_access.h"

#include <numeric>

#include "lowering/analysis/tiling_rules.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

namespace warpsmith {
namespace {

using fuse::Port;
using fuse::shapeOf;
using fuse::Storage;

constexpr int64_t kWidestAccess = 16;

/// The alignment that every line of a compact tensor has.
int64_t lineAlignment(const Port& port) {
  const int64_t length = shapeOf(port.type).back();
  return ShapedType::isDynamic(length) ? kWidestAccess
                                       : std::gcd(length * fuse::elementBits(port.type) / 8, kWidestAccess);
}

/// Whether the kernel takes lines as long as the port's dynamic ones in chunks or selects from them. They are then
/// long, and worth a variant in which they are whole vectors.
bool hasLongLines(const ProgramBuilder& program, const Port& port) {
  const int64_t last = std::ssize(shapeOf(port.type)) - 1;
  return last > 0 && llvm::any_of(*program.kernel().getBody(), [&](Operation& op) {
           if (!isa<fuse::ChunkOp>(op) && !selectsByRadix(&op)) return false;
           return program.sizes().textOf(op.getOperand(0), fuse::rankOf(op.getOperand(0)) - 1) ==
                  port.sizeName(last).str();
         });
}

/// The port's address, with the bits of a dynamic line's bytes set too.
Value lineEnds(ProgramBuilder& host, const Port& port) {
  if (ShapedType::isStatic(shapeOf(port.type).back())) return host.address(port);
  const Value bytes = host.mul(host.size(port.sizeName(std::ssize(shapeOf(port.type)) - 1)), storedElementBytes(port));
  return host.bitOr(host.address(port), bytes);
}

/// Whether compact access takes the port's default for it.
bool isLeftOutWhenCompact(const Port& port) {
  return port.isOptional() && !port.isOutput && !fuse::dynamicDims(port.value).empty();
}

Type windowType(const Window& window, Type element) {
  return window.shape.empty() ? element : RankedTensorType::get(window.shape, element);
}

/// A subscript's value for each element of the window.
Value coordinates(fuse::Builder& device, const Window& window, const Subscript& subscript) {
  const Type i64 = device.getI64Type();
  Value sum = device.as(subscript.origin, windowType(window, i64));
  if (subscript.index) sum = device.add(sum, subscript.index);
  if (!subscript.tileDim) return sum;
  const Value along = device.iota(window.shape, *subscript.tileDim, i64);
  return device.add(sum, subscript.step == 1 ? along : device.mul(along, subscript.step));
}

bool splitsBytes(const Port& port, const Window& window) {
  const int64_t bits = fuse::elementBits(port.type);
  if (bits >= 8) return false;
  const Subscript& line = window.subscripts.back();
  return window.shape.empty() || line.tileDim != std::ssize(window.shape) - 1 || line.origin < 0 ||
         std::gcd(std::gcd(line.origin, window.period), window.shape.back()) * bits % 8 != 0;
}

/// The op that makes an output, or one that reads an input.
Location placeOfAccess(const Port& port) {
  return port.isOutput || port.value.use_empty() ? port.value.getLoc() : port.value.user_begin()->getLoc();
}

}  // namespace

struct TensorAccess::Addressing {
  Value address, offsets, mask;
  /// In bytes, for each dimension of the window.
  SmallVector<OpFoldResult> steps;
  /// The same, as the ops take them.
  SmallVector<Value> dynamicStrides;
  SmallVector<int64_t> strides;
  int64_t alignment = 1;
};

bool TensorAccess::canBeCompact(const ProgramBuilder& program) {
  return llvm::all_of(program.ports(), [](const Port& port) {
    return !port.isTensor() || (port.storage() == Storage::Strided && fuse::elementBits(port.type) >= 8);
  });
}

bool TensorAccess::assumesAligned(const Port& port) const {
  return strides_ != Strides::Any && port.isTensor() && !port.has("any_strides") &&
         port.storage() == Storage::Strided &&
         (ShapedType::isStatic(shapeOf(port.type).back()) || hasLongLines(*program_, port));
}

Value TensorAccess::guard() {
  Value all;
  // Among tensors in the workspace, only those of 2 GiB or more would otherwise take the general path.
  if (strides_ == Strides::Compact) all = program_->less(program_->forcedOption("addressing", {"strided"}), 0);
  for (const Port& port : program_->ports()) all = program_->both(all, guard(port));
  return all;
}

Value TensorAccess::compactGuard(const Port& port) {
  ProgramBuilder& host = *program_;
  const Value isAbsent = host.equal(host.address(port), 0);
  if (isLeftOutWhenCompact(port)) return isAbsent;
  Value holds;
  Value bytes = host.i64(storedElementBytes(port));
  for (const int64_t axis : llvm::reverse(llvm::seq(fuse::rankOf(port.value)))) {
    holds = host.both(holds, host.equal(host.strideBytes(port, axis), bytes));
    bytes = host.mul(bytes, host.size(port.value, axis));
  }
  holds = host.both(holds, host.lessEqual(bytes, INT32_MAX));
  if (assumesAligned(port))
    holds = host.both(holds, host.equal(host.bitAnd(lineEnds(host, port), lineAlignment(port) - 1), 0));
  return port.isOptional() ? host.bitOr(holds, isAbsent) : holds;
}

Value TensorAccess::guard(const Port& port) {
  if (strides_ == Strides::Compact && port.isTensor()) return compactGuard(port);
  if (!assumesAligned(port)) return {};
  ProgramBuilder& host = *program_;
  const int64_t last = std::ssize(shapeOf(port.type)) - 1;
  Value lowBits = lineEnds(host, port);
  for (int64_t axis = 0; axis < last; ++axis) lowBits = host.bitOr(lowBits, host.strideBytes(port, axis));
  Value holds = host.equal(host.strideBytes(port, last), storedElementBytes(port));
  if (lineAlignment(port) > storedElementBytes(port))
    holds = host.both(holds, host.equal(host.bitAnd(lowBits, lineAlignment(port) - 1), 0));
  // A tensor that is left out or empty has no strides to speak of.
  return host.bitOr(holds, host.equal(host.address(port), 0));
}

Value TensorAccess::packedScaleOffsets(fuse::Builder& device, const Port& port, const Window& window) {
  ProgramBuilder& host = *program_;
  SmallVector<Value> at = llvm::map_to_vector(llvm::drop_end(window.subscripts),
                                              [&](const Subscript& s) { return coordinates(device, window, s); });
  // The bytes of a word are reached by a stride, so they share the offset of the first.
  Subscript first = window.subscripts.back();
  if (window.wordBytes != 0) first.tileDim.reset();
  const Value column = coordinates(device, window, first);
  const Value word = device.divUnsigned(column, 4);
  Value offsets = device.remUnsigned(column, 4);
  auto add = [&](Value index, fuse::Operand stride) { offsets = device.add(offsets, device.mul(index, stride)); };
  if (port.storage() == Storage::PackedI32) {
    at.push_back(word);
    for (int64_t axis = 0; axis < std::ssize(at); ++axis) add(at[axis], host.strideBytes(port, axis));
    return offsets;
  }
  // A tile of 128 rows by 4 columns is 512 bytes: row r of it starts at 16 (r % 32) + 4 (r / 32).
  const Value row = at.pop_back_val();
  const int64_t bandBytes = 512 * llvm::divideCeilSigned(shapeOf(port.type).back(), 4);
  add(word, 512);
  add(device.remUnsigned(row, 32), 16);
  add(device.divUnsigned(device.remUnsigned(row, 128), 32), 4);
  add(device.divUnsigned(row, 128), bandBytes);
  if (at.empty()) return offsets;
  Value stride = host.mul(host.ceilDiv(host.size(port.value, std::ssize(at)), 128), bandBytes);
  for (int64_t axis = std::ssize(at) - 1; axis >= 0; --axis) {
    add(at[axis], stride);
    stride = host.mul(stride, host.size(port.value, axis));
  }
  return offsets;
}

/// By Horner's rule, so that tensors of like shape share the arithmetic, and coordinates that came from one number by
/// division fold back into it.
TensorAccess::Addressing TensorAccess::compactAddress(fuse::Builder& device, const Port& port, const Window& window) {
  const Type i32 = device.getI32Type();
  const Type i64 = device.getI64Type();
  const auto size = [&](int64_t axis) { return program_->narrowSize(port.value, axis); };
  Addressing result{.address = program_->address(port)};
  result.steps.assign(window.shape.size(), device.getI64IntegerAttr(0));

  Value elements = device.i32(0);
  for (auto [axis, subscript] : llvm::enumerate(window.subscripts)) {
    elements = device.mul(elements, size(static_cast<int64_t>(axis)));
    if (subscript.index && !getConstantIntValue(subscript.index))
      elements = device.add(elements, device.convert(subscript.index, i32));
  }
  const Value bytes = device.mul(device.zeroExtend(elements, i64), storedElementBytes(port));
  if (isa<ShapedType>(bytes.getType()))
    result.offsets = bytes;
  else
    result.address = device.add(result.address, bytes);

  // Constant coordinates come last, so that accesses which differ only in them share the rest.
  Value stride = device.i32(storedElementBytes(port));
  for (const int64_t axis : llvm::reverse(llvm::seq(std::ssize(window.subscripts)))) {
    const Subscript& subscript = window.subscripts[axis];
    const Value wide = device.zeroExtend(stride, i64);
    const int64_t known = subscript.index ? getConstantIntValue(subscript.index).value_or(0) : 0;
    result.address = device.add(result.address, device.mul(wide, subscript.origin + known));
    if (subscript.tileDim) result.steps[*subscript.tileDim] = getAsOpFoldResult(wide);
    stride = device.mul(stride, size(axis));
  }
  return result;
}

TensorAccess::Addressing TensorAccess::stridedAddress(fuse::Builder& device, const Port& port, const Window& window) {
  ProgramBuilder& host = *program_;
  Addressing result{.address = host.address(port)};
  result.steps.assign(window.shape.size(), device.getI64IntegerAttr(0));
  const int64_t bits = fuse::elementBits(port.type);
  const int64_t last = std::ssize(window.subscripts) - 1;

  if (port.storage() != Storage::Strided) result.offsets = packedScaleOffsets(device, port, window);
  for (int64_t axis = 0; axis <= last && port.storage() == Storage::Strided; ++axis) {
    const Subscript& subscript = window.subscripts[axis];
    const bool contiguous = axis == last && assumesAligned(port);
    const Value stride = contiguous ? device.i64(storedElementBytes(port)) : host.strideBytes(port, axis);
    auto bytes = [&](Value steps) {
      return device.mul(axis == last && bits < 8 ? device.divUnsigned(device.mul(steps, bits), 8) : steps, stride);
    };
    if (subscript.tileDim) result.steps[*subscript.tileDim] = getAsOpFoldResult(device.mul(stride, subscript.step));
    result.address = device.add(result.address, bytes(device.i64(subscript.origin)));
    if (subscript.index && isa<ShapedType>(subscript.index.getType()))
      result.offsets = result.offsets ? device.add(result.offsets, bytes(subscript.index)) : bytes(subscript.index);
    else if (subscript.index)
      result.address = device.add(result.address, bytes(subscript.index));
  }
  return result;
}

TensorAccess::Addressing TensorAccess::address(fuse::Builder& device, const Port& port, const Window& window) {
  if (splitsBytes(port, window))
    program_->refuseLaunch(placeOfAccess(port), "the 4- or 6-bit elements of \"" + port.name.getValue() +
                                                    "\" move only in whole bytes of its last dimension, but this "
                                                    "kernel takes that dimension apart; give it a wider type");
  const Value mask =
      port.isOptional() ? device.both(window.mask, device.notEqual(program_->address(port), 0)) : window.mask;
  Addressing result =
      strides_ == Strides::Compact ? compactAddress(device, port, window) : stridedAddress(device, port, window);
  if (assumesAligned(port) && window.subscripts.back().tileDim == std::ssize(window.shape) - 1) {
    const int64_t elements = std::gcd(window.subscripts.back().origin, window.period);
    result.alignment = std::gcd(lineAlignment(port), elements * fuse::elementBits(port.type) / 8);
  }
  if (window.wordBytes != 0) {
    result.steps.back() = device.getI64IntegerAttr(window.wordBytes / window.shape.back());
    result.alignment = window.wordBytes;
  }
  for (OpFoldResult& step : result.steps)
    if (const std::optional<int64_t> known = getConstantIntValue(step)) step = device.getIndexAttr(*known);
  dispatchIndexOpFoldResults(result.steps, result.dynamicStrides, result.strides);
  if (result.offsets) result.offsets = device.as(result.offsets, windowType(window, device.getI64Type()));
  if (mask) result.mask = device.as(mask, windowType(window, device.getI1Type()));
  return result;
}

Value TensorAccess::load(fuse::Builder& device, const Port& port, const Window& window) {
  const Type type = windowType(window, getElementTypeOrSelf(port.type));
  if (strides_ == Strides::Compact && isLeftOutWhenCompact(port)) return device.as(*port.defaultValue(), type);
  const Addressing at = address(device, port, window);
  const Value loaded = tile::LoadOp::create(device, type, at.address, at.dynamicStrides, at.strides, at.offsets,
                                            at.mask, at.alignment, window.access);
  if (port.has("constant")) loaded.getDefiningOp()->setDiscardableAttr(kConstantLoad, device.getUnitAttr());
  if (!port.isOptional()) return loaded;
  return device.select(device.notEqual(program_->address(port), 0), loaded, *port.defaultValue());
}

Value TensorAccess::loadWords(fuse::Builder& device, const Port& port, const Window& window) {
  const Addressing at = address(device, port, window);
  return tile::LoadOp::create(device, windowType(window, device.getI32Type()), at.address, at.dynamicStrides,
                              at.strides, at.offsets, at.mask, /*alignment=*/4, window.access);
}

void TensorAccess::store(fuse::Builder& device, const Port& port, const Window& window, Value value) {
  const Addressing at = address(device, port, window);
  tile::StoreOp::create(device, value, at.address, at.dynamicStrides, at.strides, at.offsets, at.mask, at.alignment,
                        window.access);
}

}  // namespace warpsmith
