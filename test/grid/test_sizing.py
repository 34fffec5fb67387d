"""work=, batch= and a missing block=: what is launched, and what is refused."""

import functools
import pickle
import struct
from types import SimpleNamespace

import pytest
from kernels import small
from pycuda import driver as drv
from recorded_grids import HEADER

from pycuda_coop import (
    ArgumentError,
    BarrierTimeoutError,
    GridTooLargeError,
    LaunchConfig,
    SourceModule,
    capture,
)

SOURCE = """
#include <cooperative_groups.h>
__global__ void __launch_bounds__(1024, 2) each(Grid grid, int value, long long *out) {
  out[grid.batch_index()] = grid.sum(value) + blockIdx.x + gridDim.x;
}
__global__ void __launch_bounds__(192) bounded(Grid grid) { grid.sync(); }
__global__ void rows(Grid grid, int value, long long *out) { out[grid.batch_index()] = blockIdx.y; }
__global__ void groups(Grid grid, int value, long long *out) {
  cooperative_groups::this_grid().sync();
  out[grid.batch_index()] = value;
}
__global__ void alike(Grid grid, int value, long long *out) { *out = grid.sum(value); }
__global__ void plain(int value, long long *out) {}
"""


@functools.cache
def kernel(name):
    return SourceModule(HEADER + SOURCE).get_function(name)


def batch_of(launch):
    """The last fields of grid_arguments, in layout.h."""
    fields = struct.unpack_from("4I", launch.parameters[0], 60)
    return SimpleNamespace(**dict(zip(("blocks", "batch", "first", "bytes"), fields, strict=True)))


@pytest.mark.parametrize("as_config", [False, True])
@pytest.mark.parametrize(
    ("name", "sizes", "grid", "block"),
    [
        ("each", {}, 264, 1024),
        ("each", {"grid": 3}, 3, 1024),
        ("each", {"work": 0}, 1, 32),
        ("each", {"work": 100}, 1, 128),
        ("each", {"work": 2048}, 1, 1024),
        ("each", {"work": 2049}, 9, 256),
        ("each", {"work": 100_000}, 131, 768),
        ("each", {"work": 10**12}, 264, 1024),
        ("each", {"work": 1000, "block": 64}, 16, 64),
        ("each", {"work": 100, "batch": 1}, 1, 128),
        ("plain", {"work": 1}, 1, 256),
        ("plain", {"work": 257}, 2, 256),
        ("plain", {"work": 2**33}, 2**25, 256),
        ("plain", {"work": 100, "block": 32}, 4, 32),
        ("plain", {"work": 100, "block": 32, "cluster": 3}, 6, 32),
    ],
)
def test_choice(recorder, name, sizes, grid, block, as_config):
    kernel(name)(1, None, **({"config": LaunchConfig(**sizes)} if as_config else sizes))
    launch = recorder.take_launch()
    assert (launch.grid, launch.block) == ((grid, 1, 1), (block, 1, 1))


def test_only_a_block_keeps_the_grids(recorder):
    kernel("each")(1, None, block=1024)
    kernel("each")(1, None, config=LaunchConfig(block=1024))
    assert [launch.grid[0] for launch in recorder.take_launches()] == [264, 1]


def test_launch_bounds_limit_the_block(recorder):
    kernel("bounded")(work=10**6)
    small("bounded")(work=10**6)
    assert [launch.block[0] for launch in recorder.take_launches()] == [192, 128]


def test_nothing_to_do(recorder):
    kernel("plain")(1, None, work=0)
    kernel("each")(1, None, work=5, batch=0)
    assert recorder.take_launches() == []
    with pytest.raises(ArgumentError):
        kernel("plain")(0.5, None, work=0)


