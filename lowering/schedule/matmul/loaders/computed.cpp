// Computed operands: a producer evaluates the prologue on a few rows of its stage at a time, and stores the codes in
// the swizzled layout that TMA would have made. Rows beyond the group are skipped, since no output comes from them.
#include "lowering/schedule/matmul/loaders/loader.h"
#include "lowering/schedule/matmul/loaders/operand_tiler.h"
#include "lowering/schedule/matmul/loaders/scales.h"

namespace warpsmith::matmul {
namespace {

using Strides = TensorAccess::Strides;

/// An even share of a block of three warpgroups. The producers set the pace, so the consumers can spare them.
constexpr int64_t kRegisters = 168;
/// Loads one chunk, computes and stores it, with nothing else to hide the latency.
constexpr double kChunkClocks = 800;
/// What a warp's ops may pass between its lanes.
constexpr int64_t kScratchBytes = 2048;

/// Runs `body` with vector loads if the prologue's inputs allow them. It gets how many elements to take at a time.
void withStrides(const Context& c, const Prologue& prologue, function_ref<void(Strides, int64_t elements)> body) {
  TensorAccess aligned(c.host, Strides::Aligned);
  Value guard;
  for (const Value input : prologue.inputs) guard = c.host.both(guard, aligned.guard(c.host.inputPort(input)));
  // Each element that is loaded alone has a 64-bit address in registers.
  const auto anyStrides = [&] { body(Strides::Any, kChunkElements / 4); };
  if (!guard) return anyStrides();
  emitIf(
      c.b, c.b.equal(c.host.select(guard, c.host.i32(0), 1), 0), [&] { body(Strides::Aligned, kChunkElements); },
      anyStrides);
}

/// It divides the rows of any tile.
int64_t chunkRows(const Prologue& prologue, const Plan& plan, int64_t elements) {
  return std::clamp<int64_t>(
      static_cast<int64_t>(llvm::bit_floor<uint64_t>(elements / plan.tileK / prologue.expansion)), 1, 8);
}

void writeCodes(const Context& c, Value codes, Value buffer, Value down) {
  const tile::Layout layout = defaultLayout(fuse::shapeOf(codes), prologueSpread(c.problem, c.plan));
  tile::WriteOp::create(c.b, c.laidOut(codes, layout), buffer, down, ArrayRef<int64_t>{0, 0});
}

/// What the loaders of both operands share.
class Computed : public Loader {
 public:
  [[nodiscard]] int64_t registers(const Problem& /*problem*/, const Plan& /*plan*/) const override {
    return kRegisters;
  }

  [[nodiscard]] int64_t scratchBytes(const Plan& plan) const override { return (plan.producers + 1) * kScratchBytes; }

 protected:
  static llvm::Error checkRoom(const Prologue& prologue, const Plan& plan) {
    if (plan.tileK < prologue.line)
      return refuse("the prologue needs {0} columns together, but tile_k is {1}", prologue.line, plan.tileK);
    if (plan.blocksPerSm * llvm::divideCeilSigned(plan.threads(), tile::kWarpgroupThreads) * tile::kWarpgroupThreads *
            kRegisters >
        tile::kSmRegisters)
      return refuse("{0} blocks of {1} threads leave too few registers to compute an operand", plan.blocksPerSm,
                    plan.threads());
    return llvm::Error::success();
  }

  static double clocksFor(const Prologue& prologue, const Plan& plan, int64_t rows) {
    const int64_t chunks = llvm::divideCeilSigned(rows, chunkRows(prologue, plan, kChunkElements));
    return kChunkClocks * static_cast<double>(chunks * kLongestSum) / static_cast<double>(plan.producers * plan.tileK);
  }
};

class ComputedTokens : public Computed {
 public:
  llvm::Error check(const Problem& problem, const Plan& plan) const override {
    if (problem.tokens.prologue.chunksCodes && plan.multicast == Multicast::Tokens)
      return refuse("multicast_a needs TMA, but the tokens are computed");
    return checkRoom(problem.tokens.prologue, plan);
  }

  [[nodiscard]] double clocks(const Problem& problem, const Plan& plan, int64_t tokens) const override {
    return clocksFor(problem.tokens.prologue, plan, std::min(tokens, plan.tokens()));
  }

