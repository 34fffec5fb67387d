// Tells the observer of a launch. Call these only if there is one.
#pragma once

#include "arguments/placement.hpp"
#include "base/observer.hpp"

namespace coop {

// The result is for observe_end().
Ref observe_start(const Call& call, const Placement& placement);

void observe_end(const Ref& launch);

// An error is pending, and stays so.
void observe_refusal(PyObject* function) noexcept;

}  // namespace coop
