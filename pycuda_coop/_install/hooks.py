"""All that the extension uses of the package. src/cpp/base/hooks.hpp lists these names."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import Any

from .. import _native
from .._arguments.argument_types import classify, interface_dtype
from .._arguments.formats import check_format
from .._arguments.judge import plan_for, reading_error
from .._arguments.keywords import missing_argument_error, repeated_argument_error
from .._arguments.streams import foreign_stream_handle
from .._attribute_values import AccessPolicyWindow, ProgrammaticEvent
from .._attributes import native_table
from .._config import LaunchConfig
from .._device import NO_CONTEXT
from .._errors import (
    ArgumentError,
    ArgumentWarning,
    ContextError,
    GridNameError,
    LogicError,
    NoArgumentsError,
    PackingError,
    SizeError,
    UnsupportedError,
    driver_error,
)
from .._format import format_layout
from .._graphs.owners import gpu_array_class, pin_argument, pycuda_owners
from .._graphs.recording import expect_launch, recorded_gpudata
from .._grid.failures import foreign_stop_error
from .._grid.interrupts import catch_interrupts, main_thread_ident
from .._limits.explain import (
    attribute_value_error,
    keyword_error,
    launch_error,
    plain_launch_error,
    query_error,
)
from .._limits.occupancy import capacity, check_residency, max_grid
from .._limits.shared_memory import allow_shared
from .._limits.support import check_argument_bytes, check_support
from .._pycuda import StructError, driver_type, drv
from .._signatures.names import display_name
from .host_copies import copy_in, copy_out
from .patch import unknown_layout_error
from .timing import start_event_timer, start_wall_timer

Context = driver_type("Context")
Event = driver_type("Event")
Function = driver_type("Function")
HostPointer = driver_type("HostPointer")
ManagedAllocation = driver_type("ManagedAllocation")
Module = driver_type("Module")
Stream = driver_type("Stream")
allocation_types = driver_type("DeviceAllocation"), driver_type("PooledDeviceAllocation")


def connect() -> None:
    _native.connect(sys.modules[__name__], native_table())


def bind_textures(function: Any, texrefs: Iterable[Any]) -> None:
    for texref in texrefs:
        function.param_set_texref(texref)


def reported_handle(instance: Any) -> int:
    """What PyCUDA says is inside `instance`, whatever a subclass says."""
    if isinstance(instance, drv.DeviceAllocation):
        return int(drv.DeviceAllocation.__int__(instance))
    base = Stream if isinstance(instance, Stream) else Context
    return int(base.handle.fget(instance))


def register_count(function: Any) -> int:
    try:
        return int(Function.get_attribute(function, drv.function_attribute.NUM_REGS))
    except drv.LogicError:
        if _native.current_context():
            raise
        raise ContextError(f"cannot use this kernel: {NO_CONTEXT}.") from None
