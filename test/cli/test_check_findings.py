"""Each mistake in a small program of its own, and the corrected program."""

import re

import pytest
from checked import assert_nothing_was_checked, assert_silent, check, the_finding
from harness import run_python

SCALE = '''
scale = SourceModule("""
struct Step { int n; float dt; };
__global__ void scale(float *x, const int *index, float a, Step step, unsigned flags) {
  if (a == 7) x[index[0] & 1] *= a;  // Never, since one case passes a number for x.
}""").get_function("scale")
def launch(x=None, index=None, a=np.float32(2), step=np.zeros(8, "u1"), flags=np.uint32(0)):
    x = gpuarray.to_gpu(np.ones(4, "f4")) if x is None else x
    index = gpuarray.to_gpu(np.ones(4, "i4")) if index is None else index
    scale(x, index, a, step, flags, block=(1, 1, 1))  # here
'''
SYNC = '''
module = SourceModule("""#include <cooperative_groups.h>
extern "C" __global__ void meet() { cooperative_groups::this_grid().sync(); }
""", no_extern_c=True)
sync = module.get_function("meet")
'''
STAGES = '''
module = SourceModule("""
__global__ void careless(const float *in, float *out) { *out = *in + 1; }
__global__ void careful(const float *in, float *out) {
  cudaGridDependencySynchronize();
  *out = *in + 1;
}
__global__ void restricted(const float *__restrict__ in, float *__restrict__ out) {
  cudaGridDependencySynchronize();
  *out = *in + 1;
}
__global__ void early(float *in, float *out) {
  cudaTriggerProgrammaticLaunchCompletion();
  cudaGridDependencySynchronize();
  *out = *in + 1;
}
__global__ void own_output(const float *in, float *__restrict__ out) {
  cudaGridDependencySynchronize();
  out[threadIdx.x] = in[1 - threadIdx.x];
}""")
a, b, c = (gpuarray.to_gpu(np.ones(4, "f4")) for _ in range(3))
stream = drv.Stream()
def stage(name, source, target, is_dependent=True):
    options = dict(block=1, stream=stream, programmatic_stream_serialization=is_dependent)
    module.get_function(name)(source, target, **options)  # here
'''


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("x=gpuarray.to_gpu(np.arange(1., 5))", r"\(float\* x\).*array of float64.*Convert"),
        ("x=drv.InOut(np.arange(1., 5))", r"\(float\* x\).*array of float64"),
        ("index=gpuarray.to_gpu(np.arange(4))", r"\(const int\* index\).*array of int64"),
        ("x=gpuarray.to_gpu(np.ones((4, 4), 'f4'))[:, 1]", "not C-contiguous.*ascontiguousarray"),
        ("x=gpuarray.to_gpu(np.ones(8, 'f4'))[::2]", "not C-contiguous"),
        ("x=gpuarray.to_gpu(np.ones((4, 2), 'f4').T)", "not C-contiguous"),
        (
            "a=np.int32(i + 3)",
            r"\(float a\): it got np.int32\(3\), .* as 4.2039e-45. Pass an np.float32",
        ),
        ("x=np.int32(100)", "no memory has the address 100. Pass a device array"),
        ("flags=np.float32(i)", "is no integer. Pass an np.uint32"),
        ("step=np.zeros(1, [('dt', 'f4'), ('n', 'i4')])", r"\(Step step\).*get_dtype"),
    ],
)
def test_wrong_argument(tmp_path, arguments, message):
    result = check(tmp_path, SCALE, f"for i in range(3): launch({arguments})")
    assert re.search(f'parameter . of "scale".*{message}', the_finding(result))
    assert result.summary == "1 mistake found, 3 launches checked."
    assert result.stderr.count("\n") == 2


def test_right_arguments(tmp_path):
    right = """
    launch()
    launch(x=drv.InOut(np.ones(4, "f4")), index=gpuarray.to_gpu(np.ones(4, "u4")))
    launch(x=gpuarray.to_gpu(np.ones((4, 4), "f4"))[1], a=np.int32(0), flags=np.int32(-1))
    launch(x=drv.mem_alloc(16), step=np.zeros(1, [("n", "i4"), ("dt", "f4")]), flags=np.uint8(1))
    scale.check_arrays = False
    launch(x=gpuarray.to_gpu(np.ones(8, "f4"))[::2])
    x = gpuarray.to_gpu(np.ones(8))
    gpuarray.sum((2 * x + x.astype("f4"))[1:])
    """
    assert_silent(check(tmp_path, SCALE, right))


