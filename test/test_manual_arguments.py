"""Runs each row of the tables in doc/arguments.rst: a signature, a call and its result."""

import re
import struct
from functools import cache

import numpy as np
import pycuda._pvt_struct
import pytest
from harness import ROOT
from pycuda import compiler, gpuarray

import pycuda_coop

PAGE = (ROOT / "doc/arguments.rst").read_text()
TABLES = re.findall(r":class: (\w+)\n.*?\n\n(.*?)\n\n", PAGE, re.DOTALL)
ROW = re.compile(r" +``f\((.*?)\)`` \| ``(.*?)`` \| ``(.*?)``")
ROWS = [(kind, *ROW.match(line).groups()) for kind, body in TABLES for line in body.splitlines()]
SIGNATURES = sorted({row[1] for row in ROWS})
HEADERS = """
#include <cuComplex.h>
#include <cuda_fp16.h>
struct Pair { int n; float a; };
"""
FORMATS = {
    "float": "f",
    "double": "d",
    "__half": "e",
    "int": "i",
    "size_t": "Q",
    "cuComplex": "2f",
    "float2": "2f",
    "int3": "3i",
    "Pair": "if",
}


@cache
def module(kind):
    kernels = "".join(f"__global__ void f{i}({each}) {{}}\n" for i, each in enumerate(SIGNATURES))
    if kind == "typed":
        return pycuda_coop.SourceModule(HEADERS + kernels)
    return compiler.SourceModule(f'{HEADERS} extern "C" {{ {kernels} }}', no_extern_c=True)


def with_sizes(call):
    if call.startswith("f("):
        return call[:-1] + ", block=(1, 1, 1))"
    return call.replace("prepared_call(", "prepared_call((1, 1), (1, 1, 1), ")


def test_every_table_is_read():
    assert len(TABLES) == PAGE.count("csv-table") > 0


@pytest.mark.parametrize(("kind", "signature", "call", "result"), ROWS)
def test_row(recorder, kind, signature, call, result):
    kernel = module(kind).get_function(f"f{SIGNATURES.index(signature)}")
    x = gpuarray.empty((4, 4), np.float32)
    names = {**vars(pycuda_coop), "np": np, "gpuarray": gpuarray, "pycuda": pycuda}
    names |= {"f": kernel, "x": x}
    expected = eval(result, names)
    if expected is pycuda_coop.ArgumentWarning:
        with pytest.warns(expected):
            eval(with_sizes(call), names)
        assert len(recorder.take_launches()) == 1
    elif isinstance(expected, type):
        with pytest.raises(expected):
            eval(with_sizes(call), names)
        assert recorder.take_launches() == []
    else:
        eval(with_sizes(call), names)
        formats = ["P" if "*" in p else FORMATS[p.split()[0]] for p in signature.split(",")]
        sent = zip(formats, recorder.take_launch().parameters, strict=True)
        values = [value for code, data in sent for value in struct.unpack(code, data)]
        assert [np.float32(v) if isinstance(v, float) else v for v in values] == [
            np.float32(v) if isinstance(v, float) else v
            for v in (expected if isinstance(expected, tuple) else [expected])
        ]
