"""Asks the compiler where a span or an mdspan keeps its pointer, extents and strides.

A small source defines one view whose numbers are all 1, and for each number a view in which it is
2. The PTX has their bytes, so nothing depends on the names of libcu++'s members. That source does
not change with the user's, so the cache serves it after an edit.
"""

from __future__ import annotations

import re

from .._pycuda import drv
from .._signatures import fatbin
from .._signatures.model import ViewForm, ViewLayout, ViewOffsets
from .program import Program, compiler_errors

_TARGET = "pycuda_coop_target"
_VARIABLE = re.compile(r"\.[bu](8|16|32|64) probe_(\w+)(?:\[(\d+)\])?(?: = \{?([^;}]*)\}?)?;")
_UNKNOWN = "this version of libcu++ lays it out in a way that pycuda_coop does not know"


def view_offsets(program: Program, form: ViewForm) -> ViewOffsets | str:
    """Or why they are not known."""
    numbers = [f"extent{axis}" for axis, extent in enumerate(form.extents) if extent is None]
    extent_count = len(numbers)
    if form.layout is ViewLayout.STRIDE:
        numbers += [f"stride{axis}" for axis in range(len(form.extents))]
    try:
        entry = program.compile_other(_source(form, numbers))
    except drv.CompileError as error:
        return f"its layout could not be compiled:\n{compiler_errors(error)}"
    views = _views_in(next(iter(entry.facts.get("ptx") or fatbin.ptx_texts(entry.image)), ""))

    if views.keys() != {"ones", "pointer", *numbers}:
        return _UNKNOWN
    ones, offsets = views["ones"], []
    for name in ("pointer", *numbers):
        changed = [at for at, byte in enumerate(views[name]) if byte != ones[at]]
        if len(changed) != (8 if name == "pointer" else 1):
            return _UNKNOWN
        offsets.append(changed[0])
    pointer, *of_numbers = offsets
    if ones != bytes(at in of_numbers for at in range(len(ones))):
        return _UNKNOWN
    extents, strides = of_numbers[:extent_count], of_numbers[extent_count:]
    return ViewOffsets(len(ones), pointer, tuple(extents), tuple(strides))


def _source(form: ViewForm, numbers: list[str]) -> str:
    # A static extent takes no room. As 1, it suits any strides.
    sizes = "".join(", dynamic_extent" if each is None else ", 1" for each in form.extents)
    if form.layout is ViewLayout.SPAN:
        header, types = "span", f"using V = span<char{sizes}>;"
    else:
        header = "mdspan"
        types = (
            f"using Index = {form.index_name};\nusing E = extents<Index{sizes}>;\n"
            f"using V = mdspan<char, E, layout_{form.layout.value}>;"
        )
    variables = (
        f"__device__ V probe_{name}{{{_arguments(form, name)}}};"
        for name in ("ones", "pointer", *numbers)
    )
    return "\n".join(
        [
            "#include <cuda/std/array>",
            f"#include <cuda/std/{header}>",
            "using namespace cuda::std;",
            types,
            f"__device__ char {_TARGET}[2];",
            *variables,
        ]
    )


def _arguments(form: ViewForm, changed: str) -> str:
    def values(what: str) -> str:
        return ", ".join(str(1 + (changed == f"{what}{i}")) for i in range(len(form.extents)))

    pointer = _TARGET if changed == "pointer" else "static_cast<char *>(nullptr)"
    if form.layout is ViewLayout.SPAN:
        return f"{pointer}, {values('extent')}"
    mapping = f"E({values('extent')})"
    if form.layout is ViewLayout.STRIDE:
        mapping += f", array<Index, E::rank()>{{{values('stride')}}}"
    return f"{pointer}, V::mapping_type({mapping})"


def _views_in(ptx: str) -> dict[str, bytes]:
    """An address shows as bytes of 255."""
    views = {}
    for bits, name, count, values in _VARIABLE.findall(ptx):
        size = int(bits) // 8
        items = (-1 if _TARGET in each else int(each, 0) for each in values.split(",") if each)
        data = b"".join((item % 256**size).to_bytes(size, "little") for item in items)
        views[name] = data.ljust(size * int(count or 1), b"\0")
    return views
