#pragma once

#include "lowering/tiling/program_builder.h"

namespace warpsmith {

/// The unit attribute of a tile.load from a `constant` input.
inline constexpr StringLiteral kConstantLoad = "constant";

/// The coordinate along one dimension of a port: `origin` + `index` + the tile's own coordinate along `tileDim`.
struct Subscript {
  std::optional<int64_t> tileDim;
  /// An i64: a scalar, a tile over the leading dimensions of the window, or null.
  Value index;
  int64_t origin = 0;
  /// The tile's coordinate counts so many times. Not for the last dimension, nor for compact strides.
  int64_t step = 1;
};

/// The part of a port that one load or store touches.
struct Window {
  /// The tile's shape; empty for a scalar.
  SmallVector<int64_t> shape;
  /// One for each dimension of the port. They are not checked against its sizes: that is for `mask`.
  SmallVector<Subscript> subscripts;
  /// An i1: a scalar, a tile over leading dimensions, or null. Along the last dimension it and `index` may change only
  /// at multiples of the port's alignment.
  Value mask;
  tile::Access access = tile::Access::Plain;
  /// If not 0, a weaker promise: along the last dimension they change only at multiples of this many elements.
  int64_t period = 0;
  /// If not 0, the caller has made sure that the tile's last dimension is so many neighbouring bytes, and aligned to
  /// that.
  int64_t wordBytes = 0;
};

/// Loads and stores tiles of a kernel's ports, whatever their strides and storage, and whether or not they are given.
class TensorAccess {
 public:
  enum class Strides : uint8_t {
    /// Aligned, with no gaps, below 2 GiB, and without the optional inputs that have a dynamic size. Then no stride is
    /// a parameter and offsets are 32-bit.
    /// It needs `canBeCompact`.
    Compact,
    /// Lines along the last dimension are contiguous and aligned, to 16 bytes where their length allows. `guard` checks
    /// it.
    Aligned,
    /// Anything, one element at a time.
    Any,
  };

  TensorAccess(ProgramBuilder& program, Strides strides) : program_(&program), strides_(strides) {}

  static bool canBeCompact(const ProgramBuilder& program);

  /// The host condition under which the accesses to all ports, or to one, are right. Null if they always are.
  Value guard();
  Value guard(const fuse::Port& port);

  /// Elements that are masked off are zero, and those of an input that was left out are its default.
  Value load(fuse::Builder& device, const fuse::Port& port, const Window& window);
  /// An i32 at each element of the window: that byte and the next three, which the caller knows to be an aligned word.
  Value loadWords(fuse::Builder& device, const fuse::Port& port, const Window& window);
  void store(fuse::Builder& device, const fuse::Port& port, const Window& window, Value value);
  /// In bytes, for scales that have a `storage`.
  Value packedScaleOffsets(fuse::Builder& device, const fuse::Port& port, const Window& window);

 private:
  struct Addressing;

  [[nodiscard]] bool assumesAligned(const fuse::Port& port) const;
  Value compactGuard(const fuse::Port& port);
  Addressing compactAddress(fuse::Builder& device, const fuse::Port& port, const Window& window);
  Addressing stridedAddress(fuse::Builder& device, const fuse::Port& port, const Window& window);
  Addressing address(fuse::Builder& device, const fuse::Port& port, const Window& window);

  ProgramBuilder* program_;
  Strides strides_;
};

}  // namespace warpsmith
