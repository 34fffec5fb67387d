"""Python's part in deferred release: see src/cpp/base/deferred.hpp."""

from __future__ import annotations

import atexit
import gc
from functools import cache

from . import _native


@cache
def register_release_hooks() -> None:
    """Call this before anything is deferred. A program that defers nothing gets no hooks."""
    atexit.register(_native.stop_releasing)
    gc.callbacks.append(_native.on_collection)
