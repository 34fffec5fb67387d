"""What conditional nodes and child graphs compute. Every loop has a small max_iterations."""

import weakref

import numpy as np
import pytest
from green_contexts import green_context
from grid_kernels import check_next_launch, grid_kernel, zeros
from kernels import small
from pycuda import driver as drv
from pycuda import gpuarray

from pycuda_coop import BarrierTimeoutError, UnsupportedError, capture, wait

each_stream = pytest.mark.parametrize("flags", [0, 1], ids=["blocking", "non-blocking"])


def add(array, amount=1, **keywords):
    small("add")(array, np.int32(amount), block=1, **keywords)


def scalar(value, dtype=np.int32):
    return gpuarray.to_gpu(np.array([value], dtype))


def replay(graph, stream=None):
    drv.Context.synchronize()
    graph.launch(stream)
    drv.Context.synchronize()


@each_stream
@pytest.mark.parametrize(("start", "most"), [(0, 5), (1, 5), (5, 5), (9, 5), (3, 0), (3, 1)])
def test_turns(start, most, flags):
    left, turns, stream = scalar(start), zeros(), drv.Stream(flags)
    with capture(stream) as graph, graph.while_(left, most):
        add(left, -1)
        add(turns, cooperative=True)
    for launches in (1, 2, 3):
        replay(graph, stream)
        assert turns.get()[0] == min(start, launches * most)


def test_count_restarts_on_each_entry():
    always, counts = scalar(1), zeros(3)
    with capture() as graph:
        with graph.while_(lambda: always, 3):
            with graph.while_(lambda: always, 4):
                add(counts[0:])
            add(counts[1:])
        add(counts[2:])
    replay(graph)
    replay(graph)
    assert counts.get().tolist() == [24, 6, 2]


@pytest.mark.parametrize(
    ("dtype", "values"),
    [
        (np.bool_, [False, True]),
        (np.int8, [0, -128, 1]),
        (np.uint16, [0, 256]),
        (np.int64, [0, -(2**63), 2**32, 1]),
        (np.float16, [0, -0.0, 0.5]),
        (np.float32, [0, -0.0, -1, np.nan]),
        (np.float64, [0, -0.0, 5e-324, np.inf]),
    ],
)
def test_else_uses_the_value_that_if_read(dtype, values):
    flag, counts = scalar(0, dtype), zeros(2)
    with capture() as graph:
        with graph.if_(flag):
            add(counts[0:])
            drv.memset_d8(flag.gpudata, 0, flag.nbytes)
        with graph.else_():
            add(counts[1:])
    for value in values:
        flag.set(np.array([value], dtype))
        counts.set(np.zeros(2, np.int32))
        replay(graph)
        assert counts.get().tolist() == [bool(value), not value]


@each_stream
def test_iteration_ends_as_the_eager_one_does(flags):
    def solve(repeat):
        u, r = gpuarray.to_gpu(np.zeros(202)), gpuarray.to_gpu(np.ones(200))
        turns = zeros()

        def step():
            u[1:-1] += 0.3 * r
            r[:] = 1 - (3 * u[1:-1] - u[2:] - u[:-2])
            add(turns)

        repeat(lambda: gpuarray.dot(r, r) > 1e-16, step)
        return u.get().tolist(), turns.get()[0]

    def eagerly(condition, step):
        for _ in range(1000):
            if not condition().get():
                return
            step()

    def in_a_graph(condition, step):
        with capture(drv.Stream(flags)) as graph, graph.while_(condition, 1000):
            step()
        replay(graph)

    expected = solve(eagerly)
    assert 10 < expected[1] < 1000
    assert solve(in_a_graph) == expected


def test_forks_and_copies_in_a_body():
    main, side, left, counts = drv.Stream(1), drv.Stream(1), scalar(4), zeros(2)
    result = drv.pagelocked_zeros(2, np.int32)
    with capture(main) as graph, graph.while_(left, 10):
        side.wait_for_event(drv.Event().record(main))
        add(counts[0:], stream=side)
        add(counts[1:], 10, stream=main)
        main.wait_for_event(drv.Event().record(side))
        counts.get_async(ary=result)
        add(left, -1)
    replay(graph)
    assert result.tolist() == [4, 40]


