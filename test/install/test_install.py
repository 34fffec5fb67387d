import importlib
import inspect
import subprocess

import pytest
from common import output
from harness import run_python, run_script
from kernels import ONE, pycuda_alone, small
from pycuda import driver as drv
from recording_driver import NEWEST, library_path

import pycuda_coop


def test_uninstall_restores_pycuda_exactly():
    run_script("""
        from pycuda import _driver, compiler, driver as drv, gpuarray
        modules = [_driver, compiler, drv, gpuarray]
        classes = {each for m in modules for each in vars(m).values() if isinstance(each, type)}
        owners = [*modules, *classes]
        before = [dict(vars(owner)) for owner in owners]
        import pycuda_coop
        pycuda_coop.install()
        changes = drv.Function._pycuda_coop_undo
        assert all(any(owner is each for each in owners) for owner, _, _ in changes)
        assert [dict(vars(owner)) for owner in owners] != before
        pycuda_coop.uninstall()
        pycuda_coop.uninstall()
        assert [dict(vars(owner)) for owner in owners] == before
    """)


def test_switching_in_mid_program():
    kernel = small("nothing").prepare("")
    bound = kernel.prepared_call
    kernel(block=ONE, cooperative=True)
    with pycuda_alone():
        kernel.prepared_call(ONE, ONE)
        bound(ONE, ONE, cooperative=True)
        assert kernel.num_regs > 0
        with pytest.raises(ValueError, match="extra keyword arguments: cooperative"):
            kernel(block=ONE, cooperative=True)
    kernel(block=ONE, cooperative=True)


def test_functions_keep_their_signature():
    with pycuda_alone():
        theirs = inspect.signature(small("nothing"))
    assert inspect.signature(small("nothing")) == theirs


def test_second_install_keeps_a_programs_wrapper(monkeypatch):
    monkeypatch.setattr(drv.Function, "prepared_call", lambda *_: "wrapped")
    pycuda_coop.install()
    assert small("nothing").prepared_call() == "wrapped"


def test_reload():
    importlib.reload(pycuda_coop)
    small("nothing")(block=ONE, cooperative=True)
    with pycuda_alone():
        assert not hasattr(drv.Function, "get_max_cooperative_grid_size")


def test_fresh_import_over_an_installed_one():
    run_script("""
        import sys, pycuda.autoinit, pycuda.driver as drv, pytest
        original = vars(drv.Function)["__call__"]
        from kernels import small
        kernel = small("nothing")
        kernel(block=1, cooperative=True)
        for name in [name for name in sys.modules if name.startswith("pycuda_coop")]:
            del sys.modules[name]
        import pycuda_coop
        kernel(config=pycuda_coop.LaunchConfig(block=1, cooperative=True))
        with pytest.raises(pycuda_coop.GridTooLargeError):
            kernel(block=1, grid=10**6, cooperative=True)
        pycuda_coop.uninstall()
        assert vars(drv.Function)["__call__"] is original
    """)


def test_pycuda_with_its_own_cooperative_launch():
    run_script("""
        import pycuda.autoinit, pycuda.driver as drv
        theirs = drv.device_attribute.COOPERATIVE_LAUNCH = drv.device_attribute(95)
        drv.Function.__call__ = lambda self, *args, cooperative=False, **kwargs: "theirs"
        import pycuda_coop
        from kernels import small
        assert small("nothing")(block=1, cooperative=True) is None
        pycuda_coop.uninstall()
        assert small("nothing")(block=1, cooperative=True) == "theirs"
        assert drv.device_attribute.COOPERATIVE_LAUNCH is theirs
    """)


@pytest.mark.recording
@pytest.mark.parametrize(
    "disguise",
    [
        "harness.recorder.fail('cuFuncGetAttribute', 400, after=1)",
        "drv.Stream.handle = property(lambda self: 12345)",
        "drv.DeviceAllocation.__int__ = lambda self: 12345",
    ],
)
def test_unknown_layout_is_refused_by_name(disguise):
    run_script(f"""
        import numpy as np, pycuda.autoinit, pycuda.driver as drv, pycuda_coop, pytest
        from kernels import small
        {disguise}
        with pytest.raises(pycuda_coop.UnsupportedError, match="PyCUDA " + pycuda.VERSION_TEXT):
            small("store")(drv.mem_alloc(4), np.int32(1), block=1, stream=drv.Stream())
    """)