@pytest.mark.parametrize(
    ("wrong", "right", "message"),
    [
        ("*np.int32([1, 2])", "*np.float32([1, 2])", "its float at byte 0 .*np.int32.*np.float32"),
        ("np.int32([1, 2])", "np.float32([1, 2])", "a host array of int32"),
    ],
)
def test_numbers_for_a_vector(tmp_path, wrong, right, message):
    program = f"""
    k = SourceModule("__global__ void k(float *x, float2 v) {{}}").get_function("k")
    k(drv.mem_alloc(4), {right}, block=(1, 1, 1))
    k(drv.mem_alloc(4), {wrong}, block=(1, 1, 1))  # here
    """
    assert re.search(message, the_finding(check(tmp_path, program)))


def test_refused_argument(tmp_path):
    result = check(tmp_path, SCALE, "launch(a=np.float64(2))")
    assert re.search(r"has 4 bytes, got float64.*scale\(float\* x, ", the_finding(result))
    assert "ArgumentError" in result.stderr


@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        ("block=(2048, 1, 1)", "2048"),
        ("block=(1, 1, 1), grid=(1.0, 1)", "float"),
        ("block=(1, 1, 1), shared=1 << 20", "shared memory"),
    ],
)
def test_refusal_that_is_caught(tmp_path, sizes, message):
    program = f"""
    k = SourceModule("__global__ void k() {{}}").get_function("k")
    try:
        k({sizes})  # here
    except Exception:
        pass
    """
    assert message in the_finding(check(tmp_path, program))


def test_character_as_bytes(tmp_path):
    program = """
    k = SourceModule("__global__ void k(char c) {}").get_function("k")
    k(np.array(b"A"), block=(1, 1, 1))
    """
    assert_silent(check(tmp_path, program))


def test_missing_argument(tmp_path):
    program = """
    k = SourceModule("__global__ void k(int a, int b) {}").get_function("k")
    k(np.int32(1), block=(1, 1, 1))  # here
    """
    assert 'parameter 1 of "k" gets no value' in the_finding(check(tmp_path, program))


@pytest.mark.parametrize(
    ("format", "dtype", "message"), [("Pi", "f4", 'with "f"'), ("Pf", "f8", "array of float64")]
)
def test_prepared_call(tmp_path, format, dtype, message):
    program = f"""
    k = SourceModule("__global__ void k(float *x, float a) {{}}").get_function("k")
    k.prepare("{format}")
    k.prepared_call((1, 1), (1, 1, 1), gpuarray.empty(1, "{dtype}"), 1)  # here
    """
    assert message in the_finding(check(tmp_path, program))


@pytest.mark.recording
def test_kernel_gets_the_same_values(tmp_path):
    program = """
    from harness import recorder
    with recorder.recording():
        launch(a=np.int32(3), step=np.array((1.5, 2), [("dt", "f4"), ("n", "i4")]))
        launch = recorder.take_launch()
    print(launch.kernel, *(each.hex() for each in launch.parameters[2:4]))
    """
    assert check(tmp_path, SCALE, program).stdout == "scale 03000000 0000c03f02000000\n"


def test_our_own_source_module(tmp_path):
    program = """
    import pycuda_coop
    k = pycuda_coop.SourceModule("__global__ void k(float *x, float a) {}").get_function("k")
    k(gpuarray.empty(1, "f8"), np.int32(3), block=1)  # here
    """
    result = check(tmp_path, program)
    assert "array of float64" in the_finding(result)
    assert result.stderr.count("pycuda_coop check: /") == 1


def test_grid_sync_in_a_plain_launch(tmp_path):
    result = check(tmp_path, SYNC, "sync(block=(32, 1, 1), grid=(2, 1))  # here")
    assert re.search('"meet" syncs its grid.*cooperative=True', the_finding(result))
    assert result.summary == "1 mistake found, 0 launches checked."
    assert_silent(check(tmp_path, SYNC, "sync(block=32, grid=2, cooperative=True)"))


@pytest.mark.usefixtures("hopper")
@pytest.mark.parametrize(
    ("program", "message"),
    [
        ("stage('careless', b, c)", '"careless" is a dependent launch, and never calls'),
        (
            "stage('restricted', b, c)",
            r'"restricted" \(const float\* in\).*"careful" ahead.*Remove',
        ),
        ("stage('early', a, a); stage('restricted', b[2:], c)", "reads it as constant"),
        ("stage('own_output', b, c)", "parameter 0 .* reads it as constant"),
        ("stage('restricted', b.gpudata, c)", "reads it as constant"),
    ],
)
def test_wrong_dependent_launch(tmp_path, program, message):
    result = check(tmp_path, STAGES, "stage('careful', a, b, False)", program)
    assert re.search(message, the_finding(result))


