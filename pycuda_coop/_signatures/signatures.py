"""What is known of one kernel's parameters."""

from __future__ import annotations

import inspect
import keyword
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

from .._errors import ArgumentError, ArgumentWarning, warn_at_caller
from .c_types import (
    COMPLEX_TYPEDEF,
    INTEGERS,
    SCALARS,
    CType,
    Kind,
    as_complex,
    pointer_to,
    scalar,
    type_named,
)
from .debug_info import DebugParameter
from .declarations import parameter_name
from .names import signature_of
from .ptx import PtxParameter

_GRID = "pycuda_coop::Grid"
_ANY_GRID = re.compile(rf"(?:const )?{_GRID}(?: const)?[*&]*")
# The condition of a while_ takes this instead: a workspace, with no barrier.
_STOP_ONLY = "pycuda_coop::detail::grid_arguments"
_CONST_OBJECT = re.compile(r"const [^*]*")


class Layouts(Protocol):
    def parameters(self, symbol: str, count: int) -> list[DebugParameter] | str:
        """Compiles again. A string says why they are not known."""


@dataclass
class Parameter:
    name: str
    type: CType  # As far as its name tells.
    declaration: str
    ptx: PtxParameter
    is_named: bool


class Signature:
    # `python -m pycuda_coop check` sets these.
    on_warning: Callable[[str], None] | None = None
    issues_warnings = True

    def __init__(
        self,
        symbol: str,
        cpp_symbol: str,
        declarations: list[str],
        in_ptx: list[PtxParameter],
        layouts: Layouts,
    ) -> None:
        self._symbol, self._layouts = symbol, layouts
        self._has_c_linkage = "_Z" not in symbol
        self._warned: set[object] = set()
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
            type_ = _first_guess(type_name, declaration, ptx)
            self.parameters.append(
                Parameter(name or f"arg{index}", type_, declaration, ptx, name is not None)
            )
        self.only_checks_stop = bool(count) and self.parameters[0].type.name == _STOP_ONLY
        self.has_grid = self._has_grid_first() or self.only_checks_stop
        del self.parameters[: self.has_grid]  # The launcher supplies it.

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

    def native_types(self) -> list[tuple[str, int, int, bool, bool]]:
        """The fields of ParameterType in kernel.hpp."""
        rows = []
        for parameter in self.parameters:
            type_, ptx = self.scalar_type(parameter.type), parameter.ptx
            category = type_.kind.value if type_.kind in SCALARS else "compound"
            # Before these two types were known, an integer of their size was their bits.
            takes_bits = type_.kind is Kind.BFLOAT16 or (self._has_c_linkage and ptx.size == 2)
            is_pair = type_.is_complex or type_.name in ("float2", "double2")
            rows.append((category, ptx.size, ptx.alignment, takes_bits, is_pair))
        return rows

    def scalar_type(self, type_: CType) -> CType:
        """The integers of an extern "C" kernel take both the signed and the unsigned range."""
        loose = self._has_c_linkage and type_.kind in INTEGERS
        return replace(type_, kind=Kind.INTEGER) if loose else type_

    def full_type(self, index: int) -> CType:
        """Compiles again, unless the type's name has told all."""
        known = self.parameters[index].type
        innermost = known.element if known.kind is Kind.POINTER and known.element else known
        if innermost.kind is not Kind.UNRESOLVED:
            return known
        if isinstance(self._debug, str):
            opaque = CType(innermost.name, Kind.OPAQUE, reason=self._debug)
            return opaque if innermost is known else replace(known, element=opaque)
        found = self._debug[index].type
        if found.kind is not Kind.OPAQUE and found.size != self.parameters[index].ptx.size:
            return CType(known.name, Kind.OPAQUE, reason="it has another size under -G")
        return replace(found, name=known.name) if known.name else found

    @cached_property
    def _debug(self) -> list[DebugParameter] | str:
        found = self._layouts.parameters(self._symbol, self.has_grid + len(self.parameters))
        return found if isinstance(found, str) else found[self.has_grid :]

    def subject(self, index: int) -> str:
        """As in: parameter 1 of "scale" (float* x)."""
        parameter = self.parameters[index]
        shown = f"{parameter.type} {parameter.name if parameter.is_named else ''}".strip()
        return f'parameter {index} of "{self.name}"' + (f" ({shown})" if shown else "")

    def warn(self, index: int, problem: str) -> None:
        """Once for each parameter and problem, unless warnings are errors."""
        if (index, problem) in self._warned:
            return
        message = f"{self.subject(index)}: {problem}"
        if self.on_warning:
            self.on_warning(message)
        if self.issues_warnings:
            warn_at_caller(message, ArgumentWarning)
        self._warned.add((index, problem))

    def _shown_type(self, index: int) -> str:
        parameter = self.parameters[index]
        name = parameter.type.name or self.full_type(index).name
        if parameter.type.kind is Kind.POINTER and "__restrict__" in parameter.declaration:
            name += " __restrict__"
        if parameter.type.kind in SCALARS:
            # PTX passes only these as arrays, and the 16-bit floats, which are structs.
            is_grid_constant = parameter.ptx.is_array and parameter.ptx.size != 2
        else:
            is_grid_constant = (
                _CONST_OBJECT.fullmatch(parameter.declaration) is not None
                and not isinstance(self._debug, str)
                and self._debug[index].is_grid_constant
            )
        return f"const __grid_constant__ {name}" if is_grid_constant else name

    def for_inspect(self) -> inspect.Signature:
        shown: dict[str, inspect.Parameter] = {}
        for index, parameter in enumerate(self.parameters):
            name = parameter.name if parameter.name.isidentifier() else f"arg{index}"
            while name in shown or name == "kwargs" or keyword.iskeyword(name):
                name += "_"
            kind = inspect.Parameter.POSITIONAL_ONLY
            shown[name] = inspect.Parameter(name, kind, annotation=self._shown_type(index))
        rest = inspect.Parameter("kwargs", inspect.Parameter.VAR_KEYWORD)
        return inspect.Signature([*shown.values(), rest])

    def __str__(self) -> str:
        shown = (
            self._shown_type(index) + (f" {parameter.name}" if parameter.is_named else "")
            for index, parameter in enumerate(self.parameters)
        )
        return f"{self.name}({', '.join(shown)})"


def _first_guess(name: str, declaration: str, ptx: PtxParameter) -> CType:
    type_ = type_named(name)
    if type_.kind is Kind.UNRESOLVED or type_.size != ptx.size:
        # An enumeration, or a type that depends on a template's arguments.
        if ptx.size == 8 and "*" in declaration:
            return replace(pointer_to(CType(name, Kind.UNRESOLVED), False), name=name)
        if ptx.letter == "f" and ptx.size > 1:
            return scalar(name, Kind.FLOATING, ptx.size)
        if ptx.letter in "us":  # Plain bits may be a float.
            return scalar(name, Kind.INTEGER, ptx.size)
        return CType(name, Kind.UNRESOLVED)
    is_complex = type_.name in ("float2", "double2") and COMPLEX_TYPEDEF.search(declaration)
    return as_complex(type_) if is_complex else type_
