"""C++ types, as far as a launch needs to know them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any, NamedTuple

import numpy as np


class Kind(Enum):
    """The values are the members of Category in kernel.hpp."""

    SIGNED = "signed_integer"
    UNSIGNED = "unsigned_integer"
    INTEGER = "integer"  # It takes both the signed and the unsigned range.
    BOOLEAN = "boolean"
    FLOATING = "floating"
    BFLOAT16 = "bfloat16"
    POINTER = "pointer"
    # The extension does not tell these apart.
    STRUCT = "struct"
    ARRAY = "array"
    OPAQUE = "opaque"  # It cannot be described, and `reason` says why.
    UNRESOLVED = "unresolved"  # Only its name is known so far.


INTEGERS = (Kind.SIGNED, Kind.UNSIGNED, Kind.INTEGER, Kind.BOOLEAN)
FLOATS = (Kind.FLOATING, Kind.BFLOAT16)
SCALARS = (*INTEGERS, *FLOATS, Kind.POINTER)


class Field(NamedTuple):
    name: str
    offset: int
    type: CType


@dataclass(eq=False)
class CType:
    name: str
    kind: Kind
    size: int = 0
    alignment: int = 1  # At least.
    fields: tuple[Field, ...] = ()
    element: CType | None = None  # Of an array, or what a pointer points to.
    count: int = 0
    points_to_const: bool = False
    is_complex: bool = False  # Its two scalars are a real and an imaginary part.
    reason: str = ""

    def __str__(self) -> str:
        return self.name

    def parts(self) -> Iterator[Field]:
        """A struct's fields, or an array's elements."""
        yield from self.fields
        if self.kind is Kind.ARRAY and self.element:
            for index in range(self.count):
                yield Field(f"[{index}]", index * self.element.size, self.element)

    def scalars(self, start: int = 0) -> Iterator[tuple[int, CType]]:
        if self.kind in SCALARS:
            yield start, self
        for part in self.parts():
            yield from part.type.scalars(start + part.offset)

    def dtype(self) -> np.dtype[Any]:
        if self.is_complex:
            return np.dtype(f"c{self.size}")
        if self.kind is Kind.ARRAY and self.element:
            inner = self.element.dtype()
            return np.dtype((inner.base, (self.count, *inner.shape)))
        if self.kind is Kind.BFLOAT16:
            return _bfloat16_dtype()
        if self.kind in SCALARS:
            return np.dtype(f"{_DTYPE_KINDS.get(self.kind, 'u')}{self.size}")
        layout: Any = {
            "names": [field.name for field in self.fields],
            "formats": [field.type.dtype() for field in self.fields],
            "offsets": [field.offset for field in self.fields],
            "itemsize": self.size,
        }
        return np.dtype(layout)  # type: ignore[no-any-return]


_DTYPE_KINDS = {Kind.SIGNED: "i", Kind.INTEGER: "i", Kind.BOOLEAN: "b", Kind.FLOATING: "f"}


def _bfloat16_dtype() -> np.dtype[Any]:
    try:
        from ml_dtypes import bfloat16
    except ImportError:
        return np.dtype("V2")  # As uint16, it would take 1.5 and store the bits 0x0001.
    return np.dtype(bfloat16)  # type: ignore[no-any-return]


def scalar(name: str, kind: Kind, size: int) -> CType:
    return CType(name, kind, size, size)


def pointer_to(pointee: CType, is_const: bool) -> CType:
    name = f"{'const ' * is_const}{pointee.name}*"
    return CType(name, Kind.POINTER, 8, 8, element=pointee, points_to_const=is_const)


def _row(name: str, element: CType, fields: Any, alignment: int) -> CType:
    members = tuple(Field(f, i * element.size, element) for i, f in enumerate(fields))
    return CType(name, Kind.STRUCT, len(members) * element.size, alignment, members)


def _built_in_types() -> dict[str, CType]:
    sizes = {"short": 2, "int": 4, "long": 8, "long long": 8}
    scalars = [
        *(scalar(name, Kind.SIGNED, size) for name, size in {"signed char": 1, **sizes}.items()),
        *(scalar(f"unsigned {n}", Kind.UNSIGNED, s) for n, s in {"char": 1, **sizes}.items()),
        *(scalar(n, Kind.FLOATING, s) for n, s in {"__half": 2, "float": 4, "double": 8}.items()),
        scalar("char", Kind.INTEGER, 1),
        scalar("bool", Kind.BOOLEAN, 1),
        scalar("__nv_bfloat16", Kind.BFLOAT16, 2),
        CType("void", Kind.OPAQUE, reason="it has no size"),
    ]
    known = {each.name: each for each in scalars}
    elements = {
        "char": "signed char",
        "longlong": "long long",
        "float": "float",
        "double": "double",
    }
    elements |= {name: name for name in ("short", "int", "long")}
    elements |= {f"u{n.replace(' ', '')}": f"unsigned {n}" for n in ("char", *sizes)}
    for prefix, element in ((prefix, known[name]) for prefix, name in elements.items()):
        for count in range(1, 5):
            alignment = min(16, element.size * (1 if count == 3 else count))
            for suffix in ("", "_16a", "_32a") if count * element.size == 32 else ("",):
                name = f"{prefix}{count}{suffix}"
                known[name] = _row(name, element, "xyzw"[:count], alignment)
    known["dim3"] = _row("dim3", known["unsigned int"], "xyz", 4)
    for name in ("__half", "__nv_bfloat16"):
        known[f"{name}2"] = _row(f"{name}2", known[name], "xy", 4)
    for scope, factor in (("pycuda", 1), ("std", 1), ("thrust", 2), ("cuda::std", 2)):
        for part in (known["float"], known["double"]):
            name = f"{scope}::complex<{part}>"
            known[name] = as_complex(_row(name, part, ("real", "imag"), factor * part.size))
    return known


def as_complex(pair: CType) -> CType:
    return replace(pair, is_complex=True)


BUILT_IN = _built_in_types()
# These are float2 and double2, so only a declaration shows what is meant.
COMPLEX_TYPEDEF = re.compile(r"\bcu(?:Float|Double)?Complex\b")
_QUALIFIED = re.compile(r"(.*?)((?: const| volatile| restrict)*)", re.DOTALL)


def type_named(name: str, depth: int = 8) -> CType:
    """`name` is spelled as the demangler spells it, as in "float const*"."""
    match = _QUALIFIED.fullmatch(name[-2000:])
    bare = match[1] if match else name
    if bare in BUILT_IN:
        return BUILT_IN[bare]
    if bare.endswith("*") and depth:
        inner = _QUALIFIED.fullmatch(bare[:-1])
        pointee = type_named(bare[:-1], depth - 1)
        pointer = pointer_to(pointee, inner is not None and " const" in inner[2])
        return replace(pointer, name=bare) if pointee.kind is Kind.POINTER else pointer
    if "(*)" in bare and not bare.endswith(">"):  # To an array or a function.
        return replace(pointer_to(CType(bare, Kind.UNRESOLVED), " const (*)" in bare), name=bare)
    return CType(bare, Kind.UNRESOLVED)
