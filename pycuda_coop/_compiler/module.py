"""SourceModule: PyCUDA's, with knowledge of C++."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pycuda import compiler

from .._arguments.dtypes import to_numpy
from .._device import current_device, driver_version
from .._errors import LogicError, UnsupportedError
from .._pycuda import drv
from .._signatures.model import Opaque, Type
from .._signatures.names import signature_of, stable_symbol
from .cache import Cache
from .instances import instantiated_symbols, instantiations, refuse_shared_variables
from .layouts import Layouts, is_likely_needed
from .loaded import Loaded
from .nvcc import Compiler
from .program import Program, compiler_errors


class _FileSource(str):
    """A source that only includes a file, so that nvcc finds its headers and names it in errors."""

    path: Path


def _text_of(source: str) -> str:
    if isinstance(source, _FileSource):
        return source.path.read_text("latin-1") if source.path.exists() else ""
    return source


def _dtype_of(name: str, type_: Type) -> np.dtype[Any]:
    if isinstance(type_, Opaque):
        size = f" Pass it as an np.void of {type_.size} bytes." if type_.size else ""
        raise UnsupportedError(f'"{name}" has no dtype: {type_.reason}.{size}')
    return to_numpy(type_)


class SourceModule(compiler.SourceModule):  # type: ignore[misc]
    """Compiles CUDA C++, with the arguments of ``pycuda.compiler.SourceModule``.

    The source is never wrapped in ``extern "C"``, so `no_extern_c` has no effect. `instantiate`
    names kernel templates to compile with it, as in ``["step<float>"]``. The functions of this
    module know their parameters' types, and whether they sync their grid.
    """

    def __init__(
        self,
        source: str,
        nvcc: str = "nvcc",
        options: Sequence[str] | None = None,
        keep: bool = False,
        no_extern_c: bool = False,
        arch: str | None = None,
        code: str | None = None,
        cache_dir: Any = None,
        include_dirs: Sequence[str | os.PathLike[str]] | None = None,
        *,
        instantiate: Sequence[str] = (),
    ) -> None:
        drv.module_from_buffer  # noqa: B018  With no driver, this says so.
        if not isinstance(source, str):
            raise TypeError(
                f"source must be a string, not {type(source).__name__}. For a file, use "
                "SourceModule.from_file()"
            )
        if isinstance(instantiate, str):
            raise TypeError(f"instantiate must be a list of names, as in [{instantiate!r}]")
        driver_version()
        self._capability = current_device("cannot load a module").compute_capability()
        self._context = drv.Context.get_current()
        if not arch or arch == "native":
            arch = "sm_{}{}".format(*self._capability)
        else:
            self._check_arch(arch)
        names = list(instantiate)
        self._program = Program(
            source,
            instantiations(names),
            str(source.path) if isinstance(source, _FileSource) else "kernel.cu",
            Compiler(nvcc, options, arch, code, include_dirs, keep),
            Cache(cache_dir),
            needs_debug_build=is_likely_needed(_text_of(source)),
        )
        layouts = Layouts(self._program, self._program.addition, self._program.module)
        self._main = Loaded(self._program.module, layouts, self._capability)
        self.module = self._main.module
        if not self._main.ptx.text:
            raise UnsupportedError(
                "with these options nvcc makes no PTX, which the kernels' types are read from. "
                "For kernels with no checks, use pycuda.compiler.SourceModule."
            )
        self._bind_module()
        del self.get_global  # Bound just now to the driver's, which knows only symbols.
        self._resolved = {
            name: (self._main, symbol)
            for name, symbol in instantiated_symbols(self._main, names).items()
        }

    @classmethod
    def from_file(cls, path: str | os.PathLike[str], *args: Any, **kwargs: Any) -> SourceModule:
        """Compile the file at `path`. The other arguments are the constructor's."""
        file = Path(path).absolute()
        file.open("rb").close()  # Python's error is clearer than the preprocessor's.
        if re.search(r'["\n]', str(file)):
            raise ValueError(f"nvcc cannot include a path with a quote or a line break: {file}")
        source = _FileSource(f'#include "{file}"\n')
        source.path = file
        return cls(source, *args, **kwargs)

    def get_function(self, name: str) -> Any:
        """Return the kernel that C++ calls `name`, such as ``"ns::scan<float, 256>"``.

        A template that the module has not instantiated is compiled now.
        """
        if name not in self._resolved:
            self._resolved[name] = self._resolve(name)
        loaded, symbol = self._resolved[name]
        return loaded.function(symbol)

    def get_global(self, name: str) -> tuple[int, int]:
        """Return the address and size of a ``__device__`` or ``__constant__`` variable."""
        address, size = self.module.get_global(self._variable(name))
        return address, size

    def get_dtype(self, name: str) -> np.dtype[Any]:
        """Return a NumPy dtype with the compiler's names, offsets and size for the type `name`."""
        return _dtype_of(name, self._main.layouts.pointer_to(" ".join(name.split())).to)

    def get_array(self, name: str) -> Any:
        """Return a ``__device__`` or ``__constant__`` variable as a GPUArray.

        It has the variable's dtype, shape and memory, and keeps the module loaded.
        """
        from pycuda.gpuarray import GPUArray

        symbol = self._variable(name)
        pointer = self._main.layouts.pointer_to(signature_of(symbol).name)
        if pointer.is_const:
            raise LogicError(
                f'"{name}" is const, so nvcc may have put its values into the code, where '
                "no write would reach them. Remove the const."
            )
        dtype, (address, _) = _dtype_of(name, pointer.to), self.module.get_global(symbol)
        return GPUArray(dtype.shape, dtype.base, gpudata=address, base=self.module)

    def _variable(self, name: str) -> str:
        symbol = self._main.variables.find(name)
        if symbol is None:
            raise self._main.variables.not_found(name)
        return symbol

    def _resolve(self, name: str) -> tuple[Loaded, str]:
        main = self._main
        if name in main.ptx.kernels:
            return main, name
        if symbol := main.kernels.find(name):
            return main, symbol
        if not self._may_be_valid(name):
            raise main.kernels.not_found(name)

        addition = instantiations([name])
        try:
            entry = self._program.compile_instance(addition)
        except drv.CompileError as error:
            raise main.kernels.not_found(name, compiler_errors(error)) from None
        instance = Loaded(entry, Layouts(self._program, addition, entry), self._capability)
        symbol = instantiated_symbols(instance, [name]).get(name)
        if symbol is None:
            raise main.kernels.not_found(name)
        for own in main.ptx.kernels:
            if stable_symbol(own) == stable_symbol(symbol):
                return main, own
        refuse_shared_variables(self._program, instance, symbol, name)
        if drv.Context.get_current() != self._context:
            raise LogicError(f'cannot instantiate "{name}": its module\'s context is not current.')
        return instance, symbol

    def _may_be_valid(self, name: str) -> bool:
        """A typo should not cost a compile."""
        source = _text_of(self._program.source)
        return (
            not name.isidentifier()
            or self._main.kernels.has_unreadable
            or re.search(rf"\b{name}\b", source) is not None
        )
