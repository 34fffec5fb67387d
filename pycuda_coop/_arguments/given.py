"""What a caller has given, in the terms of model.py."""

from __future__ import annotations

import ctypes
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from .._signatures.model import Kind, Type, complex_of, scalar
from .dtypes import ctypes_dtype, from_dlpack, from_numpy
from .verdicts import Simplify

_PYTHON_FLOAT = scalar("float", Kind.FLOATING, 8)
_PYTHON_TYPES = {
    bool: scalar("bool", Kind.BOOLEAN, 1),
    int: scalar("int", Kind.SIGNED, 8),
    float: _PYTHON_FLOAT,
    complex: complex_of("complex", _PYTHON_FLOAT, 1),
}


class Number(NamedTuple):
    type: Type
    value: Any
    has_bytes: bool  # A NumPy scalar or an item of a format does, and a Python number does not.


class HostMemory(NamedTuple):
    """A NumPy array, a record, or plain bytes."""

    element: Type
    shape: tuple[int, ...] | None  # None for an np.void.
    data: bytes


class Items(NamedTuple):
    value: tuple[Any, ...] | list[Any] | Mapping[Any, Any]


class ArrayFacts(NamedTuple):
    """What the extension has read of an array that a kernel can reach."""

    dtype: np.dtype[Any] | tuple[int, int, int] | None  # The tuple is a DLDataType.
    address: int
    device: int  # Negative if the array does not say.
    is_checked: bool  # False under `check_arrays = False`.
    is_contiguous: bool
    is_in_fortran_order: bool
    is_read_only: bool
    has_pending_view: bool
    has_mask: bool
    may_have_no_memory: bool


class DeviceArray(NamedTuple):
    element: Type | None  # None for an allocation, or for None.
    facts: ArrayFacts
    value: Any


class Masked:
    """Stands for a MaskedArray that hides any of its values."""


class Other(NamedTuple):
    value: object


Given = Number | HostMemory | Items | DeviceArray | Other


def describe(value: Any, facts: ArrayFacts | None) -> Given | Simplify:
    """`facts` is None unless the value is on the device. Some values stand for simpler ones."""
    if facts:
        if isinstance(facts.dtype, tuple):
            return DeviceArray(from_dlpack(*facts.dtype), facts, value)
        return DeviceArray(None if facts.dtype is None else from_numpy(facts.dtype), facts, value)
    # isinstance() would trust a mock's __class__, and the extension reads the memory of a number.
    cls: Any = type(value)
    if issubclass(cls, np.ndarray) and hasattr(cls, "sharedmask"):
        return Simplify(_unmasked)
    if issubclass(cls, np.void):
        return HostMemory(from_numpy(value.dtype), None, value.tobytes())
    if issubclass(cls, np.ndarray):
        # The array may be huge, so copy no more items than any kernel's parameters can hold.
        return HostMemory(from_numpy(value.dtype), value.shape, value.flat[: 1 << 15].tobytes())
    if issubclass(cls, np.generic):
        is_number = value.dtype.char in "?bBhHiIlLqQefdFD" or is_of_ml_dtypes(value)
        return Number(from_numpy(value.dtype), value, True) if is_number else Other(value)
    for python_type, type_ in _PYTHON_TYPES.items():
        if issubclass(cls, python_type):
            return Number(type_, value, False)
    if issubclass(cls, ctypes.Structure | ctypes.Array):
        dtype = ctypes_dtype(cls)
        return Simplify(lambda each: np.frombuffer(bytes(each), dtype)[0])
    if issubclass(cls, ctypes._SimpleCData):
        return Simplify(lambda each: each.value)
    return Items(value) if issubclass(cls, tuple | list | Mapping) else Other(value)


def _unmasked(array: Any) -> object:
    return Masked() if any(np.ma.getmaskarray(array).tobytes()) else np.asarray(array)


def is_of_ml_dtypes(number: object) -> bool:
    return type(number).__module__ == "ml_dtypes"
