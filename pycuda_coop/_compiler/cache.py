"""Compiled modules on disk, in the folder of PyCUDA's cache.

An entry is one file: a checksum of the rest, a line of JSON, and a fatbin.
"""

from __future__ import annotations

import hashlib
import json
import os
import uuid
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import platformdirs

from .._pycuda import drv

_FORMAT = 6  # Raise it whenever an entry's facts would be read differently.
_CHECKSUM_BYTES = 4
_MOST_BYTES = 512 << 20


class Entry(NamedTuple):
    facts: dict[str, Any]
    image: bytes


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps([_FORMAT, value]).encode()).hexdigest()


def _checksum(contents: bytes) -> bytes:
    return zlib.crc32(contents).to_bytes(_CHECKSUM_BYTES, "little")


def _evict(folder: Path) -> None:
    """Deletes the entries that were used longest ago. PyCUDA's own files are left alone."""
    entries = []
    for path in folder.glob("*.coop"):
        with suppress(OSError):  # Another process may be evicting too.
            status = path.stat()
            entries.append((status.st_mtime_ns, status.st_size, path))
    total = 0
    for _, size, path in sorted(entries, reverse=True):
        total += size
        if total > _MOST_BYTES:
            path.unlink(missing_ok=True)


class Cache:
    def __init__(self, folder: Any) -> None:
        """`folder` is PyCUDA's `cache_dir`: None for the default, and False for no cache."""
        if folder is None:
            default = Path(platformdirs.user_cache_dir("pycuda", "pycuda"), "compiler-cache-v1")
            folder = os.environ.get("PYCUDA_CACHE_DIR", default)
        is_off = not folder or drv.CUDA_DEBUGGING or "PYCUDA_DISABLE_CACHE" in os.environ
        self._folder = None if is_off else Path(folder).absolute()

    def load(self, key: str) -> Entry | None:
        if self._folder is None:
            return None
        try:
            data = (self._folder / f"{key}.coop").read_bytes()
        except OSError:
            return None
        checksum, contents = data[:_CHECKSUM_BYTES], data[_CHECKSUM_BYTES:]
        if _checksum(contents) != checksum:
            return None
        with suppress(OSError):
            os.utime(self._folder / f"{key}.coop")  # Eviction goes by this time.
        facts, _, image = contents.partition(b"\n")
        return Entry(json.loads(facts), image)

    def store(self, key: str, entry: Entry) -> None:
        """Does nothing if the folder cannot be written."""
        if self._folder is None:
            return
        contents = json.dumps(entry.facts).encode() + b"\n" + entry.image
        partial = self._folder / f"{uuid.uuid4().hex}.partial"
        try:
            with suppress(OSError):
                self._folder.mkdir(parents=True, exist_ok=True)
                partial.write_bytes(_checksum(contents) + contents)
                partial.replace(self._folder / f"{key}.coop")
                _evict(self._folder)
        finally:
            with suppress(OSError):
                partial.unlink()
