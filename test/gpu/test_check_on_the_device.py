"""What check finds while kernels run."""

import functools
import re
import subprocess
import sys

import pytest
from checked import PREFIX, assert_silent, check, run_check, the_finding
from harness import ROOT

KERNELS = '''
module = SourceModule("""#include <cooperative_groups.h>
__device__ void pause(float seconds) {
  for (int i = 0; i < seconds * 1e4f; ++i) __nanosleep(150000);
}
extern "C" __global__ void reverse(int *x, int n, int late, float delay, bool returns) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (returns && i >= n) return;
  const int opposite = i < n ? x[n - 1 - i] : 0;
  if (blockIdx.x == late) pause(delay);
  cooperative_groups::this_grid().sync();
  if (i < n) x[i] = opposite;
}""", no_extern_c=True)
reverse = module.get_function("reverse")
x = gpuarray.to_gpu(np.arange(1000, dtype="i4"))
def launch(late=-1, delay=0, returns=False, grid=8, **options):
    values = np.int32(x.size), np.int32(late), np.float32(delay), np.int8(returns)
    reverse(x, *values, block=(256, 1, 1), grid=grid, cooperative=True, **options)  # here
def is_right(run=launch):
    before = x.get()
    run()
    drv.Context.synchronize()
    return (x.get() == before[::-1]).all()
'''
AND_GO_ON = """
try:
    launch({})
except drv.LaunchError as error:
    print(error.blocks[:4], is_right(), is_right(lambda: launch(grid="max")))
"""
SHORT = ["--timeout", "0.2"]


@functools.cache
def miss_deadline(folder):
    """A block that is merely late comes in the end, so a broken deadline cannot hang this."""
    result = check(folder, KERNELS, AND_GO_ON.format("late=3, delay=1.5"), options=SHORT)
    assert "Of 8 blocks, block 3 did not come" in the_finding(result)
    return result


@pytest.fixture
def deadline_works(tmp_path_factory):
    return miss_deadline(tmp_path_factory.getbasetemp())


def test_late_block(deadline_works):
    assert deadline_works.stdout == "(3,) True True\n"


def test_corrected_program_and_a_block_within_the_deadline(tmp_path):
    program = """
    assert is_right(lambda: launch(late=3, delay=0.05))
    assert all(is_right(lambda: launch(grid="max", stream=drv.Stream(1))) for _ in range(50))
    """
    assert_silent(check(tmp_path, KERNELS, program))


@pytest.mark.usefixtures("deadline_works")
@pytest.mark.parametrize(("grid", "options"), [("8", []), ("'max'", SHORT)])
def test_blocks_that_return_before_the_barrier(tmp_path, grid, options):
    program = AND_GO_ON.format(f"returns=True, grid={grid}")
    result = check(tmp_path, KERNELS, program, options=options)
    seconds = "0.2" if options else "5"
    assert re.search(
        rf'"reverse" has waited for {seconds} s.*blocks 4 to \d+ did', the_finding(result)
    )
    assert result.stdout == "(4, 5, 6, 7) True True\n"


@pytest.mark.usefixtures("deadline_works")
def test_deadline_in_a_graph_that_is_dropped(tmp_path):
    program = """
    import pycuda_coop
    stream = drv.Stream(1)
    with pycuda_coop.capture() as graph:
        launch(returns=True)
    graph.launch(stream)
    graph.launch(stream)
    del graph, module, reverse
    stream.synchronize()
    """
    assert "blocks 4 to 7 did not come" in the_finding(
        check(tmp_path, KERNELS, program, options=SHORT)
    )


def test_illegal_address(tmp_path):
    program = """
    module = SourceModule("__global__ void store(int *x, long i) { x[i] = 1; }")
    store = module.get_function("store")
    x, stream = gpuarray.zeros(4, "i4"), drv.Stream(1)
    store(x, np.int64(0), block=(1, 1, 1), stream=stream)
    store(x, np.int64(2**40), block=(1, 1, 1), stream=stream)  # here
    x.fill(2)
    """
    assert re.match(
        '"store" has failed on the GPU: an illegal memory', the_finding(check(tmp_path, program))
    )


def test_kernels_that_must_overlap(tmp_path):
    program = '''
    module = SourceModule("""
    __global__ void await(volatile int *flag) {
      for (int i = 0; i < 5000 && !flag[0]; ++i) __nanosleep(100000);
      flag[1] = flag[0];
    }
    __global__ void set_flag(int *flag) { *flag = 1; }""")
    kernels = [module.get_function(name) for name in ("await", "set_flag")]
    streams = [drv.Stream(1), drv.Stream(1)]
    flag = gpuarray.to_gpu(np.zeros(2, "i4"))
    drv.Context.synchronize()
    for kernel, stream in zip(kernels, streams):
        kernel(flag, block=(1, 1, 1), stream=stream)
    drv.Context.synchronize()
    print(flag.get()[1])
    '''
    assert check(tmp_path, program).stdout == "0\n"
    assert check(tmp_path, program, options=["--no-sync"]).stdout == "1\n"


