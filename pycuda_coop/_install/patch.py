"""Puts our methods on PyCUDA's classes, and takes them off again."""

from __future__ import annotations

import functools
import math
import numbers
from collections.abc import Callable, Sized
from typing import Any

from .. import _native, _pycuda
from .._arguments.formats import check_format
from .._attributes import ATTRIBUTES
from .._cuda import DeviceAttribute, FunctionAttribute
from .._device import CLUSTER_DRIVER, FIRST_DRIVER, Version, driver_version
from .._errors import FormatError, UnsupportedError, warn_at_caller
from .._format import format_layout
from .._graphs import copies, owners
from .._grid.interrupts import leave_interrupts
from .._limits import occupancy
from .._pycuda import UNDO, VERSION, drv, is_installed
from . import introspection

_ABSENT = ...
_NON_PORTABLE = FunctionAttribute.NON_PORTABLE_CLUSTER_SIZE_ALLOWED

_USE_ANOTHER = "Use PyCUDA 2024.1 to 2026.1."

_own_undo: list[tuple[Any, str, Any]] = []


def is_available() -> bool:
    """Return whether there is a CUDA driver, and a device with cooperative launch."""
    if _pycuda.import_error:
        return False
    try:
        driver_version()  # With the stub driver this raises, where PyCUDA's error would crash.
        drv.init()
        devices = [drv.Device(number) for number in range(drv.Device.count())]
        return any(ATTRIBUTES["cooperative"].shortfall(device) is None for device in devices)
    except drv.Error:
        return False


def install() -> None:
    """Route the launches of every ``pycuda.driver.Function`` through this package.

    The import does this. Calling it again does no harm. Raises ImportError if the CUDA driver is
    missing, or is the toolkit's stub. If it cannot read PyCUDA's objects, it only warns.
    """
    function_class = drv.Function
    try:
        driver_version()
    except drv.Error as error:
        raise ImportError(f"the CUDA driver does not work: {error}") from None
    if not any(base.__module__ == "Boost.Python" for base in function_class.__mro__):
        warn_at_caller(
            f"pycuda_coop is not installed, since it cannot read the objects of PyCUDA {VERSION}, "
            f"which is not built with Boost.Python. PyCUDA works as it does alone. {_USE_ANOTHER}",
            UserWarning,
        )
        return
    if vars(function_class).get(UNDO) is _own_undo:
        return  # A program may have wrapped our methods since.
    uninstall()
    changes = [
        *_added_constants(),
        *copies.interceptions(),
        *owners.watching_frees(),
        *((function_class, name, value) for name, value in _function_members().items()),
        (drv.Context, "set_cache_config", staticmethod(_resizing(drv.Context.set_cache_config))),
        (drv.Context, "detach", _releasing_first(drv.Context.detach)),
        *(
            (owner, "__del__", _native.postponing_finalizer(owner))
            for owner in (drv.DeviceAllocation, drv.PagelockedHostAllocation, drv.Module)
        ),
    ]
    _own_undo[:] = [(owner, name, vars(owner).get(name, _ABSENT)) for owner, name, _ in changes]
    setattr(function_class, UNDO, _own_undo)
    _apply(changes)
    _native.forget_limits()


def uninstall() -> None:
    """Give PyCUDA its own methods back. Functions that exist keep working."""
    if is_installed():
        _apply([*getattr(drv.Function, UNDO), (drv.Function, UNDO, _ABSENT)])
        leave_interrupts()


def unknown_layout_error(instance: object) -> Exception:
    """Only an object shows its layout, and none can be made before there is a context."""
    return UnsupportedError(
        f"PyCUDA {VERSION} lays out its {type(instance).__name__} in a way that pycuda_coop does "
        f"not know. {_USE_ANOTHER} For PyCUDA alone, call pycuda_coop.uninstall()."
    )


def _apply(changes: list[tuple[Any, str, Any]]) -> None:
    for owner, name, value in changes:
        if value is not _ABSENT:
            setattr(owner, name, value)
        elif name in vars(owner):
            delattr(owner, name)


def _function_members() -> dict[str, Any]:
    members = {
        **_native.call_forms(),
        **{method.__name__: method for method in occupancy.METHODS},
        "prepare": _checking_format(drv.Function.prepare),
        "set_attribute": _resizing(drv.Function.set_attribute),
        "set_cache_config": _resizing(drv.Function.set_cache_config),
        "requires_cooperative_launch": _requires_cooperative_launch,
        "check_arrays": _check_arrays,
        "barrier_timeout": _barrier_timeout,
        **introspection.members(drv.Function),
        # This hook serves func.num_regs and the like, but it slows every method look-up.
        "__getattr__": _ABSENT,
    }
    for name in filter(str.isupper, {*dir(drv.function_attribute), _NON_PORTABLE.name}):
        members |= {
            spelling: _DriverAttribute(name)
            for spelling in (name, name.lower())
            if spelling not in vars(drv.Function) and name != "MAX"
        }
    return members


