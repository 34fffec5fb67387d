"""What is known of one kernel's parameters."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

from .._errors import ArgumentError
from .built_in import COMPLEX_TYPEDEF, pointer_to_unread, type_named
from .debug_info import DebugParameter
from .declarations import parameter_name
from .model import (
    Kind,
    Opaque,
    Pointer,
    Scalar,
    Struct,
    Type,
    Unread,
    View,
    ViewForm,
    ViewOffsets,
    is_view,
    pointer_to,
    scalar,
)
from .names import signature_of
from .ptx import PtxParameter
from .views import view_named

_GRID = "pycuda_coop::Grid"
_ANY_GRID = re.compile(rf"(?:const )?{_GRID}(?: const)?[*&]*")
_GRID_IN_C = re.compile(r"(?:const )?struct _ZN11pycuda_coop4GridE [^*]*$")
# The condition of a while_ takes this instead: a workspace, with no barrier.
_STOP_ONLY = "pycuda_coop::detail::grid_arguments"
_CONST_OBJECT = re.compile(r"const [^*]*")


class Layouts(Protocol):
    def parameters(self, symbol: str, count: int) -> list[DebugParameter] | str:
        """Compiles again. A string says why they are not known."""

    def view_offsets(self, form: ViewForm) -> ViewOffsets | str: ...


@dataclass
class Parameter:
    name: str
    offset: int  # Among the parameters that a caller gives.
    type: Type  # As far as its name tells. Its size is always right.
    declaration: str
    ptx: PtxParameter
    is_named: bool


class Signature:
    def __init__(
        self,
        symbol: str,
        cpp_symbol: str,
        declarations: list[str],
        in_ptx: list[PtxParameter],
        layouts: Layouts,
    ) -> None:
        self._symbol, self._layouts = symbol, layouts
        self.name = signature_of(symbol).name
        types, count = signature_of(cpp_symbol).parameters or (), len(in_ptx)
        self.parameters: list[Parameter] = []
        for index, (type_name, declaration, ptx) in enumerate(
            zip(
                types if len(types) == count else [""] * count,
                declarations if len(declarations) == count else [""] * count,
                in_ptx,
                strict=True,
            )
        ):
            name = parameter_name(declaration)
            view = view_named(type_name, ptx.size, layouts.view_offsets)
            type_ = view or _first_guess(type_name, declaration, ptx)
            self.parameters.append(
                Parameter(name or f"arg{index}", 0, type_, declaration, ptx, name is not None)
            )
        self.only_checks_stop = bool(count) and self.parameters[0].type.name == _STOP_ONLY
        self.has_grid = self._has_grid_first() or self.only_checks_stop
        del self.parameters[: self.has_grid]  # The launcher supplies it.
        end = 0
        for parameter in self.parameters:
            parameter.offset = end + -end % parameter.ptx.alignment
            end = parameter.offset + parameter.ptx.size

    def _has_grid_first(self) -> bool:
        for index, parameter in enumerate(self.parameters):
            name = parameter.type.name
            if _ANY_GRID.fullmatch(name) and (index, name) != (0, _GRID):
                raise ArgumentError(
                    f"{self.subject(index)}: a Grid must be the kernel's first parameter, by value."
                )
        return bool(self.parameters) and self.parameters[0].type.name == _GRID

    def has_constant_grid(self) -> bool:
        """Compiles again."""
        found = self._layouts.parameters(self._symbol, 1 + len(self.parameters))
        return not isinstance(found, str) and found[0].is_grid_constant

    def full_type(self, index: int) -> Type:
        """Compiles again, unless the type's name has told all."""
        known = self.parameters[index].type
        pointer = known.pointer if isinstance(known, View) else known
        innermost = pointer.to if isinstance(pointer, Pointer) else known
        is_guess = isinstance(known, Scalar) and known.kind is Kind.UNKNOWN_SIGN
        if not is_guess and not isinstance(innermost, Unread):
            return known
        found = self._debug if isinstance(self._debug, str) else self._debug[index].type
        if isinstance(found, View) and found.size == known.size:
            return replace(known, pointer=found.pointer) if isinstance(known, View) else found
        if isinstance(found, Type) and found.size == known.size:
            return replace(found, name=known.name) if known.name else found
        if isinstance(found, Opaque):
            return replace(found, name=known.name, size=known.size)
        reason = found if isinstance(found, str) else "it has another size under -G"
        if isinstance(pointer, Pointer):
            unread = pointer_to(
                pointer.name, lambda: Unread(innermost.name, 0, 1, reason), pointer.is_const
            )
            return replace(known, pointer=unread) if isinstance(known, View) else unread
        return known if is_guess else Unread(known.name, known.size, known.alignment, reason)

    @cached_property
    def _debug(self) -> list[DebugParameter] | str:
        found = self._layouts.parameters(self._symbol, self.has_grid + len(self.parameters))
        return found if isinstance(found, str) else found[self.has_grid :]

    def subject(self, index: int) -> str:
        """As in: parameter 1 of "scale" (float* x)."""
        parameter = self.parameters[index]
        name = self._type_name(index) if parameter.type.name else ""
        shown = f"{name} {parameter.name if parameter.is_named else ''}".strip()
        return f'parameter {index} of "{self.name}"' + (f" ({shown})" if shown else "")

    def _type_name(self, index: int) -> str:
        named = self.parameters[index].type
        is_telling = named.name and not (isinstance(named, Unread) and is_view(named))
        return named.name if is_telling else self.full_type(index).name

    def shown_type(self, index: int) -> str:
        parameter = self.parameters[index]
        name = self._type_name(index)
        if isinstance(parameter.type, Pointer) and "__restrict__" in parameter.declaration:
            name += " __restrict__"
        if isinstance(parameter.type, Scalar | Pointer):
            # PTX passes only these as arrays, and the 16-bit floats, which are structs.
            is_grid_constant = parameter.ptx.is_array and parameter.ptx.size != 2
        else:
            is_grid_constant = (
                _CONST_OBJECT.fullmatch(parameter.declaration) is not None
                and not isinstance(self._debug, str)
                and self._debug[index].is_grid_constant
            )
        return f"const __grid_constant__ {name}" if is_grid_constant else name

    def __str__(self) -> str:
        shown = (
            self.shown_type(index) + (f" {parameter.name}" if parameter.is_named else "")
            for index, parameter in enumerate(self.parameters)
        )
        return f"{self.name}({', '.join(shown)})"


def _first_guess(name: str, declaration: str, ptx: PtxParameter) -> Type:
    if not name and _GRID_IN_C.match(declaration):  # The demangler could not read the symbol.
        name = _GRID
    type_ = type_named(name)
    if isinstance(type_, Unread) or type_.size != ptx.size:
        # An enumeration, or a type that depends on a template's arguments.
        if ptx.size == 8 and "*" in declaration:
            return pointer_to_unread(name, False)
        if ptx.letter == "f" and ptx.size > 1:
            return scalar(name, Kind.FLOATING, ptx.size)
        if ptx.letter in "us":  # Plain bits may be a float.
            return scalar(name, Kind.UNKNOWN_SIGN, ptx.size)
        return Unread(name, ptx.size, ptx.alignment)
    if isinstance(type_, Struct) and COMPLEX_TYPEDEF.search(declaration):
        return replace(type_, is_complex=type_.name in ("float2", "double2"))
    return type_
