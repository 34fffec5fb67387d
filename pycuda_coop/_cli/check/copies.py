"""Wraps PyCUDA's allocations and copies, so that addresses.py sees them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from pycuda import gpuarray

from ..._compiler.layouts import Layouts
from ..._pycuda import MEMSETS, drv
from ..._signatures.model import Type
from ..._signatures.names import signature_of
from .addresses import AddressChecks

LAYOUTS = "_pycuda_coop_layouts"  # An attribute of a Module: those of each of its sources.


def observe_after(owner: Any, name: str, observe: Callable[..., object]) -> None:
    """`observe` gets the result of each call that succeeds, and then its arguments."""
    own = getattr(owner, name)

    @functools.wraps(own)
    def observed(*arguments: Any, **named: Any) -> Any:
        result = own(*arguments, **named)
        observe(result, *arguments, **named)
        return result

    is_static = isinstance(vars(owner).get(name), staticmethod)
    setattr(owner, name, staticmethod(observed) if is_static else observed)


def observe_memory(checks: AddressChecks) -> None:
    _observe_allocations(checks)

    # The parameters have PyCUDA's names, since a call may give them as keywords.
    def to_device(_: None, dest: Any, src: Any, stream: Any = None) -> None:
        checks.copy_to_device(int(dest), src)

    def to_host(_: None, dest: Any, src: Any, stream: Any = None) -> None:
        checks.copy_to_host(dest, int(src))

    def on_device(_: None, dest: Any, src: Any, size: int, stream: Any = None) -> None:
        checks.copy_on_device(int(dest), int(src), int(size))

    def of_unknown_type(_: None, dest: Any, *others: Any, **named: Any) -> None:
        checks.forget(int(dest))

    observers: dict[str, Callable[..., None]] = {
        "memcpy_htod": to_device,
        "memcpy_dtoh": to_host,
        "memcpy_dtod": on_device,
        **dict.fromkeys((*MEMSETS, "memcpy_peer"), of_unknown_type),
    }
    for name, observe in observers.items():
        observe_after(drv, name, observe)
        observe_after(drv, f"{name}_async", observe)
    observe_after(drv, "memcpy_atod", of_unknown_type)
    observe_after(drv, "to_device", lambda made, bf_obj: to_device(None, made, bf_obj))
    for copy_class in (drv.Memcpy2D, drv.Memcpy3D):
        observe_after(copy_class, "set_dst_device", lambda _, copy, dest: checks.forget(int(dest)))


def _observe_allocations(checks: AddressChecks) -> None:
    def allocated(allocation: Any, *arguments: Any, **named: Any) -> None:
        checks.add_allocation(allocation, int((*arguments, *named.values())[-1]))

    def pitched(made: tuple[Any, int], width: int, height: int, access_size: int) -> None:
        checks.add_allocation(made[0], made[1] * int(height))

    def variable(found: tuple[int, int], module: Any, name: str) -> None:
        address, size = found
        find_type = functools.partial(_type_of_variable, getattr(module, LAYOUTS, ()), name)
        checks.add_variable(module, name, range(address, address + size), find_type)

    observe_after(drv, "mem_alloc", allocated)
    observe_after(drv, "mem_alloc_pitch", pitched)
    observe_after(drv.DeviceMemoryPool, "allocate", allocated)
    observe_after(drv.Module, "get_global", variable)
    observe_after(gpuarray.GPUArray, "__init__", lambda _, array, *a, **k: checks.add_array(array))


def _type_of_variable(sources: Sequence[Layouts], symbol: str) -> Type | None:
    for layouts in sources:
        with suppress(drv.Error):  # Another source declares it, or its name is out of scope.
            return layouts.pointer_to(signature_of(symbol).name).to
    return None
