"""Finds values that are written to an address as one type, and read from it as another."""

from __future__ import annotations

import array
import functools
import numbers
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from ..._arguments.dtypes import from_numpy, to_numpy
from ..._arguments.given import ArrayFacts, DeviceArray
from ..._arguments.judge import judge
from ..._arguments.layouts import leaves, representations
from ..._arguments.verdicts import Refuse
from ..._graphs.owners import DEVICE_ALLOCATIONS
from ..._pycuda import driver_type
from ..._signatures.model import Array, Kind, Pointer, Scalar, Struct, Type, Unread
from .findings import Findings, callers_line
from .kernels import Kernel, Launch
from .memory import Allocation, Allocations, Contents

_ADDRESSES = (numbers.Integral, *DEVICE_ALLOCATIONS, driver_type("PointerHolderBase"))
_ADDRESS_BYTES = 8
_PLAIN_ARRAY = ArrayFacts(None, 0, -1, True, True, False, False, False, False, False)


@functools.lru_cache(maxsize=1024)
def _are_alike(held: Type, read: Type) -> bool:
    pointer = Pointer(f"{read}*", _ADDRESS_BYTES, _ADDRESS_BYTES, lambda: read, is_const=True)
    verdict = judge(DeviceArray(held, _PLAIN_ARRAY, None), pointer)
    return not isinstance(verdict, Refuse) or verdict.may_be_meant


def _is_number(type_: Type) -> bool:
    return isinstance(type_, Scalar) and (type_.size > 1 or type_.kind is Kind.BOOLEAN)


@functools.lru_cache(maxsize=1024)
def _number_in(type_: Type) -> Type | None:
    """The one type of number that it consists of. None for plain bytes, and for several types."""
    if not isinstance(type_, Scalar | Struct | Array) or len(representations(type_)) != 1:
        return None
    parts = [leaf.type for leaf in leaves(type_)]
    return parts[0] if all(map(_is_number, parts)) else None


@functools.lru_cache(maxsize=1024)
def _number_in_dtype(dtype: np.dtype[Any]) -> Type | None:
    return _number_in(from_numpy(dtype))


def _as_plain_array(values: object) -> np.ndarray[Any, Any]:
    """A copy's host memory, without any mask. A buffer of no known dtype gives an empty array."""
    if isinstance(values, np.ndarray | np.number | array.array | memoryview):
        with suppress(ValueError):  # NumPy does not know every format of a memoryview.
            return np.asarray(values)
    return np.empty(0, np.uint8)


