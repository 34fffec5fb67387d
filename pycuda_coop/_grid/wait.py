"""wait()."""

from __future__ import annotations

import math
import numbers
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from .. import _native
from .._device import NO_CONTEXT
from .._errors import ContextError, LaunchError
from .._pycuda import drv
from .timeouts import timeout_error

Progress = Callable[[int, int], object]

# In seconds. The end of the stream's work is noticed within a millisecond.
_LOOK_INTERVAL = 0.05
_TIME_TO_STOP = 2.0


def wait(
    stream: Any = None, *, timeout: float | None = None, progress: bool | Progress | None = None
) -> None:
    """Wait for the work in `stream`, or in the default stream, sleeping between polls.

    `progress` is ``True`` for a bar, or a function of ``(done, total)``; it gets the values of
    ``Grid::report``. Ctrl-C, or `timeout` seconds, stop the stream's ``Grid`` kernels and raise
    ``KeyboardInterrupt`` or ``TimeoutError``. A barrier that misses its deadline raises
    `BarrierTimeoutError`. The context stays usable after each of these.
    """
    _check_arguments(stream, timeout, progress)
    drv.Context  # noqa: B018  With no driver, this says so.
    if not _native.current_context():
        raise ContextError(f"wait(): {NO_CONTEXT}.")
    deadline = time.monotonic() + (math.inf if timeout is None else timeout)
    watch = _native.make_watch(_native.stream_handle(stream))
    with watch:
        try:
            with _display(progress) as show:
                has_ended = _follow(watch, deadline, show)
        except KeyboardInterrupt as interrupt:
            interrupt.args = (_stop(watch),)
            raise
        if not has_ended:
            outcome = _stop(watch)
            if not watch.has_failed():
                raise TimeoutError(f"the stream's work took more than {timeout} s. {outcome}")
            has_ended = watch.sleep(0)
    if failure := watch.failure():
        raise timeout_error(*failure, has_ended=has_ended)
    if watch.was_stopped_by_another():
        raise LaunchError("another call of wait() has stopped this stream's Grid kernels.")


def _check_arguments(stream: object, timeout: object, progress: object) -> None:
    if isinstance(stream, numbers.Real):
        raise TypeError(f"wait() takes a stream, not {stream!r}: name timeout= and progress=")
    if timeout is not None:
        if not isinstance(timeout, numbers.Real) or isinstance(timeout, bool):
            raise TypeError(f"timeout must be a number of seconds or None, not {timeout!r}")
        if not float(timeout) >= 0:
            raise ValueError(f"timeout must be 0 or more, not {timeout!r}")
    if not (progress is None or isinstance(progress, bool) or callable(progress)):
        raise TypeError(f"progress must be True or a function of (done, total), not {progress!r}")


def _follow(watch: _native.Watch, deadline: float, show: Progress | None) -> bool:
    """Returns whether the work has ended, or else it has failed or taken too long."""
    shown: dict[int, tuple[int, int]] = {}
    while True:
        has_ended = watch.sleep(min(_LOOK_INTERVAL, deadline - time.monotonic()))
        for index, report in enumerate(watch.progress() if show else ()):
            if show and report and report != shown.get(index):
                shown[index] = report
                show(*report)
        if has_ended or watch.has_failed() or time.monotonic() >= deadline:
            return has_ended or watch.sleep(0)


def _stop(watch: _native.Watch) -> str:
    """Returns what became of the work."""
    if watch.sleep(0):
        return "The work had already ended."
    if not watch.stop():
        return "It is still running: only a kernel with a Grid parameter can be stopped."
    deadline = time.monotonic() + _TIME_TO_STOP
    while (left := deadline - time.monotonic()) > 0:
        if watch.sleep(min(_LOOK_INTERVAL, left)):
            return "Its Grid kernels were stopped, and their results are incomplete."
        watch.stop()  # The queued clearing of an earlier stop may have undone this one.
    return (
        "It is still running: its Grid kernels will end at a later barrier, and other work "
        "cannot be stopped."
    )


@contextmanager
def _display(progress: bool | Progress | None) -> Iterator[Progress | None]:
    if progress is not True:
        yield progress if callable(progress) else None
        return
    from tqdm.auto import tqdm

    with tqdm() as bar:

        def show(done: int, total: int) -> None:
            bar.total = max(total, done)
            bar.update(done - bar.n)

        yield show