def test_update_and_drop_while_it_runs():
    stream, other, counts, beside = drv.Stream(1), drv.Stream(1), zeros(2), zeros(2)
    verify = grid_kernel("verify")

    def loop(graph, turns):
        always = gpuarray.empty(1, np.int32).fill(1)
        with graph.while_(lambda: always > 0, turns):
            grid_kernel("plain_pause")(1e-3, block=1)
            verify(2, turns, counts, block=64, grid=32)

    with capture() as graph:
        loop(graph, 600)  # It must outlast the drop: its release waits for the second launch.
    graph.launch(stream)
    verify(500, 1, beside, block=64, grid=32, stream=other)
    with graph.update():
        loop(graph, 200)
    graph.launch(stream)
    # Not gc.collect(): with PyTorch loaded, it may take longer than the loops.
    reference = weakref.ref(graph)
    del graph
    assert reference() is None
    assert not stream.is_done()
    wait(stream)
    wait(other)
    assert (counts.get().tolist(), beside.get().tolist()) == ([1600, 0], [500, 0])


@each_stream
@pytest.mark.parametrize("barrier", [0, 4], ids=["whole", "neighbours"])
def test_stop_ends_the_loops(barrier, flags):
    always, turns, finished, stream = scalar(1), zeros(), zeros(), drv.Stream(flags)
    with capture() as graph, graph.while_(lambda: always, 100), graph.while_(lambda: always, 40):
        grid_kernel("run_long")(barrier, 5, 2e-4, finished, block=64, grid=6)
        add(turns)
    graph.launch(stream)
    with pytest.raises(TimeoutError, match="were stopped"):
        wait(stream, timeout=0.05)
    assert 0 < turns.get()[0] < 2000
    check_next_launch(stream)


def test_missed_deadline_ends_the_loop():
    always, turns, finished = scalar(1), zeros(), zeros()
    with capture() as graph, graph.while_(lambda: always, 3):
        grid_kernel("straggle", 0.1)(0, 3, 0.6, finished, block=64, grid=6)  # It is only late.
        add(turns)
    for launches in (1, 2):
        graph.launch()
        with pytest.raises(BarrierTimeoutError, match="block 3 did not come"):
            wait()
        assert turns.get()[0] == launches


def test_children_side_by_side_and_in_a_loop():
    counts, always = zeros(2), scalar(1)
    main, side, other = (drv.Stream(1) for _ in range(3))
    with capture() as child:
        small("nothing")(block=1)
        grid_kernel("verify")(50, 1, counts, block=64, grid=16)
        counts.copy()
    with capture() as middle:
        child.launch()
    with capture(main) as graph, graph.while_(lambda: always, 5):
        side.wait_for_event(drv.Event().record(main))
        child.launch()
        middle.launch(side)
        main.wait_for_event(drv.Event().record(side))
    drv.Context.synchronize()
    graph.launch(main)
    child.launch(other)
    del graph, child, middle
    wait(main)
    wait(other)
    assert counts.get().tolist() == [550, 0]


def test_pageable_copy_in_a_body_works_or_is_explained():
    x, always = zeros(4), scalar(1)
    try:
        with capture() as graph, graph.if_(always):
            x.set_async(np.full(4, 3, np.int32))
    except UnsupportedError as error:
        assert "page-locked" in str(error)  # noqa: PT017
    else:
        replay(graph)
        assert x.get().tolist() == [3] * 4


def test_in_a_green_context():
    left, counts = scalar(3), zeros(2)
    with green_context(16) as stream:
        with capture(stream) as graph, graph.while_(left, 5):
            add(left, -1)
            grid_kernel("verify")(1, 1, counts, block=64, grid=4)
        replay(graph, stream)
        wait(stream)
        del graph
    assert counts.get().tolist() == [3, 0]
