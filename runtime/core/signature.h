// Binds a call's values to a kernel's arguments, and refuses by name what does not fit.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "runtime/core/dtype.h"
#include "runtime/core/expressions.h"
#include "runtime/core/status.h"
#include "runtime/include/warpsmith.h"

namespace warpsmith {

using Values = std::span<const warpsmith_value>;

struct Argument {
  const fb::Argument* stored;
  const char* name;
  fb::Role role;
  fb::DType dtype;
  bool optional;
  uint8_t elementBytes;
  DlpackTypes acceptedTypes;
  /// A bit for each input that may be the very same view.
  uint64_t mayAlias = 0;
  /// One of its sizes is read off this very tensor, so no other argument tells it.
  bool hasOwnSize = false;
  std::vector<int32_t> sizeExprs;
  /// Each axis as a name or a number, and the same as C strings.
  std::vector<std::string> axisLabels;
  std::vector<const char*> axisLabelPointers;
};

class Signature {
 public:
  /// Adds the expressions that `bind` computes to `known`.
  Signature(const fb::Kernel& kernel, ExpressionSet& known);

  const std::vector<Argument>& arguments() const { return arguments_; }
  absl::StatusOr<size_t> find(std::string_view name) const;

  /// Fills the frame's arguments, device and shape expressions, and checks all that does not depend on the device.
  absl::Status bind(Values values, Frame& frame) const;
  /// Gives an entry of the expression table that is a constant another value.
  void setConstant(int32_t expr, int64_t value) { constants_[expr] = value; }
  /// Whether any output that was given has an element.
  bool hasWork(const Frame& frame) const;
  /// Refuses a workspace that shares memory with a tensor.
  absl::Status checkWorkspace(const Frame& frame, int64_t address, int64_t bytes) const;

  /// The shape that a tensor must have. Outputs may be absent, and addresses and devices are ignored.
  absl::StatusOr<std::vector<int64_t>> inferShape(Values values, size_t index) const;

 private:
  /// The required arguments that may be absent, if others give their sizes.
  enum class Inferred : uint8_t { None, Outputs, Tensors };

  absl::Status bindShapes(Values values, Inferred inferred, Frame& frame) const;
  absl::Status bindMemory(Values values, Frame& frame) const;
  absl::Status checkOverlaps(const Frame& frame) const;
  [[gnu::noinline]] absl::Status checkOverlap(const Frame& frame, size_t output, size_t other) const;

  std::vector<Argument> arguments_;
  std::vector<size_t> inputs_, outputs_;
  std::vector<int64_t> constants_;
  Stage shapes_;
};

/// Such as "cuda:1".
std::string deviceText(DLDevice device);

}  // namespace warpsmith
