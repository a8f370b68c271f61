#pragma once

#include "compiler/interpreter/interpreter.h"
#include "compiler/interpreter/numeric/random.h"

namespace warpsmith {

/// What to draw for integers that an op reads as indices: mostly in range, offsets that rise, and places that do not
/// collide. Nothing if no op does.
std::optional<reference::Distribution> indicesFor(Value value, const reference::Evaluation& shapes);

}  // namespace warpsmith
