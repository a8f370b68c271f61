#include "runtime/core/signature.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <utility>

#include "absl/strings/ascii.h"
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
  const fb::DType dtype = stored.is_signed() ? fb::DType::I8 : stored.dtype();
  Argument argument{&stored,           stored.name()->c_str(),
                    stored.role(),     dtype,
                    stored.optional(), static_cast<uint8_t>(dtypeBytes(dtype)),
                    dlpackTypes(dtype)};
  for (const int32_t input : orEmpty(stored.may_alias())) argument.mayAlias |= uint64_t{1} << input;
  for (const fb::Extent* extent : orEmpty(stored.shape())) {
    argument.sizeExprs.push_back(extent->size_expr());
    argument.axisLabels.push_back(axisLabel(kernel, *extent));
  }
  return argument;
}

/// With a frame, named sizes are shown with their values.
[[gnu::cold, gnu::noinline]] absl::Status wrongShape(const Argument& argument, const DLTensor& given,
                                                     const Frame* frame) {
  std::vector<std::string> expected = argument.axisLabels;
  for (size_t axis = 0; frame != nullptr && axis < expected.size(); ++axis) {
    const std::string name = textOf(argument.stored->shape()->Get(axis)->name());
    const std::string size = absl::StrCat(frame->values[argument.sizeExprs[axis]]);
    expected[axis] = name.empty() || absl::ascii_isdigit(name.front()) ? size : absl::StrCat(name, " = ", size);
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

/// Copies sizes and strides, and says whether the tensor is of the usual kind: with elements, no negative stride, and
/// not absurdly large. The stride of an axis of size 1 reads as a compact tensor's.
bool copyLayout(const DLTensor& given, size_t rank, BoundArgument& bound) {
  const int64_t* const sizes = given.shape;
  const int64_t* const strides = given.strides;
  uint64_t compact = 1;
  uint64_t lastOffset = 0;
  // Read as unsigned, a negative number is absurdly large too.
  uint64_t allBits = 0;
  for (size_t axis = rank; axis-- > 0;) {
    const uint64_t size = sizes[axis];
    const uint64_t stride = strides == nullptr || size == 1 ? compact : strides[axis];
    bound.sizes[axis] = static_cast<int64_t>(size);
    bound.strides[axis] = static_cast<int64_t>(stride);
    uint64_t reach = 0;
    if (__builtin_mul_overflow(compact, size, &compact) || __builtin_mul_overflow(size - 1, stride, &reach))
      return false;
    lastOffset += reach;
    allBits |= (size - 1) | compact | reach;
  }
  bound.spanBytes = static_cast<int64_t>((lastOffset + 1) * bound.elementBytes);
  return allBits < kAddressLimit / 64;
}

/// Binds an empty tensor as a compact one, and refuses the other unusual ones.
[[gnu::cold, gnu::noinline]] absl::Status bindUnusual(const Argument& argument, const DLTensor& given,
                                                      BoundArgument& bound) {
  const std::span sizes(given.shape, bound.rank);
  const auto isNegative = [](int64_t number) { return number < 0; };
  if (std::ranges::any_of(sizes, isNegative)) return wrongShape(argument, given, nullptr);
  if (std::ranges::count(sizes, 0) != 0) {
    std::array<int64_t, kMaxRank> atLeastOne{};
    std::ranges::transform(sizes, atLeastOne.begin(), [](int64_t size) { return std::max<int64_t>(size, 1); });
    if (copyLayout({.shape = atLeastOne.data()}, bound.rank, bound)) {
      std::ranges::copy(sizes, bound.sizes.begin());
      bound.spanBytes = 0;
      return absl::OkStatus();
    }
  } else if (given.strides != nullptr && std::any_of(given.strides, given.strides + bound.rank, isNegative)) {
    return invalidArgument(argument.name, " has strides ", listText(given.strides, bound.rank),
                           ", but none may be negative");
  }
  return invalidArgument(argument.name, " has a shape or strides that no memory could hold");
}

[[gnu::cold, gnu::noinline]] absl::Status wrongType(const Argument& argument, DLDataType given) {
  return invalidArgument(argument.name, " has type ", dtypeName(given), ", expected ", acceptedNames(argument.dtype));
}

[[gnu::cold, gnu::noinline]] absl::Status sharedElements(const Argument& argument, const BoundArgument& bound) {
  return invalidArgument(argument.name, " has shape ", listText(bound.sizes.data(), bound.rank), " and strides ",
                         listText(bound.strides.data(), bound.rank), ", so its elements may share memory");
}

absl::Status bindArgument(const Argument& argument, const warpsmith_value& value, BoundArgument& bound) {
  const size_t rank = argument.sizeExprs.size();
  bound.word = bound.spanBytes = 0;
  bound.rank = static_cast<uint8_t>(rank);
  bound.elementBytes = argument.elementBytes;
  if (argument.role == fb::Role::Scalar) return bindScalar(argument, value, bound);
  if (!bound.present) {
    bound.sizes = bound.strides = {};
    return absl::OkStatus();
  }
  if (value.kind != WARPSMITH_TENSOR) return invalidArgument(argument.name, " is a number, expected a tensor");
  const DLTensor& given = *value.as.tensor;
  if (!accepts(argument.acceptedTypes, given.dtype)) return wrongType(argument, given.dtype);
  if (std::cmp_not_equal(given.ndim, rank) || (given.shape == nullptr && rank != 0)) {
    return wrongShape(argument, given, nullptr);
  }
  return copyLayout(given, rank, bound) ? absl::OkStatus() : bindUnusual(argument, given, bound);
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
    if (stored->role() == fb::Role::Input) inputs_.push_back(arguments_.size());
    if (stored->role() == fb::Role::Output) outputs_.push_back(arguments_.size());
    Argument& argument = arguments_.emplace_back(decode(kernel, *stored));
    for (const std::string& label : argument.axisLabels) argument.axisLabelPointers.push_back(label.c_str());
    argument.hasOwnSize = std::ranges::any_of(argument.sizeExprs, [&](int32_t index) {
      const fb::Expr& size = *kernel.exprs()->Get(index);
      return size.op() == fb::ExprOp::Size && std::cmp_equal(size.a(), arguments_.size() - 1);
    });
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
  WARPSMITH_TRY(bindShapes(values, Inferred::None, frame));
  WARPSMITH_TRY(bindMemory(values, frame));
  return checkOverlaps(frame);
}

absl::Status Signature::bindShapes(Values values, Inferred inferred, Frame& frame) const {
  const size_t count = arguments_.size();
  if (values.size() > count) return invalidArgument(values.size(), " arguments were given, but it takes ", count);
  for (size_t i = 0; i < count; ++i) {
    const Argument& argument = arguments_[i];
    warpsmith_value value = i < values.size() ? values[i] : warpsmith_value{};
    if (value.kind == WARPSMITH_TENSOR && value.as.tensor == nullptr) value.kind = WARPSMITH_ABSENT;
    const bool present = frame.arguments[i].present = value.kind != WARPSMITH_ABSENT;
    const bool isInferred =
        !argument.hasOwnSize &&
        (inferred == Inferred::Tensors ? argument.role != fb::Role::Scalar
                                       : inferred == Inferred::Outputs && argument.role == fb::Role::Output);
    if (!present && !argument.optional && !isInferred) {
      return invalidArgument(argument.name, " is missing");
    }
    WARPSMITH_TRY(bindArgument(argument, value, frame.arguments[i]));
  }

  std::memcpy(frame.values.data(), constants_.data(), constants_.size() * sizeof(int64_t));
  shapes_.evaluate(frame);
  for (size_t i = 0; i < count; ++i) {
    const BoundArgument& bound = frame.arguments[i];
    if (!bound.present) continue;
    const int64_t* size = bound.sizes.data();
    for (const int32_t expr : arguments_[i].sizeExprs) {
      if (*size++ != frame.values[expr]) return wrongShape(arguments_[i], *values[i].as.tensor, &frame);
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
  // Each output is held against the inputs, and against the outputs before it.
  std::array<const BoundArgument*, kMaxArguments> others;
  size_t count = 0;
  for (const size_t index : inputs_) {
    if (frame.arguments[index].spanBytes != 0) others[count++] = &frame.arguments[index];
  }
  for (const size_t index : outputs_) {
    const BoundArgument& written = frame.arguments[index];
    if (written.spanBytes == 0) continue;
    if (!hasDistinctElements(written)) return sharedElements(arguments_[index], written);
    for (const BoundArgument* other : std::span(others.data(), count)) {
      if (spansIntersect(written, *other)) [[unlikely]] {
        WARPSMITH_TRY(checkOverlap(frame, index, other - frame.arguments.data()));
      }
    }
    others[count++] = &written;
  }
  return absl::OkStatus();
}

absl::Status Signature::checkOverlap(const Frame& frame, size_t output, size_t other) const {
  const bool mayAlias = ((arguments_[output].mayAlias >> other) & 1) != 0;
  if (mayAlias && sameView(frame.arguments[output], frame.arguments[other])) return absl::OkStatus();
  if (!overlap(frame.arguments[output], frame.arguments[other])) return absl::OkStatus();
  return invalidArgument(arguments_[output].name, " overlaps ", arguments_[other].name,
                         mayAlias ? ", which it may do only as the very same view" : "");
}

bool Signature::hasWork(const Frame& frame) const {
  return std::ranges::any_of(outputs_, [&](size_t index) { return frame.arguments[index].spanBytes != 0; });
}

absl::Status Signature::checkWorkspace(const Frame& frame, int64_t address, int64_t bytes) const {
  if (address <= 0 || address >= kAddressLimit || bytes >= kAddressLimit) {
    return invalidArgument("the workspace has no valid address");
  }
  const BoundArgument workspace{address, bytes, 1, 1, true, {bytes}, {1}};
  for (size_t i = 0; i < arguments_.size(); ++i) {
    if (overlap(workspace, frame.arguments[i])) return invalidArgument("the workspace overlaps ", arguments_[i].name);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<int64_t>> Signature::inferShape(Values values, size_t index) const {
  if (index >= arguments_.size()) return invalidArgument("there is no argument ", index);
  Frame frame;
  const bool isInput = arguments_[index].role == fb::Role::Input;
  WARPSMITH_TRY(bindShapes(values, isInput ? Inferred::Tensors : Inferred::Outputs, frame));
  std::vector<int64_t> shape;
  for (const int32_t expr : arguments_[index].sizeExprs) shape.push_back(frame.values[expr]);
  if (std::ranges::any_of(shape, [](int64_t size) { return size < 0; })) {
    return invalidArgument("these inputs would give ", arguments_[index].name, " the shape ",
                           listText(shape.data(), shape.size()));
  }
  return shape;
}

}  // namespace warpsmith
