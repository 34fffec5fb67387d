"""The exceptions. Each is a subclass of what PyCUDA raises in the same situation."""

from __future__ import annotations

import contextlib
import os
import sys
import warnings
from types import FrameType
from typing import TYPE_CHECKING, Any

import pycuda

from . import _native
from ._cuda import Result
from ._pycuda import drv

if TYPE_CHECKING:

    class LaunchError(Exception): ...

    class LogicError(Exception): ...

    class StructError(Exception): ...

else:
    from ._pycuda import StructError

    LaunchError = drv.LaunchError
    LogicError = drv.LogicError


class GridTooLargeError(LaunchError):
    """A cooperative grid cannot be resident at once. `requested` and `limit` count blocks."""

    def __init__(self, message: str, requested: int, limit: int) -> None:
        super().__init__(message)
        self.requested = requested
        self.limit = limit

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.requested, self.limit)


class BarrierTimeoutError(LaunchError):
    """A barrier of a ``Grid`` has timed out during ``wait()``. The context stays usable.

    `line` is the barrier's. `blocks` has the linear ranks of those that did not come, in order.
    `batch_index` is the problem's, or None with no batch.
    """

    def __init__(
        self, message: str, line: int, blocks: tuple[int, ...], batch_index: int | None = None
    ) -> None:
        super().__init__(message)
        self.line = line
        self.blocks = blocks
        self.batch_index = batch_index

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.line, self.blocks, self.batch_index)


class ArgumentError(LaunchError, TypeError):
    """The arguments do not suit the kernel."""

    refusal: Any = None  # For `python -m pycuda_coop check`: the judge's Refuse, if there is one.

    def __reduce__(self) -> tuple[Any, ...]:
        state = {name: value for name, value in vars(self).items() if name != "refusal"}
        return type(self), self.args, state or None


class CooperativeLaunchRequiredError(LaunchError):
    """A kernel that is known to sync its grid was launched without ``cooperative=True``."""


class UnsupportedError(LogicError):
    """The driver, the device or the compiled kernel lacks a feature."""


class ArgumentWarning(UserWarning):
    """A kernel of PyCUDA's own compilers got too few arguments. The launch runs all the same."""


class ContextError(LogicError):
    """This thread has no current context, or another than the kernel's."""


class PackingError(ArgumentError, StructError):
    """A value for which PyCUDA raises one of these two, depending on the value's methods."""


class NoArgumentsError(ArgumentError, LogicError):
    """No values for a kernel that takes some, for which PyCUDA raises a LogicError."""


class KeywordError(ArgumentError, ValueError):
    """An unknown keyword, for which PyCUDA raises a ValueError."""


class FormatError(StructError, ValueError):
    """A bad argument format."""


class SizeError(LogicError, OverflowError, ValueError):
    """A size out of range. PyCUDA's class for it depends on the call form."""


class BlockError(LogicError, LaunchError):
    """A block too large for its kernel. PyCUDA's class for it depends on the call form."""


class GridNameError(TypeError, ValueError):
    """A string other than "max" as the grid."""


_PYCUDA_CLASSES: dict[int, str] = {
    Result.LAUNCH_FAILED: "LaunchError",
    Result.LAUNCH_OUT_OF_RESOURCES: "LaunchError",
    Result.LAUNCH_TIMEOUT: "LaunchError",
    Result.LAUNCH_INCOMPATIBLE_TEXTURING: "LaunchError",
    Result.OUT_OF_MEMORY: "MemoryError",
    Result.NO_DEVICE: "RuntimeError",
    Result.NO_BINARY_FOR_GPU: "RuntimeError",
    Result.FILE_NOT_FOUND: "RuntimeError",
    Result.NOT_READY: "RuntimeError",
    Result.ECC_UNCORRECTABLE: "RuntimeError",
    Result.UNKNOWN: "Error",
}


def driver_error(function: str, result: int) -> Exception:
    """What PyCUDA raises when the driver's `function` returns `result`."""
    error_class: type[Exception] = getattr(drv, _PYCUDA_CLASSES.get(result, "LogicError"))
    return error_class(f"{function} failed: {_native.error_text(result)}")


def caller() -> tuple[FrameType | None, int]:
    """The first frame that is outside this package and PyCUDA, and how far up it is."""
    inside = (os.path.dirname(__file__) + os.sep, pycuda.__path__[0] + os.sep, contextlib.__file__)
    frame: FrameType | None = sys._getframe(1)
    level = 1
    while frame and frame.f_code.co_filename.startswith(inside):
        frame, level = frame.f_back, level + 1
    return frame, level


def warn_at_caller(message: str, category: type[Warning]) -> None:
    warnings.warn(message, category, stacklevel=caller()[1])
