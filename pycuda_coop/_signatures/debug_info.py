"""The types that dwarf.py has read, in the terms of model.py."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from .built_in import BUILT_IN, COMPLEX_TYPEDEF
from .model import (
    Field,
    Kind,
    Opaque,
    Pointer,
    Scalar,
    Struct,
    Type,
    View,
    ViewForm,
    array_of,
    complex_of,
    pointer_to,
    scalar,
)
from .names import display_name, stable_symbol
from .views import FindOffsets, form_in_parts, make_view, parse_view, span_form

_ENCODINGS = {2: Kind.BOOLEAN, 4: Kind.FLOATING, 5: Kind.SIGNED, 6: Kind.SIGNED}
_ENCODINGS |= dict.fromkeys((7, 8, 16), Kind.UNSIGNED)
# The compiler's own members: a base class, and what virtual functions and bases need.
_BASE = "__b_"
_VIRTUAL = ("__vptr", "__v_", "__p_")
_LIBCUDACXX_VIEW = re.compile(r"(?:cuda::std::)?(?:md)?span<")
_COMPLEX = re.compile(r"(?:\w+::)*complex<(float|double)>")


class DebugParameter(NamedTuple):
    type: Type
    is_grid_constant: bool


class DebugInfo:
    def __init__(self, facts: dict[str, Any], find_offsets: FindOffsets) -> None:
        self._find_offsets = find_offsets
        self._described = facts.get("types", {})
        self._types: dict[str, Type] = {}
        self.kernels = {stable_symbol(s): found for s, found in facts.get("kernels", {}).items()}
        self.variable_files = {
            stable_symbol(s or ""): f for s, f in facts.get("variables", {}).items()
        }

    def type(self, number: str | None) -> Type:
        if number is None:
            return BUILT_IN["void"]
        if number not in self._types:
            self._types[number] = self._build(self._described[number])
        return self._types[number]

    def _is_const(self, number: str | None) -> bool:
        while number and self._described[number]["kind"] in ("typedef", "array"):
            number = self._described[number]["type"]
        return bool(number and self._described[number]["kind"] == "const")

    def _name(self, number: str | None) -> str:
        """It builds no type, since a struct may point to itself."""
        described = self._described[number] if number else {"kind": "base", "name": "void"}
        if described["kind"] == "pointer":
            inner = described["type"]
            return f"{'const ' * self._is_const(inner)}{self._name(inner)}*"
        if described["kind"] in ("typedef", "const", "array"):
            lengths = (f"[{length}]" for length in described.get("shape", ()))
            return self._name(described["type"]) + "".join(lengths)
        return _shown(described["name"])

    def _build(self, described: dict[str, Any]) -> Type:
        kind, name, size = described["kind"], _shown(described["name"]), described["size"] or 0
        inner = described["type"]
        if kind in ("typedef", "const"):
            named = self.type(inner)
            is_complex = COMPLEX_TYPEDEF.fullmatch(name) and isinstance(named, Struct)
            return replace(named, is_complex=True) if is_complex else named  # type: ignore[call-arg]
        if kind == "pointer":
            is_const = self._is_const(inner)
            shown = f"{'const ' * is_const}{self._name(inner)}*"
            return pointer_to(shown, lambda: self.type(inner), is_const)
        if kind == "array":
            element, shape = self.type(inner), tuple(each or 0 for each in described["shape"])
            return element if _is_opaque(element) else array_of(element, shape)
        if name in BUILT_IN and BUILT_IN[name].size == size:
            return BUILT_IN[name]
        if kind == "struct" and _LIBCUDACXX_VIEW.match(name) and _has_reserved_names(described):
            return self._view(name, size, described)
        if kind == "struct" and size:
            return self._struct(name, size, described["members"])
        if kind == "enum" and size in (1, 2, 4, 8):
            return scalar(name, Kind.EITHER_SIGN, size)
        if kind == "base" and size in (1, 2, 4, 8) and described["encoding"] in _ENCODINGS:
            return scalar(name, _ENCODINGS[described["encoding"]], size)
        reason = "it is a union" if kind == "union" else f"NumPy has nothing like {name}"
        return Opaque(name, size, 1, reason)

    def _view(self, name: str, size: int, described: dict[str, Any]) -> Type:
        form = _form_of(name, described)
        pointers = list(self._pointers_in(described))
        if form is None or len(pointers) != 1:
            reason = "only the default accessor and the left, right and stride layouts are known"
            return Opaque(name, size, 1, reason)
        return make_view(pointers[0], form, size, self._find_offsets)

    def _pointers_in(self, described: dict[str, Any]) -> Iterator[Pointer]:
        inner = [member[2] for member in described.get("members", ())] or [described["type"]]
        for number in filter(None, inner):
            if self._described[number]["kind"] != "pointer":
                yield from self._pointers_in(self._described[number])
            elif isinstance(pointer := self.type(number), Pointer):
                yield pointer

    def _struct(self, name: str, size: int, members: list[Any]) -> Type:
        fields: list[Field] = []
        for member, offset, number, bits in members:
            inner = self.type(number)
            if reason := _why_no_field(member, inner, bits):
                return Opaque(name, size, 1, reason)
            is_merged = isinstance(inner, Struct) and (not member or member.startswith(_BASE))
            parts = (
                inner.fields
                if isinstance(inner, Struct) and is_merged
                else (Field(member, 0, inner),)
            )
            fields += (part._replace(offset=offset + part.offset) for part in parts)
        if len({field.name for field in fields}) < len(fields):
            return Opaque(name, size, 1, "a field hides one of a base class")
        alignment = max((field.type.alignment for field in fields), default=1)
        if any(field.offset % field.type.alignment for field in fields) or size % alignment:
            alignment = 1  # It is packed.
        part = BUILT_IN[match[1]] if (match := _COMPLEX.fullmatch(name)) else None
        if isinstance(part, Scalar) and size == 2 * part.size:
            return complex_of(name, part, alignment)
        return Struct(name, size, alignment, tuple(fields))


def _is_opaque(type_: Type) -> bool:
    return isinstance(type_, Opaque) and not isinstance(type_, View)


def _has_reserved_names(described: dict[str, Any]) -> bool:
    """From CUDA 13 on, a name has no namespace, so this tells libcu++'s span from a user's."""
    return all((member[0] or "").startswith("__") for member in described["members"])


def _form_of(name: str, described: dict[str, Any]) -> ViewForm | None:
    if parsed := parse_view(name):
        return parsed[1]
    if name.startswith("span<"):
        return span_form(name.removesuffix(">").rpartition(",")[2].strip())
    # From CUDA 13 on, a name has typedefs for its arguments. That of a base class is still mangled.
    bases = (member[0].removeprefix(_BASE) for member in described["members"])
    return form_in_parts(" ".join(display_name(f"_Z{base}") for base in bases))


def _shown(name: str | None) -> str:
    """Before CUDA 13, the name of a struct is mangled."""
    return display_name(name) if name and name.startswith("_Z") else name or "?"


def _why_no_field(member: str | None, type_: Type, bits: int | None) -> str | None:
    if bits:
        return f'"{member}" is a bit field'
    if member and member.startswith(_VIRTUAL):
        return "it has virtual functions or bases"
    if isinstance(type_, Opaque) and _is_opaque(type_):
        place = f'its field "{member}"' if member else "an unnamed member"
        return f"{place} cannot be described: {type_.reason}"
    return None
