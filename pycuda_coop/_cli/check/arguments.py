"""Compares what a kernel of PyCUDA's SourceModule gets with what its signature asks for."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from ... import _native
from ..._arguments.dtypes import to_numpy
from ..._arguments.formats import code_for, keeps_value, sample_of
from ..._arguments.judge import judge
from ..._arguments.layouts import leaf_at
from ..._arguments.verdicts import Refuse
from ..._errors import ArgumentError
from ..._format import FormatItem, parse_format
from ..._signatures.model import Kind, Pointer, Scalar, Type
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
        if format is not None:
            self._check_format(format, is_prepared=True)
        if len(arguments) != len(self._signature.parameters):
            # Several numbers may fill one struct or vector.
            if format is None and not any(isinstance(a, np.ndarray | np.void) for a in arguments):
                codes = (a.dtype.char if isinstance(a, np.generic) else "P" for a in arguments)
                self._check_format("".join(codes), is_prepared=False)
            return
        self._typed.check_arrays = function.check_arrays
        for index, argument in enumerate(arguments):
            try:
                meant = _native.pack_argument(self._typed, format, arguments, index)
            except ArgumentError as error:
                refusal = error.refusal
                if refusal and not refusal.may_be_meant and not _is_text(argument):
                    is_number = isinstance(argument, np.number)
                    self._add(index, refusal.problem, "" if is_number else refusal.remedy)
                continue
            if format is None and values:
                self._check_value(index, argument, meant, values[index])

    def _check_format(self, format: Any, *, is_prepared: bool) -> None:
        if (format, is_prepared) in self._formats:
            return
        self._formats.add((format, is_prepared))
        for index, item, wanted, place in self._destinations(parse_format(format)):
            verdict = judge(sample_of(item), wanted)
            if keeps_value(item, verdict, wanted) or (
                isinstance(verdict, Refuse) and verdict.may_be_meant
            ):
                continue
            given, remedy = f'the format "{item.code}"', f'Prepare it with "{code_for(wanted)}".'
            if not is_prepared:
                given = "a device array" if item.code == "P" else f"an np.{np.dtype(item.code)}"
                remedy = _remedy_for(wanted)
            problem = f"{self._signature.subject(index)}: {place} gets the bits of {given}"
            self._add(index, problem, remedy)

    def _destinations(
        self, items: tuple[FormatItem, ...]
    ) -> Iterator[tuple[int, FormatItem, Type, str]]:
        """The parameter that each item of a format goes to, and the part of it."""
        signature, parameters = self._signature, self._signature.parameters
        if len(items) == len(parameters) and all(
            isinstance(parameter.type, Scalar | Pointer) or item.size == parameter.type.size
            for parameter, item in zip(parameters, items, strict=True)
        ):
            for index, item in enumerate(items):
                if item.code != "s":
                    yield index, item, signature.full_type(index), "it"
            return
        # Several values fill one parameter, or the reverse, so they go by their offsets.
        for index, parameter in enumerate(parameters):
            for item in items:
                offset = item.offset - parameter.offset
                if not 0 <= offset < parameter.type.size:
                    continue
                leaf = leaf_at(signature.full_type(index), offset)
                if leaf and (leaf.offset, leaf.type.size) == (offset, item.size):
                    is_whole = item.size == parameter.type.size
                    yield (
                        index,
                        item,
                        leaf.type,
                        "it" if is_whole else f"its {leaf.type} at byte {offset}",
                    )

    def _check_value(self, index: int, argument: Any, meant: bytes, sent: bytes) -> None:
        type_, given = self._signature.parameters[index].type, type(argument).__name__
        if isinstance(argument, np.number):
            given = f"np.{argument.dtype}({argument})"
        if isinstance(argument, np.ndarray):
            given = f"a host array of {argument.dtype}"

        is_wrong, read = meant != sent, "other values"
        if isinstance(type_, Pointer):
            is_wrong = isinstance(argument, np.integer) and argument.nbytes < 8 and argument != 0
            read = "an address"
        elif isinstance(type_, Scalar) and type_.kind is Kind.FLOATING:
            read = f"{np.frombuffer(sent, to_numpy(type_))[0]:g}"
        if is_wrong:
            subject = self._signature.subject(index)
            self._add(index, f"{subject}: it got {given}, and reads its bits as {read}")

    def _add(self, index: int, problem: str, remedy: str = "") -> None:
        remedy = remedy or _remedy_for(self._signature.parameters[index].type)
        self._findings.add(f"{problem}. {remedy}", kind=self._signature.subject(index))


def _is_text(argument: object) -> bool:
    """Such bytes are meant as they are, as np.array(b"A") is for a char."""
    return isinstance(argument, np.ndarray) and argument.dtype.kind == "S" and argument.nbytes == 1


def _remedy_for(wanted: Type) -> str:
    """PyCUDA's own kernels take no Python number."""
    if isinstance(wanted, Pointer):
        return "Pass a device array."
    if isinstance(wanted, Scalar) and wanted.kind is not Kind.BFLOAT16:
        return f"Pass an np.{to_numpy(wanted)}."
    return "Pass a value of its own type, or a record with its fields in their order."
