// Which stream a launch goes into, and how it is ordered with others: doc/other_libraries.rst.
#pragma once

#include "arguments/call.hpp"

namespace coop {

// The handle of None, a PyCUDA Stream or another library's stream.
CUstream resolve_stream(PyObject* stream);

// Sets `call.stream` from `stream=` and this thread's capture, before the arguments are read.
void choose_stream(Call& call);

// Follows the arrays' stream where it should, and leaves in `call.array_streams` only those that
// must be ordered with the launch.
void follow_array_streams(Call& call);

// Later work in `second` waits for what is now in `first`. The host does not.
void order_streams(CUstream first, CUstream second);

// Keeps call.held until the work that is now in its stream has ended, or as long as its graph
// lives.
void hold_until_ended(const Call& call);

}  // namespace coop
