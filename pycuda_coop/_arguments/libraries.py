"""What the extension needs to read PyTorch's, CuPy's and JAX's arrays. None of them is imported."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from .._release import register_release_hooks


class Library(NamedTuple):
    exchange: object = None  # The capsule of DLPack's C exchange API.
    stream_in_c: object = None  # The capsule of a Cython function.
    stream_in_python: Callable[[int], int] | None = None  # It takes a device's number.
    is_conjugate: Callable[[Any], bool] | None = None
    is_negative: Callable[[Any], bool] | None = None
    increment_versions: Callable[[tuple[Any, ...]], None] | None = None


# The extension tells libraries apart by identity.
_library = cache(Library)


def _derives(cls: type, module: str, name: str) -> bool:
    base = getattr(sys.modules.get(module), name, None)
    return isinstance(base, type) and base in cls.__mro__


def _torch_stream(device: int) -> int:
    return int(sys.modules["torch"].cuda.current_stream(device).cuda_stream)


def _increment_each_version(tensors: tuple[Any, ...]) -> None:
    for tensor in tensors:
        sys.modules["torch"].autograd.graph.increment_version(tensor)


def _cupy_stream(_: int) -> int:
    return int(sys.modules["cupy"].cuda.get_current_stream().ptr)


def reader_of(cls: type) -> tuple[str, Library | None] | None:
    """The Kind of an array that has a reader of its own, and its library."""
    exchange = getattr(cls, "__dlpack_c_exchange_api__", None)
    if type(exchange).__name__ != "PyCapsule":
        exchange = None
    if _derives(cls, "torch", "Tensor"):
        torch = sys.modules["torch"]
        # The public function only wraps this one, and would double its time.
        increment = torch._C._increment_version if exchange else _increment_each_version
        views = torch.Tensor.is_conj, torch.Tensor.is_neg
        library = _library(exchange, None, _torch_stream, *views, increment)
        return "exchanged_array" if exchange else "old_tensor", library
    if exchange:
        return "exchanged_array", _library(exchange)
    if _derives(cls, "cupy", "ndarray") and hasattr(cls, "_c_contiguous"):
        exported = getattr(sys.modules.get("cupy.cuda.stream"), "__pyx_capi__", {})
        return "cupy_array", _library(None, exported.get("get_current_stream_ptr"), _cupy_stream)
    # In JAX 0.5, jax.Array is only a virtual base. A tracer is one too, but has no memory.
    jax_array = getattr(sys.modules.get("jax"), "Array", ())
    if issubclass(cls, jax_array) and not _derives(cls, "jax.core", "Tracer"):
        register_release_hooks()
        return "jax_array", None
    return None