def test_pycuda_that_is_not_built_with_boost():
    run_script("""
        import enum, pycuda.autoinit, pycuda.driver as drv, pytest
        class Function:
            __call__ = prepared_call = prepared_timed_call = lambda *_, **__: "theirs"
            prepare = prepared_async_call = set_attribute = set_cache_config = __call__
        drv.Function, drv.device_attribute = Function, enum.IntEnum("device_attribute", "WARP_SIZE")
        members = dict(vars(Function))
        with pytest.warns(UserWarning, match="is not installed") as caught:
            import pycuda_coop
        assert (len(caught), dict(vars(Function))) == (1, members)
    """)


@pytest.fixture
def stub_driver(tmp_path):
    """Like the toolkit's stub, whose every function returns CUDA_ERROR_STUB_LIBRARY."""
    symbols = output("nm", "-D", "--defined-only", library_path(NEWEST)).split()
    source = "".join(f"int {s}() {{ return 34; }}" for s in symbols if s.startswith("cu"))
    command = ["g++", "-shared", "-fPIC", "-x", "c", "-", "-o", tmp_path / "libcuda.so.1"]
    subprocess.run(command, input=source, text=True, check=True)
    return {"driver": None, "env": {"LD_LIBRARY_PATH": str(tmp_path)}}


def test_import_with_the_stub_driver(stub_driver):
    run_script(
        """
        import pycuda.driver, pycuda_coop, pytest
        assert pycuda_coop.is_available() is False
        with pytest.raises(ImportError, match="cuDriverGetVersion failed: error 34"):
            pycuda_coop.install()
        """,
        **stub_driver,
    )
    result = run_python("-m", "pycuda_coop", check=False, **stub_driver)
    assert (result.returncode, result.stderr) == (1, "")
    assert "No usable GPU" in result.stdout


def test_available():
    assert pycuda_coop.is_available() is True


def test_not_available_with_no_device():
    run_script(
        "import pycuda_coop; assert pycuda_coop.is_available() is False",
        env={"CUDA_VISIBLE_DEVICES": ""},
    )


@pytest.fixture
def no_driver(tmp_path):
    """An environment in which libcuda.so.1 cannot be loaded, whatever the machine has."""
    (tmp_path / "libcuda.so.1").write_text("not a library")
    return {"driver": None, "env": {"LD_LIBRARY_PATH": str(tmp_path)}}


def test_import_with_no_driver(no_driver):
    run_script(
        """
        import pycuda_coop, pytest
        assert pycuda_coop.is_available() is False
        assert pycuda_coop.parse_format("Pi")[1].offset == 8
        assert pycuda_coop.LaunchConfig(block=2, cooperative=True).block == (2, 1, 1)
        pycuda_coop.uninstall()
        for attempt in (pycuda_coop.install, lambda: pycuda_coop.SourceModule("")):
            with pytest.raises(ImportError, match="libcuda.so.1"):
                attempt()
        """,
        **no_driver,
    )


def test_report_with_no_driver(no_driver):
    result = run_python("-m", "pycuda_coop", check=False, **no_driver)
    assert (result.returncode, result.stderr) == (1, "")
    assert "Driver       missing" in result.stdout


def test_report_with_no_device():
    result = run_python("-m", "pycuda_coop", check=False, env={"CUDA_VISIBLE_DEVICES": ""})
    assert (result.returncode, result.stderr) == (1, "")
    assert "No usable GPU" in result.stdout


@pytest.mark.recording
def test_report_gives_reasons_and_notices_that_nothing_ran():
    result = run_python("-m", "pycuda_coop", check=False, driver="12.4")
    assert (result.returncode, result.stderr) == (1, "")
    for part in (
        "CUDA 12.4",
        "release",
        "needs a driver for CUDA 12.5",
        "device 1 (7.5) lacks",
        "FAILED",
    ):
        assert part in result.stdout
