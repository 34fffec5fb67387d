"""The hook that runs at each garbage collection."""

import gc

import pycuda_coop

SOURCE = "#include <pycuda_coop/grid.cuh>\n__global__ void k(pycuda_coop::Grid grid) {}"


def test_collection_in_a_frame_that_cannot_import(monkeypatch):
    """A named tuple's constructor is such a frame, and a collection may start in any."""
    errors = []
    monkeypatch.setattr("sys.unraisablehook", errors.append)
    pycuda_coop.SourceModule(SOURCE).get_function("k")(block=1, grid=1)
    eval("collect()", {"collect": gc.collect, "__builtins__": {}})
    assert not errors
