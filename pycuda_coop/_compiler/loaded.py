"""One fatbin in a context, and the kernels in it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from .. import _native
from .._arguments.keywords import keywords_of_parameters, positional_count
from .._arguments.structs import role_of
from .._cuda import Result
from .._errors import LogicError
from .._pycuda import drv
from .._signatures import fatbin, ptx
from .._signatures.names import signature_of, stable_symbol
from .._signatures.signatures import Signature
from .._signatures.symbols import Symbols
from .cache import Entry
from .grid_kernels import supply_grid
from .layouts import Layouts

_GRID_IN_SYMBOL = "11pycuda_coop4Grid"
_HOW_TO_LINK = (
    "To launch a kernel from a kernel, or to link with other code, use "
    "pycuda.compiler.DynamicSourceModule"
)
_GRID_CANNOT_LINK = (
    "A module with a Grid kernel cannot be linked with other code, nor launch a kernel from a "
    "kernel. #include the source of those functions in it"
)


def ptx_of(entry: Entry, capability: tuple[int, int]) -> ptx.Ptx:
    """Empty if nvcc has made none that this device could run."""
    texts = entry.facts.get("ptx") or fatbin.ptx_texts(entry.image)
    return ptx.for_device(texts, capability) or ptx.Ptx("")


class Loaded:
    def __init__(
        self,
        entry: Entry,
        layouts: Layouts,
        capability: tuple[int, int],
        *,
        is_linked: bool = False,
    ) -> None:
        """With `is_linked`, the driver's linker makes the module, and this only describes it."""
        if not is_linked and (observer := _native.get_observer()):
            entry = observer.instrument(entry, ptx_of(entry, capability), layouts)
        self._entry, self.layouts = entry, layouts
        self._declarations = entry.facts["declarations"]
        self.ptx = ptx_of(entry, capability)

    @cached_property
    def module(self) -> Any:
        with self._explaining_externals():
            module = drv.module_from_buffer(self._entry.image)
        if observer := _native.get_observer():
            observer.add_module(module, self)
        return module

    @cached_property
    def kernels(self) -> Symbols:
        return Symbols("kernel", self.ptx.kernels)

    @cached_property
    def variables(self) -> Symbols:
        return Symbols("variable", self.ptx.variables)

    def function(self, symbol: str) -> Any:
        with self._explaining_externals():
            function = self.module.get_function(symbol)
        if symbol in self.ptx.kernels:
            self.describe(function, symbol)
        return function

    def describe(self, function: Any, symbol: str) -> None:
        cpp_symbol, declared = self._declarations.get(stable_symbol(symbol), (symbol, []))
        in_ptx = self.ptx.parameters(symbol)
        _native.set_parameter_count(function, len(in_ptx))
        signature = Signature(symbol, cpp_symbol, declared, in_ptx, self.layouts)
        if signature.has_grid:
            supply_grid(function, signature, self.ptx, symbol)
        places = [(p.name, p.offset, p.type.size, role_of(p.type)) for p in signature.parameters]
        keywords = list(keywords_of_parameters(signature).items())
        _native.set_signature(function, signature, places, keywords, positional_count(signature))
        has_barriers = signature.has_grid and not signature.only_checks_stop
        _native.set_requires_cooperative(function, has_barriers or self.ptx.syncs_grid(symbol))
        if observer := _native.get_observer():
            observer.add_function(function, self, symbol, signature)

    @contextmanager
    def _explaining_externals(self) -> Iterator[None]:
        try:
            yield
        except LogicError as error:
            # For relocatable code that is not linked, the driver reports an invalid image.
            causes = "symbol not found", _native.error_text(Result.INVALID_IMAGE)
            is_unlinked = any(cause in str(error) for cause in causes)
            if not (is_unlinked and self.ptx.externals):
                raise
            missing = ", ".join(signature_of(each).name for each in self.ptx.externals[:5])
            has_grid = any(_GRID_IN_SYMBOL in each for each, _ in self._declarations.values())
            raise LogicError(
                f"this module calls functions that it does not define: {missing}. "
                f"{_GRID_CANNOT_LINK if has_grid else _HOW_TO_LINK} ({error})"
            ) from None
