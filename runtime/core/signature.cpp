#include "runtime/core/signature.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "absl/strings/str_join.h"
#include "runtime/core/overlap.h"
#include "runtime/core/stored.h"

namespace warpsmith {
namespace {

/// Far beyond any memory, and low enough that sums of addresses and spans cannot overflow.
constexpr int64_t kAddressLimit = int64_t{1} << 58;

std::string listText(const int64_t* numbers, size_t count) {
  return absl::StrCat("[", absl::StrJoin(std::span(numbers, count), ", "), "]");
}

std::string axisLabel(const fb::Kernel& kernel, const fb::Extent& extent) {
  if (*textOf(extent.name()) != '\0') return extent.name()->str();
  const fb::Expr& size = *kernel.exprs()->Get(extent.size_expr());
  return size.op() == fb::ExprOp::Constant ? absl::StrCat(size.value()) : "?";
}

Argument decode(const fb::Kernel& kernel, const fb::Argument& stored) {
  Argument argument{&stored,
                    stored.name()->c_str(),
                    stored.role(),
                    stored.dtype(),
                    stored.optional(),
                    static_cast<uint8_t>(dtypeBytes(stored.dtype())),
                    dlpackTypes(stored.dtype())};
  for (const int32_t input : orEmpty(stored.may_alias())) argument.mayAlias |= uint64_t{1} << input;
  for (const fb::Extent* extent : orEmpty(stored.shape())) {
    argument.sizeExprs.push_back(extent->size_expr());
    argument.axisLabels.push_back(axisLabel(kernel, *extent));
  }
  return argument;
}

/// With a frame, named sizes are shown with their values.
[[gnu::cold]] absl::Status wrongShape(const Argument& argument, const DLTensor& given, const Frame* frame) {
  std::vector<std::string> expected = argument.axisLabels;
  for (size_t axis = 0; frame != nullptr && axis < expected.size(); ++axis) {
    const std::string name = textOf(argument.stored->shape()->Get(axis)->name());
    expected[axis] = absl::StrCat(name, name.empty() ? "" : " = ", frame->values[argument.sizeExprs[axis]]);
  }
  const std::string note = textOf(argument.stored->note());
  const bool readable = given.ndim >= 0 && given.ndim <= 64 && (given.shape != nullptr || given.ndim == 0);
  return invalidArgument(argument.name, " has ",
                         readable ? "shape " + listText(given.shape, given.ndim) : "no valid shape", ", expected [",
                         absl::StrJoin(expected, ", "), "]", note.empty() ? "" : " (" + note + ")");
}

absl::Status bindScalar(const Argument& argument, warpsmith_value value, BoundArgument& bound) {
  if (value.kind == WARPSMITH_ABSENT) value = {WARPSMITH_REAL, {.real = argument.stored->default_value()}};
  if (value.kind != WARPSMITH_REAL && value.kind != WARPSMITH_INTEGER) {
    return invalidArgument(argument.name, " is a tensor, expected a number");
  }
  const bool isReal = value.kind == WARPSMITH_REAL;
  const double real = isReal ? value.as.real : static_cast<double>(value.as.integer);
  if (argument.dtype == fb::DType::F32) {
    const auto narrow = static_cast<float>(real);
    if (std::isinf(narrow) && !std::isinf(real)) return invalidArgument(argument.name, " is ", real, ", beyond f32");
    bound.word = std::bit_cast<uint32_t>(narrow);
    return absl::OkStatus();
  }
  if (isReal && !(real == std::trunc(real) && std::abs(real) < 0x1p63)) {
    return invalidArgument(argument.name, " is ", real, ", expected an integer");
  }
  bound.word = isReal ? static_cast<int64_t>(real) : value.as.integer;
  if (argument.dtype == fb::DType::I32 && bound.word != static_cast<int32_t>(bound.word)) {
    return invalidArgument(argument.name, " is ", bound.word, ", beyond i32");
  }
  return absl::OkStatus();
}

/// Binds sizes and strides. A stride that no step ever takes reads as a compact tensor's.
absl::Status bindLayout(const Argument& argument, const DLTensor& given, BoundArgument& bound) {
  if (!accepts(argument.acceptedTypes, given.dtype)) {
    return invalidArgument(argument.name, " has type ", dtypeName(given.dtype), ", expected ",
                           acceptedNames(argument.dtype));
  }
  if (given.ndim != bound.rank || (given.shape == nullptr && given.ndim != 0)) {
    return wrongShape(argument, given, nullptr);
  }
  const bool empty = std::find(given.shape, given.shape + bound.rank, 0) != given.shape + bound.rank;
  int64_t compact = 1;
  int64_t lastOffset = 0;
  for (size_t axis = bound.rank; axis-- > 0;) {
    const int64_t size = given.shape[axis];
    const int64_t stride = given.strides == nullptr || size == 1 || empty ? compact : given.strides[axis];
    if (size < 0) return wrongShape(argument, given, nullptr);
    if (stride < 0) {
      return invalidArgument(argument.name, " has strides ", listText(given.strides, bound.rank),
                             ", but none may be negative");
    }
    int64_t reach = 0;
    if (__builtin_mul_overflow(compact, std::max<int64_t>(size, 1), &compact) ||
        __builtin_mul_overflow(size - 1, stride, &reach) || std::max(reach, compact) >= kAddressLimit / 64) {
      return invalidArgument(argument.name, " has a shape or strides that no memory could hold");
    }
    lastOffset += reach;
    bound.sizes[axis] = size;
    bound.strides[axis] = stride;
  }
  bound.spanBytes = empty ? 0 : (lastOffset + 1) * bound.elementBytes;
  return absl::OkStatus();
}

absl::Status bindArgument(const Argument& argument, const warpsmith_value& value, BoundArgument& bound) {
  bound.word = bound.spanBytes = 0;
  bound.rank = static_cast<uint8_t>(argument.sizeExprs.size());
  bound.elementBytes = argument.elementBytes;
  if (argument.role == fb::Role::Scalar) return bindScalar(argument, value, bound);
  if (!bound.present) {
    bound.sizes = bound.strides = {};
    return absl::OkStatus();
  }
  if (value.kind != WARPSMITH_TENSOR) return invalidArgument(argument.name, " is a number, expected a tensor");
  return bindLayout(argument, *value.as.tensor, bound);
}

absl::Status bindAddress(const Argument& argument, const DLTensor& given, BoundArgument& bound) {
  if (bound.spanBytes == 0) return absl::OkStatus();
  const uint64_t address = reinterpret_cast<uintptr_t>(given.data) + given.byte_offset;
  if (given.data == nullptr || address >= kAddressLimit) return invalidArgument(argument.name, " has no valid address");
  if ((address & (bound.elementBytes - 1U)) != 0) {
    return invalidArgument(argument.name, " is at address 0x", absl::Hex(address), ", which is not aligned to its ",
                           bound.elementBytes, "-byte elements");
  }
  bound.word = static_cast<int64_t>(address);
  return absl::OkStatus();
}

}  // namespace

std::string deviceText(DLDevice device) {
  if (device.device_type == kDLCUDA) return absl::StrCat("cuda:", device.device_id);
  if (device.device_type == kDLCPU) return device.device_id == 0 ? "cpu" : absl::StrCat("cpu:", device.device_id);
  return absl::StrCat("DLPack device type ", static_cast<int>(device.device_type));
}

Signature::Signature(const fb::Kernel& kernel, ExpressionSet& known) : constants_(constantValues(kernel)) {
  std::vector<int32_t> sizeExprs;
  arguments_.reserve(kernel.arguments()->size());
  for (const fb::Argument* stored : *kernel.arguments()) {
    if (stored->role() == fb::Role::Output) outputs_.push_back(arguments_.size());
    Argument& argument = arguments_.emplace_back(decode(kernel, *stored));
    for (const std::string& label : argument.axisLabels) argument.axisLabelPointers.push_back(label.c_str());
    sizeExprs.insert(sizeExprs.end(), argument.sizeExprs.begin(), argument.sizeExprs.end());
  }
  shapes_ = Stage(kernel, sizeExprs, known);
}

absl::StatusOr<size_t> Signature::find(std::string_view name) const {
  const auto found = std::ranges::find(arguments_, name, &Argument::name);
  if (found != arguments_.end()) return found - arguments_.begin();
  const auto appendName = [](std::string* out, const Argument& argument) { *out += argument.name; };
  return makeError(absl::StatusCode::kNotFound, "there is no argument \"", toAbsl(name), "\"; the arguments are ",
                   absl::StrJoin(arguments_, ", ", appendName));
}

absl::Status Signature::bind(Values values, Frame& frame) const {
  WARPSMITH_TRY(bindShapes(values, Outputs::Required, frame));
  WARPSMITH_TRY(bindMemory(values, frame));
  return checkOverlaps(frame);
}

absl::Status Signature::bindShapes(Values values, Outputs outputs, Frame& frame) const {
  const size_t count = arguments_.size();
  if (values.size() > count) return invalidArgument(values.size(), " arguments were given, but it takes ", count);
  for (size_t i = 0; i < count; ++i) {
    const Argument& argument = arguments_[i];
    warpsmith_value value = i < values.size() ? values[i] : warpsmith_value{};
    if (value.kind == WARPSMITH_TENSOR && value.as.tensor == nullptr) value.kind = WARPSMITH_ABSENT;
    const bool present = frame.arguments[i].present = value.kind != WARPSMITH_ABSENT;
    if (!present && !argument.optional && (outputs == Outputs::Required || argument.role != fb::Role::Output)) {
      return invalidArgument(argument.name, " is missing");
    }
    WARPSMITH_TRY(bindArgument(argument, value, frame.arguments[i]));
  }

  std::ranges::copy(constants_, frame.values.begin());
  shapes_.evaluate(frame);
  for (size_t i = 0; i < count; ++i) {
    const BoundArgument& bound = frame.arguments[i];
    for (size_t axis = 0; bound.present && axis < bound.rank; ++axis) {
      if (bound.sizes[axis] != frame.values[arguments_[i].sizeExprs[axis]]) {
        return wrongShape(arguments_[i], *values[i].as.tensor, &frame);
      }
    }
  }
  return absl::OkStatus();
}

absl::Status Signature::bindMemory(Values values, Frame& frame) const {
  const Argument* first = nullptr;
  frame.device = {kDLCPU, 0};
  for (size_t i = 0; i < values.size(); ++i) {
    const Argument& argument = arguments_[i];
    if (!frame.arguments[i].present || argument.role == fb::Role::Scalar) continue;
    const DLTensor& given = *values[i].as.tensor;
    if (first == nullptr) {
      first = &argument;
      frame.device = given.device;
      if (given.device.device_type != kDLCUDA && given.device.device_type != kDLCPU) {
        return invalidArgument(argument.name, " is on ", deviceText(given.device), ", expected cuda or cpu");
      }
    } else if (given.device.device_type != frame.device.device_type ||
               given.device.device_id != frame.device.device_id) {
      return invalidArgument(argument.name, " is on ", deviceText(given.device), ", but ", first->name, " is on ",
                             deviceText(frame.device));
    }
    WARPSMITH_TRY(bindAddress(argument, given, frame.arguments[i]));
  }
  return absl::OkStatus();
}

absl::Status Signature::checkOverlaps(const Frame& frame) const {
  for (const size_t index : outputs_) {
    const Argument& output = arguments_[index];
    const BoundArgument& written = frame.arguments[index];
    if (written.spanBytes == 0) continue;
    if (!hasDistinctElements(written)) {
      return invalidArgument(output.name, " has shape ", listText(written.sizes.data(), written.rank), " and strides ",
                             listText(written.strides.data(), written.rank), ", so its elements may share memory");
    }
    for (size_t i = 0; i < arguments_.size(); ++i) {
      const BoundArgument& other = frame.arguments[i];
      if (i == index || other.spanBytes == 0 || !spansIntersect(written, other)) continue;
      const bool mayAlias = ((output.mayAlias >> i) & 1) != 0;
      if ((mayAlias && sameView(written, other)) || !overlap(written, other)) continue;
      return invalidArgument(output.name, " overlaps ", arguments_[i].name,
                             mayAlias ? ", which it may do only as the very same view" : "");
    }
  }
  return absl::OkStatus();
}

bool Signature::hasWork(const Frame& frame) const {
  return std::ranges::any_of(outputs_, [&](size_t index) { return frame.arguments[index].spanBytes != 0; });
}

absl::Status Signature::checkWorkspace(const Frame& frame, int64_t bytes) const {
  if (frame.workspace <= 0 || frame.workspace >= kAddressLimit || bytes >= kAddressLimit) {
    return invalidArgument("the workspace has no valid address");
  }
  const BoundArgument workspace{frame.workspace, bytes, 1, 1, true, {bytes}, {1}};
  for (size_t i = 0; i < arguments_.size(); ++i) {
    if (overlap(workspace, frame.arguments[i])) return invalidArgument("the workspace overlaps ", arguments_[i].name);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<int64_t>> Signature::inferShape(Values values, size_t index) const {
  if (index >= arguments_.size()) return invalidArgument("there is no argument ", index);
  Frame frame;
  WARPSMITH_TRY(bindShapes(values, Outputs::Optional, frame));
  std::vector<int64_t> shape;
  for (const int32_t expr : arguments_[index].sizeExprs) shape.push_back(frame.values[expr]);
  if (std::ranges::any_of(shape, [](int64_t size) { return size < 0; })) {
    return invalidArgument("these inputs would give ", arguments_[index].name, " the shape ",
                           listText(shape.data(), shape.size()));
  }
  return shape;
}

}  // namespace warpsmith
