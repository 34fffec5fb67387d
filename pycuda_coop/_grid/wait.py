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
from .._errors import ContextError
from .._pycuda import drv
from .failures import barrier_error, name_last_kernel

Progress = Callable[[int, int], object]

# In seconds. The end of the stream's work is noticed within a millisecond.
_LOOK_INTERVAL = 0.05
_TIME_TO_STOP = 2.0


def wait(
    stream: Any = None, *, timeout: float | None = None, progress: bool | Progress | None = None
) -> None:
    """Wait for the work in `stream`. After a brief spin, it sleeps between polls.

    With no stream, it waits for the default stream, and for this thread's ``Grid`` kernels and
    graphs in any other. `progress` is ``True`` for a bar, or a function of ``(done, total)``; it
    gets the values of ``Grid::report``.

    Ctrl-C, or `timeout` seconds, stop this thread's ``Grid`` kernels and ``while_`` loops, and any
    others in `stream`, and raise ``KeyboardInterrupt`` or ``TimeoutError``. A barrier that misses
    its deadline raises `BarrierTimeoutError`. The context stays usable after each of these.
    """
    if stream is not None or timeout is not None or progress is not None:
        _check_arguments(stream, timeout, progress)
    drv.Context  # noqa: B018  With no driver, this says so.
    if not _native.current_context():
        raise ContextError(f"wait(): {NO_CONTEXT}.")
    watch = _native.make_watch(stream, math.inf if timeout is None else float(timeout))
    try:
        with watch:
            try:
                if _follow(watch, progress):
                    return
            except KeyboardInterrupt as interrupt:
                interrupt.args = (_stop(watch),)
                raise
            outcome = _stop(watch)
            if failure := watch.failure():
                raise barrier_error(*failure, has_ended=watch.has_ended())
            raise TimeoutError(f"the stream's work took more than {timeout} s. {outcome}")
    except drv.Error as error:
        name_last_kernel(error)
        raise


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


def _follow(watch: _native.Watch, progress: bool | Progress | None) -> bool:
    """Returns whether the work has ended well, or else it has failed or taken too long."""
    if progress is None or progress is False:
        return watch.sleep(math.inf)
    shown: dict[int, tuple[int, int]] = {}
    with _display(progress) as show:
        while True:
            has_ended_well = watch.sleep(_LOOK_INTERVAL)
            for index, report in enumerate(watch.progress()):
                if report and report != shown.get(index):
                    shown[index] = report
                    show(*report)
            if has_ended_well or watch.must_stop():
                return has_ended_well or watch.sleep(0)


def _stop(watch: _native.Watch) -> str:
    """Returns what became of the work."""
    deadline = time.monotonic() + _TIME_TO_STOP
    # It asks again each time, since the queued clearing of an earlier stop may undo this one.
    while (is_stopping := watch.stop()) and time.monotonic() < deadline:
        watch.sleep(_LOOK_INTERVAL)
    if is_stopping:
        return (
            "It is still running: its Grid kernels will end at a later barrier, and its loops "
            "after this iteration, with incomplete results."
        )
    watch.sleep(_LOOK_INTERVAL)  # Short work may have been queued behind them.
    if watch.was_cut_short():
        rest = "" if watch.has_ended() else " Other work is still running."
        return f"Its Grid kernels and loops were stopped, and their results are incomplete.{rest}"
    if watch.has_ended():
        return "It has ended by itself, and its results are complete."
    return (
        "It is still running: only Grid kernels and while_ loops can be stopped, and those of "
        "another thread only by naming their stream."
    )


@contextmanager
def _display(progress: bool | Progress) -> Iterator[Progress]:
    if callable(progress):
        yield progress
        return
    from tqdm.auto import tqdm

    with tqdm() as bar:

        def show(done: int, total: int) -> None:
            bar.total = max(total, done)
            bar.update(done - bar.n)

        yield show
