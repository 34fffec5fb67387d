"""Turns a refused launch into an error that names its cause."""

from __future__ import annotations

import difflib
from contextlib import suppress
from typing import Any

from .. import _native
from .._arguments.keywords import CALL_KEYWORDS, unknown_argument_error
from .._attributes import ATTRIBUTES
from .._config import Description, LaunchConfig, attributes_of, described
from .._cuda import Result
from .._device import NO_CONTEXT
from .._errors import (
    ArgumentError,
    ContextError,
    CooperativeLaunchRequiredError,
    LogicError,
    UnsupportedError,
    driver_error,
)
from .._pycuda import drv
from .._signatures.signatures import Signature
from .checks import Attempt

_CONTEXT_FAULTS = (Result.INVALID_CONTEXT, Result.INVALID_HANDLE, Result.CONTEXT_IS_DESTROYED)
_REQUEST_FAULTS = (
    Result.INVALID_VALUE,
    Result.LAUNCH_OUT_OF_RESOURCES,
    Result.COOPERATIVE_LAUNCH_TOO_LARGE,
    Result.INVALID_CLUSTER_SIZE,
    Result.NOT_SUPPORTED,
)
_OTHER_CONTEXT = (
    "it belongs to another context than the current one. Push the context that loaded it, or "
    "load its module again"
)


def launch_error(
    function: Any, launch: Description, stream: int, entry: str, result: int, unchecked_bytes: int
) -> Exception:
    """`unchecked_bytes` is the size of the arguments, where the driver let us check nothing."""
    config = described(launch)
    reported = driver_error(entry, result)
    kernel = _native.kernel_name(function)
    cause: Exception | None = None
    # If questions fail too, the driver's own words are the best there is.
    with suppress(drv.Error):
        if result in _CONTEXT_FAULTS:
            cause = ContextError(f'cannot launch "{kernel}": {_context_fault(config, stream)}.')
        elif result in _REQUEST_FAULTS:
            cause = (
                Attempt(function, config, drv.Context.get_device(), stream).first_error()
                or _attribute_fault(kernel, config, stream, result)
                or _size_fault(kernel, unchecked_bytes, result)
            )

    if cause is None:
        return type(reported)(f'{reported} (launching "{kernel}" with {config})')
    if isinstance(cause, LogicError) and not attributes_of(config):
        # PyCUDA could have made this call, and programs match on its class and its words.
        error_class = type(cause) if isinstance(cause, type(reported)) else type(reported)
        return error_class(f"{cause} ({reported})")
    return cause


def query_error(kernel: str, entry: str, result: int) -> Exception:
    if result in _CONTEXT_FAULTS:
        problem = _OTHER_CONTEXT if _native.current_context() else NO_CONTEXT
        return ContextError(f'cannot use "{kernel}": {problem}.')
    return driver_error(entry, result)


def _events_of(config: LaunchConfig) -> str:
    names = ("programmatic_event", "launch_completion_event")
    return " and ".join(name for name in names if getattr(config, name))


def _context_fault(config: LaunchConfig, stream: int) -> str:
    current = _native.current_context()
    if not current:
        return NO_CONTEXT
    if stream and _native.stream_context(stream) != current:
        return "its stream belongs to another context than the current one"
    if events := _events_of(config):
        return f"it or its {events} belongs to another context than the current one"
    return _OTHER_CONTEXT


def _attribute_fault(
    kernel: str, config: LaunchConfig, stream: int, result: int
) -> Exception | None:
    if config.device_updatable_kernel_node and (not stream or not _native.capture_state(stream)[0]):
        return ValueError(f'device_updatable_kernel_node= for "{kernel}" works only in capture().')
    if (events := _events_of(config)) and result in (Result.INVALID_VALUE, Result.NOT_SUPPORTED):
        return ValueError(
            f'the driver refused the {events} of "{kernel}": make the event with '
            "Event(event_flags.DISABLE_TIMING), and without INTERPROCESS."
        )
    if result == Result.NOT_SUPPORTED and (names := ", ".join(attributes_of(config))):
        return UnsupportedError(f'the driver does not support launching "{kernel}" with {names}.')
    return None


def _size_fault(kernel: str, unchecked_bytes: int, result: int) -> Exception | None:
    if not unchecked_bytes or result != Result.LAUNCH_OUT_OF_RESOURCES:
        return None
    return ArgumentError(
        f'"{kernel}" takes fewer than the {unchecked_bytes} bytes of arguments that it got.'
    )


def plain_launch_error(kernel: str) -> Exception:
    return CooperativeLaunchRequiredError(
        f'"{kernel}" syncs its grid, which would kill the context in a plain launch. Pass '
        "cooperative=True, or, if this launch never reaches the sync, set "
        "requires_cooperative_launch = False on the function."
    )


def attribute_value_error(name: str, value: object) -> Exception:
    return ValueError(f"{name} must be {ATTRIBUTES[name].allowed_values()}, not {value!r}")


def keyword_error(keyword: str, form: str, signature: Signature | None = None) -> Exception:
    is_misplaced = keyword in ("check_arrays", "barrier_timeout", "timeout", "progress")
    may_be_argument = form == "__call__" and not is_misplaced
    if signature and may_be_argument and (unknown := unknown_argument_error(signature, keyword)):
        return unknown
    error, opening, own = {
        "__call__": (
            ValueError,
            "extra keyword arguments",
            list(CALL_KEYWORDS),
        ),
        "LaunchConfig": (
            TypeError,
            "unknown field of LaunchConfig",
            ["grid", "block", "shared", "work", "batch"],
        ),
    }.get(form, (TypeError, "unknown keyword arguments", ["shared_size"]))

    known = [*own, *ATTRIBUTES]
    nearest = difflib.get_close_matches(keyword, known, n=1) or [
        name for name in known if name.startswith(keyword) and len(keyword) > 2
    ]
    if form.startswith("prepared") and keyword in ("config", "work", "batch"):
        hint = f". Only a direct call takes {keyword}="
    elif form == "prepared_call" and keyword == "stream":
        hint = ". Use prepared_async_call(grid, block, stream, ...)"
    elif form != "LaunchConfig" and keyword in ("check_arrays", "barrier_timeout"):
        hint = f". Set it on the kernel, as in func.{keyword} = ..."
    elif keyword in ("timeout", "progress"):
        hint = ". Pass it to pycuda_coop.wait()"
    elif form == "__call__" and not nearest:
        hint = ". Arguments go by name only for a kernel of pycuda_coop.SourceModule"
    elif form.startswith("prepared") and keyword in ("grid", "block", "stream"):
        hint = ". Give grid, block and, in prepared_async_call, stream once each, by position"
    else:
        hint = f". Did you mean {nearest[0]}?" if nearest else ""
    return error(f"{opening}: {keyword}{hint}")
