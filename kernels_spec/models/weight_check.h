// Holds what a config says of a matrix against the headers of the checkpoint's tensors.
#pragma once

#include "kernels_spec/models/checkpoint.h"
#include "kernels_spec/models/matrix.h"

namespace warpsmith {

/// A contradiction is an error. Returns whether the files have the matrix at all, under a name that we know.
bool checkWeights(const Checkpoint& checkpoint, const Matrix& matrix, const WeightFormat& format, int64_t layer,
                  Findings& findings);

}  // namespace warpsmith
