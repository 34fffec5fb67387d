"""Cooperative launch, launch attributes, occupancy queries and graphs for PyCUDA.

Importing this package installs it: see `install`.
"""

import contextlib as _contextlib
import pkgutil as _pkgutil

# In a source checkout, this folder hides the installed one, which has the compiled extension.
__path__ = _pkgutil.extend_path(__path__, __name__)

# PyCUDA must load before the extension, or the system's libstdc++ would load ahead of conda's.
from . import _pycuda  # noqa: F401

# isort: split
from ._attribute_values import AccessPolicyWindow, ProgrammaticEvent
from ._compiler.module import SourceModule
from ._compiler.nvcc import get_include
from ._config import LaunchConfig
from ._errors import (
    ArgumentError,
    ArgumentWarning,
    BarrierTimeoutError,
    CooperativeLaunchRequiredError,
    GridTooLargeError,
    UnsupportedError,
)
from ._format import parse_format
from ._graphs.graph import Graph, capture
from ._graphs.structure import Edge, Node
from ._grid.wait import wait
from ._grid.workspace import grid_workspace
from ._install.hooks import connect as _connect
from ._install.patch import install, is_available, uninstall

__version__ = "0.3.0"

__all__ = [
    "AccessPolicyWindow",
    "ArgumentError",
    "ArgumentWarning",
    "BarrierTimeoutError",
    "CooperativeLaunchRequiredError",
    "Edge",
    "Graph",
    "GridTooLargeError",
    "LaunchConfig",
    "Node",
    "ProgrammaticEvent",
    "SourceModule",
    "UnsupportedError",
    "capture",
    "get_include",
    "grid_workspace",
    "install",
    "is_available",
    "parse_format",
    "uninstall",
    "wait",
]

for _name in __all__:
    globals()[_name].__module__ = __name__

_connect()
with _contextlib.suppress(ImportError):  # is_available() tells.
    install()
