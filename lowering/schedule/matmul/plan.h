// The parameters of the matmul schedule. docs/matmul.md explains them.
#pragma once

#include "dialects/tile/pipeline_ops.h"
#include "llvm/Support/Error.h"
#include "lowering/schedule/matmul/problem.h"

namespace warpsmith::matmul {

/// The operand that the two blocks of a cluster load for each other.
enum class Multicast : uint8_t { None, Tokens, Weights };

/// What has been decided about a plan, by the keys of `schedule`.
using Choices = std::map<std::string, int64_t, std::less<>>;

struct Plan {
  /// Fills in what `choices` leaves open, or says why they cannot be right.
  static llvm::Expected<Plan> make(const Problem& problem, const Target& target, const Choices& choices);
  static ArrayRef<StringRef> keys();

  bool operator==(const Plan&) const = default;
  [[nodiscard]] std::string name() const;

  [[nodiscard]] int64_t tokens() const { return swapped ? tileN : tileM; }
  /// Of one band.
  [[nodiscard]] int64_t weights() const { return (swapped ? tileM : tileN) / bands; }
  [[nodiscard]] int64_t passM() const { return warpgroups * tile::kWarpgroupRows; }
  [[nodiscard]] int64_t passes() const { return tileM / passM() * (tileN / passN); }
  [[nodiscard]] int64_t teams() const { return pingpong ? 2 : 1; }
  [[nodiscard]] int64_t teamThreads() const { return warpgroups * tile::kWarpgroupThreads; }
  /// The consumers, the loaders and the dispatcher.
  [[nodiscard]] int64_t threads() const { return teams() * teamThreads() + (loaders + 1) * tile::kLanes; }
  [[nodiscard]] int64_t cluster() const { return multicast == Multicast::None ? splitK : 2; }

  /// The weights are on the instruction's M side, and the tokens on its N side.
  bool swapped = false;
  /// The operands become bf16 with their scales folded in, instead of being scaled after each sum.
  bool widens = false;
  bool pingpong = false;
  /// A stage's one sum is promoted once the next stage has arrived, which hides the work of starting the next sum.
  bool defers = false;
  /// A consumer can hold all its scales of a stage at once.
  bool hasFewScales = false;
  /// Each instruction of a loader takes clocks from the tensor cores. So the dispatcher stages the weights' scales for
  /// a whole tile, and the tokens' are copied as they lie wherever their strides allow.
  bool stagesTileScales = false;
  bool copiesTokenScales = false;
  /// A consumer asks for its next stage while it still works on this one.
  bool probes = false;
  /// The first stage has code of its own, so that the totals need not be cleared before it.
  bool peels = false;
  /// The products of the scales are made before it is known whether they are extreme, which takes many registers.
  bool multipliesScalesFirst = false;
  /// The weights are read once, so they should not displace anything from the second-level cache.
  bool streaming = false;
  Multicast multicast = Multicast::None;
  int64_t tileM = 0, tileN = 0, tileK = 0, bands = 1;
  /// A team of consumers covers its tile in passes of `passM()` by `passN`, and starts `inFlight` sums at a time.
  int64_t warpgroups = 0, passN = 0, inFlight = 0;
  int64_t splitK = 1;
  /// The stages that one block passes through for a tile.
  int64_t steps = 0;
  int64_t stages = 0, queueStages = 0, loaders = 0, blocksPerSm = 1;
  /// So many tiles of tokens go through the weights together.
  int64_t raster = 1;
  /// 0 if the output is stored straight from registers.
  int64_t storeSlots = 0;
  /// Of a consumer and of any other thread. 0 if all have the same.
  int64_t consumerRegisters = 0, otherRegisters = 0;
};

/// A plan, and the most rows of a group for which it is the best. The last of a list takes all others.
struct Rung {
  Plan plan;
  int64_t rows = 0;
  /// If not 0, it is the best only while at most so many groups can have rows.
  int64_t groups = 0;
  /// It is the best only if every tile can copy its token scales. The next rung is for the same rows.
  bool needsCopies = false;
};

/// The variants of a kernel, within what its `schedule` pins.
FailureOr<SmallVector<Rung>> choosePlans(ProgramBuilder& program, const Problem& problem);

/// The plan that redoes a widened product whose scales bf16 could not hold.
llvm::Expected<Plan> repairPlan(const Problem& problem, const Target& target);

bool canWiden(const Problem& problem);

}  // namespace warpsmith::matmul
