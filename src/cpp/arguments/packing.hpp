// From a call's Python arguments to bytes.
#pragma once

#include "arguments/call.hpp"

namespace coop {

// By a format, with the conversions and errors of PyCUDA's _pvt_struct.
void pack_prepared(Call& call, const Format& format, PackedValues& packed);

// By the parameters' types for a typed kernel, and as PyCUDA's bytes for any other.
void pack_direct(Call& call, PackedValues& packed);

// These pack `call.arguments[index]` alone, as the only value of `packed`.
void pack_one_prepared(Call& call, const Format& format, size_t index, PackedValues& packed);
void pack_one_direct(Call& call, size_t index, PackedValues& packed);

// For the two files that implement the above. The bytes are zeroed.
void make_room_for_typed(const Kernel& kernel, PackedValues& packed);
char* make_room_for_one(size_t size, char code, PackedValues& packed);

}  // namespace coop
