#pragma once

#include "compiler/interpreter/interpreter.h"
#include "compiler/interpreter/numeric/random.h"

namespace warpsmith {

/// What to draw for an input. Its `sample` attribute is a dictionary of:
///
///   low = 0, high = "T"   a uniform range. A name is a size given at launch, and "T-1" is one less.
///   sorted                each row rises from `low` to `high`.
///   run = 128             so many elements in a row are equal.
///   rare = [-1]           values that appear now and then.
///
/// Without one, a value with a `default` is drawn near it.
FailureOr<reference::Distribution> distributionOf(const fuse::Port& port, const reference::Sizes& sizes);

/// Zeros, extremes, subnormals, infinities and NaN. The format saturates those that it lacks.
std::vector<double> specialValues(const reference::Format& format);

}  // namespace warpsmith
