"""The code of doc/graphs.rst."""

import numpy as np
import pycuda.autoinit  # noqa: F401
from pycuda import driver, gpuarray

import pycuda_coop

add = pycuda_coop.SourceModule("""
__global__ void add(float *x, float amount) { x[threadIdx.x] += amount; }
""").get_function("add")
x, y = gpuarray.zeros(32, np.float32), gpuarray.zeros(32, np.float32)

# [capture]
with pycuda_coop.capture() as graph:
    add(x, 1.0, block=32)  # Recorded, not run.
    x *= 2
graph.launch()
graph.launch()
# [end]
np.testing.assert_array_equal(x.get(), 6)

# [update]
with graph.update():
    add(x, 4.0, block=32)
    x *= 3
graph.launch()
# [end]
np.testing.assert_array_equal(x.get(), 30)

# [fork]
main, side = driver.Stream(), driver.Stream()
with pycuda_coop.capture(main) as forked:
    side.wait_for_event(driver.Event().record(main))  # Fork.
    add(x, 1.0, block=32)
    add(y, 1.0, block=32, stream=side)
    main.wait_for_event(driver.Event().record(side))  # Join.
forked.launch()
# [end]
np.testing.assert_array_equal(x.get() + y.get(), 32)
print("correct")
