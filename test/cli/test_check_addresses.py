"""`check` on programs in PyCUDA's classic style, whose kernels get bare addresses."""

import re

import pytest
from checked import assert_silent, check, the_finding
from harness import ON_GPU

SOURCE = """
struct Pair { int count; float *values; };
__constant__ float gain[4];
__device__ double total;
__global__ void twice(float *x) { x[threadIdx.x] *= 2; }
__global__ void twice_wide(double *x) { x[threadIdx.x] *= 2; }
__global__ void ones(float *x) { x[threadIdx.x] = 1; }
__global__ void amplify(const float *x, float *y) { y[threadIdx.x] = gain[threadIdx.x] * *x; }
__global__ void scratch(int *x) { x[threadIdx.x] = 1; __syncthreads(); total = x[1]; }
__global__ void reuse(float *x) { x[threadIdx.x] = 1; __syncthreads(); total = x[1]; }
__global__ void through(Pair *pair) { pair->count += 1; }
__global__ void by_value(Pair pair) { *pair.values = 1; }
__global__ void raw(void *x) { *(float *)x = 1; }
"""


def program(module_class="SourceModule"):
    return f'''
import array, pycuda.compiler, pycuda.tools
module = pycuda.compiler.{module_class}("""{SOURCE}""")
def run(name, *arguments):
    module.get_function(name)(*arguments, block=(4, 1, 1))  # launch
def values(dtype):
    return np.arange(1, 5).astype(dtype)
def filled(dtype, allocate=drv.mem_alloc):
    memory = allocate(64)
    drv.memcpy_htod(memory, values(dtype))  # copy
    return memory
'''


def line_of(folder, comment):
    path = folder / "program.py"
    lines = enumerate(path.read_text().splitlines(), 1)
    return next(f"{path}:{number}" for number, line in lines if line.endswith(comment))


READ_AS_FLOAT = r'"twice" \(float\* x\): it got memory that holds float64'
WRONG_LAUNCHES = [
    ("run('twice', filled(DTYPE))", "# copy"),
    ("x = filled(DTYPE); run('twice', np.intp(int(x) + 8))", "# copy"),
    ("run('twice', filled(DTYPE, pycuda.tools.DeviceMemoryPool().allocate))", "# copy"),
    pytest.param(
        "run('twice', filled(DTYPE, lambda size: drv.mem_alloc_pitch(size, 2, 4)[0]))",
        "# copy",
        marks=pytest.mark.skipif(not ON_GPU, reason="the recording driver has no pitched memory"),
    ),
    ("x = drv.mem_alloc(64); drv.memcpy_dtod(x, filled(DTYPE), 32); run('twice', x)", "# copy"),
    ("run('twice', drv.to_device(values(DTYPE)))  # made", "# made"),
    ("x = gpuarray.zeros(4, DTYPE); run('twice', x.gpudata)  # made", "# made"),
    ("x = gpuarray.zeros(8, DTYPE); run('twice', np.intp(x[2:].gpudata))  # made", "# made"),
    ("run('twice', gpuarray.to_gpu(values(DTYPE)).gpudata)  # made", "# made"),
    ("run('twice', drv.to_device(np.ma.masked_invalid(values(DTYPE))))  # made", "# made"),
    ("run('twice', drv.to_device(values(DTYPE).data))  # made", "# made"),
    ("run('twice', drv.to_device(array.array(np.dtype(DTYPE).char, [1] * 4)))  # made", "# made"),
    ("x = filled(DTYPE); drv.memcpy_dtoh(values(DTYPE), x); run('twice', x)", "# copy"),
]


@pytest.mark.parametrize(("code", "origin"), WRONG_LAUNCHES)
def test_kernel_reads_another_type(tmp_path, code, origin):
    result = check(tmp_path, program(), code.replace("DTYPE", "'f8'"))
    result.here = line_of(tmp_path, "# launch") + ": "
    finding = the_finding(result)
    assert re.search(READ_AS_FLOAT, finding)
    assert line_of(tmp_path, origin) in finding
    assert_silent(check(tmp_path, program(), code.replace("DTYPE", "'f4'")))


@pytest.mark.parametrize(
    ("code", "wrong", "message"),
    [
        (
            "x = drv.mem_alloc(64); run('ones', x); drv.memcpy_dtoh(values(DTYPE), x)",
            "f8",
            'reads float64 from memory that holds float, written by "ones"',
        ),
        (
            "x = filled('f4'); run('twice', x); drv.from_device(x, 4, DTYPE)",
            "i4",
            "reads int32 from .* Copy into an array of np.float32",
        ),
        (
            "drv.memcpy_htod(module.get_global('gain')[0], values(DTYPE))",
            "i4",
            'puts int32 into memory that holds float, as "gain" is declared',
        ),
        (
            "x = gpuarray.empty(8, 'f4'); drv.memcpy_htod_async(dest=x.gpudata, src=values(DTYPE))",
            "f8",
            "puts float64 into memory that holds float32",
        ),
        (
            "module.get_function('twice').prepare('P').prepared_call((1, 1), (4, 1, 1), "
            "int(x := filled(DTYPE)))",
            "i4",
            "it got memory that holds int32",
        ),
        (
            "x = gpuarray.empty(8, 'f4'); drv.memcpy_dtod(x.gpudata, filled(DTYPE), 16)",
            "f8",
            "puts float64 into memory that holds float32",
        ),
        (
            "pycuda.elementwise.ElementwiseKernel('float *x', 'x[i] *= 2')"
            "(gpuarray.empty(512, DTYPE)[:4])",
            "?",
            "it got memory that holds bool",
        ),
        ("drv.to_device(np.array([1.0, None], DTYPE))", "O", "holds Python objects"),
    ],
)
def test_other_mistakes(tmp_path, code, wrong, message):
    start = program() + "run('twice', filled('f4'))"
    result = check(tmp_path, start, code.replace("DTYPE", repr(wrong)) + "  # here")
    assert re.search(message, the_finding(result))
    assert_silent(check(tmp_path, start, code.replace("DTYPE", "'f4'")))