@pytest.mark.usefixtures("hopper")
def test_right_dependent_launches(tmp_path):
    program = """
    stage("careless", a, b, False)
    stage("careful", b, c)
    stage("restricted", b, c)
    stage("early", a, c)
    stage("own_output", a, b)
    stream.synchronize()
    stage("restricted", b, c)
    stage("restricted", a, c)
    stage("restricted", c, b[:2], False)
    stage("restricted", b[2:], a)
    """
    assert_silent(check(tmp_path, STAGES, program))


def test_summary_counts_what_cannot_be_checked(tmp_path):
    program = """
    from pycuda.compiler import compile
    raw = drv.module_from_buffer(compile("__global__ void raw() {}")).get_function("raw")
    for _ in range(2):
        raw(block=(1, 1, 1))
    launch()
    """
    result = check(tmp_path, SCALE, program)
    assert_silent(result)
    assert re.fullmatch(
        r'0 mistakes found, 1 launch checked. 2 could not be.*"raw".', result.summary
    )


def test_source_module_behaves_as_before(tmp_path):
    program = """
    import pytest
    with pytest.raises(drv.CompileError, match="undefined"):
        SourceModule("__global__ void k() { missing(); }")
    with pytest.raises(drv.CompileError, match="no other class supplies"):
        SourceModule("#include <pycuda_coop/grid.cuh>", no_extern_c=True,
                     include_dirs=[__import__("pycuda_coop").get_include()])
    module = SourceModule("__device__ int v[3]; __global__ void k() { *v = 1; }", no_extern_c=True)
    with pytest.raises(drv.LogicError, match="not found"):
        module.get_function("k")
    module.get_function("_Z1kv")(block=(1, 1, 1))
    assert module.get_global("v")[1] == 12
    """
    assert_silent(check(tmp_path, program))


def test_checked_build_stays_out_of_the_ordinary_cache_entry(tmp_path):
    program = '''
    import pycuda_coop
    source = """#include <cooperative_groups.h>
    extern "C" __global__ void meet() { cooperative_groups::this_grid().sync(); }"""
    for make in (SourceModule, pycuda_coop.SourceModule):
        module = make(source, no_extern_c=True).module
        try:
            print(module.get_global("pycuda_coop_deadline")[1])
        except drv.LogicError:
            print(None)
    '''
    cache = {"env": {"PYCUDA_CACHE_DIR": str(tmp_path)}}
    assert check(tmp_path, program, **cache).stdout == "16\n16\n"
    assert run_python(tmp_path / "program.py", **cache).stdout == "None\nNone\n"


def test_deadline_takes_no_more_registers(tmp_path):
    program = '''
    source = """#include <cooperative_groups.h>
    extern "C" __global__ void k(float *x, int n) {
      float kept[COUNT];
      for (int i = 0; i < COUNT; ++i) kept[i] = x[i + threadIdx.x];
      for (int round = 0; round < n; ++round) {
        for (int i = 0; i < COUNT; ++i) kept[i] = kept[i] * kept[(i + 7) % COUNT] + round;
        cooperative_groups::this_grid().sync();
      }
      for (int i = 0; i < COUNT; ++i) x[i + threadIdx.x] = kept[i];
    }"""
    for count in (20, 44):
        module = SourceModule(source, no_extern_c=True, options=[f"-DCOUNT={count}"])
        print(module.get_function("k").get_max_cooperative_grid_size(32))
    '''
    result = check(tmp_path, "import pycuda_coop", program)
    assert_nothing_was_checked(result)
    assert result.stdout == run_python(tmp_path / "program.py").stdout


def test_grid_kernels_in_contexts_that_end(tmp_path):
    program = """
    import pycuda_coop
    source = "#include <pycuda_coop/grid.cuh>\\n__global__ void k(pycuda_coop::Grid grid) {}"
    for _ in range(3):
        context = drv.Device(0).make_context()
        pycuda_coop.SourceModule(source).get_function("k")(block=32, grid=2)
        context.detach()
    """
    assert_silent(check(tmp_path, program))


def test_toolkit_without_the_barrier_that_we_know(tmp_path):
    clash = "options=['-Dis_cta_master=pycuda_coop_tick']"  # Only our header fails with it.
    program = SYNC.replace("no_extern_c=True", f"no_extern_c=True, {clash}")
    result = check(tmp_path, program, "sync(block=(32, 1, 1))  # here")
    assert "syncs its grid" in the_finding(result)
    assert result.notes == [
        "note: a module gets no deadline in grid.sync() with this toolkit or these options of "
        "nvcc. All else is checked."
    ]


