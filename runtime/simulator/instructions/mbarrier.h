// The mbarrier operand of an instruction.
#pragma once

#include "runtime/simulator/instructions/memory_operands.h"

namespace warpsmith::sim {

SharedPlace locateMBarrier(Warp& warp, Space space, const Address& address, int lane);

/// Faults unless the barrier is initialised and its block still runs.
MBarrier& mbarrierAt(SharedPlace place);
/// Faults if the warp may not see the mbarrier's initialisation.
void requireReleased(const Warp& warp, SharedPlace barrier);

/// The blocks that the 16 bits of a `.multicast::cluster` operand name.
std::vector<Block*> multicastTargets(Warp& warp, std::optional<Register> mask, int lane, Block& otherwise);

/// The rest of `st.async`, after that modifier.
Operation decodeAsyncStore(Decoder& decoder);

}  // namespace warpsmith::sim
