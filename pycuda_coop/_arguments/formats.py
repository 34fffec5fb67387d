"""Compares the format of prepare() with a kernel's signature."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

from .._format import FormatItem, parse_format
from .._signatures.c_types import FLOATS, INTEGERS, SCALARS, CType, Kind
from .._signatures.signatures import Signature

_Items = dict[tuple[int, int], FormatItem]  # By their offset in a parameter, and their size.

_FLOAT_CODES = {2: "e", 4: "f", 8: "d"}
_INTEGER_CODES = {1: "b", 2: "h", 4: "i", 8: "q"}
_COMPLEX_CODES = {8: "F", 16: "D"}


class Misreading(NamedTuple):
    parameter: int
    code: str
    better_code: str
    field: str | None  # As in: float at byte 4.


def check_format(signature: Signature, format: str | bytes) -> None:
    for index, code, wanted, field in misreadings(signature, format):
        what, it = (f"its {field}", "that") if field else ("it", "it")
        signature.warn(
            index,
            f'the format "{code}" gives {what} bits that mean another value. Prepare {it} with '
            f'"{wanted}".',
        )


def misreadings(signature: Signature, format: str | bytes) -> Iterator[Misreading]:
    for index, items in _items_of_parameters(signature, parse_format(format)):
        type_, size = signature.parameters[index].type, signature.parameters[index].ptx.size
        if (item := items.get((0, size))) and (wanted := _better_code(type_, item)):
            yield Misreading(index, item.code, wanted, None)
        elif type_.kind not in SCALARS and len(items) > 1:
            for offset, field in signature.full_type(index).scalars():
                item = items.get((offset, field.size))
                if item and (wanted := _better_code(field, item)):
                    yield Misreading(index, item.code, wanted, f"{field} at byte {offset}")


def _items_of_parameters(
    signature: Signature, items: tuple[FormatItem, ...]
) -> Iterator[tuple[int, _Items]]:
    parameters = signature.parameters
    if len(items) == len(parameters) and all(
        parameter.type.kind in SCALARS or item.size == parameter.ptx.size or item.code in "sFD"
        for parameter, item in zip(parameters, items, strict=True)
    ):
        for index, item in enumerate(items):
            yield index, {(0, parameters[index].ptx.size): item}
        return
    # Several values fill one parameter, or the reverse: they go by their offsets.
    offsets, end = [item.offset for item in items], 0
    for index, parameter in enumerate(parameters):
        start = end + -end % parameter.ptx.alignment
        end = start + parameter.ptx.size
        inside = items[bisect_left(offsets, start) : bisect_left(offsets, end)]
        yield index, {(item.offset - start, item.size): item for item in inside}


def _better_code(type_: CType, item: FormatItem) -> str | None:
    if item.code in "spc":
        return None
    if type_.kind in FLOATS:
        # Programs for PyCUDA alone pass a 16-bit float as its bits.
        own = "H" if type_.kind is Kind.BFLOAT16 else _FLOAT_CODES[type_.size]
        return None if item.code in (own, *"hH" * (type_.size == 2)) else own
    if type_.kind is Kind.POINTER:
        return None if item.code in "PlLqQnN" else "P"
    if type_.kind in INTEGERS and item.code in "efdFD":
        code = _INTEGER_CODES[type_.size]
        return code.upper() if type_.kind is Kind.UNSIGNED else code
    if type_.is_complex and item.code in "efdFD" and item.code != _COMPLEX_CODES[type_.size]:
        return _COMPLEX_CODES[type_.size]
    return None
