// Reads the schema's optional fields without a test for null at every use.
#pragma once

#include "runtime/schema/bundle_generated.h"

namespace warpsmith {

template <typename Element>
const flatbuffers::Vector<Element>& orEmpty(const flatbuffers::Vector<Element>* vector) {
  // A stored vector is its length followed by its elements.
  static constexpr flatbuffers::uoffset_t kEmpty[2] = {};
  return vector != nullptr ? *vector : *reinterpret_cast<const flatbuffers::Vector<Element>*>(kEmpty);
}

inline const char* textOf(const flatbuffers::String* text) { return text != nullptr ? text->c_str() : ""; }

inline bool hasCubin(const fb::Code& code) { return orEmpty(code.cubin()).size() != 0; }

}  // namespace warpsmith
