"""The code of doc/graphs.rst."""
# ruff: noqa: SIM117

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

# [set]
graph.nodes[0].set_argument(1, 2.0)  # The amount of add().
graph.launch()
# [end]
np.testing.assert_array_equal(x.get(), 16)

# [number]
gain = gpuarray.to_gpu(np.array(1, np.float32))  # A 0-d array.
with pycuda_coop.capture() as scale:
    x *= gain
for value in (0.25, 1.5):
    gain.fill(value)
    scale.launch()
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

# [branch]
with pycuda_coop.capture() as choice:
    with choice.if_(gpuarray.max(x) > 100):
        x.fill(0)
    with choice.else_():
        graph.launch()  # A child graph.
# [end]
for expected in (105, 0):
    choice.launch()
    np.testing.assert_array_equal(x.get(), expected)

f = gpuarray.to_gpu(np.random.default_rng(0).random(4096))
u, r = gpuarray.zeros(4098, np.float64), f.copy()
# [before]
while gpuarray.dot(r, r).get() > 1e-16:
    u[1:-1] += 0.45 * r
    r = f - 2.1 * u[1:-1] + u[2:] + u[:-2]
# [end]
eager, u, r = u.get(), gpuarray.zeros_like(u), f.copy()
# [after]
with pycuda_coop.capture() as graph:
    with graph.while_(lambda: gpuarray.dot(r, r) > 1e-16, max_iterations=10_000) as loop:
        u[1:-1] += 0.45 * r
        r[:] = f - 2.1 * u[1:-1] + u[2:] + u[:-2]
graph.launch()
# [end]
np.testing.assert_array_equal(u.get(), eager)
np.testing.assert_array_equal(0 < loop.iterations.get() < 10_000, True)
print("correct")
