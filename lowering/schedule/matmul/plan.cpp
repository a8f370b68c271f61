// Completes a plan from the choices made for it, and holds it against what a multiprocessor has.
#include "lowering/schedule/matmul/plan.h"

#include "llvm/Support/FormatVariadic.h"
#include "lowering/schedule/matmul/buffers.h"
#include "lowering/schedule/matmul/warp_mma.h"

namespace warpsmith::matmul {
namespace {

constexpr int64_t kMostRegisters = 248;
/// What a consumer needs besides its sums and scales.
constexpr int64_t kSpareRegisters = 32;
/// The driver's share of each block's shared memory.
constexpr int64_t kReservedBytes = 1024;
constexpr int64_t kMostStages = 16;
constexpr int64_t kLargeTile = int64_t{128} * 192;
/// The dispatcher holds them all in its few registers.
constexpr int64_t kMostTileScales = 384;

template <class... Arguments>
llvm::Error refuse(const char* format, Arguments... arguments) {
  return llvm::createStringError(llvm::formatv(format, arguments...).str());
}

class Planner {
 public:
  Planner(const Problem& problem, const Target& target, const Choices& choices)
      : problem_(&problem), target_(&target), choices_(&choices) {}

  llvm::Expected<Plan> run() {
    for (auto step : {&Planner::shapeTile, &Planner::checkTile, &Planner::shapeCluster, &Planner::fitRegisters,
                      &Planner::fitSharedMemory, &Planner::relieveLoaders})
      if (llvm::Error error = (this->*step)()) return error;
    return plan_;
  }

 private:
  [[nodiscard]] bool chosen(StringRef key) const { return choices_->contains(key); }
  [[nodiscard]] int64_t choice(StringRef key, int64_t otherwise) const {
    return chosen(key) ? choices_->find(key)->second : otherwise;
  }

  [[nodiscard]] int64_t usualRaster() const {
    const Plan& p = plan_;
    // Neighbouring multiprocessors read the same weights faster than distant ones do.
    if (p.tokens() < 128) return !p.swapped && problem_->layout == GroupLayout::Dense ? 2 : 1;
    return problem_->k * p.tokens() * (p.widens ? 2 : 1) <= 1 << 18 ? 32 : 2048 / p.tokens();
  }

  llvm::Error shapeTile() {
    Plan& p = plan_;
    p.bands = problem_->bands;
    p.widens = choice("widen", 0) != 0;
    p.swapped = choice("swap_ab", p.widens ? 1 : 0) != 0;
    p.pingpong = choice("pingpong", 0) != 0;
    const int64_t strip = llvm::divideCeilSigned(problem_->stripWidth, 64) * 64 * p.bands;
    p.tileM = choice("tile_m", p.swapped ? std::max<int64_t>(strip, 128) : p.pingpong ? 64 : 128);
    p.tileN = choice("tile_n", p.swapped ? 16 : std::max<int64_t>(strip, 128));
    p.tileK = choice("tile_k", p.widens && p.tileN > 64 ? 64 : 128);
    const int64_t rows = p.swapped ? p.tileM / p.bands : p.tileM;
    p.warpgroups = choice("warpgroups", rows % 128 == 0 && !p.pingpong ? 2 : 1);
    p.loaders = choice("loaders", std::min<int64_t>(3, choice("stages", 3)));
    p.blocksPerSm = choice("blocks_per_sm", 1);
    p.raster = choice("raster", usualRaster());
    p.streaming = choice("streaming", 0) != 0;
    if (p.widens && !canWiden(*problem_))
      return refuse("widen is for e4m3 with ue8m0 scales on both sides, and neither batch_invariant nor in place");
    if (p.widens && !p.swapped) return refuse("widen keeps the weights in registers, so it needs swap_ab");
    if (p.warpgroups < 1 || p.teams() * p.warpgroups > 4 || p.loaders < 1 || p.loaders > 15 || p.blocksPerSm < 1 ||
        p.blocksPerSm > 8 || p.raster < 1 || p.raster > 128)
      return refuse("a block has 1 to 4 warpgroups and 1 to 15 loaders; blocks_per_sm is 1 to 8, and raster 1 to 128");
    return llvm::Error::success();
  }

