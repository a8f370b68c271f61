// Candidate plans for tcgen05. The shapes are those that CUTLASS and DeepGEMM choose; none has been timed.
#pragma once

#include "lowering/schedule/matmul/search.h"

namespace warpsmith::matmul {

SmallVector<Candidate, 0> tcgen05Candidates(const Problem& problem, const Mainloop& mainloop, tile::MmaAtom atom);

}  // namespace warpsmith::matmul
