"""The arguments of a direct call that the extension cannot convert by itself."""

from __future__ import annotations

import ctypes
import numbers
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from .._errors import ArgumentError
from .._signatures.c_types import FLOATS, SCALARS, CType, Kind
from .._signatures.signatures import Signature
from . import structs
from .structs import BadValueError, Packed

_fit_record = lru_cache(maxsize=256)(structs.fit_record)


def convert_argument(signature: Signature, index: int, value: Any) -> Packed | None:
    """None leaves it to the rules for sizes, and says that the same dtype may go as bytes again."""
    try:
        if isinstance(value, ctypes.Structure):
            return _convert_ctypes(signature, index, value)
        if signature.parameters[index].type.kind in SCALARS:
            return _convert_scalar(signature, index, value)
        return _convert_compound(signature, index, value)
    except BadValueError as error:
        raise ArgumentError(f"{signature.subject(index)}: {error}") from None


def check_address_for_compound(signature: Signature, index: int) -> None:
    """An address suits only a struct that wraps a pointer, or a CUdeviceptr."""
    parts = [part for _, part in signature.full_type(index).scalars()]
    if len(parts) > 1 or any(part.kind in FLOATS for part in parts):
        signature.warn(
            index,
            "it goes by value, and got an address, whose bits it will read as its fields. Pass a "
            "dict, a tuple or a record, or declare it as a pointer.",
        )


def _raw(value: Any) -> Packed:
    return Packed(
        bytearray(bytes(value) if isinstance(value, ctypes.Structure) else value.tobytes()), []
    )


def _convert_scalar(signature: Signature, index: int, value: Any) -> Packed | None:
    type_ = signature.scalar_type(signature.parameters[index].type)
    if isinstance(value, np.void):
        return None
    if isinstance(value, np.ndarray) and (
        value.ndim or value.dtype.names or type_.kind is Kind.POINTER
    ):
        if value.nbytes == type_.size == 2 and signature.native_types()[index][3]:
            return _raw(value)
        kinds = "f" if type_.kind in FLOATS else "iub"
        if value.size != 1 or value.itemsize != type_.size or value.dtype.kind not in kinds:
            remedy = (
                "To pass its address, use gpuarray.to_gpu() or In()"
                if type_.size == 8 and type_.kind not in FLOATS
                else "Pass a number"
            )
            raise BadValueError(f"it got an array in host memory. {remedy}")
        return _raw(value.astype(value.dtype.newbyteorder("=")))
    if isinstance(value, list | tuple) and type_.kind is Kind.POINTER:
        raise BadValueError(
            f"it got a {type(value).__name__}. Make it a device array with gpuarray.to_gpu()"
        )
    value = structs.as_number(value)
    if isinstance(value, np.integer) and value.nbytes == 2 and signature.native_types()[index][3]:
        return _raw(value)
    return structs.pack(type_, value) if isinstance(value, numbers.Number | np.bool_) else None


def _convert_compound(signature: Signature, index: int, value: Any) -> Packed | None:
    if structs.is_record(value):
        return _convert_record(signature, index, value)
    parameter, given = signature.parameters[index], value
    value = structs.as_number(value)
    if isinstance(value, np.generic):
        is_bits = isinstance(value, np.integer) and value.nbytes == parameter.ptx.size
        by_value = (
            isinstance(value, np.number)
            and not is_bits
            and (
                parameter.type.is_complex
                or (parameter.type.name in ("float2", "double2") and value.dtype.char in "dFD")
            )
        )
        if not by_value:
            return None if value is given else _raw(value)
    elif not isinstance(value, numbers.Number | Mapping | tuple | list):
        return None
    type_ = signature.full_type(index)
    if type_.kind is Kind.OPAQUE:
        raise BadValueError(
            f"it cannot take a {type(value).__name__}, since {type_.reason}. Pass a record or an "
            f"np.void of {parameter.ptx.size} bytes"
        )
    is_extension = isinstance(given, np.ndarray | np.generic) and given.dtype.kind == "V"
    if is_extension and type_.kind is Kind.STRUCT and not type_.is_complex:
        return _raw(given)  # A scalar of ml_dtypes, for a struct that holds one.
    return structs.pack(type_, value)


def _convert_record(signature: Signature, index: int, record: Any) -> Packed | None:
    type_: CType = signature.full_type(index)
    if type_.kind is not Kind.STRUCT:
        return None
    fit = _fit_record(type_, record.dtype)
    if fit.warning:
        signature.warn(index, fit.warning)
    return structs.pack(type_, record) if fit.by_name else None


def _convert_ctypes(signature: Signature, index: int, value: ctypes.Structure) -> Packed:
    try:
        record = np.frombuffer(bytes(value), _ctypes_dtype(type(value)))
    except TypeError:  # It has bit fields.
        return _raw(value)
    return _convert_record(signature, index, record) or _raw(value)


@lru_cache(maxsize=256)
def _ctypes_dtype(cls: Any) -> np.dtype[Any]:
    """np.dtype() refuses pointers."""
    if issubclass(cls, ctypes.Array):
        return np.dtype((_ctypes_dtype(cls._type_), (cls._length_,)))
    if not issubclass(cls, ctypes.Structure):
        is_pointer = issubclass(cls, ctypes._Pointer | ctypes.c_char_p | ctypes.c_void_p)
        return np.dtype(np.uintp if is_pointer else cls)
    members = [
        member for base in reversed(cls.__mro__) for member in vars(base).get("_fields_", ())
    ]
    if any(len(member) > 2 for member in members):
        raise TypeError("a bit field")
    layout: Any = {
        "names": [name for name, _ in members],
        "formats": [_ctypes_dtype(type_) for _, type_ in members],
        "offsets": [getattr(cls, name).offset for name, _ in members],
        "itemsize": ctypes.sizeof(cls),
    }
    return np.dtype(layout)  # type: ignore[no-any-return]
