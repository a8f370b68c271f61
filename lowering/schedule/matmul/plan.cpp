// Completes a plan from the choices made for it, and holds it against what a multiprocessor has.
#include "lowering/schedule/matmul/plan.h"

#include <numeric>

#include "lowering/schedule/matmul/cost.h"
#include "lowering/schedule/matmul/issuer.h"
#include "lowering/schedule/matmul/targets/instruction_planner.h"

namespace warpsmith::matmul {
namespace {

using tile::kMostRegisters;

/// What a consumer needs besides its sums and scales.
constexpr int64_t kSpareRegisters = 32;
/// Of the other warps, if three consumers are to have 160. Shared scales and TMA get by on that.
constexpr int64_t kLeanRegisters = 32;
/// The driver's share of each block's shared memory.
constexpr int64_t kReservedBytes = 1024;
/// The blocks of the next stage that share a multiprocessor with a product in slabs.
constexpr int64_t kMostFollowers = 4;
/// The L1 cache has what shared memory leaves, in steps of 32 KB.
constexpr int64_t kSparedForL1 = 64 << 10;
constexpr int64_t kMostStages = 16;
constexpr int64_t kLargestCluster = 8;
/// Each width that stores by TMA takes one of the 8 tensor maps of a launch.
constexpr int64_t kMostNarrowStores = 3;
/// A product with wider tiles is too long to gain from an early start.
constexpr int64_t kMostShortTokens = 64;

class Planner {
 public:
  Planner(const Problem& problem, Choices choices) : problem_(&problem), choices_(std::move(choices)) {}

  llvm::Expected<Plan> run() {
    for (auto step : {&Planner::chooseParts, &Planner::checkTarget, &Planner::shapeTile, &Planner::checkTile,
                      &Planner::shapeCluster, &Planner::checkPair, &Planner::linkStages, &Planner::checkLoaders,
                      &Planner::fitRegisters, &Planner::fitTensorRings, &Planner::addNarrowerTiles,
                      &Planner::addLastWave, &Planner::fitSharedMemory, &Planner::spendSpareMemory})
      if (llvm::Error error = (this->*step)()) return error;
    shareWithNarrowerTiles();
    for (Plan& split : plan_.lastWave)
      std::tie(split.weightScales, split.stages) = std::tie(plan_.weightScales, plan_.stages);
    return plan_;
  }

 private:
  [[nodiscard]] int64_t choice(StringRef key, int64_t otherwise) const { return choices_.get(key, otherwise); }

  [[nodiscard]] tile::MmaAtom atomFor(bool swapped) const {
    const Type tokens = plan_.mainloop->atomElement(problem_->tokens);
    const Type weights = plan_.mainloop->atomElement(problem_->weights);
    return problem_->instruction->atom(swapped ? weights : tokens, swapped ? tokens : weights,
                                       plan_.mainloop->atomScale(*problem_));
  }

  llvm::Error chooseParts() {
    Plan& p = plan_;
    if (llvm::Error error = problem_->instruction->complete(*problem_, choices_)) return error;
    if (llvm::Error error = problem_->instruction->mainloop(*problem_, choices_).moveInto(p.mainloop)) return error;
    if (llvm::Error error = p.mainloop->complete(*problem_, choices_)) return error;
    p.weightBits = fuse::elementBits(problem_->weights.codeType());
    if (problem_->weights.decodedType) p.packedWeights = problem_->weights.codeType();
    p.swapped = choice("swap_ab", p.packedWeights ? 1 : 0) != 0;
    if (p.packedWeights && !p.swapped) return refuse("these weights are decoded in registers, so they need swap_ab");
    p.atom = atomFor(p.swapped);
    p.permutesK = choices_.isOn("permute_k");
    if (p.permutesK && !canPermuteK(*problem_, p.atom))
      return refuse(
          "permute_k is for wgmma and tcgen05 on 4-bit weights that are decoded, and tokens that are rows of an input; "
          "and not for "
          "batch_invariant");
    p.loaders = p.mainloop->loaders(*problem_);
    loadPaddedCodes(p);
    if (p.permutesK) p.loaders[1] = &permutedTokens();
    if (problem_->scalesWeightsLast()) p.weightScales = ScaleSpan::Tile;
    return llvm::Error::success();
  }

