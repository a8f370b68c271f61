// Operand loaders. The producers are single warps that take turns at filling stages, each by running all of a plan's
// loaders on it.
#pragma once

#include "lowering/schedule/matmul/context.h"

namespace warpsmith::matmul {

/// One way to bring some of a stage's buffers into shared memory. It has no state: a plan points to it.
class Loader {
 public:
  /// Writes the code that fills its buffers of the stage that starts at `k`.
  using Fill = std::function<void(Value k, const Stage& stage)>;

  static constexpr int64_t kUsualRegisters = 40;

  virtual ~Loader() = default;

  /// Says why it cannot serve a plan whose tile and cluster are decided.
  virtual llvm::Error check(const Problem& /*problem*/, const Plan& /*plan*/) const { return llvm::Error::success(); }
  /// Whether it reads nothing but the weights, and so can run ahead of the PDL wait if those are constant.
  [[nodiscard]] virtual bool readsWeightsAlone() const { return false; }
  /// Whether it is the one that `Plan::factorProducers` run.
  [[nodiscard]] virtual bool stagesFactors() const { return false; }
  /// A stage starts with the codes as the atom stages them.
  virtual void addBuffers(const Problem& /*problem*/, const Plan& /*plan*/, StageTypes& /*stage*/) const {}
  /// What a producer's thread needs, as a multiple of 8.
  [[nodiscard]] virtual int64_t registers(const Problem& /*problem*/, const Plan& /*plan*/) const {
    return kUsualRegisters;
  }
  /// A bound on the shared memory through which its ops pass values between lanes.
  [[nodiscard]] virtual int64_t scratchBytes(const Plan& /*plan*/) const { return 0; }
  /// What it adds to the time of fetching 128 k, if a group has so many tokens.
  [[nodiscard]] virtual double clocks(const Problem& /*problem*/, const Plan& /*plan*/, int64_t /*tokens*/) const {
    return 0;
  }
  /// A faster plan that takes more shared memory, in case there is room.
  [[nodiscard]] virtual std::optional<Plan> withSpareMemory(const Problem& /*problem*/, const Plan& /*plan*/) const {
    return std::nullopt;
  }

  /// For what it needs once a tile: a ring that goes round with the queue, and how the tile scheduler fills it.
  [[nodiscard]] virtual std::optional<RingDeclaration> tileRing(const Problem& /*problem*/,
                                                                const Plan& /*plan*/) const {
    return std::nullopt;
  }
  virtual void fillTileRing(const Context& /*context*/, const WorkItem& /*item*/, ValueRange /*buffers*/) const {}

  /// A loader has one of these two. They write what a producer does before a tile's first stage, or before it waits
  /// for the buffers of the stage at `k`: loads that start then have arrived by the time that those are free.
  [[nodiscard]] virtual Fill startTile(const Context& /*context*/, const WorkItem& /*item*/) const { return {}; }
  [[nodiscard]] virtual Fill startStage(const Context& /*context*/, const WorkItem& /*item*/, Value /*k*/) const {
    return {};
  }
};

/// What the loaders of decoded weights' scales share.
class FactorLoader : public Loader {
 public:
  [[nodiscard]] bool readsWeightsAlone() const final { return true; }
  [[nodiscard]] bool stagesFactors() const final { return true; }
  llvm::Error check(const Problem& problem, const Plan& plan) const final;
  [[nodiscard]] int64_t registers(const Problem& problem, const Plan& plan) const final;
  [[nodiscard]] double clocks(const Problem& problem, const Plan& plan, int64_t tokens) const final;

 private:
  /// For the entries of one stage.
  [[nodiscard]] virtual int64_t entryRegisters(const Problem& problem, const Plan& plan) const = 0;
};

/// Those that bring the weights' and then the tokens' codes as they are, and whatever the prologue evaluates with them.
SmallVector<const Loader*, 4> codeLoaders(const Problem& problem);

/// Codes by cp.async. The tokens may be gathered.
const Loader& copiedTokens();
const Loader& copiedWeights();
/// TMA pads codes only in rows of a multiple of 128, so these two take its place for all that the atom wants padded.
void loadPaddedCodes(Plan& plan);
/// For `count` tokens of a tile, the row of `table` that `indices` name, or -1, as tile.async_copy takes them.
Value gatheredRows(const Context& context, const WorkItem& item, Value indices, const fuse::Port& table, int64_t count);
/// Tokens through a producer's registers, in the order of k in which whole words of 4-bit weights are decoded.
const Loader& permutedTokens();
bool canPermuteK(const Problem& problem, tile::MmaAtom atom);
/// Codes by TMA, with multicast if the plan has it.
const Loader& tmaWeights();
const Loader& tmaTokens();
/// Whether `Plan::joinsBands` serves a plan whose tile is decided.
bool canJoinBands(const Problem& problem, const Plan& plan);
/// Starts to bring the weights of the plan's first `prefetch` stages of a tile into L2.
void prefetchWeights(const Context& context, Value group, Value column);
/// Starts the TMA load of a stage's tokens from `map`, which has a box of `tokenBoxRows`.
tile::TmaLoadOp loadTokens(const Context& context, const WorkItem& item, Value map, Value k, Value buffer);
/// Whether the box of a dense product with less than a tile of tokens has just their rows.
bool hasExactTokenBox(const Problem& problem, const Plan& plan);
/// A tile that is not full loads a multiple of so many rows, or all of them if that is 0.
int64_t tokenPartRows(const Problem& problem, const Plan& plan);
inline int64_t tokenBoxRows(const Plan& plan) { return plan.tokens() / (plan.multicast == Multicast::Tokens ? 2 : 1); }

/// Both operands' scales as f32, for promotion.
const Loader& floatScales();
/// The factors of weights that the consumers dequantise.
const Loader& weightFactors();
/// Only the tokens' scales as f32, and the weights' as exponent fields for their e4m3 codes.
const Loader& tokenFloatScales();
const Loader& weightExponents();
/// Whether `Plan::tokenScales` can span a tile, in a plan whose tile and handover are decided.
bool canLoadTokenScalesOnce(const Problem& problem, const Plan& plan);
/// Whether `Plan::factorShares` serves a plan whose tile and producers are decided.
bool canShareExponents(const Plan& plan);
/// Both operands' scale bytes, four to a word, for an atom that applies them.
const Loader& scaleWords();

}  // namespace warpsmith::matmul
