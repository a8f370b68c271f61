// How a stage starts on what the stage before has finished, in place of the PDL wait. The two agree on what a position
// counts: groups, or columns.
//
// Each block of the earlier launch has a word, with the first position that it still has to store. All are set before
// the next launch can start, so nothing need be cleared.
#pragma once

#include "lowering/tiling/tensor_access.h"

namespace warpsmith {

class StageProgress {
 public:
  /// The position of a block that has stored everything.
  static constexpr int64_t kEnd = INT32_MAX;

  /// Through the inputs that `StageInfo` names. Null if the kernel has none.
  static const fuse::Port* ownPort(const ProgramBuilder& program);
  static const fuse::Port* earlierPort(const ProgramBuilder& program);

  StageProgress(ProgramBuilder& program, fuse::Builder& device, const fuse::Port& port)
      : access_(program, TensorAccess::Strides::Aligned), device_(&device), port_(&port) {}

  /// Whether the grid has a word for each block.
  Value hasRoom();
  /// Sets this block's words. A tile.fence must follow before the next launch may start.
  void start(Value isReporting);
  /// This team has stored all that comes before `position`.
  void report(Value position);

  /// One warp waits until `position` is stored, and returns the first that may not be. It looks once a microsecond,
  /// and after so many attempts takes the PDL wait.
  ///
  /// A store to a word that many poll holds up its slice of L2. So where many wait, only those that are `isLead` read
  /// the blocks' words, and pass on what they find.
  Value await(Value position, int64_t attempts, Value isLead = {});

 private:
  Value load(int64_t index);
  void store(fuse::Operand index, Value word);
  /// The least of the blocks' words, or -1 if they do not report.
  Value readBlocks();

  TensorAccess access_;
  fuse::Builder* device_;
  const fuse::Port* port_;
};

}  // namespace warpsmith
