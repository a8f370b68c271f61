// A short cut for the commonest call: torch tensors and numbers, on torch's stream. It borrows the tensors through
// DLPack's exchange API where tvm-ffi would take ownership of each. Any other call, one that wants a workspace and
// any that the runtime refuses go the general way, so that conversions and messages live in one place.
#include <warpsmith.h>

#include <algorithm>
#include <array>

#include "runtime/core/limits.h"
#include "runtime/python/torch_tensor.h"

namespace warpsmith {
namespace {

/// The items of the tuple that `bind` keeps.
enum Item : Py_ssize_t { Kernel, Names, Outputs, General, DeviceError, MayNeedWorkspace };

/// Interned once, and compared by address.
PyObject* handleName = nullptr;
PyObject* pdlName = nullptr;
PyObject* smLimitName = nullptr;

/// Each method returns false for what it does not handle, perhaps with a Python error set.
class DirectCall {
 public:
  explicit DirectCall(PyObject* names) : names_(names), count_(PyTuple_Size(names)) {
    std::fill_n(values_.begin(), count_, warpsmith_value{});
    std::fill_n(objects_.begin(), count_, Py_None);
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

  /// Without one, a launch might settle for a slower variant.
  bool wantsWorkspace(const warpsmith_kernel* kernel) const {
    warpsmith_launch_plan plan{sizeof plan};
    return warpsmith_plan(kernel, values_.data(), count_, &options_, &plan) != WARPSMITH_OK || plan.workspace_bytes > 0;
  }

  warpsmith_status launch(const warpsmith_kernel* kernel) const {
    PyThreadState* const thread = PyEval_SaveThread();
    const warpsmith_status status = warpsmith_launch(kernel, values_.data(), count_, &options_);
    PyEval_RestoreThread(thread);
    return status;
  }

  /// `outputs` has a bit for each argument that the kernel writes.
  bool markOutputs(uint64_t outputs) const {
    std::array<PyObject*, kMaxArguments> written;
    Py_ssize_t count = 0;
    for (Py_ssize_t i = 0; i < count_; ++i)
      if ((outputs >> i & 1) != 0) written[count++] = objects_[i];
    return markWritten(std::span(written).first(count));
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
    const TensorType type = tensorTypeOf(object);
    if (type.api == nullptr || borrowTensor(object, type, tensors_[index]) != nullptr) return false;
    objects_[index] = object;
    values_[index] = {WARPSMITH_TENSOR, {.tensor = &tensors_[index]}};
    device_ = tensors_[index].device;
    if (api_ == nullptr) api_ = type.api;
    return api_ == type.api;
  }

  PyObject* names_;
  Py_ssize_t count_;
  Py_ssize_t last_ = -1;
  const DLPackExchangeAPI* api_ = nullptr;
  DLDevice device_{};
  warpsmith_launch_options options_{sizeof options_};
  std::array<warpsmith_value, kMaxArguments> values_;
  std::array<DLTensor, kMaxArguments> tensors_;
  std::array<PyObject*, kMaxArguments> objects_;
};

PyObject* call(PyObject* state, PyObject* positional, PyObject* keywords) {
  DirectCall direct(PyTuple_GetItem(state, Names));
  if (direct.parse(positional, keywords)) {
    // Holding the handle keeps the bundle loaded, should another thread close it. It is 0 once that has happened.
    const PyReference handle(PyObject_GetAttr(PyTuple_GetItem(state, Kernel), handleName));
    if (!handle) return nullptr;
    const auto* const kernel = static_cast<const warpsmith_kernel*>(PyLong_AsVoidPtr(handle.get()));
    const bool isGeneral = PyTuple_GetItem(state, MayNeedWorkspace) == Py_True && direct.wantsWorkspace(kernel);
    const warpsmith_status status = isGeneral ? WARPSMITH_INVALID_ARGUMENT : direct.launch(kernel);
    if (status == WARPSMITH_OK)
      return direct.markOutputs(PyLong_AsUnsignedLongLong(PyTuple_GetItem(state, Outputs))) ? Py_NewRef(Py_None)
                                                                                            : nullptr;
    // A refused call has launched nothing.
    if (status != WARPSMITH_INVALID_ARGUMENT) {
      return PyErr_Format(PyTuple_GetItem(state, DeviceError), "%s", warpsmith_last_error());
    }
  }
  PyErr_Clear();
  return PyObject_Call(PyTuple_GetItem(state, General), positional, keywords);
}

PyObject* firstFault(PyObject* /*module*/, PyObject* const* objects, Py_ssize_t count) {
  for (Py_ssize_t i = 0; i < count; ++i) {
    const TensorType type = tensorTypeOf(objects[i]);
    DLTensor tensor;
    if (const char* const fault =
            type.api != nullptr && type.isTorch ? borrowTensor(objects[i], type, tensor) : nullptr) {
      PyErr_Clear();
      return Py_BuildValue("ns", i, fault);
    }
  }
  return Py_NewRef(Py_None);
}

PyObject* markAllWritten(PyObject* /*module*/, PyObject* const* objects, Py_ssize_t count) {
  return markWritten(std::span(objects, count)) ? Py_NewRef(Py_None) : nullptr;
}

/// Python takes every kind of function under one type. The cast through void (*)() says that this is meant.
template <typename Function>
PyCFunction asMethod(Function* function) {
  return reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(function));
}

PyObject* bind(PyObject* /*module*/, PyObject* state) {
  static PyMethodDef method{"call", asMethod(call), METH_VARARGS | METH_KEYWORDS};
  return PyCFunction_NewEx(&method, state, nullptr);
}

}  // namespace
}  // namespace warpsmith

PyMODINIT_FUNC PyInit__direct_call() {  // NOLINT(readability-identifier-naming)
  using namespace warpsmith;
  static std::array<PyMethodDef, 4> methods{{{"bind", bind, METH_VARARGS},
                                             {"first_fault", asMethod(firstFault), METH_FASTCALL},
                                             {"mark_written", asMethod(markAllWritten), METH_FASTCALL}}};
  static PyModuleDef module{PyModuleDef_HEAD_INIT, "_direct_call", nullptr, -1, methods.data()};
  handleName = PyUnicode_InternFromString("_handle");
  pdlName = PyUnicode_InternFromString("pdl");
  smLimitName = PyUnicode_InternFromString("sm_limit");
  return PyErr_Occurred() == nullptr ? PyModule_Create(&module) : nullptr;
}
