// What the files of the tcgen05 instructions share.
#pragma once

#include "runtime/simulator/instructions/memory_operands.h"
#include "runtime/simulator/instructions/shared_matrix.h"

namespace warpsmith::sim {

/// Takes `.cta_group::N`, which must be the same throughout a kernel.
uint32_t takeCtaGroup(Decoder& decoder);
/// The warp's block, or both blocks of its pair with the even one first. Faults if one has exited.
std::vector<Block*> blocksOfGroup(Warp& warp, uint32_t ctaGroup);

/// For a `.sync.aligned` instruction: false until all 32 lanes have come.
bool convergeWholeWarp(Warp& warp, Mask mask);
/// The value of an operand on which all lanes must agree.
uint32_t uniformValue(Warp& warp, const Address& operand);

/// Checks a tcgen05 shared-memory descriptor.
SharedMatrix matrixOfDescriptor(uint64_t descriptor);
/// A chunk of `block`'s shared memory, which the MMA or copy `effect` of `warp` reads.
const uint8_t* readOperand(Warp& warp, const Effect& effect, Block& block, SharedSpan chunk);

// The rest of each instruction, after its name.

Operation decodeTensorMma(Decoder& decoder);
Operation decodeTensorCopy(Decoder& decoder);
Operation decodeTensorLoad(Decoder& decoder);
Operation decodeTensorStore(Decoder& decoder);

}  // namespace warpsmith::sim