  llvm::Error checkTile() {
    const Plan& p = plan_;
    const int64_t rowStep = p.passM() * (p.swapped ? p.bands : 1);
    const int64_t columnStep = 8 * (p.swapped ? 1 : p.bands);
    if (p.tileM < 1 || p.tileM % rowStep != 0 || p.tileN < 1 || p.tileN % columnStep != 0 || p.tokens() > 256 ||
        p.weights() > 256)
      return refuse(
          "tile_m must be a multiple of {0} and tile_n of {1}, with at most 256 tokens and weights; {2} x {3} is not",
          rowStep, columnStep, p.tileM, p.tileN);
    if (problem_->split ? p.weights() % problem_->stripWidth != 0 : p.weights() < problem_->stripWidth)
      return refuse("the epilogue needs {0} columns together, but a tile has {1}", problem_->stripWidth, p.weights());
    if (const int64_t end = llvm::divideCeilSigned(problem_->bandWidth(), p.weights()) * p.weights();
        end < problem_->outputWidth)
      return refuse("the epilogue pads the product to {0} columns, but its tiles end at {1}", problem_->outputWidth,
                    end);
    const int64_t least = problem_->warpMma ? leastTileK(*problem_) : p.widens ? 64 : 128;
    if (p.tileK < least || p.tileK > 1024 || !llvm::isPowerOf2_64(p.tileK))
      return refuse("tile_k must be a power of two from {0} to 1024, not {1}", least, p.tileK);
    return llvm::Error::success();
  }

  llvm::Error shapeCluster() {
    Plan& p = plan_;
    p.splitK = choice("split_k", 1);
    const bool pairsTokens = choice("multicast_a", 0) != 0;
    const bool pairsWeights = choice("multicast_b", 0) != 0;
    p.multicast = pairsTokens ? Multicast::Tokens : pairsWeights ? Multicast::Weights : Multicast::None;
    if (!llvm::is_contained({1, 2, 4, 8}, p.splitK)) return refuse("split_k must be 1, 2, 4 or 8, not {0}", p.splitK);
    p.steps = llvm::divideCeilSigned(problem_->k, p.tileK * p.splitK);
    if (p.splitK > 1 && problem_->batchInvariant)
      return refuse("split_k would change the order of a batch_invariant sum");
    if (p.splitK > 1 && p.pingpong) return refuse("split_k cannot go with pingpong");
    if ((pairsTokens && pairsWeights) || (p.multicast != Multicast::None && p.splitK > 1))
      return refuse("a cluster serves one of multicast_a, multicast_b and split_k");
    if (pairsTokens && !problem_->split)
      return refuse("multicast_a pairs two tiles of weights, but the epilogue needs all columns in one");
    if ((pairsTokens && p.tokens() % 16 != 0) || (pairsWeights && p.weights() % 16 != 0))
      return refuse("a multicast tile needs a multiple of 16 rows");
    return llvm::Error::success();
  }

  [[nodiscard]] int64_t columnsOfAScale() const {
    if (plan_.swapped) return 1;
    return problem_->scalesWeightsLast() ? plan_.passN : ScaleGrid::ofWeights(*problem_, plan_).rows;
  }
  [[nodiscard]] bool scalesEachColumn() const { return columnsOfAScale() < 8; }

  [[nodiscard]] int64_t consumerRegisters() const {
    const Plan& p = plan_;
    const int64_t totals = p.passes() * p.passN / 2;
    if (problem_->warpMma) return totals + (scalesInInstruction(*problem_) ? 48 : 16 + totals / 2) + kSpareRegisters;
    if (p.widens) return totals + p.tileM / p.passM() * p.tileK / 4 + kSpareRegisters;
    const int64_t scales =
        scalesEachColumn() ? p.passN / 4 * (problem_->hasExtremeScales() ? 2 : 1) : 2 * p.passN / columnsOfAScale();
    const int64_t forExtremes = problem_->hasExtremeScales() && scalesEachColumn() ? 16 : 0;
    return totals + p.inFlight * (p.passN / 2 + scales + 2) + forExtremes + kSpareRegisters;
  }

