"""The rules for a device array that is given for a pointer."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .. import _native
from .._pycuda import drv
from .._signatures.model import (
    Array,
    Kind,
    Opaque,
    Pointer,
    Scalar,
    Struct,
    Type,
    Unread,
    is_record,
)
from .dtypes import to_numpy
from .given import DeviceArray
from .layouts import (
    is_other_small_float,
    leaves,
    loses_complex_part,
    misplacement,
    misreadings,
    representations,
)
from .verdicts import Refuse, StoreAddress, Verdict

_OPT_OUT = "If the kernel is written for this, set its check_arrays = False."
_USE_A_VIEW = "A pycuda_coop::View parameter takes it as it is."


class _Spelling(NamedTuple):
    """How one library writes each remedy."""

    dtype: str = "np.{}"
    convert: str = "x.astype({})"
    contiguous: str = "a contiguous copy"
    bfloat16: str = "ml_dtypes.bfloat16"


_SPELLINGS = {
    "torch": _Spelling("torch.{}", "x.to({})", "x.contiguous()", "torch.bfloat16"),
    "pycuda": _Spelling(contiguous="gpuarray.to_gpu(np.ascontiguousarray(x.get()))"),
    "cupy": _Spelling(contiguous="cupy.ascontiguousarray(x)"),
    "numpy": _Spelling(contiguous="np.ascontiguousarray(x)"),
}


def judge_array(given: DeviceArray, wanted: Pointer) -> Verdict:
    if refusal := missing_memory(given):
        return refusal
    if not given.facts.is_checked:
        return StoreAddress(1, may_write=not wanted.is_const)
    pointee = wanted.to
    shape = _shape_of(given.value) if isinstance(pointee, Array) else None
    # The order comes before the dtype, since GPUArray.astype() scrambles an array in Fortran order.
    return (
        wrong_contents(given)
        or _wrong_order(given)
        or wrong_dtype(given, wanted, wanted)
        or wrong_access(given, wanted, wanted)
        or _wrong_rows(given, wanted, shape)
        or StoreAddress(pointee.alignment, not wanted.is_const, shape)
    )


def missing_memory(given: DeviceArray) -> Refuse | None:
    if not given.facts.may_have_no_memory or _native.can_reach(given.facts.address):
        return None
    problem = "got an array that has no memory, such as a fake tensor or one whose storage is empty"
    return Refuse(problem, "Pass a real array. Under torch.compile, wrap the call in a custom op.")


def _opt_out(parameter: Type) -> str:
    """The advice to turn the checks off. A view gets none, since views are always checked."""
    return _OPT_OUT if isinstance(parameter, Pointer) else ""


def _host_array_or_itself(value: Any) -> Any:
    return value.array if isinstance(value, drv.ArgumentHandler) else value


def _shape_of(value: Any) -> tuple[int, ...] | None:
    shape = getattr(_host_array_or_itself(value), "shape", None)
    if shape is None:
        shape = getattr(value, "__cuda_array_interface__", {}).get("shape")
    return None if shape is None else tuple(shape)


def _spelling(given: DeviceArray) -> _Spelling:
    classes = type(_host_array_or_itself(given.value)).__mro__
    libraries = (cls.__module__.partition(".")[0] for cls in classes)
    return next((_SPELLINGS[name] for name in libraries if name in _SPELLINGS), _Spelling())


def wrong_contents(given: DeviceArray) -> Refuse | None:
    facts = given.facts
    if facts.has_pending_view:
        problem = (
            "got a view with a pending conjugation or negation, which its memory does not show"
        )
        return Refuse(problem, "Pass x.resolve_conj().resolve_neg().")
    if facts.has_mask:
        problem = "got an array with a mask, which the kernel would not see"
        return Refuse(
            problem, "Fill the masked elements, or pass the data and the mask separately."
        )
    if facts.device >= 0 and facts.address and not _native.can_reach(facts.address):
        device = drv.Context.get_device() if _native.current_context() else None
        if device is not None and device != drv.Device(facts.device):
            problem = f"got an array on device {facts.device}, which this context cannot reach"
            return Refuse(problem, "Move the array, or enable peer access.")
    return None


def wrong_dtype(given: DeviceArray, wanted: Pointer, parameter: Type) -> Refuse | None:
    element, pointee = given.element, wanted.to
    pointee = pointee.element if isinstance(pointee, Array) else pointee
    if element is None or pointee.name == "char" or isinstance(pointee, Opaque):
        return None
    if isinstance(element, Scalar) and element.kind is Kind.BYTES:
        return None
    problem = f"is {parameter}, and got an array of {element}"
    if isinstance(pointee, Unread):
        return Refuse(f"{problem}, which cannot be checked, since {pointee.reason}", _OPT_OUT, True)
    if _suits(element, pointee):
        return None
    if isinstance(pointee, Pointer):
        return Refuse(problem, "Pass an array of addresses, as uint64.", element.size == 1)

    spelling, dtype = _spelling(given), _dtype_to_suggest(element, pointee)
    named = f'module.get_dtype("{pointee}")' if dtype.names else spelling.dtype.format(dtype)
    if not dtype.names and representations(pointee) == {(Kind.BFLOAT16, 2)}:
        named = spelling.bfloat16
    converted = spelling.convert.format(named)
    if spelling is _SPELLINGS["pycuda"] and not _can_pycuda_convert(given.facts.dtype, dtype):
        converted = f"gpuarray.to_gpu(x.get().astype({named}))"
    # PyCUDA's programs keep anything in an array of bytes, and a 16-bit float in an integer.
    is_bytes = element.name in ("uint8", "int8")
    may_be_bits = element.size == 2 and "uint16" in (element.name, str(dtype))
    if is_bytes or may_be_bits:
        remedy = f"If it holds the bytes of such values, pass x.view({named})"
        remedy += "." if dtype.names else f". To convert it, pass {converted}."
        return Refuse(problem, remedy, may_be_meant=True)
    remedy = f"Convert it with {converted}."
    if dtype.names:
        sizes = f" where this dtype has {element.size}" * (element.size != pointee.size)
        remedy = f"Make the array with {named}, which has {pointee.size} bytes{sizes}."
    return Refuse(f"{problem}, whose bytes it would misread", f"{remedy} {_opt_out(parameter)}")


def _dtype_to_suggest(element: Type, pointee: Type) -> np.dtype[Any]:
    """A record dtype only if converting the array's numbers would not do."""
    is_complex = isinstance(element, Struct) and element.is_complex
    if is_complex and pointee.name in ("float2", "double2"):
        return np.dtype(f"c{pointee.size}")
    dtype = to_numpy(pointee)
    if dtype.names and len(representations(pointee)) == 1 and not isinstance(element, Struct):
        return to_numpy(next(leaves(pointee)).type)
    return dtype


