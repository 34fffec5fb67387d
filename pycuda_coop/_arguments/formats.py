"""Compares the format of prepare() with a kernel's signature."""

from __future__ import annotations

import numpy as np

from .._errors import ArgumentError
from .._format import FormatItem, parse_format
from .._signatures.model import Kind, Pointer, Scalar, Struct, Type, View
from .._signatures.signatures import Signature
from .dtypes import from_format, to_numpy
from .given import Given, HostMemory, Number
from .judge import judge_parameter, refusal_error
from .verdicts import Copy, Refuse, StoreInteger, Verdict

_NEEDS_DIRECT_CALL = Refuse("is a view, which no format describes", "Views need a direct call.")


def check_format(signature: Signature, format: str | bytes) -> None:
    items, count = parse_format(format), len(signature.parameters)
    if len(items) != count:
        for index, parameter in enumerate(signature.parameters):
            if isinstance(parameter.type, View):
                raise refusal_error(_NEEDS_DIRECT_CALL, signature, index)
        raise ArgumentError(
            f'"{signature.name}" takes {count} arguments, and the format {format!r} has '
            f'{len(items)}. Give one code for each parameter, such as "8s" for a float2.'
        )
    for index, item in enumerate(items):
        verdict = judge_parameter(sample_of(item), signature, index)
        if not keeps_value(item, verdict, signature.parameters[index].type):
            raise refusal_error(misreading(item, signature.full_type(index)), signature, index)


def sample_of(item: FormatItem) -> Given:
    """A value of the item's type. It is zero, since each call checks its own integers' ranges."""
    type_ = from_format(item)
    if isinstance(type_, Scalar) and type_.kind is Kind.BYTES:
        return HostMemory(type_, None, bytes(item.size))
    return Number(type_, np.zeros((), type_.name)[()], has_bytes=True)


def keeps_value(item: FormatItem, verdict: Verdict, wanted: Type) -> bool:
    """Whether the format's bytes suit the parameter. Only an integer can still be resized."""
    if isinstance(verdict, StoreInteger):
        return item.size == wanted.size or not isinstance(wanted, Pointer)
    return isinstance(verdict, Copy)


def misreading(item: FormatItem, wanted: Type) -> Refuse:
    if isinstance(wanted, View):
        return _NEEDS_DIRECT_CALL
    problem = f'would get bits that mean another value from the format "{item.code}"'
    return Refuse(problem, f'Prepare it with "{code_for(wanted)}".')


def code_for(wanted: Type) -> str:
    if isinstance(wanted, Pointer):
        return "P"
    is_number = isinstance(wanted, Scalar) and wanted.kind is not Kind.BFLOAT16
    if is_number or (isinstance(wanted, Struct) and wanted.is_complex):
        return to_numpy(wanted).char
    return f"{wanted.size}s"
