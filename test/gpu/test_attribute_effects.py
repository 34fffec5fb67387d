import ctypes
import functools
import struct

import numpy as np
import pytest
from attribute_cases import untimed_event
from kernels import small
from pycuda import driver as drv
from pycuda import gpuarray

from pycuda_coop import (
    AccessPolicyWindow,
    ProgrammaticEvent,
    SourceModule,
    UnsupportedError,
    _native,
    capture,
)
from pycuda_coop._attributes import ATTRIBUTES

pytestmark = pytest.mark.usefixtures("hopper")

SOURCE = """
#include <cooperative_groups.h>
#include <cuda_device_runtime_api.h>
namespace cg = cooperative_groups;
__global__ void cluster_shape(int *out) {
  const dim3 shape = cg::this_cluster().dim_blocks();
  out[0] = shape.x, out[1] = shape.y, out[2] = shape.z;
}
__global__ void produce(int *x, int value) {
  cudaTriggerProgrammaticLaunchCompletion();
  for (const long long start = clock64(); clock64() - start < 200000;) {}
  x[threadIdx.x] = value + threadIdx.x;
}
__global__ void consume(const int *x, int *y) {
  cudaGridDependencySynchronize();
  y[threadIdx.x] = 2 * x[blockDim.x - 1 - threadIdx.x];
}
__global__ void count_blocks(int *count, int *seen) {
  cudaGridDependencySynchronize();
  if (threadIdx.x == 0) atomicAdd(count, 1);
  cg::this_grid().sync();
  if (threadIdx.x == 0) atomicMin(seen, *count);
}
"""


@functools.cache
def kernel(name):
    return SourceModule(SOURCE).get_function(name)


def need(device, name):
    if reason := ATTRIBUTES[name].shortfall(device):
        pytest.skip(f"{name} {reason}")


def only_node(graph):
    ((node, _),) = _native.graph_nodes(graph._recording.graph)
    return node


@pytest.mark.parametrize(
    ("name", "value", "beside"),
    [
        ("cooperative", True, {}),
        ("cooperative", True, {"priority": 0}),
        ("cluster", (2, 2, 1), {}),
        ("cluster_scheduling_policy_preference", "spread", {"cluster": 2}),
        ("cluster_scheduling_policy_preference", "load_balancing", {"cluster": 2}),
        ("priority", -2, {}),
        ("mem_sync_domain", "remote", {}),
        ("mem_sync_domain_map", (2, 3), {}),
        ("device_updatable_kernel_node", True, {}),
        ("preferred_shared_memory_carveout", 25, {}),
        ("preferred_cluster", (4, 1, 1), {"cluster": 2}),
        ("portable_cluster_size_mode", "allow_non_portable", {"cluster": 2}),
        ("shared_memory_mode", "allow_non_portable", {}),
    ],
)
def test_read_back_from_a_captured_node(device, name, value, beside):
    need(device, name)
    with capture() as graph:
        small("nothing")(block=1, grid=(4, 4), **{name: value}, **beside)
    graph.launch()
    # Straight from the driver, since node.config would fall back on what was asked for.
    assert _native.node_attribute(only_node(graph), name) == value
    assert getattr(graph.nodes[0].config, name) == value


def test_window_is_read_back():
    array = gpuarray.empty(1 << 20, np.uint8)
    window = AccessPolicyWindow(array, hit_ratio=0.5)
    small("nothing")(block=1, access_policy_window=window)
    with capture() as graph:
        small("nothing")(block=1, access_policy_window=window)
    value = ctypes.create_string_buffer(64)
    assert (
        ctypes.CDLL("libcuda.so.1").cuGraphKernelNodeGetAttribute(
            ctypes.c_void_p(only_node(graph)), 1, value
        )
        == 0
    )
    assert struct.unpack_from("PNfii", value) == (int(array.gpudata), 1 << 20, 0.5, 2, 1)
    assert graph.nodes[0].config.access_policy_window is window


@pytest.mark.parametrize("cluster", [(1, 1, 1), (4, 1, 1), (2, 2, 2)])
def test_kernel_sees_its_cluster(cluster):
    out = gpuarray.zeros(3, np.int32)
    kernel("cluster_shape")(out, block=1, grid=(4, 2, 2), cluster=cluster)
    assert tuple(out.get()) == cluster


def test_nvlink_hint_is_accepted(device):
    need(device, "nvlink_util_centric_scheduling")
    out = gpuarray.zeros(1, np.int32)
    small("store")(out, np.int32(7), block=1, nvlink_util_centric_scheduling=True)
    assert out.get()[0] == 7


def test_attribute_newer_than_the_driver():
    if drv.get_driver_version() >= 13020:
        pytest.skip("this driver knows every attribute")
    with pytest.raises(UnsupportedError, match=r"CUDA 13\.2"):
        small("nothing")(block=1, shared_memory_mode="default")


@pytest.mark.parametrize("link", ["stream", "event", "event at start"])
def test_producer_and_consumer(link):
    x, y = gpuarray.zeros(256, np.int32), gpuarray.zeros(256, np.int32)
    first, second = drv.Stream(), drv.Stream()
    for value in range(1000, 1020):
        if link == "stream":
            kernel("produce")(x, value, block=256, stream=first)
            kernel("consume")(x, y, block=256, stream=first, programmatic_stream_serialization=True)
        else:
            event = ProgrammaticEvent(untimed_event(), link == "event at start")
            kernel("produce")(x, value, block=256, stream=first, programmatic_event=event)
            second.wait_for_event(event.event)
            kernel("consume")(x, y, block=256, stream=second)
        np.testing.assert_array_equal(y.get(), 2 * (value + np.arange(256)[::-1]))


def test_launch_completion_event_orders_a_graph():
    main, side, event = drv.Stream(), drv.Stream(), untimed_event()
    with capture(main) as graph:
        small("nothing")(block=1, launch_completion_event=event)
        side.wait_for_event(event)
        small("nothing")(block=2, stream=side)
        main.wait_for_event(drv.Event().record(side))
    graph.launch()
    assert [(edge.source, edge.target) for edge in graph.edges] == [graph.nodes]
    small("nothing")(block=1, stream=main, launch_completion_event=(outside := untimed_event()))
    assert outside.synchronize().query()


def test_grid_sync_with_many_attributes():
    count, seen = gpuarray.zeros(1, np.int32), gpuarray.to_gpu(np.int32([2**30]))
    kernel("count_blocks")(
        count,
        seen,
        block=256,
        grid="max",
        cooperative=True,
        cluster=4,
        priority=-1,
        programmatic_stream_serialization=True,
        mem_sync_domain="remote",
        mem_sync_domain_map=(0, 2),
        stream=drv.Stream(),
    )
    assert seen.get()[0] == kernel("count_blocks").get_max_cooperative_grid_size(256, cluster=4)
