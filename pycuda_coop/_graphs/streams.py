"""The streams that captures use for themselves."""

from __future__ import annotations

import sys
import threading
from typing import Any

from .._pycuda import drv

_NON_BLOCKING = 1


def once_per_context(make: Any) -> Any:
    # PyCUDA's own cache is cleared when pycuda.autoinit ends its context.
    from pycuda.tools import context_dependent_memoize

    return context_dependent_memoize(make)()


def _streams() -> dict[tuple[int, str], Any]:
    return {}


def private_stream(purpose: str, *, is_blocking: bool) -> Any:
    flags = 0 if is_blocking else _NON_BLOCKING
    if "torch" not in sys.modules:
        return drv.Stream(flags)
    # PyTorch's allocator keeps the handle with each block, so the stream must outlive its graphs.
    streams, key = once_per_context(_streams), (threading.get_ident(), purpose)
    if key not in streams:
        streams[key] = drv.Stream(flags)
    return streams[key]
