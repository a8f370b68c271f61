#pragma once

#include "dialects/fuse/ops.h"

namespace warpsmith {

/// How a kernel that `outline-stages` made, and later its host.program, belongs to its chain.
///
///     stage = {of = "layer", name = "gate_up", stored = {stored_0 = 2}, sizes = {size_T = "T"}}
struct StageInfo {
  static constexpr StringLiteral kAttribute = "stage";
  static constexpr StringLiteral kLast = "last";
  static constexpr int64_t kProgressWords = 416;

  /// Nothing if the op has no such attribute, or a malformed one.
  static std::optional<StageInfo> of(Operation* op);
  void attachTo(Operation* op) const;

  StringAttr chain;
  /// That of the fuse.stage which ends it, or "last".
  StringAttr name;
  /// The ports that lie in the workspace, by name. Each has its index among the chain's `storedValues`.
  NamedAttrList stored;
  /// Inputs that hold nothing, and tell the stage a size that only its outputs have. Each has that size's symbol.
  NamedAttrList sizes;
  /// The inputs, of `kProgressWords` i32 in the workspace, through which it tells the next stage how far it is and
  /// learns that of the stage before. Either may be null.
  StringAttr reports, awaits;
  /// The next stage can follow it column by column. What it reports, if anything, are then columns and not groups.
  bool reportsColumns = false;
  /// It may let the next stage start before its own PDL wait.
  bool handsOverEarly = false;
};

/// The results of all of a kernel's fuse.stage ops. A kernel that has some is a chain.
SmallVector<Value> storedValues(fuse::KernelOp kernel);
inline bool isChain(fuse::KernelOp kernel) { return !kernel.getOps<fuse::StageOp>().empty(); }

}  // namespace warpsmith