  [[nodiscard]] std::optional<RingDeclaration> tileRing(const Problem& problem, const Plan& plan) const override {
    const auto buffers = llvm::map_to_vector(problem.tokens.prologue.statistics, [&](const RowStatistic& statistic) {
      return plainBuffer(plan.tokens(), 1, getElementTypeOrSelf(statistic.op->getResult(0)));
    });
    if (buffers.empty()) return std::nullopt;
    return RingDeclaration{&Rings::statistics, tile::RingType::get(plan.atom.getContext(), plan.queueStages, buffers)};
  }

  /// All lanes share each row, so that a few tokens take few trips to memory.
  void fillTileRing(const Context& c, const WorkItem& item, ValueRange buffers) const override {
    withStrides(c, c.problem.tokens.prologue, [&](Strides strides, int64_t elements) {
      emitLoop(c.b, 0, item.rows, 1, [&](Value row) {
        for (auto [total, buffer] : llvm::zip(OperandTiler(c, item, row, 1, strides).reduceRows(elements), buffers))
          tile::WriteOp::create(c.b, c.laidOut(total, defaultLayout({1}, {tile::kLanes, tile::kLanes})), buffer, row,
                                ArrayRef<int64_t>{0, 0});
      });
    });
  }

  [[nodiscard]] Fill startTile(const Context& c, const WorkItem& item) const override {
    return [&c, item](Value k, const Stage& stage) {
      const Prologue& prologue = c.problem.tokens.prologue;
      if (!prologue.hasChunks()) return;
      withStrides(c, prologue, [&](Strides strides, int64_t elements) {
        const int64_t rows = chunkRows(prologue, c.plan, elements);
        emitLoop(c.b, 0, item.rows, rows, [&](Value down) {
          OperandTiler tiler(c, item, down, rows, strides);
          if (prologue.chunksCodes) writeCodes(c, tiler.codes(k), stage.tokens, down);
          if (prologue.chunksScales) writeComputedScales(c, c.problem.tokens, tiler, k, stage.tokenScales, down);
        });
      });
    };
  }
};

class ComputedWeights : public Computed {
 public:
  llvm::Error check(const Problem& problem, const Plan& plan) const override {
    if (plan.multicast == Multicast::Weights) return refuse("multicast_b needs TMA, but the weights are computed");
    return checkRoom(problem.weights.prologue, plan);
  }

  [[nodiscard]] double clocks(const Problem& problem, const Plan& plan, int64_t /*tokens*/) const override {
    return clocksFor(problem.weights.prologue, plan, plan.bands * plan.weights());
  }

  [[nodiscard]] Fill startTile(const Context& c, const WorkItem& item) const override {
    return [&c, item](Value k, const Stage& stage) {
      fuse::Builder& b = c.b;
      const Operand& weights = c.problem.weights;
      withStrides(c, weights.prologue, [&](Strides strides, int64_t elements) {
        const int64_t rows = chunkRows(weights.prologue, c.plan, elements);
        emitLoop(b, 0, c.plan.weights(), rows, [&](Value down) {
          const Value inBand = b.add(b.iota({rows}, 0, b.getI32Type()), b.add(item.column, down));
          for (auto [band, buffer] : llvm::enumerate(stage.weights)) {
            OperandTiler tiler(c, weights, item.group, b.add(inBand, band * c.problem.bandWidth()),
                               b.less(inBand, c.problem.bandWidth()), strides);
            writeCodes(c, tiler.codes(k), buffer, down);
          }
        });
      });
    };
  }
};

}  // namespace

SmallVector<const Loader*, 4> codeLoaders(const Problem& problem) {
  const Operand& tokens = problem.tokens;
  SmallVector<const Loader*, 4> loaders;
  // The copies run while the producer computes.
  const bool hasTma = problem.target.has(CopyEngine::Tma);
  if (problem.weights.codes) loaders.push_back(hasTma ? &tmaWeights() : &copiedWeights());
  if (tokens.codes) loaders.push_back(hasTma && !tokens.gatheredRows ? &tmaTokens() : &copiedTokens());
  if (!problem.weights.codes) loaders.push_back(&instanceOf<ComputedWeights>());
  if (tokens.prologue.hasChunks() || !tokens.prologue.statistics.empty())
    loaders.push_back(&instanceOf<ComputedTokens>());
  return loaders;
}

}  // namespace warpsmith::matmul
