// Mainloops: how a consumer turns a tile's stages into its product. They reach the instruction only through its atom.
#pragma once

#include "lowering/schedule/matmul/loaders/loader.h"
#include "lowering/schedule/matmul/loaders/scales.h"

namespace warpsmith::matmul {

inline double real(int64_t number) { return static_cast<double>(number); }

/// What the consumers take for 128 k of a tile.
struct StepClocks {
  /// Of the units that all blocks of a multiprocessor share.
  double busy = 0;
  /// From start to end, if nothing else were running.
  double chain = 0;
};

/// Of the tensor cores alone, in FP8.
double fp8Clocks(const Problem& problem, const Plan& plan);

/// Of a launch ahead of the product that moves so many bytes, and of the repair launch after it.
double wideningClocks(const Problem& problem, int64_t bytes);

/// One way to apply the scales. It has no state: a plan points to it, and its tuning follows from the plan.
class Mainloop {
 public:
  virtual ~Mainloop() = default;

  /// The type in which the atom gets an operand's codes, and that of the scales that it applies, if any.
  [[nodiscard]] virtual Type atomElement(const Operand& operand) const {
    return operand.decodedType ? operand.decodedType : operand.codeType();
  }
  [[nodiscard]] virtual Type atomScale(const Problem& /*problem*/) const { return {}; }
  [[nodiscard]] virtual SmallVector<const Loader*, 4> loaders(const Problem& problem) const = 0;

  /// Adds its own defaults to `choices`, or says why it cannot go with them.
  virtual llvm::Error complete(const Problem& /*problem*/, Choices& /*choices*/) const {
    return llvm::Error::success();
  }
  [[nodiscard]] virtual int64_t leastTileK(const Problem& problem, tile::MmaAtom atom) const = 0;
  /// What a consumer's thread holds besides the accumulators.
  [[nodiscard]] virtual int64_t registers(const Problem& problem, const Plan& plan) const = 0;
  /// Up to so many stages are worth more than slots for the output, the most first.
  [[nodiscard]] virtual SmallVector<int64_t, 2> wantedStages(const Problem& problem, const Plan& plan) const = 0;
  /// Whether the tensor cores make sums over one block of k, and the consumers the total.
  [[nodiscard]] virtual bool promotes() const { return false; }
  /// In the name of a variant that is swapped.
  [[nodiscard]] virtual StringRef swappedName() const { return "swapped"; }

  [[nodiscard]] virtual StepClocks clocks(const Problem& problem, const Plan& plan) const {
    return {.busy = fp8Clocks(problem, plan)};
  }
  /// Of its launches besides the product, for so many tokens.
  [[nodiscard]] virtual double otherClocks(const Problem& /*problem*/, int64_t /*tokens*/) const { return 0; }

  [[nodiscard]] virtual bool isOneLaunch() const { return true; }
  /// A host value, or null for none.
  [[nodiscard]] virtual Value workspaceBytes(ProgramBuilder& /*host*/, const Problem& /*problem*/) const { return {}; }
  virtual LogicalResult addLaunches(ProgramBuilder& host, const Problem& problem, const Plan& plan) const;

  /// Drains a tile's stages from `cursor` on. Returns the totals of the passes, and then the next cursor.
  [[nodiscard]] virtual Values multiply(const Context& context, const WorkItem& item, Value cursor) const = 0;
};

/// The atom applies the scales, and the tensor cores keep the total.
const Mainloop& directMainloop();
/// The same without scales, on 16-bit operands. The weights may be dequantised on their way.
const Mainloop& unscaledMainloop();
/// The tensor cores sum over one block of k, and the scales multiply that into an f32 total.
const Mainloop& promotedMainloop();
/// MXFP4 under FP8: the weights become e4m3 with most of their scales folded in, and 128 k are promoted together.
const Mainloop& rebiasedMainloop();
/// The same weights become e4m3 in the workspace, in a launch of their own, and the product is promoted.
const Mainloop& requantisedMainloop();
/// Both operands become bf16 with their scales folded in, and the tensor cores keep the total.
const Mainloop& dequantisedMainloop();
bool canDequantise(const Problem& problem);
/// The direct and the unscaled mainloop, with the total in tensor memory.
const Mainloop& issuedMainloop();
/// The same for operands that have one scale a row, by which the consumers multiply the total.
const Mainloop& scaledLastMainloop();
bool canScaleLast(const Problem& problem);

/// The part of a tile that one instruction of each warpgroup covers. Passes are in the instruction's terms: M side by N
/// side, whichever of them has the tokens.
struct Pass {
  int64_t band;
  /// Where it starts in the band's tile.
  int64_t m, n;
};

SmallVector<Pass> passesOf(const Plan& plan);

/// The f32 tile of one pass.
RankedTensorType passType(const Context& context);

/// One side's scales for a pass at `k`, as f32 that are repeated along the other side. A buffer of i8 holds ue8m0.
/// `shift` is as in tile.read.
Value readScales(const Context& context, Value buffer, const ScaleGrid& grid, tile::MmaSide side, const Pass& pass,
                 int64_t k, Value shift = {});

struct LoopStyle {
  /// The f32 tiles of a pass that it carries, which start at zero.
  int64_t tiles = 0;
  /// After them it carries an i1, which starts false.
  bool carriesFlag = false;
  /// mbarrier.test_wait on the next stage while the last MMA of this one runs.
  bool probes = false;
  /// The first stage has code of its own, so that the totals need not be cleared before it.
  bool peels = false;
  /// The loop is never unrolled.
  bool isRolled = false;
};

/// Adds the stage with number `step` to `tiles`, and calls `release` once, as soon as it has done with the buffers.
using StepRule =
    function_ref<void(Value step, const Stage& stage, MutableArrayRef<Value> tiles, function_ref<void()> release)>;

/// The loop over a tile's stages. Returns the tiles, and then the next cursor.
Values drainStages(const Context& context, Value cursor, const LoopStyle& style, StepRule rule);

/// What a stage's MMAs add to. A loop of one stage folds away, and ptxas serialises wgmmas that add to constants, so
/// there they are null.
Values addendsOf(const Plan& plan, ArrayRef<Value> totals);

/// Runs the plan's mainloop and moves `cursor` on. Returns a tile of tokens by weights for each band.
Values multiplyTile(const Context& context, const WorkItem& item, Value& cursor);

}  // namespace warpsmith::matmul
