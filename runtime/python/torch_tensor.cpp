#include "runtime/python/torch_tensor.h"

#include <algorithm>
#include <array>
#include <utility>

namespace warpsmith {
namespace {

constexpr const char* kNotDense = "has no dense memory: it is a sparse, nested, quantised, meta or fake tensor";

TensorType inspectType(PyObject* type) {
  const PyReference capsule(PyObject_GetAttrString(type, "__dlpack_c_exchange_api__"));
  const auto* const api = static_cast<const DLPackExchangeAPI*>(
      capsule ? PyCapsule_GetPointer(capsule.get(), "dlpack_exchange_api") : nullptr);
  PyErr_Clear();
  const bool usable = api != nullptr && api->header.version.major == DLPACK_MAJOR_VERSION &&
                      api->dltensor_from_py_object_no_sync != nullptr && api->current_work_stream != nullptr;
  return {usable ? api : nullptr, PyObject_HasAttrString(type, "untyped_storage") != 0};
}

PyReference callMethod(PyObject* object, PyObject* name) {
  return PyReference(PyObject_CallMethodObjArgs(object, name, nullptr));
}

/// 0 if the method fails.
uint64_t numberFrom(PyObject* object, PyObject* method) {
  const PyReference number = callMethod(object, method);
  return number ? PyLong_AsUnsignedLongLong(number.get()) : 0;
}

/// From the first element to the end of the last.
uint64_t spanBytes(const DLTensor& tensor) {
  uint64_t elements = 1;
  uint64_t last = 0;
  for (int32_t axis = tensor.ndim; axis-- > 0; elements *= tensor.shape[axis])
    last += (tensor.shape[axis] - 1) * (tensor.strides != nullptr ? tensor.strides[axis] : elements);
  return elements == 0 ? 0 : (last + 1) * tensor.dtype.bits * tensor.dtype.lanes / 8;
}

const char* torchFault(PyObject* object, const DLTensor& tensor) {
  static PyObject* const isNeg = PyUnicode_InternFromString("is_neg");
  static PyObject* const untypedStorage = PyUnicode_InternFromString("untyped_storage");
  static PyObject* const dataPtr = PyUnicode_InternFromString("data_ptr");
  static PyObject* const nbytes = PyUnicode_InternFromString("nbytes");
  const uint64_t span = spanBytes(tensor);
  if (span == 0) return nullptr;
  const PyReference storage = callMethod(object, untypedStorage);
  if (!storage) return kNotDense;
  const uint64_t size = numberFrom(storage.get(), nbytes);
  const uint64_t base = numberFrom(storage.get(), dataPtr);
  if (base == 0 && size != 0) return kNotDense;
  if (reinterpret_cast<uintptr_t>(tensor.data) + tensor.byte_offset + span > base + size)
    return "reaches beyond its storage, which has been freed or resized";
  return callMethod(object, isNeg).get() == Py_False ? nullptr : "is negated lazily; call resolve_neg() on it";
}

/// What torch.autograd.graph.increment_version calls, which takes twice as long itself. Null with a Python error set.
PyObject* incrementVersion() {
  static PyObject* function = nullptr;
  if (function != nullptr) return function;
  const PyReference module(PyImport_ImportModule("torch._C"));
  return function = module ? PyObject_GetAttrString(module.get(), "_increment_version") : nullptr;
}

}  // namespace

TensorType tensorTypeOf(PyObject* object) {
  // The first few types are remembered.
  static std::array<std::pair<PyObject*, TensorType>, 32> known;
  auto* const type = reinterpret_cast<PyObject*>(Py_TYPE(object));
  for (const auto& [each, facts] : known) {
    if (each == type) return facts;
    if (each == nullptr) break;
  }
  const TensorType facts = inspectType(type);
  auto* const free = std::ranges::find_if(known, [](const auto& entry) { return entry.first == nullptr; });
  if (free != known.end()) *free = {Py_NewRef(type), facts};
  return facts;
}

const char* borrowTensor(PyObject* object, TensorType type, DLTensor& tensor) {
  if (type.api->dltensor_from_py_object_no_sync(object, &tensor) != 0) return kNotDense;
  return type.isTorch ? torchFault(object, tensor) : nullptr;
}

bool markWritten(std::span<PyObject* const> objects) {
  const auto isTorch = [](PyObject* object) { return tensorTypeOf(object).isTorch; };
  const Py_ssize_t size = std::ranges::count_if(objects, isTorch);
  if (size == 0) return true;
  const PyReference tensors(PyTuple_New(size));
  if (!tensors) return false;
  for (Py_ssize_t place = 0; PyObject* const object : objects)
    if (isTorch(object)) PyTuple_SetItem(tensors.get(), place++, Py_NewRef(object));
  PyObject* const function = incrementVersion();
  return function != nullptr && PyReference(PyObject_CallFunctionObjArgs(function, tensors.get(), nullptr));
}

}  // namespace warpsmith
