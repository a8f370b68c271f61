// The parameters of the matmul schedule, and the parts that it is made of. docs/matmul.md explains them.
#pragma once

#include "dialects/tile/pipeline_ops.h"
#include "llvm/Support/FormatVariadic.h"
#include "lowering/schedule/matmul/problem.h"

namespace warpsmith::matmul {

class Loader;
class Mainloop;

/// What has been decided about a plan, by the keys of `schedule`.
struct Choices : std::map<std::string, int64_t, std::less<>> {
  using map::map;

  [[nodiscard]] int64_t get(StringRef key, int64_t otherwise) const {
    return contains(key) ? find(key)->second : otherwise;
  }
  [[nodiscard]] bool isOn(StringRef key) const { return get(key, 0) != 0; }
  /// These, and those of `others` that they leave open.
  [[nodiscard]] Choices over(const Choices& others) const {
    Choices all = *this;
    all.insert(others.begin(), others.end());
    return all;
  }
};

template <class... Arguments>
llvm::Error refuse(const char* format, Arguments... arguments) {
  return llvm::createStringError(llvm::formatv(format, arguments...).str());
}

/// The operand that the two blocks of a cluster load for each other. With an issuer they are a pair: each keeps its
/// half.
enum class Multicast : uint8_t { None, Tokens, Weights };

/// Whether scales travel with each stage, or once for a whole tile.
enum class ScaleSpan : uint8_t { Stage, Tile };

struct Plan {
  /// Fills in what `choices` leaves open, or says why they cannot be right.
  static llvm::Expected<Plan> make(const Problem& problem, const Choices& choices);

  bool operator==(const Plan&) const = default;
  [[nodiscard]] std::string name() const;

  [[nodiscard]] tile::MmaSide tokenSide() const { return swapped ? tile::MmaSide::B : tile::MmaSide::A; }
  [[nodiscard]] tile::MmaSide weightSide() const { return swapped ? tile::MmaSide::A : tile::MmaSide::B; }
  [[nodiscard]] int64_t tokens() const { return swapped ? tileN : tileM; }
  /// A consumer reads packed weights by words, and not just the codes of its own fragment. That takes one more
  /// instruction for 8 codes, which only integers have to spare.
  [[nodiscard]] bool readsWeightWords() const { return permutesK || (packedWeights && packedWeights.isInteger(4)); }
  /// Of one band.
  [[nodiscard]] int64_t weights() const { return (swapped ? tileM : tileN) / bands; }
  [[nodiscard]] bool hasIssuer() const { return atom.sumsInTensorMemory(); }
  [[nodiscard]] bool isPaired() const { return hasIssuer() && multicast != Multicast::None; }
  /// Of a tile's `rows` on one side, those in this block's stages.
  [[nodiscard]] int64_t stagedRows(tile::MmaSide side, int64_t rows) const {
    return isPaired() && side == tile::MmaSide::B ? rows / 2 : rows;
  }
  /// Of one k of a token, in shared memory, rounded up.
  [[nodiscard]] int64_t tokenBytes() const {
    return llvm::divideCeilSigned(fuse::elementBits(atom.getElement(tokenSide())), 8);
  }
  /// Of 128 k of a tile's weights, as they are stored.
  [[nodiscard]] int64_t weightBytes() const { return weights() * bands * kLongestSum * weightBits / 8; }
  [[nodiscard]] int64_t passM() const { return warpgroups * tile::kWarpgroupRows; }
  /// Of a thread's two rows of decoded weights, one is of each band, so a warpgroup needs only 32 columns of them.
  [[nodiscard]] bool pairsBands() const { return packedWeights && bands == 2 && tileM == passM(); }
  [[nodiscard]] int64_t passes() const { return tileM / passM() * (tileN / passN); }
  /// The registers in which a consumer's thread holds the tile.
  [[nodiscard]] int64_t accumulators() const { return passes() * passN / 2; }
  [[nodiscard]] int64_t consumers() const { return pingpong ? 2 : slicesK; }
  /// The sums that are added to make a tile's.
  [[nodiscard]] int64_t sumParts() const { return splitK * slicesK; }
  /// Of a tile, those that one consumer finishes.
  [[nodiscard]] int64_t ownTokens() const { return tokens() / sumParts(); }
  /// The blocks of a split exchange their sums as the accumulators lie, and the epilogue is that of an unsplit tile.
  [[nodiscard]] bool sumsByThread() const;
  /// Otherwise they regroup them by rows.
  [[nodiscard]] bool sumsByRows() const { return splitK > 1 && !sumsByThread(); }
  [[nodiscard]] int64_t consumerThreads() const { return warpgroups * tile::kWarpgroupThreads; }
  /// The consumers, the producers, the issuer and the tile scheduler.
  [[nodiscard]] int64_t threads() const {
    return consumers() * consumerThreads() + (producers + (hasIssuer() ? 2 : 1)) * tile::kLanes;
  }
  /// The producers that run the loaders which have none of their own.
  [[nodiscard]] int64_t commonProducers() const { return producers - factorProducers - (hasWeightProducer ? 1 : 0); }
  /// What each thread can have at the start.
  [[nodiscard]] int64_t evenRegisters() const;
  /// The blocks that take one work item together.
  [[nodiscard]] int64_t blocksPerItem() const { return multicast == Multicast::None ? splitK : 2; }
  [[nodiscard]] int64_t cluster() const { return lastWave.empty() ? blocksPerItem() : lastWave.front().splitK; }

