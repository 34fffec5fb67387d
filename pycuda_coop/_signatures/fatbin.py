"""Reads the container in which nvcc puts a module's machine code and PTX."""

from __future__ import annotations

import struct
from collections.abc import Iterator

_HEADER = struct.Struct("<IHHQ")  # Magic, version, its own size, and the size of what follows.
_ENTRY = struct.Struct("<HHIQ")  # Kind, version, its own size, and the size of its payload.
_MAGIC = 0xBA55ED50
_PTX = 1


def ptx_texts(image: bytes) -> Iterator[str]:
    if len(image) < _HEADER.size or _HEADER.unpack_from(image)[0] != _MAGIC:
        return
    position = _HEADER.unpack_from(image)[2]
    while position + _ENTRY.size <= len(image):
        kind, _, header_size, payload_size = _ENTRY.unpack_from(image, position)
        if header_size < _ENTRY.size:
            return
        start = position + header_size
        position = start + payload_size
        if kind == _PTX:
            yield image[start:position].partition(b"\0")[0].decode("latin-1")
