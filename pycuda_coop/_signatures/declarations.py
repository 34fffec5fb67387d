"""The kernels' declarations, from two C files that nvcc generates on its way."""

from __future__ import annotations

import re

from .names import signature_of, split_list, stable_symbol

# The host's stub of a kernel is named for its C++ symbol, even if that is extern "C".
_STUB = re.compile(r"__device_stub_(_Z\w+)\(", re.ASCII)
_LINE_MARKER = re.compile(r"\n#.*")
_DEFINITION = re.compile(r"\b__global__ [\w ]{0,99}void ([\w$]+)\(([^;{]*)\)\{", re.ASCII)
_COPIED = re.compile(r"__val_param\(([\w$]+)\)", re.ASCII)
_NAME = re.compile(r"\(\*(?:const |__restrict__ )*(\w+)\)|(\w+)\s*$")
_IN_A_PACK = re.compile(r"__\d+_\d+_\d+_", re.ASCII)
_UNNAMED = re.compile(r"__T\d+", re.ASCII)
_IDENTIFIER = re.compile(r"\w+")
# nvcc writes each character of a name that is beyond ASCII like this.
_ESCAPE = re.compile(r"_(?:u([0-9a-f]{4})|U(00(?:0[0-9a-f]|10)[0-9a-f]{4}))")


def as_written(text: str, source: bytes) -> str:
    """Undoes nvcc's escapes in names. `source` is the preprocessor's output."""

    def unescaped(name: re.Match[str]) -> str:
        # A name that the source spells in the same way only looks like an escaped one.
        if not _ESCAPE.search(name[0]) or name[0].encode() in source:
            return name[0]
        return _ESCAPE.sub(lambda match: chr(int(match[1] or match[2], 16)), name[0])

    return _IDENTIFIER.sub(unescaped, text)


def read_declarations(
    stubs: str, device_code: str, source: bytes
) -> dict[str, tuple[str, list[str]]]:
    """By stable symbol: a C++ symbol, and each parameter in C, with its name and typedefs."""
    definitions = _DEFINITION.findall(_LINE_MARKER.sub("", device_code))
    own = {stable_symbol(symbol) for symbol, _ in definitions}
    with_c_linkage = {
        signature_of(symbol).name.rpartition("::")[2]: symbol
        for symbol in set(_STUB.findall(stubs))
        if stable_symbol(symbol) not in own
    }
    return {
        stable_symbol(symbol): (
            with_c_linkage.get(symbol, symbol),
            split_list(as_written(_COPIED.sub(r"\1", parameters.replace("\n", " ")), source)),
        )
        for symbol, parameters in definitions
    }


def parameter_name(declaration: str) -> str | None:
    match = _NAME.search(declaration[-300:])
    name = match and _IN_A_PACK.sub("", match[1] or match[2])
    return name if name and not _UNNAMED.fullmatch(name) else None
