"""The types of NumPy, DLPack, ctypes and prepare()'s formats, in the terms of model.py."""

from __future__ import annotations

import ctypes
from functools import lru_cache
from typing import Any

import numpy as np

from .._cuda import DLPackType
from .._format import FormatItem
from .._signatures.model import (
    Array,
    Field,
    Kind,
    Scalar,
    Struct,
    Type,
    View,
    array_of,
    complex_of,
    scalar,
)

_KINDS = dict.fromkeys("imM", Kind.SIGNED) | dict.fromkeys("VS", Kind.BYTES)
_KINDS |= {"u": Kind.UNSIGNED, "U": Kind.UNSIGNED, "b": Kind.BOOLEAN, "f": Kind.FLOATING}
_LETTERS = {Kind.UNSIGNED: "u", Kind.BOOLEAN: "b", Kind.FLOATING: "f"}
_DLPACK_LETTERS = {
    DLPackType.Int: "i",
    DLPackType.UInt: "u",
    DLPackType.Float: "f",
    DLPackType.Complex: "c",
    DLPackType.Bool: "b",
}
_DLPACK_NAMES = {DLPackType.Float8_e4m3fn: "float8_e4m3fn", DLPackType.Float8_e5m2: "float8_e5m2"}
_FORMAT_CODES = {"P": "Q", "N": "Q", "n": "q"}


@lru_cache(maxsize=256)
def from_numpy(dtype: np.dtype[Any]) -> Type:
    name, size = str(dtype), dtype.itemsize
    if dtype.names:
        fields = (Field(n, dtype.fields[n][1], from_numpy(dtype[n])) for n in dtype.names)  # type: ignore[index]
        return Struct(name, size, 1, tuple(fields))
    if dtype.subdtype:
        return array_of(from_numpy(dtype.base), dtype.shape)
    if not dtype.isnative:
        return scalar(name, Kind.FOREIGN, size)
    if dtype.kind == "c":
        return complex_of(name, scalar(f"float{4 * size}", Kind.FLOATING, size // 2), 1)
    if dtype.type.__module__ != "numpy" and not issubclass(dtype.type, np.void):
        return _small_float(dtype.name, size)
    return scalar(name, _KINDS.get(dtype.kind, Kind.FOREIGN), size)


def _small_float(name: str, size: int) -> Scalar:
    # CUDA's 8-bit floats are structs that hold a byte.
    return scalar(name, Kind.BFLOAT16 if name == "bfloat16" else Kind.EITHER_SIGN, size)


def from_dlpack(code: int, bits: int, lanes: int) -> Type:
    name = (
        "bfloat16" if code == DLPackType.Bfloat else _DLPACK_NAMES.get(code, f"{bits}-bit numbers")
    )
    if code == DLPackType.Complex and bits == 32:
        return complex_of("complex32", scalar("float16", Kind.FLOATING, 2), 1)
    if code in _DLPACK_LETTERS and bits % 8 == 0:
        element = from_numpy(np.dtype(f"{_DLPACK_LETTERS[code]}{bits // 8}"))
        return array_of(element, (lanes,) if lanes > 1 else ())
    return _small_float(name, -(-bits * lanes // 8))


def from_format(item: FormatItem) -> Type:
    if item.code in "spc":
        return scalar("bytes", Kind.BYTES, item.size)
    return from_numpy(np.dtype(_FORMAT_CODES.get(item.code, item.code)))


@lru_cache(maxsize=256)
def ctypes_dtype(cls: Any) -> np.dtype[Any]:
    """np.dtype() refuses pointers. A struct with bit fields gets one field that hides them."""
    if issubclass(cls, ctypes.Array):
        return np.dtype((ctypes_dtype(cls._type_), (cls._length_,)))
    if not issubclass(cls, ctypes.Structure):
        is_pointer = issubclass(cls, ctypes._Pointer | ctypes.c_char_p | ctypes.c_void_p)
        return np.dtype(np.uintp if is_pointer else cls)
    members = [each for base in reversed(cls.__mro__) for each in vars(base).get("_fields_", ())]
    if any(len(member) > 2 for member in members):
        return np.dtype([("bit fields", np.uint8, ctypes.sizeof(cls))])
    fields = {name: (ctypes_dtype(type_), getattr(cls, name).offset) for name, type_ in members}
    return _record_dtype(fields, ctypes.sizeof(cls))


def to_numpy(type_: Type) -> np.dtype[Any]:
    """For a type with no opaque part. A pointer becomes a uint64."""
    if isinstance(type_, Array):
        return np.dtype((to_numpy(type_.element), type_.shape))
    if isinstance(type_, Struct):
        fields = {each.name: (to_numpy(each.type), each.offset) for each in type_.fields}
        return np.dtype(f"c{type_.size}") if type_.is_complex else _record_dtype(fields, type_.size)
    if isinstance(type_, View) or (isinstance(type_, Scalar) and type_.kind is Kind.BYTES):
        return np.dtype(f"V{type_.size}")
    if not isinstance(type_, Scalar):
        return np.dtype(np.uint64)
    if type_.name == "char":
        return np.dtype(np.int8)
    if type_.kind is not Kind.BFLOAT16:
        return np.dtype(f"{_LETTERS.get(type_.kind, 'i')}{type_.size}")
    try:
        from ml_dtypes import bfloat16
    except ImportError:
        return np.dtype("V2")  # As uint16, it would take 1.5 and store the bits 0x0001.
    return np.dtype(bfloat16)  # type: ignore[no-any-return]


def _record_dtype(fields: dict[str, tuple[np.dtype[Any], int]], size: int) -> np.dtype[Any]:
    layout: Any = {
        "names": list(fields),
        "formats": [dtype for dtype, _ in fields.values()],
        "offsets": [offset for _, offset in fields.values()],
        "itemsize": size,
    }
    return np.dtype(layout)  # type: ignore[no-any-return]
