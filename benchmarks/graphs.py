"""Graphs: the host's time beside the same calls from C, a loop in a while_, and large captures."""

from __future__ import annotations

import argparse
import ctypes
import time
import timeit
from collections.abc import Callable
from functools import partial

import numpy as np
import pycuda.autoprimaryctx  # noqa: F401
from peers import BLOCK, kernel_source
from pycuda import driver, gpuarray, tools
from timing import build_c_loop, interleaved, print_machine, seconds_for

import pycuda_coop

BATCH = 200
POINTS = 4096
MAX_ITERATIONS = 2000

kernel = pycuda_coop.SourceModule(kernel_source(1)).get_function("kernel").prepare("PPif")
x = driver.mem_alloc(4)


def launch_kernels(count: int) -> None:
    for _ in range(count):
        kernel.prepared_call(1, BLOCK, x, x, 1, 2.0)


def graph_of(count: int) -> pycuda_coop.Graph:
    with pycuda_coop.capture() as graph:
        launch_kernels(count)
    return graph


def print_host_times(loop: ctypes.CDLL, count: int, rounds: int) -> None:
    graph = graph_of(count)
    node = graph.nodes[-1]

    def from_c(node_handle: int) -> float:
        handles = [ctypes.c_void_p(each) for each in (graph._executable.handle, node_handle)]
        seconds = loop.time_graph_launches(*handles, 4, BATCH)
        assert seconds > 0, "the driver refused a call"
        return seconds

    def from_python(statement: str) -> Callable[[], float]:
        names = {"graph": graph, "node": node}
        return partial(timeit.Timer(statement, "a = 0.0", globals=names).timeit, BATCH)

    pairs = {
        "launch()": (partial(from_c, 0), from_python("graph.launch()")),
        "set_argument() and launch()": (
            partial(from_c, node._handle),
            from_python("a += 1; node.set_argument(3, a); graph.launch()"),
        ),
    }
    for name, pair in pairs.items():
        c, ours = (1e6 * t / BATCH for t in interleaved(dict(enumerate(pair)), rounds).values())
        print(f"{count:3} kernels, {name:28}{ours:6.2f} us, C {c:5.2f} us{ours / c:7.2f}x")


def print_replay(rounds: int) -> None:
    actions = {"launches": partial(launch_kernels, 100), "graph": graph_of(100).launch}
    ways = {name: seconds_for(action, wait=False) for name, action in actions.items()}
    launches, graph = interleaved(ways, rounds).values()
    print(
        f"100 kernels: {1e6 * launches:.1f} us one by one, {graph / launches:.1%} of it as a graph"
    )


def print_richardson(name: str, allocate: Callable[[int], object]) -> None:
    """An implicit step of the heat equation: 2.1 u[i] - u[i - 1] - u[i + 1] = f[i]."""
    f = gpuarray.to_gpu(np.random.default_rng(0).random(POINTS), allocate)
    u, r = (gpuarray.zeros(size, np.float64, allocate) for size in (POINTS + 2, POINTS))

    def reset() -> None:
        u.fill(0)
        r[:] = f

    def is_far() -> gpuarray.GPUArray:
        return gpuarray.dot(r, r) > 1e-16

    def step() -> None:
        u[1:-1] += 0.45 * r
        r[:] = f - 2.1 * u[1:-1] + u[2:] + u[:-2]

    def eagerly() -> int:
        reset()
        iterations = 0
        while iterations < MAX_ITERATIONS and is_far().get():
            step()
            iterations += 1
        return iterations

    with pycuda_coop.capture() as graph:
        reset()
        with graph.while_(is_far, max_iterations=MAX_ITERATIONS):
            step()
    graph.launch()
    replayed, iterations = u.get(), eagerly()
    np.testing.assert_array_equal(replayed, u.get())
    eager, loop = interleaved({0: seconds_for(eagerly), 1: seconds_for(graph.launch)}, 3).values()
    print(
        f"Richardson, {name}: {iterations} iterations of {1e6 * eager / iterations:.1f} us "
        f"eagerly, and of {1e6 * loop / iterations:.1f} us in a while_ "
        f"({eager / loop:.1f}x as fast)"
    )


def print_scaling(count: int) -> None:
    times = [time.perf_counter()]
    with pycuda_coop.capture() as graph:
        launch_kernels(count)
        times.append(time.perf_counter())
    times.append(time.perf_counter())
    assert len(graph.nodes) == count
    times.append(time.perf_counter())
    recording, building, listing = 1e6 * np.diff(times) / count
    print(
        f"{count:7} nodes, us each: {recording:.1f} to record, {building:.1f} to instantiate, "
        f"{listing:.1f} for nodes"
    )


def print_behind_a_busy_stream(count: int) -> None:
    """The pause ends by itself, after about 2 s."""
    source = "__global__ void pause() { for (int i = 0; i < 4000; ++i) __nanosleep(500000); }"
    pause, stream = pycuda_coop.SourceModule(source).get_function("pause"), driver.Stream(1)
    # Each allocation is kept, since its free would wait for the device.
    graphs, other = [graph_of(1) for _ in range(count + 1)], driver.mem_alloc(4)
    node = graphs[0].nodes[0]
    pause(block=1, stream=stream)
    for graph in graphs:
        graph.launch(stream)
    del graph
    times = [time.perf_counter()]
    for _ in range(10 * count):
        node.set_argument(0, other)
    times.append(time.perf_counter())
    del graphs[1:]
    times.append(time.perf_counter())
    assert not stream.is_done()
    stream.synchronize()
    setting, dropping = 1e6 * np.diff(times) / [10 * count, count]
    print(
        f"Behind a busy stream, us each: {setting:.2f} for {10 * count} set_argument(), "
        f"{dropping:.1f} for {count} drops"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=60)
    rounds = parser.parse_args().rounds
    print_machine()
    c_loop = build_c_loop()
    for kernels in (1, 10):
        print_host_times(c_loop, kernels, rounds)
    print_replay(rounds)
    print_richardson("PyCUDA's default allocator", driver.mem_alloc)
    print_richardson("a memory pool", tools.DeviceMemoryPool().allocate)
    for graphs in (30, 300):
        print_behind_a_busy_stream(graphs)
    for nodes in (1000, 10_000, 100_000):
        print_scaling(nodes)
