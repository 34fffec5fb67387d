#include "arguments/request.hpp"

#include <memory>

namespace coop {
namespace {

constexpr const char* request_capsule = "request";

Request* request_in_capsule(PyObject* capsule) {
  return static_cast<Request*>(PyCapsule_GetPointer(capsule, request_capsule));
}

[[gnu::noinline]] int64_t read_count(PyObject* value, const char* what, int64_t most) {
  if (PyBool_Check(value) || PyIndex_Check(value) == 0) {
    fail(PyExc_TypeError, "%s takes one integer, not %s (%R)", what, Py_TYPE(value)->tp_name,
         value);
  }
  const WideInt count = index_value(value);
  if (count < 0 || count > most) {
    fail(hooks.SizeError, "%s takes a count from 0 to %lld, not %R", what,
         static_cast<long long>(most), value);
  }
  return static_cast<int64_t>(count);
}

Ref count_or_none(int64_t count) {
  return count == Request::not_given ? borrow(Py_None) : Ref(PyLong_FromLongLong(count));
}

}  // namespace

void Request::set_sizes(PyObject* given_grid, PyObject* given_block, PyObject* given_work,
                        PyObject* given_batch) {
  if (is_given(given_work)) {
    if (is_given(given_grid)) {
      fail(PyExc_ValueError, "work= chooses the grid, so it cannot be combined with grid=");
    }
    work = read_count(given_work, "work", INT64_MAX / 2);
  }
  if (is_given(given_batch)) batch = read_count(given_batch, "batch", INT32_MAX);
  if (is_given(given_grid)) set_grid(given_grid);
  if (is_given(given_block)) block = read_dim3(given_block, "block");
  chooses_block = !is_given(given_block);
  chooses_grid =
      !is_given(given_grid) && (chooses_block || work != not_given || batch != not_given);
}

void Request::set_grid(PyObject* value) {
  if (!PyUnicode_Check(value)) {
    grid = read_dim3(value, "grid");
    return;
  }
  static PyObject* const max = intern("max");
  if (value != max && PyUnicode_Compare(value, max) != 0) {
    fail(hooks.GridNameError, "grid must be a size or \"max\", not %R", value);
  }
  max_grid = true;
}

void Request::assign(const Request& other) {
  grid = other.grid;
  block = other.block;
  shared = other.shared;
  max_grid = other.max_grid;
  chooses_block = other.chooses_block;
  chooses_grid = other.chooses_grid;
  work = other.work;
  batch = other.batch;
  attributes.assign(other.attributes);
}

Ref Request::describe() const {
  const Ref grid_value = max_grid ? Ref(PyUnicode_FromString("max")) : as_tuple(grid);
  return Ref(Py_BuildValue("OOIOOO", chooses_grid ? Py_None : grid_value.get(),
                           chooses_block ? Py_None : as_tuple(block).get(), shared,
                           attributes.as_dict().get(), count_or_none(work).get(),
                           count_or_none(batch).get()));
}

CUlaunchConfig Request::for_driver(CUstream stream) {
  return {grid.x,          grid.y,  grid.z,
          block.x,         block.y, block.z,
          shared,          stream,  attributes.native.data(),
          attributes.count};
}

[[gnu::noinline]] Ref interned_keyword(PyObject* keyword) {
  if (!PyUnicode_Check(keyword)) fail(PyExc_TypeError, "keywords must be strings");
  PyObject* exact = Ref(PyUnicode_FromObject(keyword)).release();
  PyUnicode_InternInPlace(&exact);
  return Ref(exact);
}

Ref make_request(PyObject* grid, PyObject* block, PyObject* shared, PyObject* attributes,
                 PyObject* work, PyObject* batch) {
  auto stored = std::make_unique<Request>();
  Request& request = *stored;
  request.set_sizes(grid, block, work, batch);
  request.shared = read_size(shared, "shared");

  const Ref pairs(PyList_AsTuple(Ref(PyDict_Items(attributes)).get()));
  PyObject* items = pairs.get();
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(items); ++i) {
    PyObject* name = PyTuple_GET_ITEM(PyTuple_GET_ITEM(items, i), 0);
    const AttributeRow* row = find_attribute(interned_keyword(name).get());
    if (row == nullptr) refuse(hooks.keyword_error, "(Os)", name, "LaunchConfig");
    request.attributes.add(*row, PyTuple_GET_ITEM(PyTuple_GET_ITEM(items, i), 1));
  }

  const Ref capsule(PyCapsule_New(stored.get(), request_capsule,
                                  [](PyObject* dying) { delete request_in_capsule(dying); }));
  std::ignore = stored.release();
  return Ref(PyTuple_Pack(2, capsule.get(), items));
}

const Request& request_in(PyObject* stored) {
  PyObject* capsule = PyTuple_GetItem(stored, 0);
  const Request* request = capsule != nullptr ? request_in_capsule(capsule) : nullptr;
  if (request == nullptr) throw_pending();
  return *request;
}

}  // namespace coop