def test_grid_kernel(tmp_path):
    code = '''
    import pycuda_coop
    k = pycuda_coop.SourceModule("""#include <pycuda_coop/grid.cuh>
    __global__ void k(pycuda_coop::Grid grid, int *n, float *x) { *n += *x; }""").get_function("k")
    k(drv.to_device(np.ones(1, "i4")), drv.to_device(np.ones(1, DTYPE)), work=1)  # here
    '''
    finding = the_finding(check(tmp_path, code.replace("DTYPE", "'f8'")))
    assert finding.startswith('parameter 1 of "k" (float* x): it got memory that holds float64')
    assert_silent(check(tmp_path, code.replace("DTYPE", "'f4'")))


def test_memory_that_is_rightly_reused(tmp_path):
    code = """
    x = filled('f8'); drv.memcpy_htod(x, np.ones(16, 'f4')); run('twice', x)
    x = filled('f8'); drv.memset_d8(x, 0, 64); run('twice', x)
    x = filled('f8'); run('ones', x); drv.memcpy_dtoh(values('f4'), x)
    x = filled('f8'); run('raw', x); run('twice', x)
    x = filled('f4'); run('amplify', x, filled('f4')); run('scratch', x); run('ones', x)
    x = drv.mem_alloc(64); run('scratch', x); run('reuse', x)
    x = filled('f8'); run('twice_wide', x); drv.memcpy_dtoh(values('f8'), x); run('scratch', x)

    x = filled('f8')
    run('by_value', np.array([0, int(x)], 'i8'))
    drv.memcpy_dtoh(values('f4'), x)

    x, copy = filled('f8'), drv.Memcpy2D()
    copy.set_src_host(values('f4')), copy.set_dst_device(x)
    copy.width_in_bytes = copy.src_pitch = copy.dst_pitch = 16
    copy.height = 1
    copy(True), run('twice', x)

    pool = pycuda.tools.DeviceMemoryPool()
    x = filled('f8', pool.allocate)
    address = int(x)
    x.free()
    y = pool.allocate(64)
    assert int(y) == address
    run('twice', y), y.free()

    x = gpuarray.empty(4, 'f8').gpudata
    drv.memcpy_htod(x, values('f4')), run('twice', x)
    """
    assert_silent(check(tmp_path, program(), code))


def test_memory_of_several_types(tmp_path):
    code = """
    run('twice', filled('u1')), run('twice', filled('c8'))
    run('twice', drv.to_device(np.zeros(4, 'f8'))), run('twice', drv.to_device(b'1234' * 4))
    run('twice', drv.to_device(np.ones(4, 'f4, i4')))
    run('twice', drv.to_device(np.ones(4, gpuarray.vec.float3)))
    run('twice', drv.to_device(np.ones((2, 3), 'f4', order='F')))
    run('through', filled('i4'))
    x = filled('i4'); drv.memcpy_htod(int(x) + 16, values('f8')); run('twice', x)
    x = gpuarray.zeros(4, 'i4'); run('twice', np.intp(x.view('f4').gpudata)); x.view('f4').get()
    drv.memcpy_dtoh(np.empty(8, 'u1'), filled('f8'))
    drv.memcpy_dtoh(np.empty(1), module.get_global('total')[0])

    twice, x = module.get_function('twice'), filled('i4')
    twice.check_arrays = False
    twice(x, block=(4, 1, 1)), drv.memcpy_dtoh(values('f4'), x)
    """
    assert_silent(check(tmp_path, program(), code))


@pytest.mark.skipif(not ON_GPU, reason="the recording driver has no linker")
@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("run('twice', gpuarray.to_gpu(values(DTYPE)))", "array of float64"),
        ("run('twice', filled(DTYPE))", READ_AS_FLOAT),
        ("drv.memcpy_htod(module.get_global('gain')[0], values(DTYPE)[:2])", "puts float64"),
    ],
)
def test_dynamic_source_module(tmp_path, code, message):
    start = program("DynamicSourceModule") + "run('through', filled('i4'))"
    result = check(tmp_path, start, code.replace("DTYPE", "'f8'"))
    assert (result.status, len(result.findings)) == (1, 1), result.stderr
    assert re.search(message, result.findings[0])
    assert_silent(check(tmp_path, start, code.replace("DTYPE", "'f4'")))