def _can_pycuda_convert(*dtypes: Any) -> bool:
    return all(each.isnative and each.char in "?bBhHiIlLqQfdFD" for each in dtypes)


def _suits(element: Type, pointee: Type) -> bool:
    if is_record(element) and isinstance(pointee, Struct):
        is_misread = any(misreadings(element, pointee)) or misplacement(element, pointee)
        is_cut_off = loses_complex_part(element, pointee)
        return element.size == pointee.size and not is_misread and not is_cut_off
    # A vector, a complex number or a struct whose scalars all have one type suits that type,
    # whether it is the array's element or the pointee.
    needed = representations(pointee)
    is_uniform = len(needed) == 1 and needed == representations(element)
    return not needed or (is_uniform and not is_other_small_float(element, pointee))


def _wrong_order(given: DeviceArray) -> Refuse | None:
    facts, copy = given.facts, _spelling(given).contiguous
    if facts.is_in_fortran_order:
        remedy = f"If the kernel expects that order, pass x.T. For C order, pass {copy}."
        remedy += f" {_USE_A_VIEW}"
        return Refuse("got an array in Fortran order, which is not C-contiguous", remedy)
    if not facts.is_contiguous:
        problem = "got an array that is not C-contiguous, and would get only its first address"
        return Refuse(problem, f"Pass {copy}. {_USE_A_VIEW} {_OPT_OUT}")
    return None


def wrong_access(given: DeviceArray, wanted: Pointer, parameter: Type) -> Refuse | None:
    facts = given.facts
    if facts.address % (alignment := wanted.to.alignment):
        problem = f"got an address that is not a multiple of {alignment}, which {wanted.to} needs"
        return Refuse(problem, "Start the view on such a boundary, or pass a copy.")
    if facts.is_read_only and not wanted.is_const:
        return Refuse(
            "is not const, and got a read-only array", f"Declare it const. {_opt_out(parameter)}"
        )
    return None


def _wrong_rows(
    given: DeviceArray, wanted: Pointer, shape: tuple[int, ...] | None
) -> Refuse | None:
    """A flat array says nothing of its rows, and nor do plain bytes."""
    rows, element = wanted.to, given.element
    if not isinstance(rows, Array) or element is None or shape is None or len(shape) < 2:
        return None
    needed, each = rows.shape, rows.element.size
    if element.size != each:
        # The components of a vector type may have an axis of their own, or be part of the last
        # axis.
        if shape[-1] * element.size == each:
            shape = shape[:-1]
        else:
            needed = (*needed[:-1], needed[-1] * each // element.size)
    if len(shape) < 2 or shape[-len(needed) :] == needed[-len(shape) :]:
        return None
    problem = f"is {wanted}, whose rows have the shape {needed}, and got an array of shape {shape}"
    return Refuse(problem, f"Pass an array whose last axes are {needed}. {_OPT_OUT}")
