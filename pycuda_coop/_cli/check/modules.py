"""Compiles the sources of PyCUDA's modules as our own class does, to learn about their kernels."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from pycuda import compiler

from ... import _native
from ..._compiler.cache import Cache
from ..._compiler.layouts import Layouts
from ..._compiler.loaded import Loaded
from ..._compiler.nvcc import Compiler
from ..._compiler.program import Program
from ..._pycuda import drv
from .copies import LAYOUTS, observe_after

if TYPE_CHECKING:
    from .launches import Checker

_SOURCES = "_pycuda_coop_sources"  # An attribute of PyCUDA's modules: a Loaded for each.


def observe_modules(checker: Checker) -> None:
    def add_function(function: Any, module: Any, name: str) -> None:
        for loaded in getattr(module, _SOURCES, ()):
            if name in loaded.ptx.kernels:
                _native.set_parameter_count(function, len(loaded.ptx.parameters(name)))
                typed = module.module.get_function(name)
                loaded.describe(typed, name)
                checker.add_untyped_function(function, typed)
                return

    compiler.SourceModule.__init__ = _loading_itself(compiler.SourceModule.__init__)
    observe_after(compiler.DynamicModule, "add_source", _describe_source)
    observe_after(compiler.DynamicModule, "link", _note_layouts)
    observe_after(compiler.CudaModule, "get_function", add_function)


def _loading_itself(own_init: Callable[..., None]) -> Callable[..., None]:
    parameters = inspect.signature(own_init)

    @functools.wraps(own_init)
    def initialize(module: Any, *args: Any, **kwargs: Any) -> None:
        loaded = None
        with suppress(drv.Error, OSError, TypeError):
            given = parameters.bind(module, *args, **kwargs)
            given.apply_defaults()
            compiled = _compile(given.arguments, is_linked=False)
            module.module, loaded = compiled.module, compiled
        if loaded is None:
            own_init(module, *args, **kwargs)  # For PyCUDA's own error, or an unchecked module.
            return
        module._check_arch(given.arguments["arch"])
        module._bind_module()
        setattr(module, _SOURCES, [loaded])

    return initialize


def _describe_source(
    _: Any, module: Any, source: str, nvcc_options: Any = None, name: str = ""
) -> None:
    with suppress(drv.Error, OSError, TypeError):  # Its kernels then count as unchecked.
        given = vars(module) | {"source": source, "options": nvcc_options, "keep": False}
        vars(module).setdefault(_SOURCES, []).append(_compile(given, is_linked=True))


def _note_layouts(_: Any, module: Any) -> None:
    setattr(module.module, LAYOUTS, [each.layouts for each in getattr(module, _SOURCES, ())])


def _compile(given: dict[str, Any], *, is_linked: bool) -> Loaded:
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
    layouts = Layouts(program, "", program.module)
    return Loaded(program.module, layouts, capability, is_linked=is_linked)
