"""PyCUDA's driver module, which cannot be imported on a machine with no CUDA driver."""

from __future__ import annotations

import importlib
from typing import Any

import pycuda
from pycuda import _pvt_struct

VERSION: str = pycuda.VERSION_TEXT
StructError: Any = _pvt_struct.error
MEMSETS = tuple(f"memset_{kind}" for kind in ("d8", "d16", "d32", "d2d8", "d2d16", "d2d32"))


class _MissingDriver:
    """Stands in for pycuda.driver: enough for our classes to derive from and compare with."""

    class Error(Exception):
        pass

    class LogicError(Error):
        pass

    class LaunchError(Error):
        pass

    def __getattr__(self, name: str) -> Any:
        raise ImportError(f"PyCUDA cannot load the CUDA driver: {import_error}")


drv: Any
import_error: ImportError | None = None
try:
    drv = importlib.import_module("pycuda.driver")
except ImportError as error:
    import_error = error
    drv = _MissingDriver()


def driver_type(name: str) -> Any:
    """A class of pycuda.driver, or an empty tuple, of which nothing is an instance."""
    return () if import_error else getattr(drv, name)


# What the import has replaced is noted on Function, so that a fresh import finds it too.
UNDO = "_pycuda_coop_undo"


def is_installed() -> bool:
    return import_error is None and UNDO in vars(drv.Function)
