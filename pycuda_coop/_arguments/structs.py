"""The rules for what goes by value, as items or as memory: structs, vectors and arrays."""

from __future__ import annotations

import difflib
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._signatures.model import (
    Array,
    Field,
    Kind,
    Opaque,
    Pointer,
    Scalar,
    Struct,
    Type,
    array_of,
    is_record,
    is_view,
)
from .dtypes import to_numpy
from .given import HostMemory, Items, Number, is_of_ml_dtypes
from .layouts import (
    bits_that_change_value,
    field_at,
    is_other_small_float,
    leaves,
    loses_complex_part,
    misplacement,
    misreadings,
    representations,
)
from .numbers import is_integer, judge_floats
from .verdicts import Copy, Refuse, Simplify, StoreParts, Verdict

_RECORD_REMEDY = "Make the dtype with module.get_dtype(), or pass a dict."


def role_of(type_: Type) -> str:
    """A member of Role in src/cpp/arguments/plan.hpp."""
    if is_view(type_):
        return "view"
    return {Pointer: "pointer", Scalar: "number"}.get(type(type_), "compound")


def what_it_takes(wanted: Struct | Array) -> str:
    if isinstance(wanted, Array):
        return f"a tuple of {wanted.count}"
    return f"a tuple of {len(wanted.fields)}, a dict or a record"


def judge_items(given: Items, wanted: Struct | Array) -> Verdict:
    value, names = given.value, wanted.names if isinstance(wanted, Struct) else []
    if isinstance(value, Mapping):
        if isinstance(wanted, Array):
            return Refuse(f"is {wanted}, and got a dict", f"Pass {what_it_takes(wanted)}.")
        if type(value) is not dict:
            return Simplify(dict)
        if refusal := _wrong_names(value, names):
            return refusal
    elif names and set(getattr(value, "_fields", ())) == set(names):
        return Simplify(lambda named: {name: getattr(named, name) for name in names})
    elif type(value) not in (tuple, list):
        return Simplify(tuple)

    count = len(names) if isinstance(wanted, Struct) else wanted.count
    if len(value) != count:
        listed = f" ({', '.join(names)})" if names else ""
        return Refuse(f"takes {count} values{listed}, and got {len(value)}")
    if isinstance(wanted, Array):
        return StoreParts((("", 0, wanted.of.size, role_of(wanted.of)),), count)
    return StoreParts(tuple((n, at, each.size, role_of(each)) for n, at, each in wanted.fields))


def _wrong_names(value: Mapping[Any, Any], names: list[str]) -> Refuse | None:
    for key in value:
        if key not in names:
            near = difflib.get_close_matches(str(key), names, n=1)
            hint = f'Did you mean "{near[0]}"?' if near else f"It has {', '.join(names)}."
            return Refuse(f'has no field "{key}"', hint)
    missing = [name for name in names if name not in value]
    return Refuse("is missing", "A dict needs every field.", field=missing[0]) if missing else None


def judge_number_for_struct(given: Number, wanted: Struct) -> Verdict | None:
    """Returns None if the struct takes no such number."""
    has_its_size = given.has_bytes and given.type.size == wanted.size
    is_same = has_its_size and not any(misreadings(given.type, wanted))
    if is_same and is_of_ml_dtypes(given.value):
        as_bytes = Simplify(lambda number: np.void(number.tobytes()))
        return None if is_other_small_float(given.type, wanted) else as_bytes
    if is_same:
        return _copy_within_range(given.type, given.value.tobytes(), wanted)
    if has_its_size and is_integer(given.type):
        problem = f"is {wanted}, and {given.value!r} may be a number or its bits"
        remedy = "Pass a tuple or a Python number. For those bits, pass np.void(x.tobytes())."
        return Refuse(problem, remedy, may_be_meant=True)
    # In a template, cuComplex is only a float2.
    is_pair = wanted.name in ("float2", "double2") and isinstance(given.type, Struct)
    return judge_floats(given, wanted) if wanted.is_complex or is_pair else None