  llvm::Error checkTarget() {
    const Target& target = problem_->target;
    for (const StringRef key : {"split_k", "stream_k"})
      if (choice(key, 1) != 1 && !target.hasClusters())
        return refuse("{0} needs clusters, which {1} lacks", key, target.name);
    for (const StringRef key : {"tma_store", "prefetch"})
      if (!target.has(CopyEngine::Tma) && choices_.try_emplace(key.str(), 0).first->second != 0)
        return refuse("{0} needs TMA, which {1} lacks", key, target.name);
    return llvm::Error::success();
  }

  [[nodiscard]] int64_t usualRaster() const {
    const Plan& p = plan_;
    // Neighbouring multiprocessors read the same weights faster than distant ones do.
    if (p.tokens() < 128) return problem_->grouping ? 1 : 8;
    // With a short k the output is most of the traffic, and is best written a few whole rows at a time.
    if (problem_->grouping && problem_->k <= 1024) return 8;
    return problem_->k * p.tokens() * p.tokenBytes() <= 1 << 18 ? 32 : 2048 / p.tokens();
  }

  llvm::Error shapeTile() {
    Plan& p = plan_;
    p.bands = problem_->bands;
    p.pingpong = choices_.isOn("pingpong");
    p.slicesK = choice("slice_k", 1);
    const int64_t strip = llvm::divideCeilSigned(problem_->stripWidth, 64) * 64 * p.bands;
    p.tileM = choice("tile_m", p.swapped ? std::max<int64_t>(strip, 128) : p.pingpong ? 64 : 128);
    p.tileN = choice("tile_n", p.swapped ? 16 : std::max<int64_t>(strip, 128));
    p.tileK = choice("tile_k", std::max<int64_t>(problem_->isScaled() ? 128 : 64, problem_->tokens.prologue.line));
    const int64_t rows = p.swapped ? p.tileM / p.bands : p.tileM;
    p.warpgroups = choice("warpgroups", rows % 128 == 0 && !p.pingpong ? 2 : 1);
    p.producers = choice("loaders", std::min<int64_t>(3, choice("stages", 3)));
    p.blocksPerSm = choice("blocks_per_sm", 1);
    p.raster = choice("raster", usualRaster());
    if (choices_.contains("streaming")) p.streaming = choices_.isOn("streaming");
    const bool canSplit = problem_->weights.codes && p.producers > 1;
    const bool startsLate = problem_->hasConstantWeights() || problem_->tokens.gatheredRows;
    p.hasWeightProducer =
        choice("weight_loader", canSplit && startsLate && p.tokens() <= kMostShortTokens ? 1 : 0) != 0;
    if (p.hasWeightProducer && !canSplit)
      return refuse("weight_loader needs two loaders, and weights that are an input");
    p.factorProducers = choice("scale_loaders", 0);
    if (p.factorProducers < 0 || (p.producers > 0 && p.commonProducers() < 1) ||
        (p.factorProducers > 0 && llvm::none_of(p.loaders, std::mem_fn(&Loader::stagesFactors))))
      return refuse("scale_loaders is for the scales of decoded weights, and must leave a loader for the tokens");
    if (p.factorProducers > 1 && canShareExponents(p)) p.factorShares = p.factorProducers;
    p.sparesRegisters = p.factorShares > 1;
    p.prefetch = choice("prefetch", 0);
    if (p.prefetch != 0 && (p.prefetch < 0 || p.prefetch > tile::kLanes || !problem_->grouping ||
                            !llvm::is_contained(p.loaders, &tmaWeights())))
      return refuse("prefetch is 0 to 32 stages, of grouped weights that are an input, and come by TMA");
    if (p.warpgroups < 1 || p.consumers() * p.warpgroups > 4 || p.producers < 1 || p.producers > 15 ||
        p.blocksPerSm < 1 || p.blocksPerSm > 8 || p.raster < 1 || p.raster > 128)
      return refuse("a block has 1 to 4 warpgroups and 1 to 15 loaders; blocks_per_sm is 1 to 8, and raster 1 to 128");
    return llvm::Error::success();
  }

  llvm::Error checkTile() {
    const Plan& p = plan_;
    // The epilogue's scratch memory is sized for warps with 16 columns.
    const bool mayPair =
        p.pairsBands() && isa<tile::WgmmaAttr>(p.atom) && !problem_->reduces && problem_->movedBytes == 0;
    const int64_t rowStep = p.passM() * (p.swapped && !mayPair ? p.bands : 1);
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
    const int64_t least = p.mainloop->leastTileK(*problem_, p.atom);
    if (p.tileK < least || p.tileK > 1024 || !llvm::isPowerOf2_64(p.tileK))
      return refuse("tile_k must be a power of two from {0} to 1024, not {1}", least, p.tileK);
    return llvm::Error::success();
  }

