"""Whether memory of one type means the same when a kernel reads it as another."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from .._signatures.model import INTEGERS, Array, Kind, Pointer, Scalar, Struct, Type, View, scalar

# Arrays repeat their element's layout, so two that agree at the start agree all along. Of an array
# with more bytes than this, only the first two elements and the last are compared.
_LARGEST_LISTED_ARRAY = 256
# By the wanted kind and the given one: the bits of the last byte that would change the value.
_MASKS = {
    Kind.SIGNED: {Kind.UNSIGNED: 0x80},
    Kind.UNSIGNED: {Kind.SIGNED: 0x80},
    Kind.BOOLEAN: {Kind.SIGNED: 0xFE, Kind.UNSIGNED: 0xFE},
}
_ADDRESS = scalar("pointer", Kind.UNSIGNED, 8)


class Leaf(NamedTuple):
    offset: int
    type: Scalar  # A pointer is an integer here.


class Misreading(NamedTuple):
    wanted: Leaf
    given: Scalar | None  # None if nothing of that size starts there.


def leaves(type_: Type, start: int = 0, *, is_sampled: bool = True) -> Iterator[Leaf]:
    if isinstance(type_, Scalar | Pointer):
        yield Leaf(start, type_ if isinstance(type_, Scalar) else _ADDRESS)
    elif isinstance(type_, View):
        yield Leaf(start, Scalar(type_.name, type_.size, type_.alignment, Kind.BYTES))
    elif isinstance(type_, Struct):
        for field in type_.fields:
            yield from leaves(field.type, start + field.offset, is_sampled=is_sampled)
    elif isinstance(type_, Array) and type_.size:
        element = type_.element
        indices: range | list[int] = range(type_.size // element.size)
        if is_sampled and type_.size > _LARGEST_LISTED_ARRAY:
            indices = sorted({*indices[:2], indices[-1]})
        for index in indices:
            yield from leaves(element, start + index * element.size, is_sampled=is_sampled)


def leaf_at(type_: Type, offset: int, start: int = 0) -> Leaf | None:
    """The leaf that covers the byte at `offset`."""
    if not start <= offset < start + type_.size:
        return None
    if isinstance(type_, Array):
        return leaf_at(type_.of, offset, offset - (offset - start) % type_.of.size)
    if isinstance(type_, Struct):
        found = (leaf_at(field.type, offset, start + field.offset) for field in type_.fields)
        return next(filter(None, found), None)
    return next(leaves(type_, start), None)


def field_at(type_: Type, offset: int) -> str | None:
    """The name of the outermost field that covers this byte."""
    fields = type_.fields if isinstance(type_, Struct) else ()
    return next((name for name, start, each in fields if 0 <= offset - start < each.size), None)


def representation(type_: Scalar) -> tuple[Kind, int]:
    """A scalar's kind and size, where signed and unsigned integers count as one kind."""
    return Kind.EITHER_SIGN if type_.kind in INTEGERS else type_.kind, type_.size


def representations(type_: Type) -> set[tuple[Kind, int]]:
    return {representation(leaf.type) for leaf in leaves(type_)}


def misreadings(given: Type, wanted: Type) -> Iterator[Misreading]:
    """The two can differ only where a scalar of one of them starts or ends."""
    edges = {
        edge
        for leaf in (*leaves(given), *leaves(wanted))
        for edge in (leaf.offset, leaf.offset + leaf.type.size)
    }
    for needed in filter(None, (leaf_at(wanted, edge) for edge in sorted(edges))):
        found, end = leaf_at(given, needed.offset), needed.offset + needed.type.size
        if found and found.type.kind is Kind.BYTES and found.offset + found.type.size >= end:
            continue
        if (
            not found
            or (found.offset, found.type.size) != (needed.offset, needed.type.size)
            or found.type.kind is Kind.FOREIGN
        ):
            yield Misreading(needed, None)
        elif representation(found.type) != representation(needed.type):
            yield Misreading(needed, found.type)


def misplacement(given: Type, wanted: Type, path: str = "") -> str | None:
    """For types whose scalars agree: a field that has another offset or shape."""
    if isinstance(given, Array) and isinstance(wanted, Array):
        has_rows = len(given.shape) == len(wanted.shape) > 1
        if has_rows and given.element.size == wanted.element.size and given.shape != wanted.shape:
            return f'has "{path}" of shape {wanted.shape}, and got the shape {given.shape}'
    given, wanted = (each.element if isinstance(each, Array) else each for each in (given, wanted))
    if not (isinstance(given, Struct) and isinstance(wanted, Struct)):
        return None
    by_name = {field.name: field for field in given.fields}
    by_offset = {field.offset: field for field in given.fields}
    for field in wanted.fields:
        name = f"{path}.{field.name}".removeprefix(".")
        theirs = by_name.get(field.name) or by_offset.get(field.offset)
        if theirs and theirs.offset != field.offset:
            return f'has "{name}" at byte {field.offset}, and the record at byte {theirs.offset}'
        if theirs and (problem := misplacement(theirs.type, field.type, name)):
            return problem
    return None


def loses_complex_part(given: Type, wanted: Type, start: int = 0) -> bool:
    """Whether a complex number ends in `wanted`'s padding. A plain number may lie there."""
    if isinstance(given, Array):
        return loses_complex_part(given.of, wanted, start + given.size - given.of.size)
    if not isinstance(given, Struct):
        return False
    if given.is_complex:
        return leaf_at(wanted, start + given.size - 1) is None
    return any(loses_complex_part(type_, wanted, start + at) for _, at, type_ in given.fields)


def bits_that_change_value(given: Type, wanted: Type) -> Iterator[tuple[Leaf, int]]:
    """For types with no misreading: integers that hold other ranges, and their last byte's mask."""
    given_kinds = {leaf.type.kind for leaf in leaves(given)}
    for needed in leaves(wanted, is_sampled=False):
        masks = _MASKS.get(needed.type.kind, {})
        found = leaf_at(given, needed.offset) if given_kinds & masks.keys() else None
        if found and found.type.kind in masks:
            yield needed, masks[found.type.kind]


def is_other_small_float(given: Type, wanted: Type) -> bool:
    """CUDA's 8-bit floats all hold one byte, so only their names tell them apart."""
    format_name = wanted.name.rpartition("_")[2]
    return (
        "__nv_fp8" in wanted.name
        and given.name.startswith("float8")
        and format_name not in given.name
    )
