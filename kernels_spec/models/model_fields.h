// Makes sure that no field of a model's config passes unnoticed.
#pragma once

#include "kernels_spec/models/section.h"

namespace warpsmith {

/// A value that the family's `expects` rules out is an error. A field that none of its formulas reads, and that is not
/// among its `irrelevant_fields`, is reported.
void checkModelFields(Section config, const Json& family);

}  // namespace warpsmith
