// The schedule's second instruction: the block-scaled mma.sync of SM120, which each warp feeds from its own registers.
//
// A stage holds the codes as they lie in memory, packed, as words. If the instruction can apply the scales, they are
// staged as words of four bytes. Otherwise it gets scales of 1, and its sums are promoted as on Hopper.
#pragma once

#include "dialects/tile/warp_mma.h"
#include "lowering/schedule/matmul/product.h"

namespace warpsmith::matmul {

inline constexpr int64_t kScalesInWord = 4;

/// Whether the kernel takes this instruction: on its own GPUs, or wherever `schedule` asks for its emulation.
bool usesWarpMma(const ProgramBuilder& program);

/// Reports operands that the instruction cannot take, with a list of those that it can.
LogicalResult verifyWarpMmaFormats(const ProgramBuilder& program, const Problem& problem);

/// The instruction applies the scales.
bool scalesInInstruction(const Problem& problem);

/// With the tokens as A.
tile::WarpMmaFormat warpMmaFormat(const Problem& problem);

/// The words that so many codes fill.
inline int64_t wordsOfCodes(Type code, int64_t count) { return count * fuse::elementBits(code) / 32; }

/// The words of scales that a stage has for each row.
int64_t scaleWords(const Problem& problem, const Plan& plan);

/// Fills the scale buffers of the stage that starts at `k`.
void stageScaleWords(const Context& context, const WorkItem& item, Value k, const Stage& stage);

/// A `StepRule`.
void warpMmaStep(const Context& context, const Stage& stage, MutableArrayRef<Value> totals,
                 function_ref<void()> release);

/// The smallest `tile_k` that the operands allow.
int64_t leastTileK(const Problem& problem);

/// The variants for this instruction.
FailureOr<SmallVector<Rung>> chooseWarpMmaPlans(const ProgramBuilder& program, const Problem& problem,
                                                const Choices& pins);

}  // namespace warpsmith::matmul