def test_barrier_that_our_header_does_not_replace(tmp_path):
    program = SYNC.replace(
        "#include <coop", "#undef sync_grids\n#undef sync_grids_wait\n#include <coop"
    )
    result = check(tmp_path, program, "sync(block=32, cooperative=True)")
    assert [note.partition(",")[0] for note in result.notes] == [
        'note: "meet" gets no deadline in grid.sync()'
    ]


def test_sync_that_is_one_function(tmp_path):
    """Since CUDA 13.3, the groups' sync() is a call of sync_grids()."""
    call = """using namespace cooperative_groups::details;
    #ifdef sync_grids
    sync_grids(&get_grid_workspace()->barrier);
    #else
    cooperative_groups::this_grid().sync();
    #endif
    """
    program = SYNC.replace("cooperative_groups::this_grid().sync()", call)
    deadline = "print(module.get_global('pycuda_coop_deadline')[1])"
    result = check(tmp_path, program, "sync(block=32, cooperative=True)", deadline)
    assert_silent(result)
    assert result.stdout == "16\n"


@pytest.mark.recording
def test_driver_is_not_asked_past_the_last_parameter(tmp_path):
    """compute-sanitizer would report that call's error."""
    program = """
    import pycuda_coop
    from harness import recorder
    for make in (SourceModule, pycuda_coop.SourceModule):
        module = make("__global__ void k(int a, int b) {}")
        recorder.fail("cuFuncGetParamInfo", 999, after=4 if make is SourceModule else 2)
        module.get_function("k")(np.int32(1), np.int32(2), block=(1, 1, 1))
    """
    assert_silent(check(tmp_path, program))


@pytest.mark.recording
@pytest.mark.parametrize("options", [[], ["--no-sync"]])
def test_waits_only_outside_a_capture(tmp_path, options):
    program = """
    import pycuda_coop
    from harness import recorder
    k, stream = SourceModule("__global__ void k() {}").get_function("k"), drv.Stream()
    with recorder.recording():
        k(block=(1, 1, 1), stream=stream)
        with pycuda_coop.capture(stream):
            k(block=(1, 1, 1))
        print(*(getattr(each, "kernel", each.entry) for each in recorder.take_records()))
    """
    expected = "k" if options else "cuStreamSynchronize k cuStreamSynchronize"
    assert check(tmp_path, program, options=options).stdout == expected + "\n"


@pytest.mark.recording
@pytest.mark.parametrize(("after", "message"), [(1, '"k" has failed'), (0, "work before this")])
def test_fault_is_blamed(tmp_path, after, message):
    program = f"""
    from harness import recorder
    k = SourceModule("__global__ void k() {{}}").get_function("k")
    recorder.fail("cuStreamSynchronize", 719, after={after})
    k(block=(1, 1, 1))  # here
    """
    result = check(tmp_path, program)
    assert the_finding(result).startswith(message)
    assert "LaunchError: cuStreamSynchronize failed" in result.stderr


@pytest.mark.recording
def test_report_of_a_missed_deadline(tmp_path):
    """The recording driver's device memory is the host's, so the program writes the report."""
    program = """
    import ctypes, struct
    sync(block=32, grid=6, cooperative=True)  # here
    settings = ctypes.string_at(module.get_global("pycuda_coop_deadline")[0], 16)
    address, capacity, ticks = struct.unpack("QII", settings)
    assert (capacity, ticks) == (32 * 132, 1908)
    (ctypes.c_uint32 * 7).from_address(address)[:] = [6, 101, 0, 0, 105, 2101, 101]
    """
    finding = the_finding(check(tmp_path, SYNC, program, options=["--no-sync", "--timeout", "2"]))
    assert re.search('"meet" has waited for 2 s.*Of 6 blocks, blocks 1 to 2, 4 did not', finding)


@pytest.mark.recording
@pytest.mark.parametrize("shared", [0, 128])
def test_fault_with_dynamic_shared_memory(tmp_path, shared):
    program = f"""
    from harness import recorder
    source = "__global__ void k(int *x) {{ extern __shared__ int tile[]; if (x) *x = tile[*x]; }}"
    k = SourceModule(source).get_function("k")
    recorder.fail("cuStreamSynchronize", 700, after=1)
    k(None, block=(1, 1, 1), shared={shared})  # here
    """
    assert ("extern __shared__" in the_finding(check(tmp_path, program))) == (shared == 0)
