"""The rules for a number."""

from __future__ import annotations

import math

from .._signatures.model import FLOATS, INTEGERS, Kind, Pointer, Scalar, Struct, Type
from .given import Number
from .layouts import leaves, representation
from .verdicts import Copy, Refuse, StoreFloats, StoreInteger, Verdict

# No memory is mapped below this, so such an integer was meant for another parameter.
_LOWEST_ADDRESS = 1 << 16
# Halfway between the largest number and the next power of two, by the float's size.
_LIMITS = {2: 65520.0, 4: 2.0**128 - 2.0**103, 8: math.inf}
_BFLOAT16_LIMIT = 2.0**128 - 2.0**119


def is_integer(type_: Type) -> bool:
    return isinstance(type_, Scalar) and type_.kind in INTEGERS


def judge_address(given: Number) -> Verdict:
    remedy = "Pass a device array, or None."
    if not is_integer(given.type) or given.type.name == "bool":
        return Refuse(f"is a pointer, and {given.value!r} is no address", remedy)
    if given.value == 0:
        return StoreInteger(0, 0)
    if not _LOWEST_ADDRESS <= given.value < 2**64:
        problem = f"is a pointer, and no memory has the address {given.value}"
        return Refuse(problem, f"Check the order of the arguments. {remedy}")
    return StoreInteger(_LOWEST_ADDRESS, 2**64 - 1)


def judge_number(given: Number, wanted: Scalar) -> Verdict:
    shown = f"is {_described(wanted)}, and {given.value!r}"
    if isinstance(given.type, Struct):
        return Refuse(f"{shown} is complex", "Pass its real part, or its abs().")
    if wanted.kind in FLOATS:
        if given.has_bytes and is_integer(given.type) and given.type.size == wanted.size == 2:
            remedy = "Pass a float. For those bits, pass np.void(x.tobytes())."
            return Refuse(f"{shown} may be a number or its bits", remedy, may_be_meant=True)
        is_same = isinstance(given.type, Scalar) and representation(given.type) == representation(
            wanted
        )
        return Copy() if is_same and given.has_bytes else judge_floats(given, wanted)
    if not is_integer(given.type):
        return Refuse(f"{shown} is no integer", "Convert it with int(), or round it first.")
    low, high = _range_of(wanted)
    if low <= int(given.value) <= high:
        return StoreInteger(low, high)
    # As in C, a program may mean -1 for an unsigned integer.
    problem = f"{shown} is outside its range, {low} to {high}"
    return Refuse(problem, "Give the kernel a type that holds it.", may_be_meant=given.has_bytes)


def judge_floats(given: Number, wanted: Scalar | Struct) -> Verdict:
    """`wanted` is a float, or a pair of them."""
    parts = [leaf.type for leaf in leaves(wanted)]
    is_bfloat16 = parts[0].kind is Kind.BFLOAT16
    limit = _BFLOAT16_LIMIT if is_bfloat16 else _LIMITS[parts[0].size]
    try:
        number = complex(given.value)
        fits = not any(limit <= abs(part) < math.inf for part in (number.real, number.imag))
    except OverflowError:
        fits = False
    if fits:
        return StoreFloats(len(parts), is_bfloat16, limit)
    problem = f"is {_described(wanted)}, and {given.value!r} is outside its range"
    return Refuse(problem, "Give the kernel a wider type, or pass math.inf.")


def _range_of(wanted: Scalar) -> tuple[int, int]:
    half = 1 << (8 * wanted.size - 1)
    return {
        Kind.SIGNED: (-half, half - 1),
        Kind.UNSIGNED: (0, 2 * half - 1),
        Kind.EITHER_SIGN: (-half, 2 * half - 1),
        Kind.UNKNOWN_SIGN: (0, half - 1),
        Kind.BOOLEAN: (0, 1),
    }[wanted.kind]


def _described(wanted: Scalar | Struct | Pointer) -> str:
    if not isinstance(wanted, Scalar):
        return wanted.name
    bits = 8 * wanted.size
    return {
        Kind.SIGNED: f"a signed {bits}-bit integer",
        Kind.UNSIGNED: f"an unsigned {bits}-bit integer",
        Kind.BOOLEAN: "a bool",
        Kind.FLOATING: f"a {bits}-bit float",
        Kind.BFLOAT16: "a bfloat16",
    }.get(wanted.kind, f"an integer of {bits} bits")
