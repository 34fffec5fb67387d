"""The recording driver, posing as older ones."""

import pytest
from harness import run_script

pytestmark = pytest.mark.recording

OPENING = """
        import numpy as np, pycuda.autoinit, pycuda.driver as drv, pycuda_coop, pytest, warnings
        from harness import recorder
        from kernels import *
        warnings.simplefilter("error")
"""


@pytest.mark.parametrize("version", ["9.0", "11.8"])
def test_unchecked_arguments(version):
    run_script(
        OPENING
        + """
        echoes = Echoes(["int, Record", "size_t, int", "int, int", "float2"])
        record = np.array((3, 4), [("a", "f8"), ("b", "i4")])
        with recorder.recording():
            for form in FORMS:
                call(echoes["float2"], form, None, np.float32(1), np.float32(2), format="P2f")
                launch = recorder.take_launch()
                assert launch.extra_bytes and launch.parameters[1] == np.float32([1, 2]).tobytes()

                call(echoes["int, Record"], form, None, np.int32(1), record,
                     format="Pi12s", cooperative=True)
                launch = recorder.take_launch()
                assert launch.entry == "cuLaunchCooperativeKernel"
                assert launch.parameters[1:] == [as_bytes(np.int32(1)), as_bytes(record, bytes(4))]

            echoes["size_t, int"](None, np.int32(7), np.int32(8), block=1, cooperative=True)
            sent = recorder.take_launch().parameters[1:]
            assert sent == [as_bytes(np.int64(7)), as_bytes(np.int32(8))]
            echoes["int, int"](None, np.int32(5), block=1, cooperative=True)
            assert recorder.take_launch().parameters[1:] == [as_bytes(np.int32(5)), bytes(4)]

        with pytest.raises(pycuda_coop.ArgumentError, match="5008 bytes.* 4096"):
            small("store")(None, np.zeros(5000, np.uint8), block=1)
        with pytest.raises(pycuda_coop.GridTooLargeError, match='"nothing"'):
            small("nothing")(block=256, grid=1057, cooperative=True)
        small("nothing")(block=256, grid="max", cooperative=True, shared=100_000)
        assert pycuda.autoinit.device.get_attributes()[drv.device_attribute.COOPERATIVE_LAUNCH]
        """,
        driver=version,
    )


@pytest.mark.parametrize("version", ["9.0", "11.8", "12.4", "13.0", "13.2"])
def test_each_attribute_needs_its_driver(version):
    run_script(
        OPENING
        + f"""
        from attribute_cases import CASES
        version = tuple(map(int, "{version}".split(".")))
        for case in CASES:
            with recorder.recording():
                if case.driver <= version:
                    launch = case.launch(recorder)
                    assert case.id in launch.attributes or "Cooperative" in launch.entry, case.name
                    continue
                message = "%s.*CUDA %d.%d" % (case.name, *case.driver)
                with pytest.raises(pycuda_coop.UnsupportedError, match=message):
                    small("nothing")(block=1, **{{case.name: case.value()}})
                assert recorder.take_launches() == []
        """,
        driver=version,
    )


def test_cuda_9_has_no_graphs_or_clusters():
    run_script(
        OPENING
        + """
        with pytest.raises(pycuda_coop.UnsupportedError, match="CUDA 11.4"), pycuda_coop.capture():
            pass
        with pytest.raises(pycuda_coop.UnsupportedError, match="CUDA 11.8"):
            small("nothing").get_max_potential_cluster_size(32)
        """,
        driver="9.0",
    )


def test_graphs_and_types_on_cuda_11_8():
    run_script(
        OPENING
        + """
        store = pycuda_coop.SourceModule(small_source()).get_function("store")
        with recorder.recording():
            with pycuda_coop.capture() as graph:
                store(None, 1, block=1)
                store(None, 2, block=1, cooperative=True, priority=-1)
            assert [node.name for node in graph.nodes] == ["store", "store"]
            assert len(graph.edges) == 1
            graph.launch()
            launch = recorder.take_launches()[1]
            assert launch.extra_bytes and launch.parameters[1] == as_bytes(np.int32(2))
        """,
        driver="11.8",
    )


def test_known_types_give_the_count_on_cuda_11_8():
    run_script(
        OPENING
        + """
        store = pycuda_coop.SourceModule(small_source()).get_function("store")
        for form in FORMS:
            with pytest.raises(pycuda_coop.ArgumentError, match="takes 2 arguments, and .* 1"):
                call(store, form, None, format="P", cooperative=True)
        """,
        driver="11.8",
    )


def test_newer_parts_of_graphs_on_cuda_11_8():
    run_script(
        OPENING
        + """
        flag = gpuarray.empty(1, np.int32)
        with pycuda_coop.capture() as child:
            small("store")(flag, np.int32(1), block=1)
            flag.copy()
        with pycuda_coop.capture() as graph:
            child.launch()
            for body in (lambda: graph.while_(flag, 1), lambda: graph.if_(flag), graph.else_):
                with pytest.raises(pycuda_coop.UnsupportedError, match="CUDA 12.4"):
                    body()
        assert [node.kind for node in graph.nodes[0].body] == ["kernel", "memcpy"]
        with pytest.raises(pycuda_coop.UnsupportedError, match="set_argument.*CUDA 12.4"):
            child.nodes[0].set_argument(1, np.int32(2))
        """,
        driver="11.8",
    )
