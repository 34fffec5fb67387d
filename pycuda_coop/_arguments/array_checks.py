"""Compares an array with the pointer that it is passed for."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .. import _native
from .._cuda import DLPackType
from .._pycuda import drv
from .._signatures.c_types import CType, Kind
from .._signatures.signatures import Signature
from .structs import PointerField, fit_record, record_scalars

_OPT_OUT = "or set check_arrays = False on the kernel if it is written for this."
_DLPACK_NAMES = {
    DLPackType.Int: "int",
    DLPackType.UInt: "uint",
    DLPackType.Float: "float",
    DLPackType.Complex: "complex",
}
_KINDS = {"i": "integer", "u": "integer", "b": "integer", "m": "integer", "M": "integer"}


class _Array(NamedTuple):
    dtype: np.dtype[Any] | tuple[int, int, int] | None  # The tuple is a DLDataType.
    address: int
    device: int  # Negative if the array does not say.
    is_contiguous: bool
    is_read_only: bool
    has_pending_view: bool


class _Elements(NamedTuple):
    name: str
    scalars: frozenset[tuple[str, int]]  # The kind and size of each.
    record: np.dtype[Any] | None = None


def check_array(signature: Signature, index: int, field: PointerField | None, facts: Any) -> int:
    """Warns of each mistake, and returns the alignment that arrays of this dtype need."""
    array, place = _Array(*facts), f'its field "{field.path}"' if field else "it"
    pointer = field.type if field else signature.parameters[index].type
    elements = _elements(array.dtype)
    if elements and not field:  # Only then is a struct's layout worth a second compile.
        pointer = signature.full_type(index)
    pointee = pointer.element or pointer

    def warn(problem: str) -> None:
        signature.warn(index, f"{place} {problem}")

    if elements and not _suits(elements, pointee):
        remedy = f"Convert the array to {pointee.dtype().base}"
        if pointee.kind is Kind.STRUCT and not pointee.is_complex:
            remedy = f'Make the array with get_dtype("{pointee}"), which has {pointee.size} bytes'
            if elements.record is not None and elements.record.itemsize != pointee.size:
                remedy += f" where this dtype has {elements.record.itemsize}"
        warn(
            f"is {pointer}, and got an array of {elements.name}, whose bytes it will misread. "
            f"{remedy}, {_OPT_OUT}"
        )
    if not array.is_contiguous:
        warn(
            "got an array that is not C-contiguous, such as a transpose or a strided view, and "
            f"the kernel gets only its first address. Pass a contiguous copy, {_OPT_OUT}"
        )
    if array.address % pointee.alignment:
        warn(
            f"got an address that is not a multiple of {pointee.alignment}, which {pointee} "
            "needs: the access would kill the context. Start the view on such a boundary."
        )
    if array.has_pending_view:
        warn(
            "got a view with a pending conjugation or negation, which its memory does not show. "
            "Pass x.resolve_conj().resolve_neg()."
        )
    if array.is_read_only and not _points_to_const(signature, index, field, pointer):
        warn(f"is not const, and got a read-only array. Declare it const, {_OPT_OUT}")
    if array.device >= 0 and array.address and not _native.can_reach(array.address):
        device = drv.Context.get_device() if _native.current_context() else None
        if device is not None and device != drv.Device(array.device):
            warn(
                f"got an array on device {array.device}, which this context cannot reach. Move "
                "the array, or enable peer access."
            )
    return pointee.alignment


def is_misread(dtype: np.dtype[Any], type_: CType) -> bool:
    elements = _elements(dtype)
    return elements is not None and not _suits(elements, type_)


def _points_to_const(
    signature: Signature, index: int, field: PointerField | None, pointer: CType
) -> bool:
    return pointer.points_to_const or (not field and signature.full_type(index).points_to_const)


def _elements(dtype: Any) -> _Elements | None:
    """None for memory that may hold anything: plain bytes, or no dtype at all."""
    if isinstance(dtype, tuple):
        code, bits, _ = dtype
        if code == DLPackType.Bfloat:
            return _Elements(f"bfloat{bits}", frozenset({("bfloat16", bits // 8)}))
        if (
            code not in _DLPACK_NAMES
            or (name := f"{_DLPACK_NAMES[code]}{bits}") not in np.sctypeDict
        ):
            name = "bool" if code == DLPackType.Bool else f"{bits}-bit numbers"
            kind = "float" if code == DLPackType.Complex else "integer"
            size = bits // 16 if code == DLPackType.Complex else -(-bits // 8)
            return _Elements(name, frozenset({(kind, size)}))
        dtype = np.dtype(name)
    if dtype is None or dtype in (np.uint8, np.int8) or (dtype.kind in "VS" and _is_plain(dtype)):
        return None
    scalars = frozenset(_scalar(part) for _, part in record_scalars(dtype, 0))
    return _Elements(str(dtype), scalars, dtype if dtype.names else None)


def _is_plain(dtype: np.dtype[Any]) -> bool:
    return not dtype.names and dtype.type in (np.void, np.bytes_)


def _scalar(dtype: np.dtype[Any]) -> tuple[str, int]:
    if not dtype.isnative:
        return "swapped", dtype.itemsize
    if dtype.name == "bfloat16":
        return "bfloat16", 2
    # CUDA's 8-bit floats are structs that hold a byte.
    return _KINDS.get(dtype.kind, "float" if dtype.itemsize > 1 else "integer"), dtype.itemsize


def _suits(elements: _Elements, pointee: CType) -> bool:
    if pointee.name == "char" or pointee.kind in (Kind.OPAQUE, Kind.UNRESOLVED):
        return True
    if elements.record is not None and pointee.kind is Kind.STRUCT:
        fits = fit_record(pointee, elements.record) == (False, None)
        return fits and elements.record.itemsize == pointee.size
    kinds = {Kind.FLOATING: "float", Kind.BFLOAT16: "bfloat16"}
    wanted = {(kinds.get(part.kind, "integer"), part.size) for _, part in pointee.scalars()}
    if len(wanted) != 1 or len(elements.scalars) != 1:
        return not wanted
    ((kind, size),), ((given_kind, given_size),) = wanted, elements.scalars
    as_bits = size == 2 and (elements.name == "uint16" or pointee.name == "unsigned short")
    return size == given_size and (kind == given_kind or as_bits)
