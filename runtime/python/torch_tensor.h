// What a launch needs of a framework's tensors: DLPack's exchange API, and the facts about torch's that DLPack drops.
// All of it runs under the GIL.
#pragma once

#define Py_LIMITED_API 0x030A0000  // NOLINT(readability-identifier-naming)
#include <Python.h>
#include <dlpack/dlpack.h>

#include <memory>
#include <span>

namespace warpsmith {

/// An owned reference, or null with a Python error set.
using PyReference = std::unique_ptr<PyObject, decltype([](PyObject* object) { Py_DecRef(object); })>;

struct TensorType {
  /// Null for a type that has none.
  const DLPackExchangeAPI* api = nullptr;
  bool isTorch = false;
};

TensorType tensorTypeOf(PyObject* object);

/// Describes a tensor whose type has an exchange API, without owning it. Returns why no kernel can take it, as the end
/// of a sentence about it, or null. May leave a Python error set.
const char* borrowTensor(PyObject* object, TensorType type, DLTensor& tensor);

/// Bumps autograd's version of the torch tensors among these objects, so that a backward pass notices that a saved
/// tensor was overwritten. Returns false with a Python error set.
bool markWritten(std::span<PyObject* const> objects);

}  // namespace warpsmith
