// The mbarrier operand of an instruction.
#pragma once

#include "runtime/simulator/instructions/memory_operands.h"

namespace warpsmith::sim {

SharedPlace locateMBarrier(Warp& warp, Space space, const Address& address, int lane);

/// Faults unless the barrier is initialised and its block still runs.
MBarrier& mbarrierAt(SharedPlace place);
/// Faults if the mbarrier is another block's, which has not released its initialisation.
void requireReleased(const Warp& warp, SharedPlace barrier);

/// The rest of `st.async`, after that modifier.
Operation decodeAsyncStore(Decoder& decoder);

}  // namespace warpsmith::sim
