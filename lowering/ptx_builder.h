#pragma once

#include "dialects/fuse/builder.h"

namespace warpsmith {

/// What a piece of inline PTX may do besides computing its results.
enum class Effects : uint8_t {
  None,
  /// Stays in place and in order with its like, as what the lanes of a warp do together must.
  Ordered,
  /// Also reads or writes memory.
  Memory,
};

/// Builds the code of one thread. It alone creates NVVM ops and inline PTX.
class PtxBuilder : public fuse::Builder {
 public:
  using Builder::Builder;

  /// Lets a pass create what this builder does.
  static void registerDialects(DialectRegistry& registry);

  /// Inline PTX. `$0`, `$1` and so on are the results, then the operands. Constraints follow from the types: i1, 16-,
  /// 32- and 64-bit integers, f32, and pointers. The first `tied` operands are not numbered: they are the values that
  /// the first results hold on entry.
  SmallVector<Value> ptx(const Twine& text, TypeRange results, ValueRange operands, Effects effects, size_t tied = 0);
  /// One instruction without effects: `compute("ex2.approx.f32", f32, {x})`.
  Value compute(const Twine& opcode, Type result, ValueRange operands);
  /// "$first, $first+1, ..." for `count` operands.
  static std::string operandList(size_t first, size_t count);
  /// The same as one operand, in braces if it is a vector; and the ".v2" or ".v4" of a load or a store of so many.
  static std::string dataOperands(size_t first, size_t count);
  static std::string vectorSuffix(size_t count) { return count > 1 ? ".v" + std::to_string(count) : ""; }

  Value threadIndex();
  Value blockIndex(int64_t axis);
  Value blockCount(int64_t axis);

  /// These move any value of at most 32 bits between the lanes of a whole warp.
  Value shuffleXor(Value value, int64_t laneMask);
  Value shuffleFrom(Value value, Value lane);
  /// Combines an i32 over a whole warp. `operation` is as PTX spells it, such as "max.u32".
  Value warpReduce(StringRef operation, Value value);

  void warpBarrier();
  void barrier(Value id, int64_t threads);

  /// A pointer to the block's shared memory, `offset` bytes in. The whole is aligned to 1024 bytes.
  Value sharedMemory(int64_t offset);
  /// Adds a number of bytes. Keep constants in a step of their own, so that they end up in the instruction.
  Value advance(Value pointer, fuse::Operand bytes);
  Value load(Type type, Value pointer, int64_t alignment);
  void store(Value value, Value pointer, int64_t alignment);

  /// Joins equally wide values, lowest first, into integers of `wordBits`. A short last word is filled with zeros.
  SmallVector<Value> pack(ValueRange values, int64_t wordBits, int64_t valueBits = 0);
  /// The reverse, for `count` values of `type`. Packing them again costs nothing.
  SmallVector<Value> unpack(ValueRange words, Type type, size_t count, int64_t valueBits = 0);

  /// The name of the global that `sharedMemory` refers to.
  static constexpr StringLiteral kSharedSymbol = "shared";
  static constexpr unsigned kSharedSpace = 3;

 private:
  DenseSet<Block*> keptBranches_;
};

}  // namespace warpsmith