  [[nodiscard]] int64_t loaderRegisters() const {
    auto count = [](const ScaleGrid& grid) { return grid.buffer.rows() * grid.buffer.columns(); };
    int64_t scales = plan_.widens ? 0 : count(ScaleGrid::ofTokens(*problem_, plan_));
    if (!problem_->scalesWeightsLast()) scales += plan_.bands * count(ScaleGrid::ofWeights(*problem_, plan_));
    return std::max<int64_t>((kSpareRegisters + 5 * scales / 2 / tile::kLanes) / 8 * 8, 40);
  }

  /// The most that a consumer can have, when the other warps keep only what they need.
  int64_t moveRegisters() {
    Plan& p = plan_;
    const int64_t even =
        tile::kSmRegisters / p.blocksPerSm / llvm::alignTo(p.threads(), tile::kWarpgroupThreads) / 8 * 8;
    const int64_t consumers = p.teams() * p.teamThreads();
    const int64_t others = scalesInInstruction(*problem_) ? 56 : loaderRegisters();
    p.consumerRegisters = p.otherRegisters = 0;
    if (consumerRegisters() + kSpareRegisters <= even || even >= kMostRegisters || even <= others ||
        p.threads() % tile::kWarpgroupThreads != 0)
      return std::min(even, kMostRegisters);
    const int64_t most = (even * p.threads() - others * (p.threads() - consumers)) / consumers / 8 * 8;
    p.consumerRegisters =
        std::clamp((consumerRegisters() + 2 * kSpareRegisters) / 8 * 8, even, std::min(most, kMostRegisters));
    p.otherRegisters = (even * p.threads() - p.consumerRegisters * consumers) / (p.threads() - consumers) / 8 * 8;
    return p.consumerRegisters;
  }

  /// Takes the widest pass that fits, and for narrow ones as many at a time as fit.
  llvm::Error fitRegisters() {
    Plan& p = plan_;
    const int64_t width = p.swapped ? p.tileN : p.weights();
    for (p.passN = width; p.passN >= std::min<int64_t>(width, problem_->warpMma ? 8 : 32); p.passN -= 8) {
      if (width % p.passN != 0 || choice("pass_n", p.passN) != p.passN) continue;
      const int64_t sums = p.passes() * std::max<int64_t>(p.tileK / problem_->sumDepth(), 1);
      for (p.inFlight = std::min(sums, choice("in_flight", std::max<int64_t>(128 / p.passN, 1))); p.inFlight >= 1;
           --p.inFlight)
        if (sums % p.inFlight == 0 && consumerRegisters() <= moveRegisters()) {
          p.hasFewScales = sums <= 2 && !p.widens && !problem_->warpMma && !scalesEachColumn();
          p.defers = p.hasFewScales && sums == 1 && p.passN > 128 && !problem_->hasExtremeScales();
          p.probes = !p.defers && !problem_->warpMma;
          p.peels = p.hasFewScales && !problem_->hasExtremeScales() && p.tileM * p.tileN >= kLargeTile;
          p.multipliesScalesFirst = problem_->hasExtremeScales() && !problem_->warpMma && !p.swapped &&
                                    p.passes() == 1 && p.passN <= 32 && p.blocksPerSm <= 2 && p.threads() <= 256;
          return llvm::Error::success();
        }
    }
    return refuse("no pass over a tile of {0} x {1} fits the registers of {2} threads", p.tileM, p.tileN,
                  p.teamThreads());
  }

  [[nodiscard]] int64_t sharedRoom() const {
    return (target_->sharedBytes + kReservedBytes) / plan_.blocksPerSm - kReservedBytes;
  }

