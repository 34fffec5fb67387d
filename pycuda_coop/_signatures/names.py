"""C++ names: from a symbol to the name in the source, and back."""

from __future__ import annotations

import difflib
import itertools
import re
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from .. import _native
from .._errors import LogicError

# What the compiler adds to names that are private to a file.
_PRIVATE_SCOPE = re.compile(r"\(anonymous namespace\)::|_INTERNAL_\w+::")
_PRIVATE_NAME = re.compile(r"(\d{1,4})(?=_GLOBAL__N_|_INTERNAL_)", re.ASCII)
_STATIC_PREFIX = re.compile(r"__nv_static_(\d{1,4})_", re.ASCII)  # Under -rdc.
# The inline namespaces of Thrust, CUB and libcu++.
_VERSION_SCOPE = re.compile(r"(?<=::)(?:(?:THRUST|CUB)_\w+_NS|__\d+)::", re.ASCII)
# In a template's arguments, these are no brackets.
_OPERATOR = re.compile(r"<<|<=|(?<=\))(?:>>|>=|<)(?=\()|->")
_MOST_LISTED = 20
_LONGEST_FOR_LIBSTDCXX = 1024
_LONGEST_KEY = 256  # Or the index would grow with the square of a name's length.

_TYPE_ALIASES = {
    "size_t": "unsigned long",
    "ptrdiff_t": "long",
    "half": "__half",
    "half2": "__half2",
    "cuComplex": "float2",
    "cuFloatComplex": "float2",
    "cuDoubleComplex": "double2",
    "ushort": "unsigned short",
    "uint": "unsigned int",
    "ulong": "unsigned long",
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
    (r"\b__restrict(?:__)?\b", ""),
    (r"'([^\\])'", lambda match: str(ord(match[1]))),
    (r"\b0[xX]([0-9a-fA-F]{1,16})", lambda match: str(int(match[1], 16))),
    (r"\s+", " "),
    (r"\bsigned (?=short|int|long)", ""),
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


def _canonical(text: str) -> Signature:
    for pattern, replacement in _SPELLINGS:
        text = re.sub(pattern, replacement, text)
    name, parameters = split_signature(text)
    if parameters is not None:  # A parameter's own const is no part of the signature.
        parameters = tuple(part.removesuffix("const") for part in parameters if part != "void")
    return Signature(name, parameters)


class Symbols:
    """The kernels, or the variables, of one module."""

    def __init__(self, what: str, symbols: Iterable[str]) -> None:
        self._what = what
        self._signatures = {symbol: signature_of(symbol) for symbol in symbols}
        self.has_unreadable = any(each.name.startswith("_Z") for each in self._signatures.values())
        # By each way to write the last part of a name: with none, some or all template arguments.
        self._index: dict[str, dict[str, Signature]] = defaultdict(dict)
        for symbol, signature in self._signatures.items():
            canonical = _canonical(str(signature))
            last = _last_part(canonical.name)[: _LONGEST_KEY + 2]
            for end in (*(m.start() for m in re.finditer("[<,]", last)), len(last)):
                self._index[last[:end].removesuffix(">")[:_LONGEST_KEY]][symbol] = canonical

    def find(self, name: str) -> str | None:
        """Namespaces and the last template arguments may be left out, if one match remains."""
        if name in self._signatures:
            return name
        wanted = _canonical(name)
        key = _last_part(wanted.name).removesuffix(">").removesuffix("<")[:_LONGEST_KEY]
        candidates = {
            symbol: signature.name
            for symbol, signature in self._index.get(key, {}).items()
            if signature.parameters is None or wanted.parameters in (None, signature.parameters)
        }
        matches = [symbol for symbol, full in candidates.items() if full == wanted.name] or [
            symbol for symbol, full in candidates.items() if _abbreviates(wanted.name, full)
        ]
        if len(matches) > 1:
            raise LogicError(f'"{name}" is ambiguous. Ask for one of:{self._listing(matches)}')
        return matches[0] if matches else None

    def not_found(self, name: str, compiler_says: str = "") -> Exception:
        opening = f'named symbol not found: this module has no {self._what} "{name}".'
        if compiler_says:
            opening += f" Nor could nvcc find or instantiate it:\n{compiler_says}\n"
            if "cannot determine which instance" in compiler_says and "<" not in name:
                opening += f'A template needs its arguments, as in "{name}<float>". '
        else:
            opening += " "
        if len(self._signatures) <= _MOST_LISTED:
            return LogicError(f"{opening}It has:{self._listing(self._signatures) or ' none'}")
        by_name = {each.name[:200]: symbol for symbol, each in self._signatures.items()}
        near = [by_name[each] for each in difflib.get_close_matches(name, by_name, 5, 0)]
        return LogicError(f"{opening}The nearest of its {len(by_name)}:{self._listing(near)}")

    def _listing(self, symbols: Iterable[str]) -> str:
        lines = sorted(f"\n  {self._signatures[symbol]}"[:400] for symbol in symbols)
        more = len(lines) - _MOST_LISTED
        return "".join(lines[:_MOST_LISTED]) + (f"\n  and {more} more" if more > 0 else "")


def _last_part(name: str) -> str:
    outer, bracket, arguments = name.partition("<")
    return outer.rpartition("::")[2] + bracket + arguments


def _abbreviates(short: str, full: str) -> bool:
    short_name, _, given = short.partition("<")
    full_name, _, arguments = full.partition("<")
    *short_scopes, short_leaf = short_name.split("::")
    *full_scopes, full_leaf = full_name.split("::")
    remaining = iter(full_scopes)  # In order, with gaps: an inline namespace may be anywhere.
    return (
        short_leaf == full_leaf
        and all(scope in remaining for scope in short_scopes)
        and (given in ("", ">", arguments) or arguments.startswith(f"{given.removesuffix('>')},"))
    )
