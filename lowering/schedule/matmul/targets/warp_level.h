// Candidate plans for the instructions that each warp feeds from its own registers. They follow from counts of tiles
// and bytes; none has been timed on such a target.
#pragma once

#include "lowering/schedule/matmul/search.h"

namespace warpsmith::matmul {

SmallVector<Candidate, 0> warpLevelCandidates(const Problem& problem, const Choices& pins, const Mainloop& mainloop,
                                              tile::MmaAtom atom);

}  // namespace warpsmith::matmul