  llvm::Error fitSharedMemory() {
    Plan& p = plan_;
    const int64_t room = sharedRoom();
    auto fits = [&](int64_t stages, int64_t slots) {
      p.stages = stages;
      p.storeSlots = slots;
      p.queueStages = std::min<int64_t>(stages / p.steps + 1 + p.teams(), kMostStages);
      return sharedBytes(*problem_, p) <= room;
    };
    const int64_t least = choice("stages", std::max<int64_t>(p.loaders, 2));
    if (least < p.loaders || least > tile::kLanes)
      return refuse("stages must be from {0}, one for each loader, to 32", p.loaders);
    const bool stages = choice("tma_store", p.tokens() >= 32 ? 1 : 0) != 0 && outputPiece(*problem_, p);
    const int64_t pieces = stages ? piecesPerCrew(*problem_, p) : 0;
    // A store that has to wait for room holds up the tensor cores, which is worse than having three stages.
    const int64_t enough = std::max<int64_t>(least, problem_->warpMma || (p.widens && p.steps > 16) ? 4 : 3);
    // A long tile stores seldom, and with one wide pass it uses a stage up quickly.
    const int64_t plenty = p.defers && p.warpgroups > 1 && p.steps > 32 ? std::max<int64_t>(enough, 5) : enough;
    for (const int64_t wanted : {choice("stages", plenty), choice("stages", enough), least})
      for (int64_t slots = pieces; slots >= (stages ? 1 : 0); --slots) {
        if ((stages && pieces % slots != 0) || !fits(wanted, slots)) continue;
        // Setting up stages takes time, which a short tile does not win back.
        const int64_t useful =
            p.steps > 8 || p.tokens() < 32 ? kMostStages : std::max<int64_t>(wanted, p.blocksPerSm > 1 ? 5 : 6);
        int64_t count = choice("stages", useful);
        while (!fits(count, slots)) --count;
        return llvm::Error::success();
      }
    return refuse("{0} stages need {1} bytes of shared memory, but a block has {2}", least, sharedBytes(*problem_, p),
                  room);
  }

  /// With few tokens the tensor cores have clocks to spare, and the loaders do as usual.
  llvm::Error relieveLoaders() {
    Plan& p = plan_;
    if (p.swapped || problem_->warpMma) return llvm::Error::success();
    const auto hasPlainScales = [](const Factor& factor) {
      return factor.blockK != 0 && getElementTypeOrSelf(factor.scales->type).isF32();
    };
    const Factor& tokens = problem_->tokens;
    p.copiesTokenScales = hasPlainScales(tokens) && tokens.blockRows == 1 && tokens.blockK % p.tileK == 0;
    p.stagesTileScales = hasPlainScales(problem_->weights) && !problem_->scalesWeightsLast() && !p.pingpong;
    const tile::BufferType all = ScaleGrid::ofTile(*problem_, p).buffer;
    if (all.rows() * all.columns() > kMostTileScales || sharedBytes(*problem_, p) > sharedRoom())
      p.stagesTileScales = false;
    return llvm::Error::success();
  }

  const Problem* problem_;
  const Target* target_;
  const Choices* choices_;
  Plan plan_;
};

}  // namespace

llvm::Expected<Plan> Plan::make(const Problem& problem, const Target& target, const Choices& choices) {
  return Planner(problem, target, choices).run();
}

ArrayRef<StringRef> Plan::keys() {
  static constexpr auto kKeys =
      std::to_array<StringRef>({"swap_ab", "tile_m", "tile_n", "tile_k", "stages", "split_k", "pingpong", "widen",
                                "warpgroups", "pass_n", "in_flight", "loaders", "blocks_per_sm", "multicast_a",
                                "multicast_b", "raster", "streaming", "tma_store", "emulate_sm120"});
  return kKeys;
}

std::string Plan::name() const {
  std::string text = llvm::formatv("{0}x{1}x{2}_stages{3}", tileM, tileN, tileK, stages);
  if (swapped) text += widens ? "_widened" : "_swapped";
  if (splitK > 1) text += "_split" + std::to_string(splitK);
  if (multicast != Multicast::None) text += "_multicast";
  if (streaming) text += "_streaming";
  return pingpong ? text + "_pingpong" : text;
}

bool canWiden(const Problem& problem) {
  // A repair runs the epilogue again, and only if some row of the batch needs it.
  return problem.hasExtremeScales() && isa<Float8E4M3FNType>(problem.tokens.codeType()) &&
         isa<Float8E4M3FNType>(problem.weights.codeType()) && !problem.batchInvariant && !problem.updatesInPlace;
}

}  // namespace warpsmith::matmul
