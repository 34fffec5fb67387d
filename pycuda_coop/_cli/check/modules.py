"""Compiles the modules of PyCUDA's SourceModule as our own does, to learn about their kernels."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pycuda import compiler

from ..._compiler.cache import Cache
from ..._compiler.layouts import Layouts
from ..._compiler.loaded import Loaded
from ..._compiler.nvcc import Compiler
from ..._compiler.program import Program
from ..._pycuda import drv

_LOADED = "_pycuda_coop_loaded"


def patch_source_module(on_function: Callable[[Any, Any], None]) -> None:
    """`on_function` gets the program's Function, and a second one that knows its signature."""
    module_class = compiler.SourceModule
    own_init, own_get_function = module_class.__init__, module_class.get_function
    parameters = inspect.signature(own_init)

    @functools.wraps(own_init)
    def initialize(module: Any, *args: Any, **kwargs: Any) -> None:
        loaded = None
        with suppress(drv.Error, OSError, TypeError):
            given = parameters.bind(module, *args, **kwargs)
            given.apply_defaults()
            loaded = _load(given.arguments)
        if loaded is None:
            own_init(module, *args, **kwargs)  # For PyCUDA's own error, or an unchecked module.
            return
        module.module = loaded.module
        module._check_arch(given.arguments["arch"])
        module._bind_module()
        setattr(module, _LOADED, loaded)

    @functools.wraps(own_get_function)
    def get_function(module: Any, name: str) -> Any:
        function = own_get_function(module, name)
        loaded = getattr(module, _LOADED, None)
        if loaded is not None and name in loaded.ptx.kernels:
            on_function(function, loaded.function(name))
        return function

    module_class.__init__, module_class.get_function = initialize, get_function


def _load(given: dict[str, Any]) -> Loaded:
    source = str(given["source"])
    if not given["no_extern_c"]:
        source = f'extern "C" {{\n{source}\n}}\n'
    capability = drv.Context.get_device().compute_capability()
    nvcc = Compiler(
        given["nvcc"],
        given["options"],
        given["arch"] or "sm_{}{}".format(*capability),
        given["code"],
        given["include_dirs"],
        given["keep"],
        supplies_grid=False,
    )
    program = Program(source, "", "kernel.cu", nvcc, Cache(given["cache_dir"]), keeps_restrict=True)
    loaded = Loaded(program.module, Layouts(program, "", program.module), capability)
    loaded.module  # noqa: B018  The driver may refuse it.
    return loaded
