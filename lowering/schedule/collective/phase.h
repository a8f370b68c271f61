#pragma once

#include "lowering/schedule/rows/row_plan.h"
#include "lowering/tiling/row_tiler.h"

namespace warpsmith {

/// One phase of a kernel whose blocks stay and loop: it makes `results` from `given` values and the inputs. A block
/// takes one piece at a time, which is a row, or strips of one where the phase's columns are independent.
class Phase {
 public:
  /// `exchanged` are the values that the phase sends or receives. A piece of each is a multiple of 16 bytes.
  Phase(ProgramBuilder& program, ArrayRef<Value> results, ArrayRef<Value> given, ArrayRef<Value> exchanged);

  [[nodiscard]] const RowWork& work() const { return work_; }
  [[nodiscard]] bool canSplit() const { return work_.split.has_value(); }
  [[nodiscard]] bool exchanges(Value value) const { return llvm::is_contained(exchanged_, value); }
  /// Lets a phase split whose strips meet only in one f32 reduction along the row. Its pieces must then share that.
  void allowSharedReduction();
  /// Null if there is none, or rows are whole.
  [[nodiscard]] fuse::ReduceOp sharedReduction() const { return strips_ != 0 ? shared_ : nullptr; }
  /// Cuts rows into pieces of at most about so many elements, if it can.
  void cut(int64_t elements);
  [[nodiscard]] int64_t piecesPerRow() const;
  [[nodiscard]] int64_t pieceWidth() const;

  /// The tiles of one piece. `row` and `piece` are i32.
  RowTiler open(fuse::Builder& device, TensorAccess& access, Value row, Value piece) const;
  /// Starts the loads of the inputs, so that they overlap whatever the block waits for next.
  void loadInputs(RowTiler& tiles) const;
  /// Computes the results. Once it returns, no thread still has to read an input that an output may overwrite.
  void compute(fuse::Builder& device, RowTiler& tiles, bool alwaysSynchronize = false) const;

 private:
  ProgramBuilder* program_;
  SmallVector<Value> results_, given_, exchanged_;
  RowWork work_;
  fuse::ReduceOp shared_;
  int64_t strips_ = 0;
};

}  // namespace warpsmith
