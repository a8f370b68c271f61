// A spec is `{"kernels": [{"name": ..., "op": ..., ...}]}`.
#pragma once

#include "kernels_spec/recipe.h"

namespace warpsmith {

/// Checks all but the entries themselves.
mlir::LogicalResult checkOutline(const Json& spec, const JsonPath& root);

/// Reads an entry's op first and alone, since it decides which other keys exist. Null after an error.
const Recipe* recipeOf(Json object, const JsonPath& path);

/// The JSON Schema of a spec, in its canonical spellings.
Json specSchema();

}  // namespace warpsmith