def test_wait_still_stops_a_grid_kernel(tmp_path):
    program = """
    import pycuda_coop, pytest
    from grid_kernels import grid_kernel, zeros
    finished, pause = zeros(), grid_kernel("plain_pause")
    grid_kernel("run_long")(0, 20_000, 2e-4, finished, block=64, grid=6)
    pause(0, block=1)
    with pytest.raises(TimeoutError, match="were stopped"):
        pycuda_coop.wait(timeout=0.05)
    assert finished.get()[0] == 0
    """
    result = check(tmp_path, program)
    assert (result.status, result.findings) == (0, []), result.stderr


@pytest.mark.usefixtures("hopper")
@pytest.mark.parametrize(
    "name", ["first_kernel", "graph_replay", "dependent_launch", "k_means", "shallow_water"]
)
def test_examples_have_no_mistake(name):
    result = run_check(ROOT / f"examples/{name}.py")
    assert (result.status, result.findings) == (0, []), result.stderr
    assert "correct" in result.stdout


def test_launch_that_outlasts_the_timeout(tmp_path):
    """The loop is a hand-made barrier, which gives up by itself after some seconds."""
    program = '''
    import os
    meet = SourceModule("""__global__ void meet(int *arrived, int expected) {
      atomicAdd(arrived, 1);
      for (int i = 0; i < 20000 && atomicAdd(arrived, 0) < expected; ++i) __nanosleep(100000);
    }""").get_function("meet")
    meet(gpuarray.zeros(1, "i4"), np.int32(EXPECTED), block=(1, 1, 1), grid=(2, 1))  # here
    os.write(2, b"has ended" * (EXPECTED > 2))
    '''
    result = check(tmp_path, program.replace("EXPECTED", "3"), options=["--timeout", "0.5"])
    assert result.stderr.startswith(f'{PREFIX}{result.here}"meet" is still running after 0.5 s')
    assert (result.status, "has ended" in result.stderr) == (1, True)
    assert_silent(check(tmp_path, program.replace("EXPECTED", "2")))


def test_dynamic_shared_memory_that_was_not_given(tmp_path):
    program = '''
    turn = SourceModule("""__global__ void turn(int *x) {
      extern __shared__ int tile[];
      tile[threadIdx.x] = x[threadIdx.x];
      __syncthreads();
      x[threadIdx.x] = tile[1023 - threadIdx.x];
    }""").get_function("turn")
    turn(gpuarray.zeros(1024, "i4"), block=(1024, 1, 1), shared=BYTES)  # here
    '''
    assert "extern __shared__" in the_finding(check(tmp_path, program.replace("BYTES", "0")))
    assert_silent(check(tmp_path, program.replace("BYTES", "4096")))


@pytest.mark.parametrize("grid", ["", "pycuda_coop::Grid grid, "])
@pytest.mark.parametrize(
    ("view", "element"), [("pycuda_coop::View<int, 1>", "x(i)"), ("cuda::std::span<int>", "x[i]")]
)
def test_index_outside_a_view(tmp_path, grid, view, element):
    program = f'''
    import pycuda_coop
    put = pycuda_coop.SourceModule("""#include <cuda/std/span>
    #include <pycuda_coop/grid.cuh>
    #include <pycuda_coop/view.cuh>
    __global__ void put({grid}{view} x, int i) {{ {element} = 1; }}""").get_function("put")
    x = gpuarray.zeros(4, "i4")
    put(x, INDEX, block=1, grid=1)  # here
    drv.Context.synchronize()
    '''
    assert "assert" in the_finding(check(tmp_path, program.replace("INDEX", "4")))
    assert_silent(check(tmp_path, program.replace("INDEX", "3")))


def test_compute_sanitizer_finds_no_error_of_ours(tmp_path):
    (path := tmp_path / "program.py").write_text(
        "import pycuda.autoinit, pycuda_coop\n"
        "k = pycuda_coop.SourceModule('__global__ void k(int a) {}').get_function('k')\n"
        "k(1, block=1)\n"
    )
    command = ["compute-sanitizer", sys.executable, path]
    output = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
    assert "ERROR SUMMARY: 0 errors" in output, output
