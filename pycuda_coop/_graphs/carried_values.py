"""Refuses a body of while_() that needs its Python to run in each iteration. When in doubt, it
does not refuse."""

from __future__ import annotations

from functools import cached_property
from types import FrameType
from typing import Any

from .._errors import LogicError
from .body_source import BodySource
from .operands import Extent, Operands, extent_of
from .variables import NUMBERS, Path, names_in, reachable_values

_CONDITION = "condition"


class CarriedValues:
    """Made before the body, in the frame of its `with` statement."""

    def __init__(self, frame: FrameType, condition: object) -> None:
        self._frame, self._line, self._condition = frame, frame.f_lineno, condition
        self._before = self._values()

    def refuse_any(self, operands: Operands) -> None:
        """Call this after the body, whose work has these operands."""
        after = self._values()
        for path, old in self._before.items():
            new = after.get(path, old)
            if new is old:
                continue
            name = "".join(path)
            if issubclass(type(old), NUMBERS):
                if issubclass(type(new), NUMBERS) and new != old and self._carries_number(path):
                    raise LogicError(
                        f"the body of while_() updates the number `{name}` from {old!r} to "
                        f"{new!r}, but its Python runs only once, so each iteration would repeat "
                        f"the first. Keep it on the device, as in {name} = "
                        f"gpuarray.to_gpu(np.array({old})), and update that in place."
                    )
            elif self._carries_array(path, after, operands):
                raise LogicError(
                    f"the body of while_() binds `{name}` to another array, but its Python runs "
                    "only once, so each iteration would use the old one. Write into the array, as "
                    f"in {name}[...] = ..., or in place of a swap, record two steps in the body."
                )

    def _values(self) -> dict[Path, Any]:
        # The condition comes last, so that its variables are found by their own names first.
        names = names_in(self._frame)
        names.setdefault(_CONDITION, self._condition)
        return reachable_values(names, in_modules=True)

    @cached_property
    def _source(self) -> BodySource:
        return BodySource(self._frame.f_code, self._line, names_in(self._frame), self._condition)

    def _carries_number(self, path: Path) -> bool:
        source = self._source
        is_read_first = source.reads_before_assigning(path) is True
        return is_read_first and source.updates_from_itself(path) and source.uses(path)

    def _carries_array(self, path: Path, after: dict[Path, Any], operands: Operands) -> bool:
        old = extent_of(self._before[path])
        if old is None or old == extent_of(after[path]) or not operands.include(old):
            return False
        is_read_first = self._source.reads_before_assigning(path)
        if is_read_first is not None:
            return is_read_first
        return not self._has_other_name(old, after)

    def _has_other_name(self, memory: Extent, after: dict[Path, Any]) -> bool:
        """Then the body's work may have got the array by that name."""
        unchanged = (value for path, value in self._before.items() if after.get(path) is value)
        arrays = (value for value in unchanged if not issubclass(type(value), NUMBERS))
        return any(extent and extent.overlaps(memory) for extent in map(extent_of, arrays))
