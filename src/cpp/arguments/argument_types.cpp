#include "arguments/argument_types.hpp"

#include <boost/container/static_vector.hpp>
#include <climits>
#include <cstdint>

namespace coop {
namespace {

// The cache is emptied at this size, since a program may create any number of types.
constexpr size_t most_known_types = 128;

// Only ever added to. There is one for each library, not for each type.
NeverDestroyed<boost::container::static_vector<Library, UCHAR_MAX>> libraries;

const DLPackExchangeAPI* exchange_in(PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, "dlpack_exchange_api") == 0) return nullptr;
  const auto* header =
      static_cast<DLPackExchangeAPIHeader*>(PyCapsule_GetPointer(capsule, "dlpack_exchange_api"));
  while (header != nullptr && header->version.major != DLPACK_MAJOR_VERSION) {
    header = header->prev_api;
  }
  return reinterpret_cast<const DLPackExchangeAPI*>(header);
}

std::optional<unsigned char> library_number(PyObject* description) {
  auto& known = libraries.value;
  for (size_t i = 0; i < known.size(); ++i) {
    if (known[i].description.get() == description) return i;
  }
  if (known.size() == known.capacity()) return std::nullopt;
  Library library{borrow(description)};
  PyObject* exchange = nullptr;
  PyObject* stream = nullptr;
  if (PyArg_ParseTuple(description, "OOOOOO", &exchange, &stream, &library.stream_in_python,
                       &library.is_conjugate, &library.is_negative,
                       &library.increment_versions) == 0) {
    throw_pending();
  }
  library.exchange = exchange_in(exchange);
  if (exchange != Py_None && library.exchange == nullptr) return std::nullopt;
  // Cython names the capsule of a function for its C type.
  if (PyCapsule_IsValid(stream, "intptr_t (void)") != 0) {
    library.stream_in_c =
        reinterpret_cast<intptr_t (*)()>(PyCapsule_GetPointer(stream, "intptr_t (void)"));
  }
  known.push_back(library);
  return known.size() - 1;
}

}  // namespace

TypeInfo learn_type(PyTypeObject* type) {
  const Ref alive = borrow(reinterpret_cast<PyObject*>(type));
  const char* kind = nullptr;
  int code = 0;
  unsigned char size = 0;
  PyObject* library = nullptr;
  const Ref answer = call_hook(hooks.classify, "(O)", type);
  if (PyArg_ParseTuple(answer.get(), "sCbO", &kind, &code, &size, &library) == 0) {
    throw_pending();
  }
  TypeInfo info{member_named<Kind>(kind), static_cast<char>(code), size};
  if (library != Py_None) {
    const auto number = library_number(library);
    info.library = number.value_or(0);
    if (!number) info.kind = Kind::foreign_array;
  }

  // The evicted types are dropped on return, since freeing a type can run Python code that
  // launches.
  decltype(known_types.value) forgotten;
  if (known_types.value.size() >= most_known_types) forgotten.swap(known_types.value);
  known_types.value.try_emplace(type, KnownType{info, alive});
  return info;
}

const Library& library_of(TypeInfo type) { return libraries.value[type.library]; }

void Library::mark_written(const Ref& tuple_of_tensors) const {
  const Ref result(PyObject_CallOneArg(increment_versions, tuple_of_tensors.get()));
}

CUstream Library::current_stream(int device) const {
  if (exchange != nullptr) {
    void* stream = nullptr;
    if (exchange->current_work_stream(kDLCUDA, device, &stream) != 0) throw_pending();
    return static_cast<CUstream>(stream);
  }
  if (stream_in_c == nullptr) {
    const Ref handle = call_hook(stream_in_python, "(i)", device);
    return from_handle<CUstream>(static_cast<Handle>(index_value(handle.get())));
  }
  const intptr_t handle = stream_in_c();
  if (PyErr_Occurred() != nullptr) throw_pending();
  return from_handle<CUstream>(handle);
}

}  // namespace coop
