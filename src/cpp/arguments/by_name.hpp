// Puts the arguments that a typed kernel gets by name in the order of its parameters.
#pragma once

#include "arguments/call.hpp"

namespace coop {

class NamedArguments {
 public:
  // `call` has the arguments that came by position.
  explicit NamedArguments(Call& call);

  // `name` is interned. Returns false if no parameter has it.
  bool take(PyObject* name, PyObject* value);

  // Points the call to all its arguments. This object must outlive the launch.
  void finish();

 private:
  Call& call_;
  boost::container::small_vector<PyObject*, 16> arguments_;  // Empty until one comes by name.
};

}  // namespace coop