def judge_record(given: HostMemory, wanted: Type) -> Verdict:
    """`given` is one record, or plain bytes."""
    record = given.element
    if isinstance(wanted, Opaque):
        return Copy() if record.size == wanted.size else _wrong_size(record.size, wanted)
    wrong = list(misreadings(record, wanted))
    is_raw = not isinstance(record, Struct)
    # A record may lack its tail padding.
    if is_raw and (wrong or record.size > wanted.size):
        return _wrong_size(record.size, wanted)
    has_same_names = (
        isinstance(record, Struct)
        and isinstance(wanted, Struct)
        and set(record.names) == set(wanted.names)
    )
    if has_same_names and (record.size > wanted.size or any(not each.given for each in wrong)):
        return Simplify(_fields_of)
    if wrong:
        (offset, needed), found = wrong[0]
        theirs = found or "no number of that size and byte order"
        problem = f"has {needed} at byte {offset}, where the record has {theirs}"
        is_bits = found is not None and found.name == "uint16"
        return Refuse(problem, _RECORD_REMEDY, may_be_meant=is_bits or (found or needed).size == 1)
    if misplaced := misplacement(record, wanted):
        return Refuse(misplaced, _RECORD_REMEDY)
    if record.size > wanted.size:
        return _wrong_size(record.size, wanted)
    if loses_complex_part(record, wanted):
        return Refuse("has padding where the record has a complex number", _RECORD_REMEDY)
    return _copy_within_range(record, given.data, wanted)


def judge_host_array(given: HostMemory, wanted: Struct | Array | Opaque) -> Verdict:
    """For a whole parameter, whose bytes PyCUDA alone would take from the array."""
    whole = array_of(given.element, given.shape or ())
    if isinstance(wanted, Opaque) or _is_bytes(given.element):
        raw = Scalar("bytes", whole.size, 1, Kind.BYTES)
        return judge_record(HostMemory(raw, None, given.data), wanted)
    scalars = list(leaves(wanted, is_sampled=False))
    is_readable = whole.size <= wanted.size and not any(misreadings(whole, wanted))
    name, _, inner = _only_field(wanted)
    if is_readable and (misplaced := misplacement(whole, inner, name)):
        return Refuse(misplaced, f"Pass {what_it_takes(wanted)}.")
    # Items that fall into padding would be lost, and records need an array of records to match.
    count = len(list(leaves(whole, is_sampled=False))) if is_readable else 0
    if count == len(scalars) and (isinstance(inner, Array) or not is_record(given.element)):
        return _copy_within_range(whole, given.data, wanted)
    remedy = f"Pass {what_it_takes(wanted)}"
    is_uniform = len(representations(wanted)) == 1
    if is_uniform:
        remedy += f", or an array of {len(scalars)} {to_numpy(scalars[0].type)}"
    problem = f"is {wanted}, and got a host array of {given.element} with the shape {given.shape}"
    # Programs for PyCUDA may fill a struct of mixed types through an array of any dtype.
    may_be_meant = is_readable or not is_uniform or given.element.name == "uint16"
    return Refuse(problem, f"{remedy}.", may_be_meant)


def _only_field(wanted: Type) -> Field:
    """The field of a struct that has only one. Any other type becomes a field with no name."""
    if isinstance(wanted, Struct) and len(wanted.fields) == 1:
        return wanted.fields[0]
    return Field("", 0, wanted)


def _is_bytes(element: Type) -> bool:
    return isinstance(element, Scalar) and (element.kind is Kind.BYTES or element.name == "uint8")


def _fields_of(record: Any) -> dict[str, Any]:
    return {name: record.reshape(())[name] for name in record.dtype.names}


def _wrong_size(size: int, wanted: Type) -> Refuse:
    remedy = f"Pass an np.void of {wanted.size} bytes, or a value of its type."
    return Refuse(f"has {wanted.size} bytes, and got {size} bytes", remedy)


def _copy_within_range(given: Type, data: bytes, wanted: Type) -> Verdict:
    clear_bits = []
    for (offset, needed), mask in bits_that_change_value(given, wanted):
        clear_bits.append((offset + needed.size - 1, mask))
        if data[offset + needed.size - 1] & mask:
            problem = f"got a value that is outside its range, as {needed}"
            return Refuse(problem, "Give it a type that holds it.", True, field_at(wanted, offset))
    return Copy(tuple(clear_bits))
