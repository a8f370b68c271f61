#pragma once

#include "dialects/tile/shared_memory.h"
#include "lowering/ptx_builder.h"
#include "lowering/target.h"

namespace warpsmith {

/// One thread's share of a value: an entry for each register of a tile's layout, or one for a scalar.
/// The 8-, 6- and 4-bit floats are held as their bits, in the low end of an i8.
using Registers = SmallVector<Value>;

/// The warps that run the code being emitted: the whole block, unless an op gives its regions to some of them.
struct Team {
  /// Counted from the team's first thread.
  Value thread;
  int64_t warps = 0;
  /// The named barrier that is the team's own, as an i32.
  Value barrier;
  /// In a role: which of its teams this is, and the warp's place in the team. ptxas knows that a warp agrees on them.
  Value number, uniformWarp;
  /// In a role with TMA stores: the shared memory that they go through.
  Value storeSlots;
  /// In a role of a kernel that has tensor memory: the address of its first column.
  Value tensorMemory;
};

/// Rewrites the body of a tile.kernel as the code of one thread. Each family of ops adds its rules from its own file.
class ThreadEmitter : public PtxBuilder {
 public:
  /// Emits at the insertion point, into a function that takes the kernel's arguments.
  ThreadEmitter(const ImplicitLocOpBuilder& builder, tile::KernelOp kernel, const Target& target);

  template <class Op>
  void addRule(LogicalResult (*rule)(ThreadEmitter&, Op)) {
    rules_[TypeID::get<Op>()] = [rule](ThreadEmitter& emitter, Operation* op) { return rule(emitter, cast<Op>(op)); };
  }

  /// Emits each op of a block but its terminator.
  LogicalResult emit(Block& block);

  [[nodiscard]] tile::KernelOp kernel() const { return kernel_; }
  [[nodiscard]] const Target& target() const { return target_; }

  /// Returned by value, since binding another value may move them.
  [[nodiscard]] Registers registersOf(Value value) const { return registers_.at(value); }
  [[nodiscard]] Registers registersOf(ValueRange values) const;
  [[nodiscard]] Value scalarOf(Value value) const { return registers_.at(value).front(); }
  void bind(Value value, ValueRange registers) { registers_[value] = registers; }
  /// Deals `registers` out to `values`, each taking as many as `registerTypes` says.
  void bindAll(ValueRange values, ValueRange registers);
  /// The types of the registers of values of these types.
  SmallVector<Type> registerTypes(TypeRange types);
  /// The type of one register of a tile or a scalar.
  Type registerType(Type type);
  /// A type of another kind than tiles and scalars is held in registers of these types.
  void addTypeRule(std::function<std::optional<SmallVector<Type>>(Type)> rule) {
    typeRules_.push_back(std::move(rule));
  }

  [[nodiscard]] const Team& team() const { return team_; }
  void setTeam(const Team& team) { team_ = team; }
  Value lane() { return remUnsigned(team_.thread, tile::kLanes); }
  Value warp() { return divUnsigned(team_.thread, tile::kLanes); }
  /// Orders memory accesses among the team, or only within each warp.
  void synchronize(bool acrossWarps);

  /// This thread's value of a lane or warp digit, or that of another `thread` of the team.
  Value digitValue(const tile::Digit& digit, Value thread = {});
  /// What this thread, or another, adds to its registers' offsets along `dim`.
  Value threadOffset(const tile::Layout& layout, int64_t dim, Value thread = {});
  /// For each register of `tile`, whether it holds an element and not padding. Null where it always does. Only `dim` is
  /// looked at, if one is given.
  Registers elementPredicates(Value tile, std::optional<int64_t> dim = std::nullopt);
  /// Whether this thread holds the first of the copies. Null if there are none.
  Value holdsFirstCopy(const tile::Layout& layout);

  /// What is allocated here lasts for the whole life of the block.
  tile::SharedMemory& allocator() { return allocator_; }
  /// Shared memory for `op` to pass values between threads. In a loop, first waits until its last use is over.
  Value scratch(Operation* op, int64_t bytes, bool acrossWarps);
  /// The same for large needs of the whole team. All ops that ask this way share one piece, of the size that the first
  /// asks for, and each waits for the one before.
  Value sharedScratch(Operation* op, int64_t bytes);

 private:
  LogicalResult emit(Operation* op);
  LogicalResult verifyLayouts(Operation* op) const;

  tile::KernelOp kernel_;
  Target target_;
  Team team_;
  tile::SharedMemory allocator_;
  std::optional<int64_t> sharedScratch_;
  DenseMap<Value, Registers> registers_;
  DenseMap<TypeID, std::function<LogicalResult(ThreadEmitter&, Operation*)>> rules_;
  SmallVector<std::function<std::optional<SmallVector<Type>>(Type)>> typeRules_;
};

}  // namespace warpsmith
