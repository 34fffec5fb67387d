"""The kernel that sets the condition of a conditional node."""

from __future__ import annotations

import math
import re
import weakref
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from .._compiler.module import SourceModule
from .._errors import UnsupportedError
from .._pycuda import drv
from .streams import once_per_context

_SOURCE = """
#include <pycuda_coop/detail/stop.cuh>

enum Step { enter_loop, repeat_loop, take_branch, take_other_branch, do_nothing };

// For a loop, `state` counts the iterations. For a branch, it is the value that was read.
__device__ bool decide(Step step, const void *value, int size, bool is_float,
                       unsigned long long *state, unsigned long long max_iterations) {
  if (step == take_other_branch) return !*state;
  const auto *condition = static_cast<const unsigned char *>(value);
  unsigned bits = condition[size - 1] & (is_float ? 0x7f : 0xff);  // -0.0 is false.
  for (int i = 0; i < size - 1; ++i) bits |= condition[i];
  if (step == take_branch) return *state = bits != 0;
  const unsigned long long iterations = step == enter_loop ? 0 : *state + 1;
  *state = iterations;
  return bits != 0 && iterations < max_iterations;
}

#define PARAMETERS                                                                         \\
  cudaGraphConditionalHandle handle, int step, const void *condition, int size, bool is_float, \\
      unsigned long long *state, unsigned long long max_iterations

extern "C" __global__ void set_condition(PARAMETERS) {
  if (step == do_nothing) return;
  cudaGraphSetConditional(handle, decide(Step(step), condition, size, is_float, state,
                                         max_iterations));
}

// The launcher supplies the first parameter, as it does a Grid.
extern "C" __global__ void repeat_unless_stopped(pycuda_coop::detail::grid_arguments workspace,
                                                 PARAMETERS) {
  const pycuda_coop::detail::stop_check stop(workspace);
  bool repeats = decide(Step(step), condition, size, is_float, state, max_iterations);
  if (repeats && stop.is_requested(workspace)) {
    pycuda_coop::detail::note_early_end(workspace);
    repeats = false;
  }
  cudaGraphSetConditional(handle, repeats);
}
"""


class Step(IntEnum):
    ENTER_LOOP = 0
    REPEAT_LOOP = 1
    TAKE_BRANCH = 2
    TAKE_OTHER_BRANCH = 3
    DO_NOTHING = 4


class Condition(NamedTuple):
    array: Any
    size: int
    is_float: bool


def evaluate(condition: Any, subject: str) -> Condition:
    array = condition() if callable(condition) else condition
    interface = getattr(array, "__cuda_array_interface__", None)
    if interface is None:
        raise TypeError(
            f"{subject} takes a device array of one element, or a function that computes one, and "
            f"got {type(array).__name__}. A value on the host is fixed at the time of the capture."
        )
    if (count := math.prod(interface["shape"])) != 1:
        raise ValueError(
            f"{subject} takes an array of one element, and this one has {count}. Reduce it, as "
            "with gpuarray.max()."
        )
    dtype = np.dtype(interface["typestr"])
    if dtype.kind not in "biuf":
        raise TypeError(f"{subject} takes a bool, an integer or a float, not {dtype}")
    return Condition(array, dtype.itemsize, dtype.kind == "f")


def _compile_setters() -> tuple[Any, Any]:
    try:
        module = SourceModule(_SOURCE)
    except drv.CompileError as error:
        if not re.search("cudaGraphConditionalHandle.* undefined", error.stderr or ""):
            raise
        raise UnsupportedError("conditional nodes need the nvcc of CUDA 12.4 or later") from None
    return module.get_function("set_condition"), module.get_function("repeat_unless_stopped")


def setter(step: Step) -> Any:
    plain, stoppable = once_per_context(_compile_setters)
    return stoppable if step == Step.REPEAT_LOOP else plain


def _spare_states() -> list[Any]:
    return []


class State:
    """The kernel's `state`. Its memory is reused, since freeing it would wait for the device.

    PyCUDA's pool would abort the process if it outlived its context.
    """

    def __init__(self) -> None:
        spare = once_per_context(_spare_states)
        try:
            self.gpudata = spare.pop()
        except IndexError:
            self.gpudata = drv.mem_alloc(8)
        weakref.finalize(self, spare.append, self.gpudata)
