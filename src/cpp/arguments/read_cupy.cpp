// CuPy's arrays, by their attributes: its array interface takes a microsecond.
#include "arguments/array_view.hpp"

namespace coop {
namespace {

// Calls the getter of an extension type's attribute with no look-up.
class Getter {
 public:
  explicit Getter(const char* name) : name_(intern(name)) {}

  Ref from(PyObject* object) {
    if (Py_TYPE(object) != type_) learn(Py_TYPE(object));
    return getter_ != nullptr ? Ref(getter_->get(object, getter_->closure))
                              : attribute(object, name_);
  }

 private:
  [[gnu::noinline]] void learn(PyTypeObject* type) {
    const Ref found = optional_attribute(reinterpret_cast<PyObject*>(type), name_);
    const bool is_getter = found && Py_IS_TYPE(found.get(), &PyGetSetDescr_Type) &&
                           PyType_IsSubtype(type, PyDescr_TYPE(found.get())) != 0;
    getter_ = is_getter ? reinterpret_cast<PyGetSetDescrObject*>(found.get())->d_getset : nullptr;
    Py_INCREF(type);
    Py_XSETREF(type_, type);
  }

  PyObject* name_;
  PyTypeObject* type_ = nullptr;
  const PyGetSetDef* getter_ = nullptr;
};

}  // namespace

void read_cupy(PyObject* array, const Library& library, const Reading& reading, ArrayView& view) {
  static struct {
    Getter data{"data"};
    Getter ptr{"ptr"};
    Getter device_id{"device_id"};
    Getter dtype{"dtype"};
    Getter shape{"shape"};
    Getter strides{"strides"};
    Getter is_contiguous{"_c_contiguous"};
  } get;
  const Ref data = get.data.from(array);
  view.address = static_cast<CUdeviceptr>(index_value(get.ptr.from(data.get()).get()));
  view.stream = reading.known_stream.of(library, 0);  // CuPy answers for its current device.
  if (reading.detail == Detail::address) return;
  view.dtype = get.dtype.from(array);
  view.device = static_cast<int>(index_value(get.device_id.from(data.get()).get()));
  view.is_contiguous = get.is_contiguous.from(array).get() == Py_True;
  if (reading.detail == Detail::extent || !view.is_contiguous) {
    set_layout(view, get.shape.from(array).get(), get.strides.from(array).get());
  }
}

}  // namespace coop