class AddressChecks:
    def __init__(self, findings: Findings) -> None:
        self._findings = findings
        self._allocations = Allocations()
        self._lock = threading.RLock()

    def add_allocation(self, allocation: Any, size: int) -> None:
        with self._lock:
            self._allocations.add(int(allocation), size, allocation)

    def add_variable(
        self, module: Any, name: str, memory: range, find_type: Callable[[], Type | None]
    ) -> None:
        """`find_type` takes a compile, so it is called only if the variable is used."""

        @functools.cache
        def declared() -> Contents | None:
            type_ = find_type()
            origin = f'as "{name}" is declared'
            return Contents(_number_in(type_), memory, origin) if type_ else None

        with self._lock:
            if not self._allocations.at(memory.start):
                self._allocations.add(memory.start, len(memory), module).declared = declared

    def add_array(self, owner: Any) -> None:
        data = owner.gpudata
        if not isinstance(data, _ADDRESSES):
            return
        address, number = int(data), _number_in_dtype(owner.dtype)
        with self._lock:
            allocation = self._allocations.at(address)
            if allocation is None and isinstance(data, DEVICE_ALLOCATIONS):
                allocation = self._allocations.add(address, owner.nbytes, data)
            if allocation is None:
                return
            earlier = allocation.declared()
            if earlier is None:
                origin = f"as the dtype of its array from {callers_line()} says"
                contents = Contents(number, range(address, address + owner.nbytes), origin)
                reference = weakref.ref(owner)
                allocation.declared = lambda: contents if reference() is not None else None
                allocation.written = None
            elif earlier.type and not (number and _are_alike(earlier.type, number)):
                earlier.type = None  # The program views it as several types.

    def copy_to_device(self, address: int, source: Any) -> None:
        with self._lock:
            if not (allocation := self._allocations.at(address)):
                return
            source = _as_plain_array(source)
            if source.dtype.hasobject:
                self._findings.add("this copy's array holds Python objects. Give it a dtype.")
                return
            number = _number_in_dtype(source.dtype)
            if number and not np.ravel(source, "K").view(np.uint8).any():
                number = None  # Zeros are the same in every type.
            self._check_copy_into(allocation, address, number)
            size = source.nbytes if number else allocation.memory.stop - address
            origin = f"copied there at {callers_line()}"
            if number is None and address == allocation.memory.start:
                allocation.written = None
            else:
                allocation.fill(
                    Contents(number, range(address, address + size), origin), _are_alike
                )

    def _check_copy_into(self, allocation: Allocation, address: int, number: Type | None) -> None:
        held = allocation.contents_at(address) if allocation.declared() else None
        if number and held and held.type and not _are_alike(number, held.type):
            self._findings.add(
                f"this copy puts {number} into memory that holds {held.type}, "
                f"{held.origin}. Convert it with x.astype(np.{to_numpy(held.type)})."
            )

    def copy_to_host(self, target: Any, address: int) -> None:
        with self._lock:
            allocation = self._allocations.at(address)
            held = allocation.contents_at(address) if allocation else None
            if not (held and held.type):
                return
            target = _as_plain_array(target)
            number = _number_in_dtype(target.dtype)
            if number and not _are_alike(held.type, number):
                self._findings.add(
                    f"this copy reads {target.dtype} from memory that holds {held.type}, "
                    f"{held.origin}. Copy into an array of np.{to_numpy(held.type)}."
                )
            held.is_spent = True

    def copy_on_device(self, target: int, source: int, size: int) -> None:
        with self._lock:
            to, from_ = self._allocations.at(target), self._allocations.at(source)
            held = from_.contents_at(source) if from_ else None
            if to and held:
                self._check_copy_into(to, target, held.type)
                to.fill(Contents(held.type, range(target, target + size), held.origin), _are_alike)
                held.is_spent = True
            else:
                self.forget(target)

    def forget(self, address: int) -> None:
        """Something has written there, and its type is not known."""
        with self._lock:
            if allocation := self._allocations.at(address):
                allocation.written = None

    def check_launch(self, launch: Launch, *, checks_arrays: bool) -> None:
        with self._lock:
            # All are judged before any is written, since two parameters may share their memory.
            writes = [
                self._check_pointer(launch, *pointer)
                for pointer in self._typed_pointers(launch, checks_arrays)
            ]
            for allocation, contents in filter(None, writes):
                allocation.fill(contents, _are_alike)

    def _typed_pointers(
        self, launch: Launch, checks_arrays: bool
    ) -> Iterator[tuple[int, Type, int, Allocation]]:
        """The bare addresses for pointers to numbers. It forgets what any other address holds."""
        kernel = launch.kernel if checks_arrays else None
        has_all = len(launch.arguments) == len(launch.values)
        for index, value in enumerate(launch.values):
            for start in range(0, len(value) - _ADDRESS_BYTES + 1, _ADDRESS_BYTES):
                address = int.from_bytes(value[start : start + _ADDRESS_BYTES], "little")
                if not (allocation := self._allocations.at(address)):
                    continue
                number = _pointee_number(kernel, index) if kernel else None
                if number is None:
                    allocation.written = None
                elif not has_all or isinstance(launch.arguments[index], _ADDRESSES):
                    yield index, number, address, allocation

    def _check_pointer(
        self, launch: Launch, index: int, number: Type, address: int, allocation: Allocation
    ) -> tuple[Allocation, Contents] | None:
        """Returns what the kernel leaves there, if it writes."""
        kernel = launch.kernel
        assert kernel is not None
        reads, writes = index in kernel.access.reads, index in kernel.access.writes
        held = allocation.contents_at(address)
        if held and held.type and not _are_alike(held.type, number):
            is_reused = not reads or (held.is_spent and index in kernel.access.writes_first)
            may_refill = writes and is_reused and not allocation.declared()
            if not may_refill and (reads or writes):
                subject = kernel.signature.subject(index)
                self._findings.add(
                    f"{subject}: it got memory that holds {held.type}, {held.origin}. Use "
                    f"np.{to_numpy(number)} there. If the kernel is written for this, set its "
                    "check_arrays = False.",
                    kind=subject,
                    line=launch.line,
                )
                return None
            if may_refill:
                held = allocation.written = None
        if not writes:
            if held and reads:
                held.is_spent = True
            return None
        # A kernel that reads where no input was has read its own scratch values.
        is_scratch = reads and (held is None or held.is_spent)
        origin = f'written by "{launch.name}" at {launch.line}'
        return allocation, Contents(
            number, range(address, address + number.size), origin, is_scratch
        )


def _pointee_number(kernel: Kernel, index: int) -> Type | None:
    pointer = kernel.signature.parameters[index].type
    if isinstance(pointer, Pointer) and isinstance(pointer.to, Unread):
        pointer = kernel.signature.full_type(index)
    return _number_in(pointer.to) if isinstance(pointer, Pointer) else None
