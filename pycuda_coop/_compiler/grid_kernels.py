"""Kernels whose first parameter is a pycuda_coop::Grid, which the launcher supplies."""

from __future__ import annotations

import atexit
import re
import sys
from typing import Any, NamedTuple, NoReturn

from .. import _native
from .._device import require_driver
from .._errors import ArgumentError, LogicError
from .._release import register_release_hooks
from .._signatures.ptx import Ptx
from .._signatures.signatures import Signature

_DRIVER = (12, 4)  # The first to tell where each parameter is.
_NEED = re.compile(r"pycuda_coop_needs_([a-z]+)_(\d{1,9})", re.ASCII)  # See block_barriers.cuh.
_CLUSTER_USE = re.compile(r"barrier\.cluster|mapa\.|shared::cluster")
_OWN_READ = re.compile(r"pycuda_coop_reads;[^;]*;")  # See problem.cuh.
_OTHER_AXES = re.compile(r"%n?ctaid(?!\.x)|%envreg[12]\b")

# PyCUDA's own launches end in these methods of a Function, which would send garbage as the Grid.
_RAW_LAUNCHES = ("_launch_kernel", "_launch", "_launch_grid", "_launch_grid_async")
_DEPRECATED_LAUNCHES = ("launch", "launch_grid", "launch_grid_async")

# The device reports a missed deadline with the number of its kernel's name.
_numbers: dict[str, int] = {}


class GridUse(NamedTuple):
    """The fields of GridUse in kernel.hpp."""

    name: int | None  # None for the condition of a while_.
    blocks_per_element: int
    slot_bytes: int
    has_rows: bool
    has_sync_with: bool
    has_other_barriers: bool
    has_batch_index: bool
    has_other_axes: bool


def supply_grid(function: Any, signature: Signature, ptx: Ptx, symbol: str) -> None:
    name = signature.name
    require_driver(f'"{name}", which has a Grid parameter,', _DRIVER)
    if not _numbers:
        register_release_hooks()
        # Only now, so that it runs before pycuda.autoinit gives up the context.
        atexit.register(_stop_at_exit)
    number = _numbers.setdefault(name, len(_numbers))
    code = ptx.code_of(symbol)
    if "cvta.param" in code and signature.has_constant_grid():
        raise ArgumentError(f'the Grid of "{name}" keeps state, so it cannot be __grid_constant__.')
    needs = _NEED.findall(code)
    use = GridUse(
        name=None if signature.only_checks_stop else number,
        blocks_per_element=ptx.blocks_per_grid_element(symbol),
        slot_bytes=max((int(size) for what, size in needs if what == "slots"), default=0),
        has_rows=any(what == "rows" for what, _ in needs),
        has_sync_with=any(what == "neighbours" for what, _ in needs),
        has_other_barriers=bool(_CLUSTER_USE.search(code)) or ptx.syncs_grid(symbol) is not False,
        has_batch_index=any(what == "batch" for what, _ in needs),
        has_other_axes=bool(_OTHER_AXES.search(_OWN_READ.sub("", code))),
    )
    _native.hide_grid_parameter(function, use)

    def refuse_launch(*_: object, **__: object) -> NoReturn:
        raise LogicError(
            f'"{name}" has a Grid parameter, which PyCUDA\'s own launch cannot supply. Call '
            "pycuda_coop.install(), and launch it with a direct or a prepared call."
        )

    vars(function).update(dict.fromkeys(_RAW_LAUNCHES + _DEPRECATED_LAUNCHES, refuse_launch))


def kernel_named(number: int) -> str:
    return next(name for name, each in tuple(_numbers.items()) if each == number)


def _stop_at_exit() -> None:
    """Or the process would end only with a kernel whose result nobody is going to read."""
    _native.stop_at_exit(isinstance(getattr(sys, "last_value", None), KeyboardInterrupt))
