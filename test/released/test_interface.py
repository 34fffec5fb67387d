"""The public names of release 0.1. They may gain optional parameters, and must lose nothing."""

import inspect
from pathlib import Path

import pytest
from kernels import small
from pycuda import compiler
from pycuda import driver as drv

import pycuda_coop

SIGNATURES = {
    "AccessPolicyWindow": (
        'array, *, num_bytes=None, hit_ratio=1.0, hit="persisting", miss="streaming"'
    ),
    "Graph": "",
    "Graph.launch": "self, /, stream=None",
    "Graph.to_dot": "self, /",
    "Graph.update": "self, /",
    "GridTooLargeError": "message, requested, limit",
    "LaunchConfig": "*, block, grid=1, shared=0, **attributes",
    "ProgrammaticEvent": "event, trigger_at_block_start=False",
    "SourceModule": (
        'source, nvcc="nvcc", options=None, keep=False, no_extern_c=False, arch=None, code=None, '
        "cache_dir=None, include_dirs=None"
    ),
    "SourceModule.get_function": "self, /, name",
    "SourceModule.get_global": "self, /, name",
    "capture": "stream=None",
    "get_include": "",
    "grid_workspace": "grid, dtype",
    "install": "",
    "is_available": "",
    "parse_format": "format",
    "uninstall": "",
}
FUNCTION_METHODS = {
    "get_available_dynamic_smem_per_block": "blocks_per_multiprocessor, block_size",
    "get_max_active_blocks_per_multiprocessor": "block_size, dynamic_smem_size=0",
    "get_max_active_clusters": "block, *, shared=0, cluster=None",
    "get_max_cooperative_grid_size": "block, *, shared=0, cluster=None",
    "get_max_potential_block_size": "*, shared=0, block_size_limit=0",
    "get_max_potential_cluster_size": "block, *, shared=0",
    "prepare": "arg_types, texrefs=None",
    "prepared_async_call": "grid, block, stream, *args, shared_size=0, **attributes",
    "prepared_call": "grid, block, *args, shared_size=0, **attributes",
    "prepared_timed_call": "grid, block, *args, shared_size=0, **attributes",
}
BASES = {
    "ArgumentError": (drv.LaunchError, TypeError),
    "CooperativeLaunchRequiredError": (drv.LaunchError,),
    "GridTooLargeError": (drv.LaunchError,),
    "SourceModule": (compiler.SourceModule,),
    "UnsupportedError": (drv.LogicError,),
}
CONFIG_FIELDS = """
    grid block shared cooperative cluster cluster_scheduling_policy_preference
    programmatic_stream_serialization programmatic_event priority access_policy_window
    mem_sync_domain mem_sync_domain_map launch_completion_event device_updatable_kernel_node
    preferred_shared_memory_carveout preferred_cluster nvlink_util_centric_scheduling
    portable_cluster_size_mode shared_memory_mode
"""


LEFT_TO_THE_LAUNCH = [(pycuda_coop.LaunchConfig, "block"), (pycuda_coop.LaunchConfig, "grid")]


def test_config_with_only_a_block_has_one_block():
    assert pycuda_coop.LaunchConfig(block=32).grid == (1, 1, 1)


def assert_still_takes(function, released):
    before = inspect.signature(eval(f"lambda {released}: None")).parameters
    now = inspect.signature(function).parameters
    for position, old in enumerate(before.values()):
        if old.kind is old.POSITIONAL_ONLY:
            continue
        new = now[old.name]
        assert new.kind == old.kind
        assert new.default == old.default or (function, old.name) in LEFT_TO_THE_LAUNCH
        assert old.kind is not old.POSITIONAL_OR_KEYWORD or list(now).index(old.name) == position
    for added in (now[name] for name in now.keys() - before.keys()):
        assert added.default is not added.empty


@pytest.mark.parametrize("name", SIGNATURES)
def test_signature(name):
    assert name.split(".")[0] in pycuda_coop.__all__
    assert_still_takes(eval(name, vars(pycuda_coop)), SIGNATURES[name])


@pytest.mark.parametrize("name", FUNCTION_METHODS)
def test_function_method(name):
    assert_still_takes(getattr(small("nothing"), name), FUNCTION_METHODS[name])


@pytest.mark.parametrize("name", BASES)
def test_base_classes(name):
    assert name in pycuda_coop.__all__
    assert all(issubclass(getattr(pycuda_coop, name), base) for base in BASES[name])


def test_fields():
    kernel = small("nothing")
    with pycuda_coop.capture() as graph:
        kernel(block=1)
        kernel(block=1)
    for instance, names in [
        (graph.nodes[0], "kind name config device_handle"),
        (graph.nodes[0].config, CONFIG_FIELDS),
        (graph.edges[0], "source target programmatic"),
        (pycuda_coop.parse_format("i")[0], "code offset size"),
        (pycuda_coop.AccessPolicyWindow(drv.mem_alloc(4)), "array num_bytes hit_ratio hit miss"),
        (pycuda_coop.ProgrammaticEvent(drv.Event()), "event trigger_at_block_start"),
        (kernel, "requires_cooperative_launch num_regs NUM_REGS"),
        (drv.function_attribute, "NON_PORTABLE_CLUSTER_SIZE_ALLOWED"),
        (
            drv.device_attribute,
            "COOPERATIVE_LAUNCH CLUSTER_LAUNCH MEM_SYNC_DOMAIN_COUNT MAX_ACCESS_POLICY_WINDOW_SIZE",
        ),
    ]:
        assert [name for name in names.split() if not hasattr(instance, name)] == []


def test_header():
    assert Path(pycuda_coop.get_include(), "pycuda_coop.cuh").is_file()
    module = pycuda_coop.SourceModule("""
    #include <pycuda_coop.cuh>
    struct Add { __device__ int operator()(int a, int b) const { return a + b; } };
    __global__ void k(int *x, void *w) {
      x[0] = pycuda_coop::grid_reduce<int, Add>(x[0], Add(), w);
      x[1] = pycuda_coop::grid_exclusive_scan(x[1], 0, Add(), w);
      x[2] = pycuda_coop::grid_exclusive_scan<int, Add>(x[2], 0, Add(), w, x + 3);
      cooperative_groups::this_grid().sync();
    }""")
    assert module.get_function("k").requires_cooperative_launch
