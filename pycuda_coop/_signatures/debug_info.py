"""The types that dwarf.py has read, as those of c_types.py."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from .c_types import BUILT_IN, COMPLEX_TYPEDEF, CType, Field, Kind, as_complex, pointer_to, scalar
from .names import display_name, stable_symbol

_ENCODINGS = {2: Kind.BOOLEAN, 4: Kind.FLOATING, 5: Kind.SIGNED, 6: Kind.SIGNED}
_ENCODINGS |= dict.fromkeys((7, 8, 16), Kind.UNSIGNED)
# The compiler's own members: a base class, and what virtual functions and bases need.
_BASE = "__b_"
_VIRTUAL = ("__vptr", "__v_", "__p_")
_COMPLEX = re.compile(r"(?:\w+::)*complex<(float|double)>")


class DebugInfo:
    def __init__(self, facts: dict[str, Any]) -> None:
        self._described = facts.get("types", {})
        self._types: dict[str, CType] = {}
        self.kernels = {stable_symbol(s): found for s, found in facts.get("kernels", {}).items()}
        self.variable_files = {
            stable_symbol(s or ""): f for s, f in facts.get("variables", {}).items()
        }

    def type(self, number: str | None) -> CType:
        if number is None:
            return BUILT_IN["void"]
        if number not in self._types:
            # Until it is built: a struct may point to itself.
            name = self._described[number]["name"] or "?"
            self._types[number] = CType(name, Kind.OPAQUE, reason="it is not complete")
            self._types[number] = self._build(self._described[number])
        return self._types[number]

    def _is_const(self, number: str | None) -> bool:
        while number and self._described[number]["kind"] in ("typedef", "array"):
            number = self._described[number]["type"]
        return bool(number and self._described[number]["kind"] == "const")

    def _build(self, described: dict[str, Any]) -> CType:
        kind, name, size = described["kind"], described["name"] or "?", described["size"] or 0
        name = display_name(name) if name.startswith("_Z") else name  # As before CUDA 13.
        if kind in ("typedef", "const"):
            inner = self.type(described["type"])
            is_complex = COMPLEX_TYPEDEF.fullmatch(name) and len(inner.fields) == 2
            return as_complex(inner) if is_complex else inner
        if kind == "pointer":
            return pointer_to(self.type(described["type"]), self._is_const(described["type"]))
        if kind == "array":
            return _array(self.type(described["type"]), described["shape"])
        if name in BUILT_IN and BUILT_IN[name].size == size:
            return BUILT_IN[name]
        if kind == "struct" and size:
            return self._struct(name, size, described["members"])
        if kind == "enum" and size in (1, 2, 4, 8):
            return scalar(name, Kind.INTEGER, size)
        if kind == "base" and size in (1, 2, 4, 8) and described["encoding"] in _ENCODINGS:
            return scalar(name, _ENCODINGS[described["encoding"]], size)
        reason = "it is a union" if kind == "union" else f"NumPy has nothing like {name}"
        return CType(name, Kind.OPAQUE, size, reason=reason)

    def _struct(self, name: str, size: int, members: list[Any]) -> CType:
        fields: list[Field] = []
        for member, offset, number, bits in members:
            inner = self.type(number)
            if bits:
                reason = f'"{member}" is a bit field'
            elif member and member.startswith(_VIRTUAL):
                reason = "it has virtual functions or bases"
            elif inner.kind is Kind.OPAQUE:
                place = f'its field "{member}"' if member else "an unnamed member"
                reason = f"{place} cannot be described: {inner.reason}"
            else:
                is_merged = not member or member.startswith(_BASE)
                parts = inner.fields if is_merged else (Field(member, 0, inner),)
                fields += (part._replace(offset=offset + part.offset) for part in parts)
                continue
            return CType(name, Kind.OPAQUE, size, reason=reason)
        if len({field.name for field in fields}) < len(fields):
            return CType(name, Kind.OPAQUE, size, reason="a field hides one of a base class")
        alignment = max((field.type.alignment for field in fields), default=1)
        if any(field.offset % field.type.alignment for field in fields) or size % alignment:
            alignment = 1  # It is packed.
        struct = CType(name, Kind.STRUCT, size, alignment, tuple(fields))
        is_pair = (
            [part.size for _, part in struct.scalars()] == [size // 2] * 2
            if _COMPLEX.fullmatch(name)
            else False
        )
        return as_complex(struct) if is_pair else struct


def _array(element: CType, shape: list[int | None]) -> CType:
    if element.kind is Kind.OPAQUE:
        return element
    name = element.name
    for axis in reversed(range(len(shape))):
        count = shape[axis] or 0
        element = CType(
            name + "".join(f"[{length}]" for length in shape[axis:]),
            Kind.ARRAY,
            count * element.size,
            element.alignment,
            element=element,
            count=count,
        )
    return element


class DebugParameter(NamedTuple):
    type: CType
    is_grid_constant: bool
