#include "arguments/by_name.hpp"

#include <algorithm>

namespace coop {

NamedArguments::NamedArguments(Call& call) : call_(call) {
  // A parameter with a name such as `block` can only be given by position. Report it as missing
  // first, since the launch would take its value as its own keyword, with a confusing error.
  if (const size_t needed = call.kernel->positional_count; call.argument_count < needed) {
    refuse(hooks.missing_argument_error, "(On)", call.kernel->signature.get(), needed - 1);
  }
}

bool NamedArguments::take(PyObject* name, PyObject* value) {
  const Kernel& kernel = *call_.kernel;
  const auto found = std::find_if(kernel.keywords.begin(), kernel.keywords.end(),
                                  [name](const auto& each) { return each.first.get() == name; });
  if (found == kernel.keywords.end()) return false;
  if (arguments_.empty()) {
    arguments_.assign(call_.arguments, call_.arguments + call_.argument_count);
    arguments_.resize(std::max(call_.argument_count, kernel.places.size()));
  }
  if (arguments_[found->second] != nullptr) {
    refuse(hooks.repeated_argument_error, "(On)", kernel.signature.get(), found->second);
  }
  arguments_[found->second] = value;
  return true;
}

void NamedArguments::finish() {
  if (arguments_.empty()) return;
  const auto missing = std::find(arguments_.begin(), arguments_.end(), nullptr);
  if (missing != arguments_.end()) {
    refuse(hooks.missing_argument_error, "(On)", call_.kernel->signature.get(),
           missing - arguments_.begin());
  }
  call_.arguments = arguments_.data();
  call_.argument_count = arguments_.size();
}

}  // namespace coop
