"""Ctrl-C while Python is blocked behind a kernel. src/cpp/grid/interrupts.hpp has the steps.

Our handler stands in for Python's default one. Jupyter sets that again for each cell, and asyncio
asks whether it is set, so signal() and getsignal() translate between the two.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import functools
import signal
import threading
from contextlib import suppress
from typing import Any

from .. import _native

main_thread_ident = threading.main_thread().ident

_ORIGINAL = "_pycuda_coop_original"


def catch_interrupts() -> None:
    """The extension calls this in the main thread, before its first launch that can be stopped."""
    # The functions of `signal` call these, also for a program that has imported them by name.
    set_handler, get_handler = _original(_signal.signal), _original(_signal.getsignal)

    @functools.wraps(set_handler)
    def set_translated(number: int, handler: object, /) -> object:
        if number == signal.SIGINT and handler is signal.default_int_handler:
            return _as_shown(_native.set_interrupt_handlers(set_handler, False))
        return _as_shown(set_handler(number, handler))

    @functools.wraps(get_handler)
    def get_translated(number: int, /) -> object:
        return _as_shown(get_handler(number))

    setattr(set_translated, _ORIGINAL, set_handler)
    setattr(get_translated, _ORIGINAL, get_handler)
    _signal.signal, _signal.getsignal = set_translated, get_translated
    if get_handler(signal.SIGINT) is signal.default_int_handler:
        # A program that embeds Python may have another main thread than `threading` knows.
        with suppress(ValueError):
            _native.set_interrupt_handlers(set_handler, True)


def leave_interrupts() -> None:
    """Only the main thread may set a handler, so in any other this leaves ours in place."""
    if threading.get_ident() != main_thread_ident:
        return
    _native.forget_interrupts()
    _signal.signal, _signal.getsignal = _original(_signal.signal), _original(_signal.getsignal)
    if _signal.getsignal(signal.SIGINT) is _native.interrupt_handler:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def _original(function: Any) -> Any:
    return getattr(function, _ORIGINAL, function)


def _as_shown(handler: object) -> object:
    return signal.default_int_handler if handler is _native.interrupt_handler else handler
