#pragma once

#include <optional>

#include "dialects/fuse/named_size.h"
#include "dialects/fuse/ops.h"

namespace warpsmith::fuse {

/// How the bytes of a scale tensor lie in memory. The kernel's body always sees [..., rows, columns].
enum class Storage : uint8_t {
  Strided,
  /// Four columns to an i32, lowest first.
  PackedI32,
  /// Flat bytes, in tiles of 128 rows by 4 columns; each leading index is padded on its own.
  Swizzled128x4,
};

std::optional<Storage> parseStorage(Attribute attribute);

/// An input or output of a kernel. Its attributes are:
///
///   dims = ["T", "H"]   names the dynamic dimensions in order. One alone is "T" unless it is named.
///   default = 1.0       an input that may be left out, and then holds this value throughout.
///   optional            an output that may be left out.
///   may_alias = ["x"]   the inputs that an output may overwrite.
///   any_strides         no stride is favoured, so that none takes the slower variant.
///   storage = "..."     "packed_i32" or "swizzled_128x4".
///   unsigned            f8E4M3FN elements that are ue4m3 scales.
///   replicated          an input of a collective that the caller makes the same on every rank.
///   constant            an input that the kernel before does not write, so it may be read ahead of the PDL wait.
///   trailing = 1        an argument that callers pass after all others, in the order of these numbers.
///   note = "..."        explains the shape in the runtime's messages.
///   sample = ...        tells `warpsmith verify` what values to draw.
struct Port {
  StringAttr name;
  Type type;
  DictionaryAttr attrs;
  bool isOutput = false;
  /// The block argument, or the value returned. Null until the kernel has a body.
  Value value;

  [[nodiscard]] bool isTensor() const { return isa<RankedTensorType>(type); }
  /// A flag that is set to `false` counts as absent.
  [[nodiscard]] bool has(StringRef attribute) const;
  [[nodiscard]] bool isOptional() const { return has("optional") || has("default"); }
  /// The runtime can learn the dynamic sizes from this port's shape.
  [[nodiscard]] bool givesSizes() const;
  /// A number of chunks is rounded, and so tells nothing.
  [[nodiscard]] bool givesSize(int64_t dim) const { return givesSizes() && sizeName(dim).per == 1; }
  [[nodiscard]] std::optional<double> defaultValue() const;
  [[nodiscard]] Storage storage() const;
  /// 0 for a port that is not `trailing`.
  [[nodiscard]] int64_t trailingPlace() const;
  [[nodiscard]] SmallVector<StringRef> mayAlias() const;
  [[nodiscard]] bool mayOverwrite(const Port& input) const {
    return llvm::is_contained(mayAlias(), input.name.getValue());
  }
  /// The name of a dimension that is dynamic.
  [[nodiscard]] NamedSize sizeName(int64_t dim) const;
  /// For the scales of stacked matrices: the fewer rows that they have if the stack was quantised as one matrix.
  [[nodiscard]] std::optional<int64_t> jointScaleRows() const;
};

inline SmallVector<Value> valuesOf(ArrayRef<const Port*> ports) {
  return llvm::map_to_vector(ports, [](const Port* port) { return port->value; });
}

/// The inputs, then the outputs.
SmallVector<Port> portsOf(KernelOp kernel);

/// Null if none has that name.
const Port* findPort(ArrayRef<Port> ports, StringRef name);

/// The order in which callers pass them: as given, but with the `trailing` ones last.
SmallVector<Port> inCallOrder(ArrayRef<Port> ports);

/// Sets the kernel's signature, names and attributes. The body is the caller's to keep in step.
void setPorts(KernelOp kernel, ArrayRef<Port> ports);

}  // namespace warpsmith::fuse
