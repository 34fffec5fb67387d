"""The program's allocations and variables, and the type of the values that each holds."""

from __future__ import annotations

import bisect
import weakref
from collections.abc import Callable
from dataclasses import dataclass

from ..._graphs import owners
from ..._signatures.model import Type


@dataclass
class Contents:
    """Values of one type. The type is None if there are several, or if they are plain bytes."""

    type: Type | None
    memory: range
    origin: str  # As in: which was copied there at program.py:7
    is_spent: bool = False  # The values have been read, so a kernel may reuse the memory.


class Allocation:
    def __init__(self, memory: range, holder: object) -> None:
        self.memory = memory
        self._holder = weakref.ref(holder)
        self.written: Contents | None = None  # By the last copies or kernels.
        # By the variable's declaration or the array that owns it. This outranks what was written.
        self.declared: Callable[[], Contents | None] = lambda: None

    def is_alive(self) -> bool:
        holder = self._holder()
        return holder is not None and not owners.is_freed(holder)

    def contents_at(self, address: int) -> Contents | None:
        contents = self.declared() or self.written
        return contents if contents and contents.type and address in contents.memory else None

    def fill(self, new: Contents, are_alike: Callable[[Type, Type], bool]) -> None:
        old = self.written
        if old and not (
            new.memory.start <= old.memory.start and old.memory.stop <= new.memory.stop
        ):
            is_uniform = old.type and new.type and are_alike(old.type, new.type)
            both = range(
                min(old.memory.start, new.memory.start), max(old.memory.stop, new.memory.stop)
            )
            new = Contents(new.type if is_uniform else None, both, new.origin, new.is_spent)
        self.written = new


class Allocations:
    """Those that are gone stay listed, until another takes their addresses."""

    def __init__(self) -> None:
        self._starts: list[int] = []
        self._by_start: dict[int, Allocation] = {}

    def add(self, address: int, size: int, holder: object) -> Allocation:
        first = bisect.bisect_right(self._starts, address)
        if first and address in self._by_start[self._starts[first - 1]].memory:
            first -= 1
        memory = range(address, address + max(size, 1))
        end = bisect.bisect_left(self._starts, memory.stop)
        for start in self._starts[first:end]:
            del self._by_start[start]
        self._starts[first:end] = [address]
        allocation = self._by_start[address] = Allocation(memory, holder)
        return allocation

    def at(self, address: int) -> Allocation | None:
        if not (place := bisect.bisect_right(self._starts, address)):
            return None
        allocation = self._by_start[self._starts[place - 1]]
        return allocation if address in allocation.memory and allocation.is_alive() else None
