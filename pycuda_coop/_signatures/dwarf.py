"""Reads the types of the kernels' parameters from a cubin that was compiled with -G.

The result is plain data, which the cache can hold. Types refer to each other by their offset.
"""

from __future__ import annotations

import io
import os
from collections.abc import Container
from typing import Any

from .declarations import as_written

_PARAMETER_SPACE = 7  # Any struct but a __grid_constant__ one is copied to local memory.
_KINDS = {
    "DW_TAG_base_type": "base",
    "DW_TAG_enumeration_type": "enum",
    "DW_TAG_pointer_type": "pointer",
    "DW_TAG_reference_type": "pointer",
    "DW_TAG_array_type": "array",
    "DW_TAG_structure_type": "struct",
    "DW_TAG_class_type": "struct",
    "DW_TAG_union_type": "union",
    "DW_TAG_typedef": "typedef",
    "DW_TAG_const_type": "const",
    "DW_TAG_volatile_type": "typedef",
    "DW_TAG_restrict_type": "typedef",
}


def read_dwarf(cubin: bytes, kernels: Container[str], source: bytes) -> dict[str, Any]:
    """`source` is the preprocessor's output."""
    # Imported here, since most programs never need it.
    from elftools.elf.elffile import ELFFile

    found: dict[str, Any] = {"kernels": {}, "types": {}, "variables": {}}
    elf: Any = ELFFile(io.BytesIO(cubin))
    if not elf.has_dwarf_info(strict=True):
        return found
    dwarf = elf.get_dwarf_info(relocate_dwarf_sections=False)
    waiting: list[Any] = []
    for unit in dwarf.iter_CUs():
        files = _source_files(dwarf, unit)
        for entry in unit.get_top_DIE().iter_children():
            symbol = _value(entry, "MIPS_linkage_name") or _value(entry, "linkage_name")
            if entry.tag == "DW_TAG_variable":
                found["variables"][symbol] = files.get(_value(entry, "decl_file"), "")
            elif symbol in kernels:
                found["kernels"][symbol] = [
                    [
                        _value(parameter, "name"),
                        _type_of(parameter, waiting),
                        _value(parameter, "address_class") == _PARAMETER_SPACE,
                    ]
                    for parameter in _children(entry, "formal_parameter")
                ]
    while waiting:
        if str((entry := waiting.pop()).offset) not in found["types"]:
            found["types"][str(entry.offset)] = _describe(entry, waiting)
    for described in found["types"].values():
        for member in described.get("members", ()):
            member[0] = member[0] and as_written(member[0], source)
    return found


def _source_files(dwarf: Any, unit: Any) -> dict[int, str]:
    """Empty where the table has a form that we do not know."""
    program = dwarf.line_program_for_CU(unit)
    if program is None or program["version"] >= 5:
        return {}
    folders = [b"", *program["include_directory"]]
    return {
        number: os.fsdecode(os.path.join(folders[file.dir_index], file.name))
        for number, file in enumerate(program["file_entry"], 1)
    }


def _value(entry: Any, name: str) -> Any:
    attribute = entry.attributes.get(f"DW_AT_{name}")
    value = None if attribute is None else attribute.value
    return value.decode("utf-8", "replace") if isinstance(value, bytes) else value


def _children(entry: Any, tag: str) -> list[Any]:
    return [child for child in entry.iter_children() if child.tag == f"DW_TAG_{tag}"]


def _type_of(entry: Any, waiting: list[Any]) -> str | None:
    if "DW_AT_type" not in entry.attributes:
        return None
    waiting.append(entry.get_DIE_from_attribute("DW_AT_type"))
    return str(waiting[-1].offset)


def _offset(member: Any) -> int:
    location = _value(member, "data_member_location") or 0
    if isinstance(location, int):
        return location
    # DW_OP_plus_uconst, and a number in LEB128.
    return sum((byte & 127) << 7 * place for place, byte in enumerate(location[1:]))


def _describe(entry: Any, waiting: list[Any]) -> dict[str, Any]:
    described = {
        "kind": _KINDS.get(entry.tag, "other"),
        "name": _value(entry, "name"),
        "size": _value(entry, "byte_size"),
        "encoding": _value(entry, "encoding"),
        "type": _type_of(entry, waiting),
    }
    if described["kind"] == "array":
        ranges = _children(entry, "subrange_type")
        bounds = ((_value(each, "count"), _value(each, "upper_bound")) for each in ranges)
        described["shape"] = [count if last is None else last + 1 for count, last in bounds]
    elif described["kind"] == "struct":
        described["members"] = [
            [_value(m, "name"), _offset(m), _type_of(m, waiting), _value(m, "bit_size")]
            for m in (*_children(entry, "inheritance"), *_children(entry, "member"))
            if not _value(m, "declaration")
        ]
    return described
