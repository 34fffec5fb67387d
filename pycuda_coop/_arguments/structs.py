"""Python values as the bytes of a struct, a vector or a complex number."""

from __future__ import annotations

import difflib
import numbers
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from .. import _native
from .._signatures.c_types import FLOATS, INTEGERS, SCALARS, CType, Kind


class BadValueError(Exception):
    """Its text follows the name of the parameter."""


class PointerField(NamedTuple):
    """The extension reads the array, and fills in its address."""

    offset: int
    array: object
    path: str
    type: CType


class Packed(NamedTuple):
    bytes: bytearray
    pointers: list[PointerField]


def pack(type_: CType, value: object) -> Packed:
    packed = Packed(bytearray(type_.size), [])
    _pack(type_, value, 0, "", packed)
    return packed


def is_record(value: object) -> bool:
    return isinstance(value, np.void | np.ndarray) and bool(value.dtype.names) and value.size == 1


def as_number(value: Any) -> Any:
    """A 0-d array's scalar, or the float of an ml_dtypes one. Anything else stays as it is."""
    if isinstance(value, np.ndarray) and value.ndim == 0 and not value.dtype.names:
        value = value[()]
    is_extension = isinstance(value, np.generic) and type(value).__module__ != "numpy"
    return value.item() if is_extension else value


def _refuse(path: str, problem: str) -> BadValueError:
    return BadValueError(
        f'its field "{path.removeprefix(".")}" {problem}' if path else f"it {problem}"
    )


def _pack(type_: CType, value: Any, offset: int, path: str, packed: Packed) -> None:
    value = as_number(value)
    is_number = isinstance(value, numbers.Number | np.bool_)
    if type_.kind is Kind.POINTER and not is_number:
        packed.pointers.append(PointerField(offset, value, path.removeprefix("."), type_))
        return
    if isinstance(value, np.void) and not value.dtype.names and value.nbytes == type_.size:
        data = value.tobytes()
    elif type_.kind in SCALARS:
        data = _scalar_bytes(type_, value, path)
    elif is_number and _takes_number(type_, value):
        number = complex(value)
        parts = zip(type_.scalars(), (number.real, number.imag), strict=True)
        data = b"".join(_scalar_bytes(part, half, path) for (_, part), half in parts)
    elif isinstance(value, bytes) and type_.element and type_.element.size == 1:
        if len(value) > type_.count:
            raise _refuse(path, f"is {type_}, and got {len(value)} bytes")
        data = value
    else:
        for part, item in zip(type_.parts(), _items(type_, value, path), strict=True):
            inner = path + ("." if type_.fields else "") + part.name
            _pack(part.type, item, offset + part.offset, inner, packed)
        return
    packed.bytes[offset : offset + len(data)] = data


def _scalar_bytes(type_: CType, value: object, path: str) -> bytes:
    try:
        return _native.pack_number(type_.kind.value, type_.size, value)
    except ValueError as error:
        raise _refuse(path, str(error)) from None


def _takes_number(type_: CType, value: object) -> bool:
    is_complex = isinstance(value, complex | np.complexfloating)
    return type_.is_complex or (is_complex and type_.name in ("float2", "double2"))


def _items(type_: CType, value: Any, path: str) -> list[Any]:
    """One for each part of `type_`."""
    names = [field.name for field in type_.fields]
    if is_record(value):
        record = value.reshape(())
        value = {name: record[name] for name in value.dtype.names}
    elif isinstance(value, tuple) and set(getattr(value, "_fields", [None])) == set(names):
        value = {name: getattr(value, name) for name in names}

    if isinstance(value, Mapping) and type_.kind is Kind.STRUCT:
        for key in value:
            if key not in names:
                near = difflib.get_close_matches(str(key), names, n=1)
                hint = f'Did you mean "{near[0]}"?' if near else f"It has {', '.join(names)}."
                raise _refuse(path, f'has no field "{key}". {hint}')
        if missing := [name for name in names if name not in value]:
            raise _refuse(f"{path}.{missing[0]}", "is missing")
        return [value[name] for name in names]

    count = len(names) or type_.count
    if not isinstance(value, tuple | list | np.ndarray) or getattr(value, "ndim", 1) == 0:
        wanted = f"a tuple of {count}" + (", a dict or a record" if names else "")
        raise _refuse(path, f"is {type_}, which takes {wanted}, and got {type(value).__name__}")
    if len(value) != count:
        listed = f" ({', '.join(names)})" if names else ""
        raise _refuse(path, f"takes {count} values{listed}, and got {len(value)}")
    return list(value)


class RecordFit(NamedTuple):
    by_name: bool  # Or else as bytes.
    warning: str | None = None


def fit_record(type_: CType, dtype: np.dtype[Any]) -> RecordFit:
    given = list(record_scalars(dtype, 0))
    exact = {(offset, part.itemsize): part for offset, part in given if part.isnative}
    # Plain bytes may stand for anything.
    is_plain = [
        (part.kind in "VS" and part.isbuiltin != 2) or part.itemsize == 1 for _, part in given
    ]
    covered = {
        byte
        for (offset, part), plain in zip(given, is_plain, strict=True)
        if plain
        for byte in range(offset, offset + part.itemsize)
    }
    mixed = None
    for offset, wanted in type_.scalars():
        part = exact.get((offset, wanted.size))
        if part is None and not covered.issuperset(range(offset, offset + wanted.size)):
            if set(dtype.names or ()) == {field.name for field in type_.fields}:
                return RecordFit(True)
            return RecordFit(
                False,
                f"it has a {wanted} at byte {offset}, where the record has no such field, so it "
                "gets wrong values. Make the dtype with align=True or with get_dtype(), or pass a "
                "dict.",
            )
        if part is not None and _mixes_float_and_integer(wanted, part):
            mixed = mixed or (
                f"it has a {wanted} at byte {offset}, where the record has {part}, so it gets the "
                "bits and not the value. Make the dtype with get_dtype(), or pass a dict."
            )
    return RecordFit(False, mixed or _misplaced_name(type_, dtype))


def _misplaced_name(type_: CType, dtype: np.dtype[Any]) -> str | None:
    offsets = {name: field[1] for name, field in (dtype.fields or {}).items()}
    if offsets.keys() != {field.name for field in type_.fields}:
        return None
    for field in type_.fields:
        if offsets[field.name] != field.offset:
            return (
                f'it has "{field.name}" at byte {field.offset}, and the record at byte '
                f"{offsets[field.name]}, so it gets another field's value. Make the dtype with "
                "get_dtype(), or pass a dict."
            )
    return None


def _mixes_float_and_integer(wanted: CType, given: np.dtype[Any]) -> bool:
    if wanted.kind in FLOATS:
        # Programs for PyCUDA alone hold a 16-bit float as its bits.
        return given.kind in "iub" and given != np.uint16
    return given.kind == "f" and wanted.kind in (*INTEGERS, Kind.POINTER)


def record_scalars(dtype: np.dtype[Any], start: int) -> Iterator[tuple[int, np.dtype[Any]]]:
    if dtype.fields:
        for inner, offset, *_ in dtype.fields.values():
            yield from record_scalars(inner, start + offset)
    elif dtype.subdtype or dtype.kind == "c":
        inner = (
            dtype.base if dtype.subdtype else np.dtype(f"{dtype.byteorder}f{dtype.itemsize // 2}")
        )
        for offset in range(0, dtype.itemsize, inner.itemsize or 1):
            yield from record_scalars(inner, start + offset)
    else:
        yield start, dtype
