#include "arguments/attributes.hpp"

#include <climits>
#include <cstring>
#include <optional>

#include "arguments/argument_types.hpp"
#include "base/pycuda_objects.hpp"
#include "base/sizes.hpp"

namespace coop {
namespace {

AttributeTable attribute_rows;

// Every flag, integer and choice is one int at the start of the union.
void set_word(CUlaunchAttributeValue& native, int word) {
  std::memcpy(&native, &word, sizeof word);
}

int get_word(const CUlaunchAttributeValue& native) {
  int word = 0;
  std::memcpy(&word, &native, sizeof word);
  return word;
}

std::optional<int> integer_within(PyObject* value, int low, int high) {
  if (PyBool_Check(value) || PyIndex_Check(value) == 0) return std::nullopt;
  const WideInt number = index_value(value);
  if (number < low || number > high) return std::nullopt;
  return static_cast<int>(number);
}

std::optional<int> flag_value(PyObject* value) {
  if (type_info(value).code == '?') return *numpy_scalar_bytes(value) != 0 ? 1 : 0;
  return integer_within(value, 0, 1);
}

std::optional<int> choice_value(const AttributeRow& row, PyObject* value) {
  if (!PyUnicode_Check(value)) return std::nullopt;
  for (int i = 0; i < PyTuple_GET_SIZE(row.choices); ++i) {
    PyObject* choice = PyTuple_GET_ITEM(row.choices, i);
    if (choice == value || PyUnicode_Compare(choice, value) == 0) return i;
  }
  return std::nullopt;
}

bool encode_word(std::optional<int> word, CUlaunchAttributeValue& native) {
  if (word) set_word(native, *word);
  return word.has_value();
}

bool encode_size(PyObject* value, CUlaunchAttributeValue& native) {
  const bool is_tuple = PyTuple_Check(value);
  const Py_ssize_t count = is_tuple ? PyTuple_GET_SIZE(value) : 1;
  std::array<unsigned, 3> axes{1, 1, 1};
  if (count > 3) return false;
  for (Py_ssize_t i = 0; i < count; ++i) {
    const auto axis = integer_within(is_tuple ? PyTuple_GET_ITEM(value, i) : value, 1, INT_MAX);
    if (!axis) return false;
    axes[i] = *axis;
  }
  native.clusterDim = {axes[0], axes[1], axes[2]};
  return true;
}

bool encode_domain_map(PyObject* value, CUlaunchAttributeValue& native) {
  if (!PyTuple_Check(value) || PyTuple_GET_SIZE(value) != 2) return false;
  const auto default_domain = integer_within(PyTuple_GET_ITEM(value, 0), 0, UCHAR_MAX);
  const auto remote_domain = integer_within(PyTuple_GET_ITEM(value, 1), 0, UCHAR_MAX);
  if (!default_domain || !remote_domain) return false;
  native.memSyncDomainMap = {static_cast<unsigned char>(*default_domain),
                             static_cast<unsigned char>(*remote_domain)};
  return true;
}

bool encode_event(PyObject* value, CUevent& native) {
  if (!is_instance(value, hooks.Event)) return false;
  native = event_handle(value);
  return true;
}

bool encode_programmatic_event(PyObject* value, CUlaunchAttributeValue& native) {
  auto& fields = native.programmaticEvent;
  if (!is_instance(value, hooks.ProgrammaticEvent)) return encode_event(value, fields.event);
  static PyObject* const event = intern("event");
  static PyObject* const at_start = intern("trigger_at_block_start");
  fields.triggerAtBlockStart = Ref(PyObject_GetAttr(value, at_start)).get() == Py_True ? 1 : 0;
  return encode_event(Ref(PyObject_GetAttr(value, event)).get(), fields.event);
}

bool encode_window(PyObject* value, CUlaunchAttributeValue& native) {
  if (!is_instance(value, hooks.AccessPolicyWindow)) return false;
  static PyObject* const fields = intern("_fields");
  Handle base = 0;
  size_t bytes = 0;
  float ratio = 0;
  int hit = 0;
  int miss = 0;
  if (PyArg_ParseTuple(Ref(PyObject_GetAttr(value, fields)).get(), "kkfii", &base, &bytes, &ratio,
                       &hit, &miss) == 0) {
    throw_pending();
  }
  // Field by field: a whole struct would bring its undefined padding along.
  CUaccessPolicyWindow& window = native.accessPolicyWindow;
  window.base_ptr = from_handle<void*>(base);
  window.num_bytes = bytes;
  window.hitRatio = ratio;
  window.hitProp = static_cast<CUaccessProperty>(hit);
  window.missProp = static_cast<CUaccessProperty>(miss);
  return true;
}

[[gnu::noinline]] bool encode(const AttributeRow& row, PyObject* value,
                              CUlaunchAttributeValue& native) {
  switch (row.encoding) {
    case Encoding::flag: return encode_word(flag_value(value), native);
    case Encoding::integer: return encode_word(integer_within(value, row.low, row.high), native);
    case Encoding::choice: return encode_word(choice_value(row, value), native);
    case Encoding::size: return encode_size(value, native);
    case Encoding::domain_map: return encode_domain_map(value, native);
    case Encoding::event: return encode_event(value, native.launchCompletionEvent.event);
    case Encoding::programmatic_event: return encode_programmatic_event(value, native);
    case Encoding::window: return encode_window(value, native);
  }
  return false;
}

}  // namespace

void define_attributes(PyObject* table) {
  const Py_ssize_t count = PyList_Size(table);
  if (count < 0 || count > max_attributes) fail(PyExc_ValueError, "raise max_attributes");
  attribute_rows.resize(count);
  for (Py_ssize_t i = 0; i < count; ++i) {
    const char* name = nullptr;
    PyObject* choices = nullptr;
    int id = 0;
    const char* encoding = nullptr;
    int shapes_occupancy = 0;
    int low = 0;
    int high = 0;
    if (PyArg_ParseTuple(PyList_GET_ITEM(table, i), "sisO!p(ii)", &name, &id, &encoding,
                         &PyTuple_Type, &choices, &shapes_occupancy, &low, &high) == 0) {
      throw_pending();
    }
    attribute_rows[i] = {intern(name),
                         Py_NewRef(choices),
                         static_cast<CUlaunchAttributeID>(id),
                         member_named<Encoding>(encoding),
                         shapes_occupancy != 0,
                         low,
                         high};
  }
}

const AttributeTable& attribute_table() { return attribute_rows; }

const AttributeRow* find_attribute(PyObject* keyword) {
  for (const AttributeRow& row : attribute_rows) {
    if (row.name == keyword) return &row;
  }
  return nullptr;
}

unsigned row_number(const AttributeRow& row) { return &row - attribute_rows.data(); }

Ref decode_attribute(const AttributeRow& row, const CUlaunchAttributeValue& value) {
  switch (row.encoding) {
    case Encoding::flag: return Ref(PyBool_FromLong(get_word(value)));
    case Encoding::integer: return Ref(PyLong_FromLong(get_word(value)));
    case Encoding::choice: return Ref(PySequence_GetItem(row.choices, get_word(value)));
    case Encoding::size:
      return as_tuple({value.clusterDim.x, value.clusterDim.y, value.clusterDim.z});
    case Encoding::domain_map:
      return Ref(
          Py_BuildValue("BB", value.memSyncDomainMap.default_, value.memSyncDomainMap.remote));
    default: return {};
  }
}

void Attributes::add(const AttributeRow& row, PyObject* value) {
  if (value == Py_None || value == Py_False) return;
  if (has(row.id)) fail(PyExc_TypeError, "%U was given twice", row.name);
  CUlaunchAttribute& attribute = native[count];
  std::memset(&attribute, 0, sizeof attribute);
  attribute.id = row.id;
  if (value == Py_True && row.encoding == Encoding::flag) {
    set_word(attribute.value, 1);
  } else if (!encode(row, value, attribute.value)) {
    refuse(hooks.attribute_value_error, "(OO)", row.name, value);
  }
  if (row.encoding == Encoding::flag && get_word(attribute.value) == 0) return;
  rows[count] = &row;
  given[count] = value;
  ids |= uint64_t{1} << row.id;
  ++count;
}

void Attributes::remove(CUlaunchAttributeID id) {
  for (unsigned i = 0; i < count; ++i) {
    if (native[i].id != id) continue;
    --count;
    rows[i] = rows[count];
    given[i] = given[count];
    native[i] = native[count];
  }
  ids &= ~(uint64_t{1} << id);
}

void Attributes::assign(const Attributes& other) {
  count = other.count;
  ids = other.ids;
  for (unsigned i = 0; i < count; ++i) {
    rows[i] = other.rows[i];
    given[i] = other.given[i];
    native[i] = other.native[i];
  }
}

Ref Attributes::as_dict() const {
  const Ref values(PyDict_New());
  for (unsigned i = 0; i < count; ++i) {
    const Ref decoded = decode_attribute(*rows[i], native[i].value);
    if (PyDict_SetItem(values.get(), rows[i]->name, decoded ? decoded.get() : given[i]) < 0) {
      throw_pending();
    }
  }
  return values;
}

}  // namespace coop