def test_problems_of_one_block_need_no_cooperative_launch(recorder):
    kernel("each")(1, None, work=32, batch=100_001)
    launches = recorder.take_launches()
    assert [(each.entry, each.grid) for each in launches] == [
        ("cuLaunchKernel", (1, 50_001, 1)),
        ("cuLaunchKernel", (1, 50_000, 1)),
    ]
    assert [vars(batch_of(each)) for each in launches] == [
        {"blocks": 1, "batch": 100_001, "first": first, "bytes": 0} for first in (0, 50_001)
    ]


def test_problems_of_several_blocks_run_as_many_as_are_resident(recorder):
    kernel("each")(1, None, grid=100, block=1024, batch=5)
    launches = recorder.take_launches()
    assert [each.grid for each in launches] == [(100, 2, 1), (100, 2, 1), (100, 1, 1)]
    assert {each.entry for each in launches} == {"cuLaunchCooperativeKernel"}
    assert [batch_of(each).first for each in launches] == [0, 2, 4]
    assert batch_of(launches[0]).bytes > 100 * 32
    with pytest.raises(GridTooLargeError):
        kernel("each")(1, None, grid=265, block=1024, batch=2)


@pytest.mark.parametrize("as_child", [False, True])
def test_batch_is_one_node(recorder, as_child):
    with capture() as graph:
        kernel("plain")(0, None, block=1)
        kernel("each")(1, None, grid=100, block=1024, batch=5)
        kernel("plain")(0, None, block=1)
    first, node, last = graph.nodes
    assert [(edge.source, edge.target) for edge in graph.edges] == [(first, node), (node, last)]
    assert (node.config.grid, node.config.batch) == ((100, 1, 1), 5)
    node.set_argument(0, 7)
    if as_child:
        child = graph
        with capture() as graph:
            child.launch()
        assert len(graph.nodes[0].body) == 3
    graph.launch()
    launches = recorder.take_launches()[1:-1]
    sent = [(each.grid[1], batch_of(each).first, each.parameters[1][0]) for each in launches]
    assert sent == [(2, 0, 7), (2, 2, 7), (1, 4, 7)]


@pytest.mark.parametrize(
    ("name", "sizes", "error", "reason"),
    [
        ("alike", {"batch": 2}, ArgumentError, r"never calls grid\.batch_index"),
        ("rows", {"batch": 2}, ArgumentError, "y or z axis"),
        ("groups", {"batch": 2}, ArgumentError, "this_grid"),
        ("plain", {"batch": 2, "work": 5}, ArgumentError, "no Grid parameter"),
        ("each", {"batch": 2, "grid": (2, 2)}, ArgumentError, "on one axis"),
        ("each", {"batch": 2, "grid": 2, "cluster": 2}, ArgumentError, "clusters"),
        ("each", {"work": 5, "grid": 1}, ValueError, "cannot be combined with grid="),
        ("each", {"work": 5, "config": LaunchConfig()}, ValueError, "config= cannot"),
        ("each", {"work": -1}, ValueError, "work takes a count"),
        ("each", {"work": (3, 4)}, TypeError, "one integer"),
        ("each", {"batch": 2.0}, TypeError, "one integer"),
        ("each", {"batch": 2**31}, ValueError, "batch takes a count"),
        ("plain", {}, ValueError, "must specify block size"),
        ("plain", {"work": 2**50}, ValueError, "more blocks than a grid can have"),
    ],
)
def test_refused(name, sizes, error, reason):
    with pytest.raises(error, match=reason):
        kernel(name)(1, None, **sizes)
    drv.Context.synchronize()


def test_prepared_call():
    with pytest.raises(TypeError, match="Only a direct call takes batch="):
        kernel("each").prepare("iP").prepared_call(1, 32, 1, 0, batch=2)


def test_pickles():
    config = LaunchConfig(work=100, batch=7, shared=16)
    assert repr(config) == "LaunchConfig(shared=16, work=100, batch=7)"
    assert pickle.loads(pickle.dumps(config)) == config != LaunchConfig(work=100, shared=16)
    assert pickle.loads(pickle.dumps(BarrierTimeoutError("", 1, (2,), 3))).batch_index == 3
