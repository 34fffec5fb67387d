"""Compares what a kernel of PyCUDA's SourceModule gets with what its signature asks for."""

from __future__ import annotations

from typing import Any

import numpy as np

from ... import _native
from ..._arguments.array_checks import is_misread
from ..._arguments.formats import check_format, misreadings
from ..._errors import ArgumentError
from ..._signatures.c_types import INTEGERS, SCALARS, Kind
from ..._signatures.signatures import Signature
from .findings import Findings


class ArgumentChecks:
    """Each argument is packed a second time, for a Function that is never launched."""

    def __init__(self, typed: Any, signature: Signature, findings: Findings) -> None:
        self._typed, self._signature, self._findings = typed, signature, findings
        self._formats: set[object] = set()

    def check(
        self, function: Any, format: Any, arguments: tuple[Any, ...], values: list[bytes]
    ) -> None:
        if format is not None and format not in self._formats:
            self._formats.add(format)
            check_format(self._signature, format)
        if len(arguments) != len(self._signature.parameters):
            if format is None:
                self._check_as_packed(arguments)
            return
        self._typed.check_arrays = function.check_arrays
        for index, argument in enumerate(arguments):
            try:
                meant = _native.pack_argument(self._typed, format, arguments, index)
            except ArgumentError as error:
                if not self._is_integer_for_integer(index, argument):
                    self._add(index, str(error))
                continue
            if format is None and values:
                self._check_value(index, argument, meant, values[index])

    def _check_as_packed(self, arguments: tuple[Any, ...]) -> None:
        """Several numbers may fill one struct or vector."""
        if any(isinstance(each, np.ndarray | np.void) for each in arguments):
            return
        format = "".join(a.dtype.char if isinstance(a, np.generic) else "P" for a in arguments)
        if format in self._formats:
            return
        self._formats.add(format)
        for index, code, wanted, field in misreadings(self._signature, format):
            given, needed = (
                "device array" if each == "P" else f"np.{np.dtype(each)}" for each in (code, wanted)
            )
            place = f"its {field}" if field else "it"
            self._add(
                index,
                f"{self._signature.subject(index)}: {place} gets the bits of the {given} in that "
                f"place. Pass the {needed} that it needs",
            )

    def _check_value(self, index: int, argument: Any, meant: bytes, sent: bytes) -> None:
        type_, given = self._signature.parameters[index].type, type(argument).__name__
        if isinstance(argument, np.number):
            given = f"np.{argument.dtype}({argument})"
        if isinstance(argument, np.ndarray):
            given = f"a host array of {argument.dtype}"

        if type_.kind is Kind.POINTER:
            is_wrong = isinstance(argument, np.integer) and argument.nbytes < 8 and argument != 0
            read = "an address"
        elif type_.kind is Kind.FLOATING:
            is_wrong, read = _differ(meant, sent), f"{np.frombuffer(sent, type_.dtype())[0]:g}"
        else:
            is_plain_array = isinstance(argument, np.ndarray) and not argument.dtype.names
            is_wrong = _differ(meant, sent) or (
                is_plain_array and self._misreads_elements(index, argument.dtype)
            )
            read = "other values"
        if is_wrong:
            subject = self._signature.subject(index)
            self._add(index, f"{subject}: it got {given}, and reads its bits as {read}")

    def _misreads_elements(self, index: int, dtype: np.dtype[Any]) -> bool:
        """A struct of several types may come as an array of any."""
        type_ = self._signature.full_type(index)
        parts = {(part.kind, part.size) for _, part in type_.scalars()}
        return len(parts) == 1 and is_misread(dtype, type_)

    def _is_integer_for_integer(self, index: int, argument: object) -> bool:
        """As in C, -1 for an unsigned integer is no mistake."""
        kind = self._signature.parameters[index].type.kind
        return isinstance(argument, np.integer) and kind in INTEGERS

    def _add(self, index: int, problem: str) -> None:
        type_ = self._signature.parameters[index].type
        if ". Pass" in problem:
            remedy = ""
        elif type_.kind is Kind.POINTER:
            remedy = " Pass a device array."
        elif type_.kind in SCALARS and type_.kind is not Kind.BFLOAT16:
            remedy = f" Pass an np.{type_.dtype()}."
        else:
            remedy = " Pass a value of its own type, or a record with its fields in their order."
        self._findings.add(f"{problem.rstrip('.')}.{remedy}", kind=self._signature.subject(index))


def _differ(meant: bytes, sent: bytes) -> bool:
    size = min(len(meant), len(sent))  # The launcher widens and narrows integers.
    return meant[:size] != sent[:size]
