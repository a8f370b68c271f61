// A short cut for the commonest call: torch tensors and numbers, on torch's stream. It borrows the tensors through
// DLPack's exchange API where tvm-ffi would take ownership of each. Any other call, and any that the runtime refuses,
// goes the general way, so that conversions and messages live in one place.
#define Py_LIMITED_API 0x030A0000  // NOLINT(readability-identifier-naming)
#include <Python.h>
#include <warpsmith.h>

#include <algorithm>
#include <array>
#include <utility>

#include "runtime/core/limits.h"

namespace warpsmith {
namespace {

/// The items of the tuple that `bind` keeps.
enum Item : Py_ssize_t { Kernel, Names, General, DeviceError };

/// Interned once, and compared by address.
PyObject* handleName = nullptr;
PyObject* pdlName = nullptr;
PyObject* smLimitName = nullptr;

const DLPackExchangeAPI* askForExchangeApi(PyObject* type) {
  PyObject* const capsule = PyObject_GetAttrString(type, "__dlpack_c_exchange_api__");
  const auto* const api = static_cast<const DLPackExchangeAPI*>(
      capsule != nullptr ? PyCapsule_GetPointer(capsule, "dlpack_exchange_api") : nullptr);
  Py_XDECREF(capsule);
  PyErr_Clear();
  const bool usable = api != nullptr && api->header.version.major == DLPACK_MAJOR_VERSION &&
                      api->dltensor_from_py_object_no_sync != nullptr && api->current_work_stream != nullptr;
  return usable ? api : nullptr;
}

/// Null for a type that has none. The first few types are remembered, under the GIL.
const DLPackExchangeAPI* exchangeApiOf(PyObject* object) {
  static std::array<std::pair<PyObject*, const DLPackExchangeAPI*>, 16> known;
  auto* const type = reinterpret_cast<PyObject*>(Py_TYPE(object));
  for (const auto& [each, api] : known) {
    if (each == type) return api;
    if (each == nullptr) break;
  }
  const DLPackExchangeAPI* const api = askForExchangeApi(type);
  for (auto& entry : known) {
    if (entry.first != nullptr) continue;
    entry = {Py_NewRef(type), api};
    break;
  }
  return api;
}

/// Each method returns false for what it does not handle, perhaps with a Python error set.
class DirectCall {
 public:
  explicit DirectCall(PyObject* names) : names_(names), count_(PyTuple_Size(names)) {
    std::fill_n(values_.begin(), count_, warpsmith_value{});
  }

  bool parse(PyObject* positional, PyObject* keywords) {
    const Py_ssize_t given = PyTuple_Size(positional);
    if (given > count_) return false;
    for (Py_ssize_t i = 0; i < given; ++i) {
      if (!setArgument(i, PyTuple_GetItem(positional, i))) return false;
    }
    PyObject* key = nullptr;
    PyObject* value = nullptr;
    for (Py_ssize_t place = 0; keywords != nullptr && PyDict_Next(keywords, &place, &key, &value) != 0;) {
      if (!setKeyword(given, key, value)) return false;
    }
    return api_ != nullptr &&
           (device_.device_type == kDLCPU ||
            api_->current_work_stream(device_.device_type, device_.device_id, &options_.stream) == 0);
  }

  warpsmith_status launch(const warpsmith_kernel* kernel) const {
    PyThreadState* const thread = PyEval_SaveThread();
    const warpsmith_status status = warpsmith_launch(kernel, values_.data(), count_, &options_);
    PyEval_RestoreThread(thread);
    return status;
  }

