"""Finds a kernel or a variable of a module by any way to write its name."""

from __future__ import annotations

import difflib
import re
from collections import defaultdict
from collections.abc import Callable, Iterable

from .._errors import LogicError
from .names import Signature, signature_of, split_signature
from .views import shortened

_MOST_LISTED = 20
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
        lines = sorted(f"\n  {_shown(self._signatures[symbol])}"[:400] for symbol in symbols)
        more = len(lines) - _MOST_LISTED
        return "".join(lines[:_MOST_LISTED]) + (f"\n  and {more} more" if more > 0 else "")


def _shown(signature: Signature) -> Signature:
    name, parameters = signature
    return Signature(name, parameters and tuple(map(shortened, parameters)))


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
