"""Kernels by any name that C++ accepts. The compiler resolves it, and instantiates a template."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable

from .._errors import LogicError
from .._signatures.names import signature_of, split_signature, stable_symbol
from .loaded import Loaded
from .nvcc import get_include, pycuda_include
from .program import Program

_VARIABLE = "pycuda_coop_instance_"
_INITIALIZED = re.compile(rf"\b{_VARIABLE}(\d+) = ([\w$]+);", re.ASCII)


def instantiations(names: Iterable[str]) -> str:
    """Source that takes the address of each kernel. The PTX then shows its symbol."""
    lines = []
    for number, full in enumerate(names):
        name, parameters = split_signature(" ".join(full.split()))
        cast = "" if parameters is None else f"static_cast<void (*)({', '.join(parameters)})>"
        lines.append(f"__device__ void *{_VARIABLE}{number} = (void *){cast}(&{name});")
    return '\n\n#line 1 "instantiate"\n' + "\n".join(lines) + "\n" if lines else ""


def instantiated_symbols(loaded: Loaded, names: list[str]) -> dict[str, str]:
    found = _INITIALIZED.findall(loaded.ptx.text) if names else []
    return {
        names[int(number)]: symbol
        for number, symbol in found
        if symbol in loaded.ptx.kernels and int(number) < len(names)
    }


def refuse_shared_variables(program: Program, instance: Loaded, symbol: str, name: str) -> None:
    """A second module has its own copy of each variable."""
    used = instance.ptx.variables_used_by(symbol)
    files = instance.layouts.variable_files() if used else {}
    ours = map(os.path.realpath, (get_include(), pycuda_include()))
    installed = (program.dependencies["toolkit"], *ours)

    def is_users(variable: str) -> bool:
        if files is None:
            return not variable.startswith("__")
        file = files.get(stable_symbol(variable))
        return file is not None and not os.path.realpath(file).startswith(installed)

    if shared := sorted(signature_of(variable).name for variable in used if is_users(variable)):
        raise LogicError(
            f'"{name}" was not instantiated with its module, so it would have its own copy of '
            f'{", ".join(shared)}. Pass instantiate=["{name}"] to SourceModule.'
        )
