// An allocation or an array in a call.
#pragma once

#include "arguments/array_view.hpp"
#include "arguments/call.hpp"

namespace coop {

// Reads `object` into `view`, and notes its stream and its owner in `call`. Returns false if
// `object` is no array that a kernel can reach, and throws BadValue if it cannot be read. A view of
// managed or mapped memory could also go by value, so it counts as an array only if `for_pointer`
// is true.
bool read_argument(Call& call, PyObject* object, TypeInfo type, Detail detail, bool for_pointer,
                   ArrayView& view);

// The same, for a kernel whose types are not known.
std::optional<CUdeviceptr> array_address(Call& call, PyObject* object, TypeInfo type,
                                         bool for_pointer);

}  // namespace coop