class _DriverAttribute:
    """Has no __set__, so that a program can still set an attribute of the same name."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, function: Any, owner: type | None = None) -> Any:
        if function is None:
            return self
        return function.get_attribute(getattr(drv.function_attribute, self._name))


def _set_requires_cooperative_launch(function: Any, value: bool | None) -> None:
    if value not in (True, False, None):
        raise ValueError(f"requires_cooperative_launch must be True, False or None, not {value!r}")
    _native.set_requires_cooperative(function, None if value is None else bool(value))


_requires_cooperative_launch = property(
    _native.requires_cooperative,
    _set_requires_cooperative_launch,
    doc="Whether the kernel syncs its grid: True, False, or None if that is not known.",
)


def _set_check_arrays(function: Any, value: bool) -> None:
    if value not in (True, False):
        raise ValueError(f"check_arrays must be True or False, not {value!r}")
    _native.set_checks_arrays(function, bool(value))


_check_arrays = property(
    _native.checks_arrays,
    _set_check_arrays,
    doc="Whether arrays are compared with the pointers that they are passed for.",
)


def _get_barrier_timeout(function: Any) -> float | None:
    seconds = _native.barrier_timeout(function)
    return None if math.isinf(seconds) else seconds


def _set_barrier_timeout(function: Any, value: object) -> None:
    seconds = math.inf if value is None else value
    if not isinstance(seconds, numbers.Real) or isinstance(value, bool) or not float(seconds) > 0:
        raise ValueError(f"barrier_timeout must be more than 0 seconds, or None, not {value!r}")
    _native.set_barrier_timeout(function, float(seconds))


_barrier_timeout = property(
    _get_barrier_timeout,
    _set_barrier_timeout,
    doc="How many seconds a block may wait at a barrier of its Grid, or None for ever.",
)


def _checking_format(prepare: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(prepare)
    def checked(function: Any, *args: Any, **kwargs: Any) -> Any:
        # PyCUDA would take time by the square of the length.
        types = args[0] if args else kwargs.get("arg_types")
        if isinstance(types, Sized) and len(types) > _native.MAX_ARGUMENT_BYTES:
            raise FormatError(
                f"format too long: no kernel takes more than {_native.MAX_ARGUMENT_BYTES} bytes"
            )
        before = dict(vars(function))
        try:
            result = prepare(function, *args, **kwargs)
            format_layout(function.arg_format)
            if signature := introspection.known_signature(function):
                check_format(signature, function.arg_format)
        except Exception:
            vars(function).clear()
            vars(function).update(before)
            raise
        return result

    return checked


def _resizing(setter: Callable[..., None]) -> Callable[..., None]:
    """Wraps a setting that changes how many blocks fit."""

    @functools.wraps(setter)
    def set_and_forget(*args: Any, **kwargs: Any) -> None:
        _native.forget_limits()  # In case an interrupt comes between the next two.
        setter(*args, **kwargs)
        _native.forget_limits()

    return set_and_forget


def _releasing_first(detach: Callable[[Any], None]) -> Callable[[Any], None]:
    @functools.wraps(detach)
    def release_and_detach(context: Any) -> None:
        _native.before_detach(context.handle)
        detach(context)

    return release_and_detach


def _added_constants() -> list[tuple[Any, str, Any]]:
    """Only those that the driver knows: Device.get_attributes() warns of any other."""
    wanted: dict[Any, dict[Any, Version]] = {
        drv.device_attribute: {
            constant: first
            for constant, first in FIRST_DRIVER.items()
            if constant is not DeviceAttribute.MAX_OVERSIZED_SHARED_MEMORY_PER_BLOCK
        },
        drv.function_attribute: {_NON_PORTABLE: CLUSTER_DRIVER},
    }
    changes: list[tuple[Any, str, Any]] = []
    for enum, constants in wanted.items():
        added = {
            constant.name: _named_member(enum, constant.name, constant.value)
            for constant, first in constants.items()
            if driver_version() >= first and not hasattr(enum, constant.name)
        }
        changes += [(enum, name, member) for name, member in added.items()]
        changes.append((enum, "names", enum.names | added))
        changes.append((enum, "values", {int(m): m for m in added.values()} | enum.values))
    return changes


def _named_member(enum: Any, name: str, value: int) -> Any:
    # Boost.Python cannot name a member after the fact, so a subclass does.
    members = {
        "name": name,
        "__reduce__": lambda _: (enum, (value,)),
        "__str__": lambda _: name,
        "__repr__": lambda _: f"{enum.__module__}.{enum.__name__}.{name}",
    }
    return type(enum.__name__, (enum,), members)(value)
