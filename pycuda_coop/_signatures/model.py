"""The one description of a type: of a parameter, and of the memory that is given for it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple


class Kind(Enum):
    SIGNED = auto()
    UNSIGNED = auto()
    EITHER_SIGN = auto()  # An enumeration, whose sign nvcc does not tell. It takes both ranges.
    UNKNOWN_SIGN = auto()  # Only the PTX has been read, so it takes what both ranges hold.
    BOOLEAN = auto()
    FLOATING = auto()
    BFLOAT16 = auto()
    # Only given memory has these.
    BYTES = auto()  # They may stand for anything.
    FOREIGN = auto()  # C++ has nothing like it, as for swapped bytes or a Python object.


INTEGERS = (Kind.SIGNED, Kind.UNSIGNED, Kind.EITHER_SIGN, Kind.UNKNOWN_SIGN, Kind.BOOLEAN)
FLOATS = (Kind.FLOATING, Kind.BFLOAT16)


@dataclass(eq=False)
class Type:
    name: str
    size: int
    alignment: int  # At least.

    def __str__(self) -> str:
        return self.name


@dataclass(eq=False)
class Scalar(Type):
    kind: Kind


@dataclass(eq=False)
class Pointer(Type):
    # A function, since a struct may point to itself, or to one that holds it.
    find_pointee: Callable[[], Type] = field(repr=False)
    is_const: bool

    @cached_property
    def to(self) -> Type:
        return self.find_pointee()


class Field(NamedTuple):
    name: str
    offset: int
    type: Type


@dataclass(eq=False)
class Struct(Type):
    fields: tuple[Field, ...]
    is_complex: bool = False  # Its two scalars are a real and an imaginary part.

    @property
    def names(self) -> list[str]:
        return [each.name for each in self.fields]


@dataclass(eq=False)
class Array(Type):
    of: Type
    count: int

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.count, *self.of.shape) if isinstance(self.of, Array) else (self.count,)

    @property
    def element(self) -> Type:
        return self.of.element if isinstance(self.of, Array) else self.of


@dataclass(eq=False)
class Opaque(Type):
    """The compiler has described it, and it has no fields that values could be given for."""

    reason: str


class ViewLayout(Enum):
    """The values are the members of ViewLayout in src/cpp/arguments/store_view.hpp."""

    SPAN = "span"
    STRIDE = "stride"
    LEFT = "left"
    RIGHT = "right"


class ViewForm(NamedTuple):
    """The type of a span or an mdspan, without its element."""

    layout: ViewLayout
    index_name: str
    extents: tuple[int | None, ...]  # None for a dynamic one.


class ViewOffsets(NamedTuple):
    """Where a view keeps its parts, in bytes."""

    size: int
    pointer: int
    extents: tuple[int, ...]  # Of the dynamic ones.
    strides: tuple[int, ...]


@dataclass(eq=False)
class View(Opaque):
    """A span or an mdspan of libcu++. It takes a device array, and is opaque to all else."""

    pointer: Pointer
    form: ViewForm
    index: Scalar
    # It compiles on first use. A string says why they are not known.
    find_offsets: Callable[[], ViewOffsets | str] = field(repr=False)


@dataclass(eq=False)
class Unread(Type):
    """Only its name is known: no second compile has been made, or that has failed."""

    reason: str = ""


def is_view(type_: Type) -> bool:
    """In a template, a view's name may not tell its extents, so it stays unread at first."""
    if isinstance(type_, Unread):
        return type_.name.partition("<")[0].endswith(("::span", "::mdspan"))
    return isinstance(type_, View)


def is_record(type_: Type) -> bool:
    return isinstance(type_, Struct) and not type_.is_complex


def scalar(name: str, kind: Kind, size: int) -> Scalar:
    return Scalar(name, size, size, kind)


def pointer_to(name: str, find_pointee: Callable[[], Type], is_const: bool) -> Pointer:
    return Pointer(name, 8, 8, find_pointee, is_const)


def array_of(element: Type, shape: tuple[int, ...]) -> Type:
    if not shape:
        return element
    inner = array_of(element, shape[1:])
    name = element.name + "".join(f"[{length}]" for length in shape)
    return Array(name, shape[0] * inner.size, inner.alignment, inner, shape[0])


def row_of(name: str, element: Scalar, names: tuple[str, ...], alignment: int) -> Struct:
    fields = tuple(Field(each, i * element.size, element) for i, each in enumerate(names))
    return Struct(name, len(fields) * element.size, alignment, fields)


def complex_of(name: str, part: Scalar, alignment: int) -> Struct:
    pair = row_of(name, part, ("real", "imag"), alignment)
    pair.is_complex = True
    return pair
