// How to launch: sizes and attributes. A LaunchConfig holds one, and each launch builds its own.
#pragma once

#include "arguments/attributes.hpp"
#include "base/sizes.hpp"

namespace coop {

struct Request {
  static constexpr int64_t not_given = -1;

  Dim3 grid{1, 1, 1};
  Dim3 block{1, 1, 1};
  unsigned shared = 0;
  bool max_grid = false;
  // Until choose_sizes() has run.
  bool chooses_block = false;
  bool chooses_grid = false;
  int64_t work = not_given;
  int64_t batch = not_given;
  Attributes attributes;

  void set_grid(PyObject* value);
  // The keywords of a direct call or a LaunchConfig. Each may be null or None.
  void set_sizes(PyObject* given_grid, PyObject* given_block, PyObject* given_work,
                 PyObject* given_batch);
  bool leaves_choices() const { return chooses_block || chooses_grid || batch != not_given; }
  void assign(const Request& other);

  // (grid, block, shared, attributes, work, batch), as Python's LaunchConfig takes them.
  Ref describe() const;

  // Points into this request.
  CUlaunchConfig for_driver(CUstream stream);
};

inline bool is_given(const PyObject* value) { return value != nullptr && value != Py_None; }

// Returns a tuple of a capsule with the Request, and the objects that the Request borrows. They are
// in the tuple so that the garbage collector can see them.
Ref make_request(PyObject* grid, PyObject* block, PyObject* shared, PyObject* attributes,
                 PyObject* work, PyObject* batch);
const Request& request_in(PyObject* stored);

// The interned form of a keyword, which may be a string built at run time.
Ref interned_keyword(PyObject* keyword);

}  // namespace coop
