// What the protocols of a collective share: the group, the kernel's phases, and moving rows between ranks.
#pragma once

#include "dialects/fuse/collective.h"
#include "lowering/control_flow.h"
#include "lowering/schedule/collective/phase.h"

namespace warpsmith {

/// Rows at the same place in every rank's symmetric memory. Both are i64, in bytes.
struct SymmetricRows {
  Value offset;
  Value stride;
};

/// The choices that make one variant of a protocol.
struct Route {
  bool multicast = false;
  bool isAligned = true;
  TensorAccess* access = nullptr;
};

/// How many threads a launch has, and what that leaves each of them.
struct BlockSize {
  int64_t threads = 0;
  /// The blocks that are certain to fit one multiprocessor together.
  int64_t resident = 1;
  /// The blocks that wait for each other within one row.
  int64_t fewest = 1;

  [[nodiscard]] int64_t registers() const;
};

/// A collective kernel falls into three phases. Each rank makes its part of the sum; the owner of a row makes the
/// sharded outputs and what is gathered; each rank makes the other outputs.
class Exchange {
 public:
  Exchange(ProgramBuilder& program, fuse::Collective collective);

  [[nodiscard]] ProgramBuilder& program() const { return *program_; }
  [[nodiscard]] int64_t world() const { return collective_.world; }
  /// The operands and results of the two ops. Null where the kernel has no such op.
  [[nodiscard]] Value part() const { return sum() ? sum().getDefiningOp()->getOperand(0) : Value(); }
  [[nodiscard]] Value sum() const { return collective_.reduce ? collective_.reduce->getResult(0) : Value(); }
  [[nodiscard]] Value owned() const { return gathered() ? gathered().getDefiningOp()->getOperand(0) : Value(); }
  [[nodiscard]] Value gathered() const { return collective_.gather ? collective_.gather->getResult(0) : Value(); }
  /// Those of `sum` and `gathered` that there are.
  [[nodiscard]] SmallVector<Value> exchanged() const;
  /// Of one row; 0 for a null value.
  static int64_t rowBytes(Value value);
  [[nodiscard]] SmallVector<const fuse::Port*> outputs(bool sharded) const;

  /// The output that is the gathered value itself, if there is one.
  [[nodiscard]] const fuse::Port* gatheredPort() const;

  [[nodiscard]] Phase partPhase() const;
  [[nodiscard]] Phase ownerPhase() const;
  /// With `fromSum`, each rank does the owners' work too, and nothing is gathered.
  [[nodiscard]] Phase lastPhase(bool fromSum = false) const;

  /// The neighbouring elements that a thread takes: 16 bytes of each value that travels.
  [[nodiscard]] int64_t vectorWidth() const;
  /// The elements of a piece that each thread holds.
  [[nodiscard]] int64_t elementsPerThread(const Phase& phase, int64_t threads) const;
  /// The threads that the rows schedule would give a piece, or an even part of them that is at most `most`.
  [[nodiscard]] int64_t threadsFor(const Phase& phase, RowGoal goal, int64_t most = tile::kMostThreads) const;
  /// Leaves each thread the registers for its elements, and more if it adds those of several ranks.
  [[nodiscard]] BlockSize blockSize(int64_t threads, int64_t elements, bool adds) const;

  /// Blocks wait for each other, so a grid has no more than can all be resident, along with those of `launches` - 1
  /// more.
  LogicalResult addLaunch(const BlockSize& size, Value wanted, int64_t launches,
                          function_ref<void(fuse::Builder&)> body) const;
  [[nodiscard]] Value gridSize(const BlockSize& size, Value wanted, int64_t launches) const;

  /// Host i64s.
  Value rank, local, multicast, timeout, rows, rowsPerRank, firstOwnRow, ownRows;
  SmallVector<Value> peers;

 private:
  ProgramBuilder* program_;
  fuse::Collective collective_;
};

/// One piece of one row, as a block moves it between its registers and the ranks' memory.
class Piece {
 public:
  Piece(const Exchange& exchange, const Phase& phase, const Route& route, fuse::Builder& device, Value row,
        Value piece);

  RowTiler& tiles() { return tiles_; }
  [[nodiscard]] Value row() const { return row_; }

  /// `line` is the i32 row of `rows` that is meant, and `base` the address of one rank's symmetric memory.
  Value load(Value value, Value base, const SymmetricRows& rows, Value line, tile::Access access = tile::Access::Plain);
  void store(Value value, Value base, const SymmetricRows& rows, Value line, tile::Access access = tile::Access::Plain);
  /// To every rank.
  void broadcast(Value value, const SymmetricRows& rows, Value line, bool lamport);

  /// Polls for the piece in this rank's memory.
  Value receive(Value value, const SymmetricRows& rows, Value line);
  /// Waits for the block, and zeroes what it has received since the last time, ready for the next call that sends
  /// there.
  void clearReceived();

  /// These define the sum of the ranks' parts, in the order of the ranks. The parts lie in each rank's own memory, or
  /// are polled for in this rank's, `spacing` bytes apart.
  void loadSum(const BlockSize& size, const SymmetricRows& rows);
  void receiveSum(const BlockSize& size, const SymmetricRows& rows, Value line, Value spacing);
  /// Defines the phase's shared reduction. The pieces of a row send their shares to each other, through `partials`, and
  /// do `meanwhile` before they wait.
  void shareReduction(const SymmetricRows& partials, function_ref<void()> meanwhile);
  static constexpr int64_t kMostSharers = 8;
  /// Of one row of `partials`.
  static constexpr int64_t kPartialsBytes = kMostSharers * kMostSharers * fuse::kExchangeBytes;

  void storeOutputs(bool sharded, const fuse::Port* skipped = nullptr);

 private:
  struct Place {
    RankedTensorType type;
    Value address, mask;
    SmallVector<Value, 1> dynamicStrides;
    SmallVector<int64_t, 2> strides;
  };

  struct RankBatch {
    /// An i64.
    Value first;
    /// The address of each rank's symmetric memory.
    Values peers;
  };

  Place place(Value value, Value base, const SymmetricRows& rows, Value line, int64_t count = 1, Value spacing = {});
  Value poll(const Place& at);
  void clear(const Place& at);
  [[nodiscard]] bool unrollsRanks() const;
  /// Takes the ranks in order, up to `most` at a time.
  Values forRanks(int64_t most, ValueRange carried, function_ref<Values(const RankBatch&, ValueRange)> body);
  void addParts(const BlockSize& size, function_ref<Values(const RankBatch&)> fetch);
  void write(Value tile, const Place& at, tile::Access access);

  const Exchange* exchange_;
  const Phase* phase_;
  Route route_;
  fuse::Builder* device_;
  Value row_, piece_;
  RowTiler tiles_;
  SmallVector<std::function<void()>, 2> clearings_;
};

/// The protocols. Each adds the launches of the program's last variant.
LogicalResult addOneShotLaunch(const Exchange& exchange, const Route& route);
LogicalResult addTwoShotLaunches(const Exchange& exchange, const Route& route);
LogicalResult addBarrierLaunch(const Exchange& exchange, const Route& route);

/// The bytes that a call of so many rows needs, as host i64s: of one generation of Lamport buffers, and of the staging
/// area.
Value oneShotBytes(const Exchange& exchange, Value rows);
Value twoShotBytes(const Exchange& exchange, Value rows);
Value stagingBytes(const Exchange& exchange, Value rows);
/// What the group has for one generation, and the state that holds two of a given size.
Value generationBytes(const Exchange& exchange);
Value stateBytes(const Exchange& exchange, Value generationBytes);

}  // namespace warpsmith
