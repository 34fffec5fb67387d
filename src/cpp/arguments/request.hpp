// How to launch: sizes and attributes. A LaunchConfig holds one, and each launch builds its own.
#pragma once

#include "arguments/attributes.hpp"
#include "base/sizes.hpp"

namespace coop {

struct Request {
  Dim3 grid{1, 1, 1};
  Dim3 block{1, 1, 1};
  unsigned shared = 0;
  bool max_grid = false;
  Attributes attributes;

  void set_grid(PyObject* value);
  void assign(const Request& other);

  // (grid, block, shared, attributes), as Python's LaunchConfig takes them.
  Ref describe() const;

  // Points into this request.
  CUlaunchConfig for_driver(CUstream stream);
};

// A tuple: a capsule with the Request, and what that borrows, where the collector can see it.
Ref make_request(PyObject* grid, PyObject* block, PyObject* shared, PyObject* attributes);
const Request& request_in(PyObject* stored);

// The interned form of a keyword, which may be a string built at run time.
Ref interned_keyword(PyObject* keyword);

}  // namespace coop
