"""The dependent-launch example's pipeline, with and without overlap."""

import sys
from functools import partial
from pathlib import Path

import numpy as np
from pycuda import driver, gpuarray
from timing import interleaved, print_machine, seconds_for

sys.path.append(str(Path(__file__).resolve().parent.parent / "examples"))
from dependent_launch import STAGES, N, run_pipeline

print_machine()
data, stream = gpuarray.zeros((2, N), np.uint32), driver.Stream()
times = interleaved(
    {
        overlap: seconds_for(partial(run_pipeline, data, stream, overlap))
        for overlap in (False, True)
    },
    30,
)
print(
    f"Per stage: {1e6 * times[False] / STAGES:.1f} us in order, "
    f"{1e6 * times[True] / STAGES:.1f} us "
    f"with dependent launch ({times[False] / times[True]:.2f}x as fast)"
)