 private:
  bool setKeyword(Py_ssize_t firstFree, PyObject* key, PyObject* value) {
    if (key == pdlName) {
      if (value == Py_False) options_.flags |= WARPSMITH_LAUNCH_NO_PDL;
      return PyBool_Check(value);
    }
    if (key == smLimitName) {
      const long limit = PyLong_CheckExact(value) ? PyLong_AsLong(value) : -1;
      options_.sm_limit = static_cast<uint32_t>(limit);
      return limit >= 0 && limit <= INT32_MAX;
    }
    // Keywords tend to come in the signature's order, so the search goes on from the last one.
    for (Py_ssize_t tried = 0; tried < count_; ++tried) {
      last_ = last_ + 1 < count_ ? last_ + 1 : 0;
      if (PyTuple_GetItem(names_, last_) == key) return last_ >= firstFree && setArgument(last_, value);
    }
    return false;
  }

  bool setArgument(Py_ssize_t index, PyObject* object) {
    if (object == Py_None) return true;
    if (PyFloat_CheckExact(object)) {
      values_[index] = {WARPSMITH_REAL, {.real = PyFloat_AsDouble(object)}};
      return true;
    }
    if (PyLong_CheckExact(object)) {
      int overflow = 0;
      values_[index] = {WARPSMITH_INTEGER, {.integer = PyLong_AsLongLongAndOverflow(object, &overflow)}};
      return overflow == 0;
    }
    const DLPackExchangeAPI* const api = exchangeApiOf(object);
    if (api == nullptr || api->dltensor_from_py_object_no_sync(object, &tensors_[index]) != 0) return false;
    values_[index] = {WARPSMITH_TENSOR, {.tensor = &tensors_[index]}};
    device_ = tensors_[index].device;
    if (api_ == nullptr) api_ = api;
    return api_ == api;
  }

  PyObject* names_;
  Py_ssize_t count_;
  Py_ssize_t last_ = -1;
  const DLPackExchangeAPI* api_ = nullptr;
  DLDevice device_{};
  warpsmith_launch_options options_{sizeof options_};
  std::array<warpsmith_value, kMaxArguments> values_;
  std::array<DLTensor, kMaxArguments> tensors_;
};

/// Null once the bundle has been closed.
const warpsmith_kernel* handleOf(PyObject* kernel) {
  PyObject* const number = PyObject_GetAttr(kernel, handleName);
  const void* const handle = number != nullptr ? PyLong_AsVoidPtr(number) : nullptr;
  Py_XDECREF(number);
  return static_cast<const warpsmith_kernel*>(handle);
}

PyObject* call(PyObject* state, PyObject* positional, PyObject* keywords) {
  DirectCall direct(PyTuple_GetItem(state, Names));
  if (direct.parse(positional, keywords)) {
    const warpsmith_status status = direct.launch(handleOf(PyTuple_GetItem(state, Kernel)));
    if (status == WARPSMITH_OK) return Py_NewRef(Py_None);
    // A refused call has launched nothing, and may lack only the workspace that the general way allocates.
    if (status != WARPSMITH_INVALID_ARGUMENT) {
      return PyErr_Format(PyTuple_GetItem(state, DeviceError), "%s", warpsmith_last_error());
    }
  }
  PyErr_Clear();
  return PyObject_Call(PyTuple_GetItem(state, General), positional, keywords);
}

PyObject* bind(PyObject* /*module*/, PyObject* state) {
  // Python takes every kind of function under one type. The cast through void (*)() says that this is meant.
  static PyMethodDef method{"call", reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(call)),
                            METH_VARARGS | METH_KEYWORDS};
  return PyCFunction_NewEx(&method, state, nullptr);
}

}  // namespace
}  // namespace warpsmith

PyMODINIT_FUNC PyInit__direct_call() {  // NOLINT(readability-identifier-naming)
  using namespace warpsmith;
  static std::array<PyMethodDef, 2> methods{{{"bind", bind, METH_VARARGS}}};
  static PyModuleDef module{PyModuleDef_HEAD_INIT, "_direct_call", nullptr, -1, methods.data()};
  handleName = PyUnicode_InternFromString("_handle");
  pdlName = PyUnicode_InternFromString("pdl");
  smLimitName = PyUnicode_InternFromString("sm_limit");
  return PyErr_Occurred() == nullptr ? PyModule_Create(&module) : nullptr;
}
