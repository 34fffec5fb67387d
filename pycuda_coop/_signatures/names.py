"""C++ names: from a symbol to the name in the source."""

from __future__ import annotations

import itertools
import re
import subprocess
import tempfile
from collections.abc import Iterator
from typing import NamedTuple

from .. import _native

# What the compiler adds to names that are private to a file.
_PRIVATE_SCOPE = re.compile(r"\(anonymous namespace\)::|_INTERNAL_\w+::")
_PRIVATE_NAME = re.compile(r"(\d{1,4})(?=_GLOBAL__N_|_INTERNAL_)", re.ASCII)
_STATIC_PREFIX = re.compile(r"__nv_static_(\d{1,4})_", re.ASCII)  # Under -rdc.
# The inline namespaces of Thrust, CUB and libcu++.
_VERSION_SCOPE = re.compile(r"(?<=::)(?:(?:THRUST|CUB)_\w+_NS|__\d+)::", re.ASCII)
# In a template's arguments, these are no brackets.
_OPERATOR = re.compile(r"<<|<=|(?<=\))(?:>>|>=|<)(?=\()|->")
_LONGEST_FOR_LIBSTDCXX = 1024


class Signature(NamedTuple):
    name: str
    parameters: tuple[str, ...] | None  # None for a variable or an extern "C" kernel.

    def __str__(self) -> str:
        return (
            self.name if self.parameters is None else f"{self.name}({', '.join(self.parameters)})"
        )


def _without_static_prefix(symbol: str) -> str:
    match = _STATIC_PREFIX.match(symbol)
    return symbol[match.end() + int(match[1]) + 1 :] if match else symbol


def stable_symbol(symbol: str) -> str:
    """Without the parts that differ from one compile of a source to the next."""
    symbol = _without_static_prefix(symbol)
    for match in reversed(list(_PRIVATE_NAME.finditer(symbol))):
        # The digits may begin with the end of the name before, so the length is their last two.
        symbol = f"{symbol[: match.end()]}@{symbol[match.end() + int(match[1][-2:]) :]}"
    return symbol


def _demangled(symbol: str) -> str:
    if len(symbol) <= _LONGEST_FOR_LIBSTDCXX:
        return _native.demangle(symbol)
    # c++filt comes with the assembler that nvcc needs. On its standard input, it would cut the
    # symbol at 32 KB.
    with tempfile.NamedTemporaryFile("w", encoding="latin-1") as arguments:
        print(symbol, file=arguments, flush=True)
        command = ["c++filt", "--no-recurse-limit", "--no-verbose", f"@{arguments.name}"]
        return subprocess.check_output(command, encoding="latin-1").strip()


def signature_of(symbol: str) -> Signature:
    text = _demangled(_without_static_prefix(symbol))
    name, parameters = split_signature(_VERSION_SCOPE.sub("", _PRIVATE_SCOPE.sub("", text)))
    # A template's name follows its return type, which may be a long std::enable_if.
    start = next(_backwards(name, " "), -1) + 1
    return Signature(name[start:], parameters)


def _backwards(text: str, wanted: str) -> Iterator[int]:
    """Where the `wanted` characters are, outside any brackets that close within `text`."""
    text = _OPERATOR.sub(lambda match: "_" * len(match[0]), text)
    depth = parentheses = 0
    for position in reversed(range(len(text))):
        character = text[position]
        if depth == parentheses == 0 and character in wanted:
            yield position
        elif character in "()":
            parentheses += 1 if character == ")" else -1
        elif parentheses == 0:
            depth += (character in ">]}") - (character in "<[{")


def split_list(text: str) -> list[str]:
    cuts = [-1, *reversed(list(_backwards(text, ","))), len(text)]
    return [part for a, b in itertools.pairwise(cuts) if (part := text[a + 1 : b].strip())]


def split_signature(text: str) -> Signature:
    # From the end, since template arguments in the name may hold parentheses too.
    opening = next(_backwards(text[:-1], "("), None) if text.endswith(")") else None
    if opening is None:
        return Signature(text, None)
    return Signature(text[:opening], tuple(split_list(text[opening + 1 : -1])))


def display_name(symbol: str | bytes) -> str:
    text = symbol.decode("ascii", "replace") if isinstance(symbol, bytes) else symbol
    return signature_of(text).name
