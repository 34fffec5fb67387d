"""The types that are known by their names alone, with no second compile."""

from __future__ import annotations

import platform
import re
from dataclasses import replace

from .model import (
    Kind,
    Opaque,
    Pointer,
    Scalar,
    Type,
    Unread,
    complex_of,
    pointer_to,
    row_of,
    scalar,
)

_INTEGER_SIZES = {"short": 2, "int": 4, "long": 8, "long long": 8}
# nvcc gives a plain char the sign that it has on the host.
_CHAR = Kind.SIGNED if platform.machine() == "x86_64" else Kind.UNSIGNED
_SCALARS = {
    each.name: each
    for each in (
        *(scalar(n, Kind.SIGNED, s) for n, s in {"signed char": 1, **_INTEGER_SIZES}.items()),
        *(
            scalar(f"unsigned {n}", Kind.UNSIGNED, s)
            for n, s in {"char": 1, **_INTEGER_SIZES}.items()
        ),
        *(scalar(n, Kind.FLOATING, s) for n, s in {"__half": 2, "float": 4, "double": 8}.items()),
        scalar("char", _CHAR, 1),
        scalar("bool", Kind.BOOLEAN, 1),
        scalar("__nv_bfloat16", Kind.BFLOAT16, 2),
    )
}


def _vector_elements() -> dict[str, Scalar]:
    """By the name of their vectors, without the count."""
    names = {name: name for name in ("short", "int", "long", "float", "double")}
    names |= {"char": "signed char", "longlong": "long long"}
    names |= {f"u{n.replace(' ', '')}": f"unsigned {n}" for n in ("char", *_INTEGER_SIZES)}
    return {prefix: _SCALARS[name] for prefix, name in names.items()}


def _built_in_types() -> dict[str, Type]:
    known: list[Type] = [*_SCALARS.values(), Opaque("void", 0, 1, "it has no size")]
    for prefix, element in _vector_elements().items():
        for count in range(1, 5):
            alignment = min(16, element.size * (1 if count == 3 else count))
            for suffix in ("", "_16a", "_32a") if count * element.size == 32 else ("",):
                axes = tuple("xyzw"[:count])
                known.append(row_of(f"{prefix}{count}{suffix}", element, axes, alignment))
    known.append(row_of("dim3", _SCALARS["unsigned int"], ("x", "y", "z"), 4))
    known += (row_of(f"{n}2", _SCALARS[n], ("x", "y"), 4) for n in ("__half", "__nv_bfloat16"))
    for scope, factor in (("pycuda", 1), ("std", 1), ("thrust", 2), ("cuda::std", 2)):
        for part in (_SCALARS["float"], _SCALARS["double"]):
            known.append(complex_of(f"{scope}::complex<{part}>", part, factor * part.size))
    return {each.name: each for each in known}


BUILT_IN = _built_in_types()
# These are float2 and double2, so only a declaration shows what is meant.
COMPLEX_TYPEDEF = re.compile(r"\bcu(?:Float|Double)?Complex\b")
_QUALIFIED = re.compile(r"(.*?)((?: const| volatile| restrict)*)", re.DOTALL)


def pointer_to_unread(name: str, is_const: bool) -> Pointer:
    return pointer_to(name, lambda: Unread(name, 0, 1), is_const)


def type_named(name: str, depth: int = 8) -> Type:
    """`name` is spelled as the demangler spells it, as in "float const*"."""
    match = _QUALIFIED.fullmatch(name[-2000:])
    bare = match[1] if match else name
    if bare in BUILT_IN:
        return BUILT_IN[bare]
    if bare.endswith("*") and depth:
        inner = _QUALIFIED.fullmatch(bare[:-1])
        is_const = inner is not None and " const" in inner[2]
        pointee = type_named(bare[:-1], depth - 1)
        pointer = pointer_to(f"{'const ' * is_const}{pointee}*", lambda: pointee, is_const)
        return replace(pointer, name=bare) if isinstance(pointee, Pointer) else pointer
    if "(*)" in bare and not bare.endswith(">"):  # It points to an array or a function.
        return pointer_to_unread(bare, " const (*)" in bare)
    return Unread(bare, 0, 1)
