#include "launch/call_forms.hpp"

#include "arguments/by_name.hpp"
#include "launch/launch.hpp"
#include "launch/observed.hpp"
#include "launch/primary_contexts.hpp"

namespace coop {
namespace {

// Set once, before any call form can run.
struct Keywords {
  PyObject* grid;
  PyObject* block;
  PyObject* stream;
  PyObject* shared;
  PyObject* shared_size;
  PyObject* config;
  PyObject* texrefs;
  PyObject* time_kernel;
  PyObject* request;
  PyObject* work;
  PyObject* batch;
} names;

// `take(name, value)` compares names by address, and says whether it knew the name.
template <class Take>
void take_keyword(Call& call, const char* form, PyObject* name, PyObject* value, Take take) {
  const auto take_or_add = [&](PyObject* keyword) {
    if (take(keyword, value)) return true;
    const AttributeRow* row = find_attribute(keyword);
    if (row != nullptr) call.request.attributes.add(*row, value);
    return row != nullptr;
  };
  if (take_or_add(name) || take_or_add(interned_keyword(name).get())) return;
  PyObject* signature = call.kernel->signature ? call.kernel->signature.get() : Py_None;
  refuse(hooks.keyword_error, "(OsO)", name, form, signature);
}

void set_sizes(Call& call, PyObject* grid, PyObject* block) {
  call.request.set_grid(grid);
  call.request.block = read_dim3(block, "block");
  call.grid = grid;
  call.block = block;
}

void set_config(Call& call, PyObject* config) {
  if (!is_instance(config, hooks.LaunchConfig)) {
    fail(PyExc_ValueError, "config must be a LaunchConfig, not %s", Py_TYPE(config)->tp_name);
  }
  call.request.assign(request_in(Ref(PyObject_GetAttr(config, names.request)).get()));
}

struct DirectKeywords {
  PyObject* block = nullptr;
  PyObject* grid = nullptr;
  PyObject* config = nullptr;
  PyObject* stream = nullptr;
  PyObject* shared = nullptr;
  PyObject* texrefs = nullptr;
  PyObject* time_kernel = nullptr;
  PyObject* work = nullptr;
  PyObject* batch = nullptr;

