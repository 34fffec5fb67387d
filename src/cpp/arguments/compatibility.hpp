// Whether PyCUDA without this plugin would refuse a call. A doubtful call that PyCUDA accepts must
// keep working.
#pragma once

#include "arguments/call.hpp"

namespace coop {

bool pycuda_would_refuse_a_value(const Call& call, const PackedValues& packed);
bool pycuda_would_refuse(const Call& call, const PackedValues& packed);

}  // namespace coop
