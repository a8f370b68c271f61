// The waiting that `.sync` instructions with a member mask do.
#pragma once

#include "runtime/simulator/machine/warp.h"

namespace warpsmith::sim {

/// The lanes of `lanes` whose members are all `present` or have exited. Faults if a lane is not its own member.
Mask lanesWithAllMembers(Warp& warp, Register members, Mask lanes, Mask present);

}  // namespace warpsmith::sim
