"""Which memory a graph's work is given, whichever library has recorded that work."""

from __future__ import annotations

import bisect
from collections.abc import Iterator
from typing import NamedTuple

from .. import _native
from .recording import Recording


class Extent(NamedTuple):
    start: int
    end: int

    def overlaps(self, other: Extent) -> bool:
        return self.start < other.end and other.start < self.end


def extent_of(array: object) -> Extent | None:
    """None unless it has memory on the device. An allocation counts as its first byte."""
    try:
        start, size = _native.memory_extent(array)
    except (ValueError, RuntimeError, BufferError):  # A sparse or meta tensor has no export.
        return None
    return Extent(start, start + (size or 1)) if start and size != 0 else None


def nodes_in(recording: Recording, graph: int) -> Iterator[tuple[int, int]]:
    """Each node with its type, also those in bodies and children."""
    for node, node_type in _native.graph_nodes(graph):
        yield node, node_type
        if body := recording.bodies.get(node):
            yield from nodes_in(recording, body.graph)


class Operands:
    def __init__(self, recording: Recording, graph: int) -> None:
        words = b"".join(_native.operand_words(*node) for node in nodes_in(recording, graph))
        self._addresses = sorted(memoryview(words).cast("Q"))

    def include(self, extent: Extent | None) -> bool:
        if extent is None:
            return False
        first, last = (bisect.bisect_left(self._addresses, bound) for bound in extent)
        return first != last
