"""What a Python type means as an argument. The extension asks once for each type."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from .._pycuda import driver_type
from .libraries import Library, reader_of

# Kind is in argument_types.hpp. The order matters: np.float64 is also a float.
_KINDS: tuple[tuple[Any, str], ...] = (
    (np.number, "odd_numpy_scalar"),
    (type(None), "none"),
    (driver_type("DeviceAllocation"), "allocation"),
    (driver_type("PooledDeviceAllocation"), "pooled_allocation"),
    (driver_type("ArgumentHandler"), "handler"),
    (driver_type("Stream"), "stream"),
    (np.ndarray, "host_array"),
    (np.void, "record"),
)
_NUMBERS = ((int, "python_int"), (float, "python_float"))
_NUMPY_SCALARS = [np.dtype(code) for code in "?bBhHiIlLqQefdFD"]


def classify(cls: type) -> tuple[str, str, int, Library | None]:
    """The kind; a NumPy scalar's format code and size; and an array's library."""
    for dtype in _NUMPY_SCALARS:
        if _derives(cls, dtype.type):
            return "numpy_scalar", dtype.char, dtype.itemsize, None
    kind, library = reader_of(cls) or (_kind(cls), None)
    return kind, " ", 0, library


def _derives(cls: type, base: type) -> bool:
    # The extension reads these objects' memory, so an overridden __subclasscheck__ is not trusted.
    return isinstance(base, type) and type.__subclasscheck__(base, cls)


def _kind(cls: type) -> str:
    if cls in (dict, tuple, list, complex):  # A subclass may be an array.
        return "compound"
    for base, kind in _KINDS:
        if _derives(cls, base):
            return kind

    interface = getattr(cls, "__cuda_array_interface__", None)
    gpuarray = getattr(sys.modules.get("pycuda.gpuarray"), "GPUArray", None)
    if gpuarray is not None and interface is gpuarray.__cuda_array_interface__:
        # The extension reads these from the instance's __dict__.
        fields = ("gpudata", "dtype", "shape", "strides", "itemsize")
        # During a capture, GPUArray itself has a property for gpudata, so only other bases count.
        others = [base for base in cls.__mro__ if base is not gpuarray]
        if not any(name in vars(base) for base in others for name in fields):
            return "gpu_array"
    if interface is not None or hasattr(cls, "__dlpack__"):
        return "foreign_array"
    return next((kind for base, kind in _NUMBERS if _derives(cls, base)), "other")


def interface_dtype(interface: Any) -> np.dtype[Any] | None:
    """Returns None if the interface lacks a dtype or a shape, since PyCUDA requires neither."""
    try:
        dtype = np.dtype(interface["typestr"])
    except (KeyError, TypeError):
        return None
    return dtype if "shape" in interface else None
