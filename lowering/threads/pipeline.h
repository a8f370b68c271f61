// What the rules for roles, rings, buffers, TMA and the tensor cores share.
//
// A buffer's registers are its address, the barrier that announces its stage, and the address in units of 16 bytes.
// A cursor's are the stage and the parity.
#pragma once

#include "dialects/tile/pipeline_ops.h"
#include "lowering/control_flow.h"
#include "lowering/threads/rules.h"

namespace warpsmith {

/// Named barriers. 0 is the block's, and the teams of roles count up from 1.
inline constexpr int64_t kRoleBarrier = 7;
inline constexpr int64_t kFirstWarpgroupBarrier = 8;

inline int64_t clusterOf(ThreadEmitter& emitter) { return emitter.kernel().getClusterAttr().getInt(); }

/// Emits `body` for one lane of each warp, always the same. ptxas can then keep operands in uniform registers.
void emitElected(PtxBuilder& builder, function_ref<void()> body);

/// Passes registers through an empty statement, which what computes or uses them cannot cross.
Registers pin(PtxBuilder& builder, ValueRange registers);

/// ptxas moves no instruction across this.
void fenceScheduling(PtxBuilder& builder);

/// Orders the ordinary accesses to shared memory so far before those of TMA and wgmma.
void fenceAsyncProxy(PtxBuilder& builder);

/// As an i32.
Value bytesLoadedBy(ThreadEmitter& emitter, tile::TmaLoadOp op);

/// The memory that a role's tile.tma_store ops share. Null if it has none.
Value allocateStoreSlots(ThreadEmitter& emitter, tile::RoleOp role);

/// The byte offset of a word in a buffer that is arranged as tcgen05.cp reads it.
Value placeInScaleBlocks(ThreadEmitter& e, tile::BufferType type, Value row, Value column);

/// Addresses the elements of a tile that lies in a buffer.
class BufferAccess {
 public:
  /// Threads whose place in `layout` lies outside the buffer wrap around, as the holders of other pieces need.
  BufferAccess(ThreadEmitter& emitter, tile::BufferType type, Value base, const tile::Layout& layout,
               ArrayRef<int64_t> repeat = {1, 1});

  /// Moves the tile down by an i32 that is a multiple of its rows.
  void moveDown(Value rows) { down_ = rows; }

  /// The pointer to this thread's element at the offset of one of its registers.
  Value pointerTo(ArrayRef<int64_t> offset) {
    return address(place(threadOffset(0, false), threadOffset(1, false)), offset);
  }
  /// The same for any row from this thread's on, and any column.
  Value pointerTo(int64_t row, Value column);

  /// `offsets` are those of registers, plus the tile's origin.
  Registers read(ArrayRef<tile::Coordinates> offsets, bool isBaseAligned = true);
  /// Whether these are bytes that stmatrix can write.
  bool takesMatrices(ArrayRef<tile::Coordinates> offsets);
  /// `predicates` are null where they hold.
  void write(ArrayRef<tile::Coordinates> offsets, ArrayRef<Value> values, ArrayRef<Value> predicates);

 private:
  /// Several 8 x 16-byte matrices that ldmatrix or stmatrix moves at once.
  struct Matrices {
    int64_t count = 0;
    bool transposed = false;
    /// This lane's row of them.
    Value lanePlace;
  };

  Matrices findMatrices(ArrayRef<tile::Coordinates> offsets);
  Value threadOffset(int64_t dim, bool warpsOnly);
  /// The byte offset of an element.
  Value place(Value row, Value column);
  Value address(Value threadPlace, ArrayRef<int64_t> offset);
  int64_t alignment(ArrayRef<int64_t> offset);

  ThreadEmitter* emitter_;
  tile::BufferType type_;
  Value base_, down_;
  tile::Layout layout_;
  SmallVector<int64_t, 2> repeat_;
};

/// The offsets of a tile's registers from `origin`, as those of a matrix.
SmallVector<tile::Coordinates> matrixOffsets(Value tile, ArrayRef<int64_t> origin);

}  // namespace warpsmith
