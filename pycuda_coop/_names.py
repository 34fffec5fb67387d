"""C++ names: from a symbol to the name in the source, and back."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from . import _native
from ._errors import LogicError

# What the compiler adds to names that are private to a file.
_PRIVATE_SCOPE = re.compile(r"\(anonymous namespace\)::|_INTERNAL_\w+::")

_TYPE_ALIASES = {
    "size_t": "unsigned long",
    "ptrdiff_t": "long",
    "half": "__half",
    "uint8_t": "unsigned char",
    "int8_t": "signed char",
    "uint16_t": "unsigned short",
    "int16_t": "short",
    "uint32_t": "unsigned int",
    "int32_t": "int",
    "uint64_t": "unsigned long",
    "int64_t": "long",
}
# From the ways that people write a name to the demangler's way.
_SPELLINGS: list[tuple[str, str | Callable[[re.Match[str]], str]]] = [
    (r"\s+", " "),
    (rf"(?<=[<,(]) ?(const )?(?:std::)?({'|'.join(_TYPE_ALIASES)})\b",
     lambda match: (match[1] or "") + _TYPE_ALIASES[match[2]]),
    (r"\bunsigned\b(?! (?:char|short|int|long|__int128)\b)", "unsigned int"),
    (r"\b(short|long) int\b", r"\1"),
    (r"(?<=[<,(]) ?const ([\w: ]+(?:<[^<>]*>)?)", r"\1 const"),
    (r"\b(\d+)[uUlL]+\b", r"\1"),
    (r"\([\w: ]+\)(?=-?\d)", ""),
    (r"^ ?::| ", ""),
]  # fmt: skip


class Signature(NamedTuple):
    name: str
    parameters: tuple[str, ...] | None  # None for a variable or an extern "C" kernel.

    def __str__(self) -> str:
        return (
            self.name if self.parameters is None else f"{self.name}({', '.join(self.parameters)})"
        )


def signature_of(symbol: str) -> Signature:
    text = _PRIVATE_SCOPE.sub("", _native.demangle(symbol)).removeprefix("void ")
    if not text.endswith(")"):
        return Signature(text, None)

    # Backwards, since template arguments in the name may hold parentheses too.
    depth, end = 0, len(text) - 1
    parameters: list[str] = []
    for position in range(end - 1, -1, -1):
        character = text[position]
        if depth == 0 and character in ",(":
            parameters.append(text[position + 1 : end].strip())
            end = position
            if character == "(":
                return Signature(text[:position], tuple(filter(None, reversed(parameters))))
        else:
            depth += (character in ")>]}") - (character in "(<[{")
    return Signature(text, None)


def display_name(symbol: str | bytes) -> str:
    text = symbol.decode("ascii", "replace") if isinstance(symbol, bytes) else symbol
    return signature_of(text).name


def _canonical(name: str) -> str:
    for pattern, replacement in _SPELLINGS:
        name = re.sub(pattern, replacement, name)
    return name


class Symbols:
    """The kernels, or the variables, of one module."""

    def __init__(self, what: str, symbols: Iterable[str]) -> None:
        self._what = what
        self._signatures = {symbol: signature_of(symbol) for symbol in symbols}
        self._spellings = {
            symbol: {_canonical(signature.name), _canonical(str(signature))}
            for symbol, signature in self._signatures.items()
        }

    def find(self, name: str) -> str:
        """The namespace and the template arguments may be left out, if that leaves one match."""
        wanted = _canonical(name)
        matches = [symbol for symbol, spellings in self._spellings.items() if wanted in spellings]
        matches = matches or [
            symbol
            for symbol, spellings in self._spellings.items()
            if any(_abbreviates(wanted, spelling) for spelling in spellings)
        ]
        if len(matches) == 1:
            return matches[0]
        if matches:
            raise LogicError(f'"{name}" is ambiguous. Ask for one of:{self._listing(matches)}')
        hint = " A template needs an explicit instantiation." if "<" in name else ""
        raise LogicError(
            f'named symbol not found: this module has no {self._what} "{name}".{hint} '
            f"It has:{self._listing(self._signatures) or ' none'}"
        )

    def _listing(self, symbols: Iterable[str]) -> str:
        return "".join(sorted(f"\n  {self._signatures[symbol]}" for symbol in symbols))


def _abbreviates(short: str, full: str) -> bool:
    return any(f"::{form}".endswith(f"::{short}") for form in (full, full.partition("<")[0]))
