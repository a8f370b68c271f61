#pragma once

#include "compiler/interpreter/interpreter.h"
#include "compiler/interpreter/numeric/random.h"

namespace warpsmith {

/// What to draw for an input. Its `sample` attribute is a dictionary of:
///
///   low = 0, high = "T"   a uniform range. A name is a size given at launch, and "T-1" is one less.
///   sorted                each row rises from `low` to `high`.
///   distinct              no value twice. Once the range is used up, the rest are `low` - 1.
///   run = 128             so many elements in a row are equal.
///   rare = [-1]           values that appear now and then.
///
/// Without one, a value with a `default` is drawn near it.
FailureOr<reference::Distribution> distributionOf(const fuse::Port& port, const reference::Sizes& sizes);

/// Whether the input holds the ue8m0 scales of a product.
bool isPowerOfTwoScale(const fuse::Port& port);

/// Gives each matrix of such scales one at an end of their range. A product in bf16 cannot hold it, and takes its
/// repair.
void plantExtremeScales(const fuse::Port& port, reference::Tensor& scales);

/// Zeros, extremes, subnormals, infinities and NaN. The format saturates those that it lacks.
std::vector<double> specialValues(const reference::Format& format);

}  // namespace warpsmith