  llvm::Error shapeCluster() {
    Plan& p = plan_;
    p.splitK = choice("split_k", 1);
    const bool pairsTokens = choices_.isOn("multicast_a");
    const bool pairsWeights = choices_.isOn("multicast_b");
    p.multicast = pairsTokens ? Multicast::Tokens : pairsWeights ? Multicast::Weights : Multicast::None;
    if (p.multicast != Multicast::None && !problem_->target.has(CopyEngine::TmaMulticast))
      return refuse("multicast_{0} cannot be: the TMA of {1} has no multicast", pairsTokens ? "a" : "b",
                    problem_->target.name);
    if (p.splitK < 1 || p.splitK > kLargestCluster || p.tokens() % p.splitK != 0)
      return refuse("split_k must be from 1 to {0} and divide a tile's {1} tokens, but it is {2}", kLargestCluster,
                    p.tokens(), p.splitK);
    if (p.slicesK != 1 && (!llvm::is_contained({2, 4}, p.slicesK) || p.splitK == 1 || problem_->isScaled() ||
                           p.tokens() % p.sumParts() != 0 || choice("stages", 0) % p.slicesK != 0))
      return refuse(
          "slice_k is 1, 2 or 4. It needs 16-bit tokens and split_k, and must divide the stages and a block's share of "
          "the tokens");
    p.steps = llvm::divideCeilSigned(problem_->k, p.tileK * p.sumParts()) * p.slicesK;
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

  llvm::Error checkPair() {
    const Plan& p = plan_;
    if (!p.isPaired()) return llvm::Error::success();
    if ((p.multicast == Multicast::Tokens) != p.swapped)
      return refuse("a pair of blocks shares the N side: multicast_a goes with swap_ab, and multicast_b without");
    if (p.multicast == Multicast::Weights && problem_->grouping)
      return refuse("multicast_b makes one MMA of two tiles of tokens, which may be of different groups");
    if (p.swapped && problem_->updatesInPlace && llvm::divideCeilSigned(problem_->bandWidth(), p.weights()) % 2 != 0)
      return refuse("a pair takes an odd last tile twice, which cannot be when an output overwrites an input");
    return llvm::Error::success();
  }

  /// The tiles of the smallest batches all end together, and those of large ones leave no time for a fence. With a
  /// short k, the blocks that start late cannot catch up.
  [[nodiscard]] bool gainsFromOverlap(int64_t laterK) const {
    return plan_.tokens() > 8 && plan_.tokens() <= kMostShortTokens && laterK >= 512;
  }

  llvm::Error linkStages() {
    Plan& p = plan_;
    const bool canReport = p.mainloop->isOneLaunch() && p.consumers() == 1;
    if (const int64_t columns = choice("slab", 0); columns != 0) {
      if (!canReport || !problem_->reportsColumns || p.multicast == Multicast::Tokens || columns < p.weights())
        return refuse(
            "slab is at least a tile's weights, and needs a next stage that gathers rows of the product; it "
            "cannot go with pingpong, widen or multicast_a");
      const int64_t tiles = llvm::divideCeilSigned(problem_->n, p.weights());
      for (p.slabTiles = columns / p.weights(); tiles % p.slabTiles != 0;) --p.slabTiles;
    }
    const bool canReportGroups = canReport && problem_->ownProgress && !problem_->reportsColumns && p.raster == 1;
    p.reports = choice("report_groups", canReportGroups && gainsFromOverlap(problem_->bandWidth()) ? 1 : 0) != 0;
    if (p.reports && !canReportGroups)
      return refuse(
          "report_groups needs a next stage that multiplies the same groups, a raster of 1, and neither "
          "pingpong nor widen");
    p.reports |= p.slabTiles != 0 && problem_->ownProgress;

    const bool canAwait =
        problem_->earlierProgress && p.mainloop->isOneLaunch() && problem_->hasConstantWeights() && p.slabTiles == 0;
    p.awaits = choice("await_groups", canAwait && gainsFromOverlap(problem_->k) ? 1 : 0) != 0;
    if (p.awaits && !canAwait)
      return refuse(
          "await_groups needs a stage before that multiplies the same groups, weights that are an input, "
          "and neither slab nor widen");
    return llvm::Error::success();
  }

  llvm::Error checkLoaders() {
    plan_.burst = choice("burst", 1);
    if (plan_.burst != 1 && (plan_.burst < 1 || plan_.burst > choice("stages", 0) || !plan_.hasWeightProducer ||
                             !llvm::is_contained(plan_.loaders, &tmaWeights()) || plan_.isPaired() ||
                             !problem_->tokens.prologue.statistics.empty()))
      return refuse(
          "burst needs `stages` of at least as many, and a weight_loader that uses TMA and waits for nothing else");
    plan_.joinsBands = canJoinBands(*problem_, plan_);
    if (canLoadTokenScalesOnce(*problem_, plan_)) plan_.tokenScales = ScaleSpan::Tile;
    for (const Loader* loader : plan_.loaders)
      if (llvm::Error error = loader->check(*problem_, plan_)) return error;
    return llvm::Error::success();
  }

  [[nodiscard]] int64_t consumerRegisters() const {
    return plan_.accumulators() + plan_.mainloop->registers(*problem_, plan_) + kSpareRegisters;
  }

  [[nodiscard]] int64_t producerRegisters() const {
    int64_t most = 0;
    for (const Loader* loader : plan_.loaders) most = std::max(most, loader->registers(*problem_, plan_));
    return plan_.sparesRegisters && most <= Loader::kUsualRegisters ? kLeanRegisters : most;
  }

  /// The most that a consumer can have, when the other warps keep only what they need.
  int64_t moveRegisters() {
    Plan& p = plan_;
    const int64_t even = p.evenRegisters();
    const int64_t consumers = p.consumers() * p.consumerThreads();
    const int64_t others = producerRegisters();
    p.consumerRegisters = p.otherRegisters = 0;
    if (consumerRegisters() + kSpareRegisters <= even || even >= kMostRegisters || even <= others ||
        p.threads() % tile::kWarpgroupThreads != 0 || !problem_->target.hasClusters())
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
    for (p.passN = width; p.passN >= std::min<int64_t>(width, p.atom.isAsync() ? 32 : 8); p.passN -= 8) {
      if (width % p.passN != 0 || choice("pass_n", p.passN) != p.passN) continue;
      const int64_t sums = p.passes() * std::max<int64_t>(p.tileK / problem_->sumDepth(), 1);
      for (p.inFlight = std::min(sums, choice("in_flight", std::max<int64_t>(128 / p.passN, 1))); p.inFlight >= 1;
           --p.inFlight)
        if (sums % p.inFlight == 0 && consumerRegisters() <= moveRegisters()) return llvm::Error::success();
    }
    return refuse("no pass over a tile of {0} x {1} fits the registers of {2} threads", p.tileM, p.tileN,
                  p.consumerThreads());
  }

  llvm::Error fitTensorRings() {
    return plan_.hasIssuer() ? fitTensorMemory(*problem_, plan_) : llvm::Error::success();
  }

  /// The powers of two from `narrowest` up, and three quarters of a wide tile.
  llvm::Error addNarrowerTiles() {
    Plan& p = plan_;
    const int64_t narrowest = choice("narrowest", p.tokens());
    if (narrowest >= p.tokens()) return llvm::Error::success();
    if (narrowest < 8 || !llvm::isPowerOf2_64(narrowest))
      return refuse("narrowest must be a power of two from 8, not {0}", narrowest);
    if ((p.weights() % p.passM() != 0 && !p.pairsBands()) || p.splitK > 1)
      return refuse("narrowest swaps the operands, so it needs a multiple of {0} weights, and no split_k", p.passM());
    SmallVector<int64_t> widths;
    for (int64_t width = narrowest; width < p.tokens(); width *= 2) widths.push_back(width);
    // Decoding takes as long at any width, so for those weights a tile that holds a whole group is usually wide.
    if (const int64_t width = (widths.back() + p.tokens()) / 2; p.packedWeights && p.tokens() > 64 && width % 16 == 0)
      widths.push_back(width);
    else if (widths.back() == 32 && p.tokens() > 48)
      widths.push_back(48);

    Planner narrow(*problem_, {});
    narrow.plan_ = p;
    Plan& swapped = narrow.plan_;
    swapped.swapped = true;
    swapped.atom = atomFor(/*swapped=*/true);
    swapped.tileM = p.weights() * p.bands;
    for (const int64_t width : widths) {
      swapped.tileN = width;
      if (llvm::errorToBool(narrow.fitRegisters())) continue;
      if (swapped.consumerRegisters > p.consumerRegisters)
        std::tie(p.consumerRegisters, p.otherRegisters) = std::tie(swapped.consumerRegisters, swapped.otherRegisters);
      p.narrower.push_back(swapped);
    }
    return llvm::Error::success();
  }

  llvm::Error addLastWave() {
    Plan& p = plan_;
    const int64_t blocks = choice("stream_k", 1);
    if (blocks == 1) return llvm::Error::success();
    if (!llvm::is_contained({2, 4, 8}, blocks)) return refuse("stream_k must be 1, 2, 4 or 8, not {0}", blocks);
    if (problem_->batchInvariant) return refuse("stream_k would change the order of a batch_invariant sum");
    if (p.cluster() > 1 || p.pingpong || !p.narrower.empty() || p.slabTiles != 0 || !p.mainloop->isOneLaunch())
      return refuse("stream_k cannot go with split_k, multicast, pingpong, narrowest, slab or widen");
    if (problem_->layout == GroupLayout::Contiguous || problem_->groups > kGroupsInBatch)
      return refuse("stream_k needs the number of tiles first, so at most {0} groups, which are not contiguous",
                    kGroupsInBatch);
    Plan split = p;
    split.isLastWave = true;
    split.splitK = blocks;
    split.steps = llvm::divideCeilSigned(problem_->k, p.tileK * blocks);
    p.lastWave = {split};
    return llvm::Error::success();
  }

  /// They read the same scales, and cut the same memory into their own store slots.
  void shareWithNarrowerTiles() {
    for (Plan& narrow : plan_.narrower) {
      narrow.weightScales = plan_.weightScales;
      narrow.storeSlots = 0;
      if (plan_.storeSlots == 0 || &plan_.narrower.back() - &narrow >= kMostNarrowStores) continue;
      const int64_t pieces = piecesToStore(*problem_, narrow);
      for (narrow.storeSlots = pieces; narrow.storeSlots > 0; --narrow.storeSlots)
        if (pieces % narrow.storeSlots == 0 && storeBytes(*problem_, narrow) <= storeBytes(*problem_, plan_)) break;
    }
  }

  [[nodiscard]] int64_t sharedRoom() const {
    const int64_t followers = plan_.slabTiles == 0 ? 0 : kMostFollowers;
    const int64_t bytes = problem_->target.portableSharedBytes();
    return (bytes + (1 - followers) * kReservedBytes) / plan_.blocksPerSm - kReservedBytes;
  }

  /// A producer must not get two laps ahead of a stage's consumer, where it would take an old phase for its own.
  [[nodiscard]] int64_t leastStages() const {
    const Plan& p = plan_;
    if (p.factorProducers == 0 && p.slicesK == 1) return p.producers;
    return std::max(std::lcm(p.factorProducers / p.factorShares, p.slicesK), std::lcm(p.commonProducers(), p.slicesK));
  }

  /// Each stage takes a few bytes from every row of scales, and with few tokens the stages follow each other closely.
  [[nodiscard]] bool needsL1() const {
    return plan_.atom.isAsync() && plan_.tokens() <= kMostShortTokens &&
           llvm::any_of(plan_.loaders, std::mem_fn(&Loader::stagesFactors));
  }
  [[nodiscard]] bool leavesLittleL1() const {
    return sharedBytes(*problem_, plan_) > sharedRoom() - kSparedForL1 / plan_.blocksPerSm;
  }

  llvm::Error fitSharedMemory() {
    Plan& p = plan_;
    const int64_t room = sharedRoom();
    auto fits = [&](int64_t stages, int64_t slots) {
      p.stages = stages;
      p.storeSlots = slots;
      p.queueStages = std::min<int64_t>(stages / p.steps + 1 + p.consumers() + (p.hasIssuer() ? 2 : 0), kMostStages);
      return sharedBytes(*problem_, p) <= room;
    };
    const int64_t inTurns = leastStages();
    const int64_t least = choice("stages", std::max<int64_t>(inTurns, 2));
    if (least < inTurns || least > tile::kLanes)
      return refuse("stages must be from {0}, one for each loader, to 32", inTurns);
    const bool stages = choice("tma_store", p.tokens() >= 32 ? 1 : 0) != 0 && outputPiece(*problem_, p);
    const int64_t pieces = stages ? piecesToStore(*problem_, p) : 0;
    // A store that has to wait for room holds up the tensor cores, which is worse than having three stages.
    SmallVector<int64_t, 3> wishes;
    for (const int64_t count : p.mainloop->wantedStages(*problem_, p))
      wishes.push_back(choice("stages", std::max(least, count)));
    wishes.push_back(least);
    for (const int64_t wanted : wishes)
      for (int64_t slots = pieces; slots >= (stages ? 1 : 0); --slots) {
        if ((stages && pieces % slots != 0) || !fits(wanted, slots)) continue;
        // Setting up stages takes time, which a short tile does not win back.
        const int64_t useful =
            p.steps > 8 || p.tokens() < 32 ? kMostStages : std::max<int64_t>(wanted, p.blocksPerSm > 1 ? 5 : 6);
        int64_t count = choice("stages", useful);
        if (!choices_.contains("stages") && needsL1())
          while (count > std::max<int64_t>(least, 2 + p.slicesK) && (!fits(count, slots) || leavesLittleL1())) --count;
        // A consumer that waited at another's stages might take an old phase for its own.
        while (count % p.slicesK != 0 || !fits(count, slots)) --count;
        return llvm::Error::success();
      }
    return refuse("{0} stages need {1} bytes of shared memory, but a block has {2}", least, sharedBytes(*problem_, p),
                  room);
  }

  llvm::Error spendSpareMemory() {
    for (const Loader* loader : llvm::to_vector(plan_.loaders))
      if (std::optional<Plan> better = loader->withSpareMemory(*problem_, plan_);
          better && sharedBytes(*problem_, *better) <= sharedRoom())
        plan_ = *better;
    return llvm::Error::success();
  }

  const Problem* problem_;
  Choices choices_;
  Plan plan_;
};

/// The widest tile that decodes in registers, since only large calls come here.
llvm::Expected<Plan> fallbackOf(const Problem& problem) {
  for (const Choices& tile : {Choices{{"tile_n", 256}, {"pass_n", 64}, {"in_flight", 2}}, Choices{{"tile_n", 128}}})
    if (std::optional<Plan> plan =
            llvm::expectedToStdOptional(Planner(problem, tile.over({{"scale_loaders", 2}})).run());
        plan && !epilogueSpills(problem, *plan))
      return *plan;
  return Planner(problem, {}).run();
}

}  // namespace

llvm::Expected<Plan> Plan::make(const Problem& problem, const Choices& choices) {
  if (!choices.isOn("widen") || !problem.requantisedWeights) return Planner(problem, choices).run();
  const Problem requantised = problem.requantised();
  llvm::Expected<Plan> plan = Planner(requantised, choices).run();
  if (!plan) return plan;
  plan->sparesRegisters = true;
  if (llvm::Error error = fallbackOf(problem).moveInto(plan->fallback.emplace_back())) return error;
  return plan;
}

/// A thread has two of every 8 tokens.
bool Plan::sumsByThread() const {
  return splitK > 1 && slicesK == 1 && !isLastWave && packedWeights && isa<tile::WgmmaAttr>(atom) &&
         tokens() % (8 * splitK) == 0;
}

int64_t Plan::evenRegisters() const {
  const int64_t own = slabTiles == 0 ? tile::kSmRegisters : tile::kSmRegisters * 3 / 4;
  return own / blocksPerSm / llvm::divideCeilSigned(threads(), tile::kWarpgroupThreads) / tile::kWarpgroupThreads / 8 *
         8;
}

std::string Plan::name() const {
  std::string text = llvm::formatv("{0}x{1}x{2}_stages{3}", tileM, tileN, tileK, stages);
  if (swapped) text += "_" + mainloop->swappedName().str();
  if (!fallback.empty()) text += "_requantised";
  if (permutesK) text += "_permuted";
  if (splitK > 1) text += "_split" + std::to_string(splitK);
  if (slicesK > 1) text += "_sliced" + std::to_string(slicesK);
  if (!lastWave.empty()) text += "_streamk" + std::to_string(cluster());
  if (multicast != Multicast::None) text += isPaired() ? "_paired" : "_multicast";
  if (!narrower.empty()) text += "_from" + std::to_string(narrower.front().tokens());
  if (slabTiles != 0) text += "_slab" + std::to_string(slabTiles * weights());
  if (streaming == true) text += "_streaming";
  return pingpong ? text + "_pingpong" : text;
}

}  // namespace warpsmith::matmul