  tile::MmaAtom atom;
  /// The type of the weights in a stage, if the consumers decode them. They are then on the M side.
  Type packedWeights;
  /// Of a weight in memory, which may be fewer than the atom takes.
  int64_t weightBits = 0;
  const Mainloop* mainloop = nullptr;
  /// In the order in which a producer runs them on a stage.
  SmallVector<const Loader*, 4> loaders;

  /// The weights are on the instruction's M side, and the tokens on its N side.
  bool swapped = false;
  bool pingpong = false;
  /// It is the `lastWave` of another plan.
  bool isLastWave = false;
  /// It tells the next stage which groups or columns are done, or starts on the groups that the stage before has done.
  bool reports = false, awaits = false;
  /// L2::evict_first for the weights. Unless it is set, that depends on the call's size.
  std::optional<bool> streaming;
  /// One of the producers loads the weights and nothing else, so that it waits neither for the indices of gathered
  /// tokens nor, if the weights are constant, for the kernel before.
  bool hasWeightProducer = false;
  /// The consumers read whole words of 4-bit weights, and the producers permute the tokens' k to match.
  bool permutesK = false;
  /// Registers are so short that the roles work out again what they would otherwise hold through their loops.
  bool sparesRegisters = false;
  /// A stage has one buffer for the weights of both bands, so that one MMA can take them.
  bool joinsBands = false;
  Multicast multicast = Multicast::None;
  ScaleSpan weightScales = ScaleSpan::Stage, tokenScales = ScaleSpan::Stage;
  int64_t tileM = 0, tileN = 0, tileK = 0, bands = 1;
  /// A consumer covers its tile in passes of `passM()` by `passN`, and starts `inFlight` MMAs at a time.
  int64_t warpgroups = 0, passN = 0, inFlight = 0;
  int64_t splitK = 1;
  /// Sliced-K: so many consumers of each block of a split take its stages in turn.
  int64_t slicesK = 1;
  /// The stages that one block passes through for a tile.
  int64_t steps = 0;
  int64_t stages = 0, queueStages = 0, producers = 0, blocksPerSm = 1;
  /// Of the rings in tensor memory.
  int64_t accumulatorStages = 0, decodedStages = 0;
  /// So many of the producers stage the weights' factors and nothing else, since each stage's take a trip to memory.
  int64_t factorProducers = 0;
  /// If not 1, they take no turns, but each has its share of every stage's rows. The four warps of a wgmma run in step,
  /// so what one scheduler has to issue besides holds up all of them.
  int64_t factorShares = 1;
  /// So many tiles of tokens go through the weights together.
  int64_t raster = 1;
  /// If not 0, all groups go through so many tiles of weights before any takes the next, and the block leaves room on
  /// its multiprocessor for the next stage, which follows it slab by slab.
  int64_t slabTiles = 0;
  /// The stages of weights that a block prefetches into L2 before it can know its groups.
  int64_t prefetch = 0;
  /// The producer of the weights asks for so many stages together, since memory serves longer runs of a row faster.
  int64_t burst = 1;
  /// 0 if the output is stored straight from registers.
  int64_t storeSlots = 0;
  /// For setmaxnreg: of a consumer's thread and of any other. 0 if all have the same.
  int64_t consumerRegisters = 0, otherRegisters = 0;
  /// How the consumers take a tile that has fewer tokens: swapped, from the same stages. The narrowest comes first.
  std::vector<Plan> narrower;
  /// With stream-K, the one plan by which a cluster shares the k of each tile that is left after the full waves.
  std::vector<Plan> lastWave;
  /// With requantised weights, the one plan that takes them as they are stored.
  std::vector<Plan> fallback;
};

}  // namespace warpsmith::matmul
