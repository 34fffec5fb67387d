"""The compiler's layout of a module's types. It takes a second compile, made on first need."""

from __future__ import annotations

import re
from functools import cached_property

from .._errors import LogicError, UnsupportedError
from .._pycuda import drv
from .._signatures.built_in import BUILT_IN
from .._signatures.debug_info import DebugInfo, DebugParameter
from .._signatures.dwarf import read_dwarf
from .._signatures.model import Pointer, ViewForm, ViewOffsets
from .._signatures.names import stable_symbol
from .._signatures.ptx import Ptx
from .cache import Entry
from .nvcc import Output
from .program import Program, SourceChangedError, compiler_errors, read_module
from .view_offsets import view_offsets

# DWARF leaves out an unused parameter that has this attribute.
_NO_GRID_CONSTANT = "#undef __grid_constant__\n#define __grid_constant__\n"
_PROBE = "pycuda_coop_type_probe"

_KERNEL_PARAMETERS = re.compile(r"__global__[^{;]{0,300}\(([^(){;]*)\)\s*\{")
_TEMPLATE_PARAMETER = re.compile(r"\b(?:typename|class)\s+(\w+)\s*[,=>]")
_TYPE_NAME = re.compile(r"\s*(?:(?:const|volatile|__grid_constant__)\s+)*(\w+)")
_NO_USERS_TYPES = ("unsigned", "signed", "half", "cuComplex", "pycuda_coop", "Grid", "View", "cuda")


def is_likely_needed(source: str) -> bool:
    """A guess from the text: whether a kernel has a parameter of a type of the user's."""
    known = {*BUILT_IN, *_NO_USERS_TYPES, *_TEMPLATE_PARAMETER.findall(source)}
    lists = _KERNEL_PARAMETERS.findall(source)
    types = (_TYPE_NAME.match(each) for parameters in lists for each in parameters.split(","))
    return any(name and name[1] not in known and not name[1].endswith("_t") for name in types)


def read_debug_info(output: Output) -> Entry:
    kernels = {k for text in output.files(".ptx") for k in Ptx(text.decode("latin-1")).kernels}
    cubins = output.files(".cubin")
    source = b"".join(output.files(".ii"))
    facts = read_dwarf(cubins[-1], kernels, source) if cubins else {}
    for variable, file in facts.get("variables", {}).items():
        facts["variables"][variable] = output.own_path(file)
    return Entry(facts, b"")


class Layouts:
    """Of `module`, which `program` has built with `addition` behind its source."""

    def __init__(self, program: Program, addition: str, module: Entry) -> None:
        self._program, self._source = program, program.source + addition
        self._options = module.facts["options"]
        self.has_unsafe_restrict: bool = module.facts["has_unsafe_restrict"]
        self._view_offsets: dict[ViewForm, ViewOffsets | str] = {}

    def view_offsets(self, form: ViewForm) -> ViewOffsets | str:
        if form not in self._view_offsets:
            self._view_offsets[form] = view_offsets(self._program, form)
        return self._view_offsets[form]

    def parameters(self, symbol: str, count: int) -> list[DebugParameter] | str:
        """Or why they are not known."""
        if isinstance(self._as_written, str):
            return self._as_written
        info, key = self._as_written, stable_symbol(symbol)
        listed = found = info.kernels.get(key, [])
        if len(found) != count:
            if isinstance(self._with_all_parameters, str):
                return self._with_all_parameters
            info = self._with_all_parameters
            found = info.kernels.get(key, [])
        if len(found) != count:
            return "the compiler gives no debug information for this kernel"
        copied = {name for name, _, in_place in listed if not in_place}
        return [DebugParameter(info.type(number), name not in copied) for name, number, _ in found]

    def compile_with(self, prelude: str, *options: str) -> Entry:
        """The module again. The cache has it under the key of that longer source."""
        return self._program.compile_again(
            prelude + self._source, read_module, *self._options, *options
        )

    def variable_files(self) -> dict[str, str] | None:
        return None if isinstance(self._as_written, str) else self._as_written.variable_files

    def pointer_to(self, name: str) -> Pointer:
        """`name` is that of a type or a variable."""
        probe = (
            f'\n\n#line 1 "get_dtype"\nextern "C" __global__ void {_PROBE}(__typeof__({name}) *p)'
        )
        try:
            info = self._compile(f"{self._source}{probe} {{ (void)sizeof *p; }}\n")
        except drv.CompileError as error:
            raise LogicError(f'cannot describe "{name}":\n{compiler_errors(error)}') from None
        if _PROBE not in info.kernels:
            raise UnsupportedError(f'cannot describe "{name}": nvcc made no machine code.')
        pointer = info.type(info.kernels[_PROBE][0][1])
        assert isinstance(pointer, Pointer)
        return pointer

    @cached_property
    def _as_written(self) -> DebugInfo | str:
        return self._compile_or_explain(self._source)

    @cached_property
    def _with_all_parameters(self) -> DebugInfo | str:
        return self._compile_or_explain(_NO_GRID_CONSTANT + self._source)

    def _compile(self, source: str) -> DebugInfo:
        entry = self._program.compile_again(source, read_debug_info, *self._options, "-G")
        return DebugInfo(entry.facts, self.view_offsets)

    def _compile_or_explain(self, source: str) -> DebugInfo | str:
        try:
            return self._compile(source)
        except drv.CompileError as error:
            return f"the source does not compile with -G:\n{compiler_errors(error)}"
        except SourceChangedError as error:
            return str(error)
