"""Whether a value suits a type. Calls, prepare(), set_argument() and `check` all ask here.

For each argument of a typed kernel:

1. The extension looks among the plans that it has kept for this parameter and this kind of value.
   If one's bounds hold, it stores the bytes, and Python does not run.
2. Otherwise it calls plan_for(), which has given.py describe the value in the terms of model.py.
3. judge() picks the rules by what was given: those of numbers.py, pointers.py, views.py or
   structs.py. A new type of parameter gets a class in model.py, and a branch here.
4. The type is first known by its name alone, which costs no compile. Before a refusal stands, the
   value is judged again, against the type from the debug information.
5. A refusal becomes an ArgumentError, and is never kept. So it is raised on every call.
6. Under a plan for a tuple or a dict, each item goes through these steps, with its field's type.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .._errors import ArgumentError
from .._signatures.model import (
    Array,
    Opaque,
    Pointer,
    Scalar,
    Struct,
    Type,
    Unread,
    View,
    is_record,
)
from .._signatures.signatures import Signature
from .given import (
    ArrayFacts,
    DeviceArray,
    Given,
    HostMemory,
    Items,
    Masked,
    Number,
    describe,
    is_of_ml_dtypes,
)
from .layouts import leaves
from .numbers import is_integer, judge_address, judge_number
from .pointers import judge_array
from .structs import (
    judge_host_array,
    judge_items,
    judge_number_for_struct,
    judge_record,
    what_it_takes,
)
from .verdicts import Convert, Copy, Refuse, Simplify, Verdict
from .views import judge_view

Path = tuple[int, ...]  # The index of a field or an element, at each level below a parameter.


def plan_for(
    signature: Signature, index: int, path: Path, value: object, facts: Any
) -> Copy | Convert:
    given = describe(value, facts and ArrayFacts(*facts))
    if isinstance(given, Simplify):
        return given
    verdict = judge_parameter(given, signature, index, path)
    if isinstance(verdict, Refuse):
        raise refusal_error(verdict, signature, index, path)
    return verdict


def judge_parameter(given: Given, signature: Signature, index: int, path: Path = ()) -> Verdict:
    named = signature.parameters[index].type
    if not path or isinstance(named, Struct):
        verdict = judge(given, _follow(named, path)[0], is_field=bool(path))
        if not isinstance(verdict, Refuse):
            return verdict
    return judge(given, _follow(signature.full_type(index), path)[0], is_field=bool(path))


def judge(given: Given, wanted: Type, *, is_field: bool = False) -> Verdict:
    if isinstance(given, DeviceArray):
        return _judge_device_array(given, wanted)
    if isinstance(given, HostMemory):
        return _judge_host_memory(given, wanted, is_field)
    if isinstance(given, Number):
        return _judge_number(given, wanted)
    if isinstance(given, Items) and isinstance(wanted, Struct | Array):
        return judge_items(given, wanted)
    if isinstance(given.value, Masked):
        return Refuse("got a masked value", "Replace it, as with np.ma.filled(x, 0).")
    if isinstance(given.value, bytes) and isinstance(wanted, Array) and wanted.of.size == 1:
        return Simplify(lambda text: np.void(text.ljust(wanted.size, b"\0")))
    return _refuse_kind(type(given.value).__name__, wanted)


def _judge_device_array(given: DeviceArray, wanted: Type) -> Verdict:
    if isinstance(wanted, Pointer):
        return judge_array(given, wanted)
    if isinstance(wanted, View):
        return judge_view(given, wanted)
    if isinstance(wanted, Struct) and [type(f.type) for f in wanted.fields] in ([Pointer], [View]):
        return Simplify(lambda array: (array,))
    name = type(given.value).__name__
    if given.value is None or isinstance(wanted, Unread | Opaque):
        refusal = _refuse_kind(name, wanted)
    elif isinstance(wanted, Scalar):
        item = "x.item()" if hasattr(given.value, "item") else "x.get().item()"
        remedy = f"Check the order of the arguments. For an array's one value, pass {item}."
        if is_integer(wanted) and wanted.size == 8:
            remedy += " For its address, pass x.ptr, x.data_ptr() or int(allocation)."
        refusal = Refuse(f"is a number, and got a {name}", remedy)
    else:
        remedy = "Pass a dict, a tuple or a record, or declare it as a pointer."
        refusal = Refuse(f"goes by value, and got an address, of a {name}", remedy)
    # In PyCUDA's programs, such an integer may be a CUdeviceptr.
    holds_address = all(leaf.type.size == 8 and is_integer(leaf.type) for leaf in leaves(wanted))
    return refusal._replace(may_be_meant=holds_address)


def _judge_host_memory(given: HostMemory, wanted: Type, is_field: bool) -> Verdict:
    element, count = given.element, math.prod(given.shape or ())
    is_one_record = is_record(element) and count == 1
    is_void = given.shape is None and not is_one_record
    is_whole = element.size * count == wanted.size
    if is_whole and (is_void or (element.name == "uint8" and isinstance(wanted, Unread))):
        return Copy()
    if isinstance(wanted, Unread) or (
        isinstance(wanted, View) and not (is_one_record and is_whole)
    ):
        return _refuse_kind("a record" if is_one_record else "host memory", wanted)
    if is_void or is_one_record:
        return judge_record(given, wanted)
    if isinstance(wanted, Pointer):
        remedy = "Copy it with gpuarray.to_gpu(), or wrap it in In()."
        return Refuse("is a pointer, and got an array in host memory", remedy, is_integer(element))
    if given.shape == () or (count == 1 and isinstance(wanted, Scalar)):
        return Simplify(lambda array: array.flat[0])
    if isinstance(wanted, Scalar):
        return Refuse("got an array in host memory", "Pass a number.", element.name == "uint8")
    assert isinstance(wanted, Struct | Array | Opaque)
    if not is_field:
        return judge_host_array(given, wanted)
    # A field takes the array's items by value. That is a copy if they already have its types.
    shape = wanted.shape if isinstance(wanted, Array) else (len(list(leaves(wanted))),)
    # Here a uint8 is a number, though for a whole parameter it is a raw byte.
    may_copy = is_whole and given.shape == shape and element.name != "uint8"
    verdict = judge_host_array(given, wanted) if may_copy else None
    return verdict if isinstance(verdict, Copy) else Simplify(list)


def _judge_number(given: Number, wanted: Type) -> Verdict:
    if isinstance(wanted, Struct) and (verdict := judge_number_for_struct(given, wanted)):
        return verdict
    if is_of_ml_dtypes(given.value) and isinstance(wanted, Scalar):
        return Simplify(lambda number: number.item())
    if isinstance(wanted, Pointer):
        return judge_address(given)
    if isinstance(wanted, Scalar):
        return judge_number(given, wanted)
    return _refuse_kind(type(given.value).__name__, wanted)


def _refuse_kind(given: str, wanted: Type) -> Refuse:
    if isinstance(wanted, View):
        remedy = "Make one with gpuarray.to_gpu(), or wrap a NumPy array in In() or Out()."
        return Refuse(f"is {wanted}, which takes a device array, and got {given}", remedy, True)
    if isinstance(wanted, Opaque | Unread):
        remedy = (
            f"Pass {'a record or ' * isinstance(wanted, Opaque)}an np.void of {wanted.size} bytes."
        )
        return Refuse(f"cannot take {given}, since {wanted.reason}", remedy, may_be_meant=True)
    if isinstance(wanted, Struct | Array):
        return Refuse(f"is {wanted}, which takes {what_it_takes(wanted)}, and got {given}")
    if isinstance(wanted, Pointer):
        remedy = "Make one with gpuarray.to_gpu()."
        return Refuse(f"is a pointer, and got {given}, which is no device array", remedy)
    return Refuse(f"is {wanted}, and got {given}, which is no number", "Pass an int or a float.")


def _follow(type_: Type, path: Path) -> tuple[Type, str]:
    """The type at the end of `path`, and how C++ would write the way there."""
    written = ""
    for index in path:
        if isinstance(type_, Struct):
            name, _, type_ = type_.fields[index]
            written += f".{name}"
        elif isinstance(type_, Array):
            type_, written = type_.of, f"{written}[{index}]"
    return type_, written


def refusal_error(
    refusal: Refuse,
    signature: Signature,
    index: int,
    path: Path = (),
    error_class: type[ArgumentError] = ArgumentError,
) -> ArgumentError:
    written = _follow(signature.full_type(index), path)[1] if path else ""
    written += f".{refusal.field}" if refusal.field else ""
    place = f'its field "{written.removeprefix(".")}"' if written else "it"
    finding = refusal._replace(problem=f"{signature.subject(index)}: {place} {refusal.problem}")
    error = error_class(f"{finding.problem}. {refusal.remedy}".rstrip())
    error.refusal = finding
    return error


def reading_error(
    signature: Signature, index: int, path: Path, error_class: type[ArgumentError], problem: str
) -> ArgumentError:
    """For an array that the extension could not read, so that there is nothing to judge."""
    return refusal_error(Refuse(problem), signature, index, path, error_class)
