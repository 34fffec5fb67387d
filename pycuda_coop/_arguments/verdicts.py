"""What judge() answers. The extension keeps a Copy or a plan for later values of the same kind.

A plan's bounds say which of those values it suits. For any other value, the judge is asked again.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple


class Copy(NamedTuple):
    """The value's bytes are right as they are."""

    # Byte offsets, and the bits that must be clear there, such as the sign bit of a signed value
    # that is given for an unsigned field.
    clear_bits: tuple[tuple[int, int], ...] = ()


class StoreInteger(NamedTuple):
    low: int
    high: int


class StoreFloats(NamedTuple):
    """A real number, or the two parts of a complex one."""

    parts: int
    is_bfloat16: bool
    limit: float  # The smallest magnitude that would round to infinity.


class StoreAddress(NamedTuple):
    alignment: int
    may_write: bool
    shape: tuple[int, ...] | None = None  # If the verdict depends on the array's shape, that shape.


class StoreView(NamedTuple):
    alignment: int
    may_write: bool
    layout: str
    element_size: int
    index_size: int
    largest_index: int
    pointer_offset: int
    # For each axis, where it has one: its static extent, and the offsets of its extent and stride.
    axes: tuple[tuple[int | None, int | None, int | None], ...]


class StoreParts(NamedTuple):
    """Each item of a tuple, a list or a dict is judged in its turn."""

    parts: tuple[tuple[str, int, int, str], ...]  # Name, offset, size and role_of() of each field.
    repeats: int = 1  # An array has one part.


class Simplify(NamedTuple):
    """The function's result is judged in the value's place."""

    function: Callable[[Any], object]


class Refuse(NamedTuple):
    problem: str  # It follows the parameter or the field, as in "is missing".
    remedy: str = ""
    # The bytes may be just what a program for PyCUDA alone means to send, so `check` says nothing.
    may_be_meant: bool = False
    field: str | None = None  # If the problem is that of one of the struct's fields.


# Convert is any of these. src/cpp/arguments/plan.hpp knows them by name.
Convert = StoreInteger | StoreFloats | StoreAddress | StoreView | StoreParts | Simplify
Verdict = Copy | Convert | Refuse
