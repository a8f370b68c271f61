#pragma once

#include <array>
#include <list>

#include "dialects/fuse/builder.h"
#include "dialects/fuse/size_analysis.h"
#include "dialects/host/ops.h"
#include "dialects/tile/ops.h"
#include "lowering/target.h"

namespace warpsmith {

/// Coordinates that device code counts through are i32, with room to step past the end.
inline constexpr int64_t kMostCoordinates = 2'000'000'000;

struct LaunchShape {
  static constexpr int64_t kMostGridY = 65535;

  /// Host values. A null one is 1.
  std::array<Value, 3> grid;
  int64_t threads = 0;
  int64_t cluster = 1;
};

/// One way to go on within a variant.
struct LaunchCase {
  std::string name;
  /// A host condition. Null if it always holds.
  Value when;
  std::function<LogicalResult()> addLaunches;
};

/// Builds the host.program of one fuse.kernel, for a schedule to fill with variants.
///
/// As a builder it writes host arithmetic. Device code may use any host value: those that it does use become the
/// parameters of its entry point.
class ProgramBuilder : public fuse::Builder {
 public:
  /// Declares the kernel's ports as the program's arguments.
  ProgramBuilder(fuse::KernelOp kernel, fuse::SizeAnalysis sizes, const Target& target, SymbolTable& symbols);

  [[nodiscard]] fuse::KernelOp kernel() const { return kernel_; }
  [[nodiscard]] host::ProgramOp op() const { return cast<host::ProgramOp>(getInsertionBlock()->getParentOp()); }
  [[nodiscard]] const Target& target() const { return target_; }
  [[nodiscard]] const fuse::SizeAnalysis& sizes() const { return sizes_; }
  [[nodiscard]] ArrayRef<fuse::Port> ports() const { return ports_; }
  [[nodiscard]] SmallVector<Value> outputValues() const { return kernel().getBody()->getTerminator()->getOperands(); }
  /// The port of one of the kernel's block arguments.
  [[nodiscard]] const fuse::Port& inputPort(Value argument) const;

  /// A compact matrix at a host address, which device code then reaches as it does the caller's.
  const fuse::Port& addScratch(StringRef name, RankedTensorType type, Value address);

  /// An integer or boolean that the kernel's `schedule` pins.
  [[nodiscard]] std::optional<int64_t> pinned(StringRef key) const;
  /// Reports a key of the kernel's `schedule` that is not among `keys`.
  LogicalResult verifyScheduleKeys(ArrayRef<StringRef> keys) const;

  /// The size of any dimension of any value of the fuse.kernel, as a host i64.
  Value size(Value tensor, int64_t dim);
  Value size(fuse::NamedSize name);
  /// The same as an i32, for a size that a guard or a precondition bounds.
  Value narrowSize(Value tensor, int64_t dim);
  Value narrowSize(fuse::NamedSize name);
  /// The same, for a size that device code counts up to. Adds the precondition that leaves room to step past the end.
  Value tripCount(Value tensor, int64_t dim);
  Value address(const fuse::Port& port);
  /// The shape that the caller's tensor has.
  SmallVector<Value> storedShape(const fuse::Port& port);
  /// Along an axis of the tensor as it is stored.
  Value strideBytes(const fuse::Port& port, int64_t axis);
  Value scalar(const fuse::Port& port);
  Value smCount();
  Value workspace();
  Value group(host::GroupField field);
  /// The host value that `make` gave when this key was first asked for.
  Value once(const Twine& key, function_ref<Value()> make);
  /// -1, or the index of the option that `verify` forces. See host.override.
  Value forcedOption(StringRef name, ArrayRef<StringRef> options);

  /// Each "{}" in the message is the next value.
  void require(Value condition, const Twine& message, ValueRange values = {});

  /// Starts the next variant. A null condition always holds, and a null workspace is empty.
  void addVariant(const Twine& name, Value guard, Value preferred, Value workspaceBytes = {});

  /// Adds a host.choose to the last variant. The first case whose condition holds runs.
  LogicalResult choose(ArrayRef<LaunchCase> cases);
  /// The same by number, for the variants of a stage. Returns the block of each case.
  SmallVector<Block*> addChoice(Value index, ArrayRef<StringRef> cases, StringAttr stage = {});

  /// Adds a launch to the last variant. `body` writes the work of one block. It must hold a tile.wait_for_predecessor
  /// before its first global access; such a launch may overlap the one before it.
  FailureOr<tile::KernelOp> addLaunch(const LaunchShape& shape, function_ref<LogicalResult(fuse::Builder&)> body);
  /// For a launch that several variants have: repeats the one that `add` added when this key was first asked for.
  LogicalResult addLaunchOnce(StringRef key, function_ref<LogicalResult()> add);
  /// For a fault that shows deep within such a body. Reports the first, and makes `addLaunch` fail.
  void refuseLaunch(Location place, const Twine& reason);

 private:
  void declare(const fuse::Port& port);

  fuse::KernelOp kernel_;
  fuse::SizeAnalysis sizes_;
  Target target_;
  SymbolTable* symbols_;
  SmallVector<fuse::Port> ports_;
  /// Their values are the arguments of a block that belongs to no op.
  std::list<fuse::Port> scratchPorts_;
  Block scratchValues_;
  /// Of the last variant, or of the case that is being written.
  Block* launches_ = nullptr;
  bool isRefused_ = false;
  /// Each query is asked once, so that device code captures it as one parameter.
  llvm::StringMap<Value> queries_;
  llvm::StringMap<Operation*> sharedLaunches_;
};

/// The bytes of one stored element: 1 for the packed 4- and 6-bit types, 4 for scales packed in an i32.
int64_t storedElementBytes(const fuse::Port& port);

}  // namespace warpsmith
