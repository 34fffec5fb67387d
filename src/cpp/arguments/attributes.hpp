// Launch attributes: from Python values to the driver's, by the table in pycuda_coop._attributes.
#pragma once

#include <array>
#include <boost/container/static_vector.hpp>
#include <cstdint>

#include "base/driver.hpp"
#include "base/named_enum.hpp"

namespace coop {

constexpr unsigned max_attributes = 24;

COOP_NAMED_ENUM(Encoding, flag, integer, choice, size, domain_map, event, programmatic_event,
                window)

struct AttributeRow {
  PyObject* name;
  PyObject* choices;  // Their names, at the index of their value.
  CUlaunchAttributeID id;
  Encoding encoding;
  bool shapes_occupancy;
  int low;
  int high;
};

using AttributeTable = boost::container::static_vector<AttributeRow, max_attributes>;

void define_attributes(PyObject* table);
const AttributeTable& attribute_table();

// Null if `keyword` names no attribute.
const AttributeRow* find_attribute(PyObject* keyword);
unsigned row_number(const AttributeRow& row);

// Null for events and windows, whose Python objects cannot be recovered from the driver's value.
Ref decode_attribute(const AttributeRow& row, const CUlaunchAttributeValue& value);

// The attributes of one launch. The arrays are uninitialized past `count`.
struct Attributes {
  unsigned count = 0;
  uint64_t ids = 0;
  std::array<const AttributeRow*, max_attributes> rows;
  std::array<PyObject*, max_attributes> given;  // Borrowed from the call or the LaunchConfig.
  std::array<CUlaunchAttribute, max_attributes> native;

  bool has(CUlaunchAttributeID id) const { return ((ids >> id) & 1) != 0; }
  void add(const AttributeRow& row, PyObject* value);
  void remove(CUlaunchAttributeID id);
  void assign(const Attributes& other);
  Ref as_dict() const;
};

}  // namespace coop
