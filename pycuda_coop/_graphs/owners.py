"""The objects that keep an argument's memory alive, and whether free() has released it anyway."""

from __future__ import annotations

import functools
import importlib
import numbers
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .. import _native
from .._pycuda import driver_type

_HOLD_NOTHING = (type(None), int, float, numbers.Number)
DEVICE_ALLOCATIONS = (driver_type("DeviceAllocation"), driver_type("PooledDeviceAllocation"))
_ALLOCATIONS = (
    *DEVICE_ALLOCATIONS,
    driver_type("PagelockedHostAllocation"),
    driver_type("PooledHostAllocation"),
)
# An allocation has this attribute once a graph has recorded it, or free() has released it.
_IS_FREED = "_pycuda_coop_is_freed"


@functools.cache
def gpu_array_class() -> Any:
    return importlib.import_module("pycuda.gpuarray").GPUArray


def memory_owners(*arguments: Any) -> Iterator[object]:
    """What keeps the arguments' memory alive now. An array may be given other memory later."""
    for argument in arguments:
        owners, array = [], argument
        while isinstance(array, gpu_array_class()) and "gpudata" in vars(array):
            owners.append(vars(array)["gpudata"])
            array = array.base
        owners += array, getattr(array, "gpudata", None)
        # NumPy's as_strided() puts an object of its own between two arrays.
        while isinstance(array, np.ndarray) or type(array).__name__ == "DummyArray":
            array = array.base
            owners.append(array)
        yield from (each for each in owners if not isinstance(each, _HOLD_NOTHING))


def pycuda_owners(arguments: tuple[Any, ...], others: list[Any] | None) -> list[object]:
    owners = memory_owners(*arguments, *(others or ()))
    return [owner for owner in owners if isinstance(owner, _ALLOCATIONS)]


def pin_argument(argument: object, others: list[object]) -> _native.Pin:
    owners = [argument, *memory_owners(argument, *others)]
    for owner in owners:
        watch_for_free(owner)
    return _native.Pin(owners)


def watch_for_free(owner: object) -> None:
    if isinstance(owner, _ALLOCATIONS):
        vars(owner).setdefault(_IS_FREED, False)


def is_freed(owner: object) -> bool:
    return isinstance(owner, _ALLOCATIONS) and vars(owner).get(_IS_FREED, False)


def watching_frees() -> Iterator[tuple[Any, str, Any]]:
    """Each class, name and new value."""
    for allocation_class in _ALLOCATIONS:
        yield allocation_class, "free", _noting_free(allocation_class.free)


def _noting_free(free: Callable[[Any], None]) -> Callable[[Any], None]:
    @functools.wraps(free)
    def note_and_free(allocation: Any) -> None:
        if hasattr(allocation, _IS_FREED):
            _native.note_recorded_free()
        setattr(allocation, _IS_FREED, True)
        free(allocation)

    return note_and_free