  PyObject** place_of(const PyObject* name) {
    if (name == names.block) return &block;
    if (name == names.grid) return &grid;
    if (name == names.config) return &config;
    if (name == names.stream) return &stream;
    if (name == names.work) return &work;
    if (name == names.batch) return &batch;
    if (name == names.shared) return &shared;
    if (name == names.texrefs) return &texrefs;
    if (name == names.time_kernel) return &time_kernel;
    return nullptr;
  }
};

Ref direct_call(PyObject* function, PyObject* arguments, PyObject* keywords) {
  Call call(function);
  call.arguments = &PyTuple_GET_ITEM(arguments, 0);
  call.argument_count = PyTuple_GET_SIZE(arguments);

  // `func(**options)` hands us the caller's own dict, which an __index__ could change under us.
  boost::container::small_vector<Ref, 16> keyword_values;
  NamedArguments named(call);
  DirectKeywords given;
  Py_ssize_t position = 0;
  PyObject* name = nullptr;
  PyObject* value = nullptr;
  while (keywords != nullptr && PyDict_Next(keywords, &position, &name, &value) != 0) {
    keyword_values.push_back(borrow(value));
    take_keyword(call, "__call__", name, value, [&](PyObject* known, PyObject* item) {
      PyObject** place = given.place_of(known);
      if (place != nullptr) *place = item;
      return place != nullptr || named.take(known, item);
    });
  }
  named.finish();

  if (is_given(given.config)) {
    if (is_given(given.grid) || is_given(given.block) || is_given(given.shared) ||
        is_given(given.work) || is_given(given.batch) || call.request.attributes.count != 0) {
      fail(
          PyExc_ValueError,
          "config= cannot be combined with grid, block, shared, work, batch or a launch attribute: "
          "put them in the LaunchConfig");
    }
    set_config(call, given.config);
  } else {
    call.request.set_sizes(given.grid, given.block, given.work, given.batch);
    call.grid = given.grid;
    call.block = given.block;
    if (!is_given(given.grid) && !call.request.chooses_grid) {
      // As in PyCUDA, None is no grid. It is more likely a slip than a wish for one block.
      if (given.grid == Py_None) call.request.set_grid(Py_None);
      call.request.max_grid = call.kernel->grid.has_value();
    }
    if (given.shared != nullptr) call.request.shared = read_size(given.shared, "shared");
  }
  if (given.stream != nullptr) call.stream_object = given.stream;
  if (given.texrefs != nullptr) call.texrefs = borrow(given.texrefs);
  if (given.time_kernel != nullptr && is_true(given.time_kernel)) call.timing = Timing::wall_clock;
  return launch(call);
}

struct PreparedForm {
  const char* name;
  Py_ssize_t leading;  // grid, block and perhaps stream come before the kernel's arguments.
  Timing timing;
};

constexpr PreparedForm prepared_form{"prepared_call", 2, Timing::none};
constexpr PreparedForm timed_form{"prepared_timed_call", 2, Timing::events};
constexpr PreparedForm async_form{"prepared_async_call", 3, Timing::none};

Ref prepared_call(const PreparedForm& form, PyObject* function, PyObject* const* arguments,
                  Py_ssize_t count, PyObject* keywords) {
  Call call(function);
  call.prepared = true;
  call.timing = form.timing;

  const std::array<PyObject*, 3> leading_names{names.grid, names.block, names.stream};
  std::array<PyObject*, 3> leading{nullptr, nullptr, Py_None};
  for (Py_ssize_t i = 0; i < form.leading; ++i) leading[i] = i < count ? arguments[i] : nullptr;
  if (count > form.leading) {
    call.arguments = arguments + form.leading;
    call.argument_count = count - form.leading;
  }

  const auto take = [&](PyObject* name, PyObject* value) {
    if (name == names.shared_size) {
      call.request.shared = read_size(value, "shared_size");
      return true;
    }
    for (Py_ssize_t i = count; i < form.leading; ++i) {
      if (name != leading_names[i]) continue;
      leading[i] = value;
      return true;
    }
    return false;
  };
  for (Py_ssize_t i = 0; keywords != nullptr && i < PyTuple_GET_SIZE(keywords); ++i) {
    take_keyword(call, form.name, PyTuple_GET_ITEM(keywords, i), arguments[count + i], take);
  }
  for (size_t i = 0; i < leading.size(); ++i) {
    if (leading[i] == nullptr) {
      fail(PyExc_TypeError, "%s() is missing its argument '%U'", form.name, leading_names[i]);
    }
  }

  set_sizes(call, leading[0], leading[1]);
  call.stream_object = leading[2];
  static DictKey texrefs_key("texrefs");
  if (PyObject* texrefs = call.kernel.instance_attribute(texrefs_key)) {
    call.texrefs = borrow(texrefs);
  }
  return launch(call);
}

template <class Launch>
PyObject* launch_from_python(PyObject* function, Launch launch) noexcept {
  try {
    try {
      return launch().release();
    } catch (const boost::python::error_already_set&) {
      if (PyErr_ExceptionMatches(hooks.ContextError) == 0) throw;
      return launch_in_a_primary_context(launch).release();
    }
  } catch (const boost::python::error_already_set&) {
    if (observer != nullptr) observe_refusal(function);
    return nullptr;
  } catch (const std::exception&) {
    return PyErr_NoMemory();
  }
}

// Flattened, so that a launch runs through one stretch of code: the driver evicts it from the
// cache.
[[gnu::flatten]] PyObject* direct_entry(PyObject* function, PyObject* arguments,
                                        PyObject* keywords) {
  return launch_from_python(function, [=] { return direct_call(function, arguments, keywords); });
}

template <const PreparedForm& form>
[[gnu::flatten]] PyObject* prepared_entry(PyObject* function, PyObject* const* arguments,
                                          Py_ssize_t count, PyObject* keywords) {
  return launch_from_python(
      function, [=] { return prepared_call(form, function, arguments, count, keywords); });
}

template <const PreparedForm& form>
void add_prepared_form(PyObject* forms, PyTypeObject* type, const char* doc) {
  static PyMethodDef definition{form.name, as_c_function(&prepared_entry<form>),
                                METH_FASTCALL | METH_KEYWORDS, doc};
  if (PyDict_SetItemString(forms, form.name, Ref(PyDescr_NewMethod(type, &definition)).get()) < 0) {
    throw_pending();
  }
}

// Given a slot wrapper as __call__, CPython puts its function straight into tp_call. A method
// descriptor would have the keywords packed into a dict and unpacked again.
Ref make_call_slot(PyTypeObject* type) {
  const Ref model(
      PyObject_GetAttrString(reinterpret_cast<PyObject*>(&PyCFunction_Type), "__call__"));
  if (!Py_IS_TYPE(model.get(), &PyWrapperDescr_Type)) {
    fail(PyExc_ImportError, "pycuda_coop needs CPython");
  }
  wrapperbase* slot = reinterpret_cast<PyWrapperDescrObject*>(model.get())->d_base;
  return Ref(PyDescr_NewWrapper(type, slot, reinterpret_cast<void*>(&direct_entry)));
}

}  // namespace

Ref make_call_forms(PyTypeObject* function_type) {
  names = {intern("grid"),        intern("block"),  intern("stream"),  intern("shared"),
           intern("shared_size"), intern("config"), intern("texrefs"), intern("time_kernel"),
           intern("_request"),    intern("work"),   intern("batch")};

  const Ref forms(Py_BuildValue("{sO}", "__call__", make_call_slot(function_type).get()));
  add_prepared_form<prepared_form>(
      forms.get(), function_type,
      "prepared_call($self, grid, block, *args, shared_size=0, **attributes)\n--\n\n"
      "Launch with the format given to prepare().");
  add_prepared_form<timed_form>(
      forms.get(), function_type,
      "prepared_timed_call($self, grid, block, *args, shared_size=0, **attributes)\n--\n\n"
      "Like prepared_call(); returns a function that gives the kernel's time in seconds.");
  add_prepared_form<async_form>(
      forms.get(), function_type,
      "prepared_async_call($self, grid, block, stream, *args, shared_size=0, **attributes)\n--\n\n"
      "Like prepared_call(), in a stream.");
  return forms;
}

}  // namespace coop
