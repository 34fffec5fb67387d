"""Other libraries' streams."""

from __future__ import annotations

import operator
import sys
from typing import Any


def _is_generic_torch_stream(stream: Any) -> bool:
    torch_stream = getattr(sys.modules.get("torch"), "Stream", ())
    return isinstance(stream, torch_stream) and stream.device.type == "cuda"


def foreign_stream_handle(stream: Any) -> int:
    if (protocol := getattr(stream, "__cuda_stream__", None)) is not None:
        # Early versions of the protocol had an attribute in place of the method.
        version, handle = protocol() if callable(protocol) else protocol
        if version != 0:
            raise TypeError(f"{stream!r} has version {version} of __cuda_stream__, and we know 0")
    elif hasattr(stream, "cuda_stream"):
        handle = stream.cuda_stream
    elif _is_generic_torch_stream(stream):
        names = ("stream_id", "device_index", "device_type")
        handle = (
            sys.modules["torch"].cuda.Stream(**{n: getattr(stream, n) for n in names}).cuda_stream
        )
    elif any(cls.__module__ == "cupy.cuda.stream" for cls in type(stream).__mro__):
        handle = stream.ptr  # CuPy before 14
    else:
        raise TypeError(
            "stream must be None, a pycuda.driver.Stream, or an object with __cuda_stream__ or "
            f"cuda_stream, not {type(stream).__name__}"
        )
    if not 0 <= operator.index(handle) < 2**64:
        raise ValueError(f"{stream!r} gives {handle} as its handle, which is no address")
    return operator.index(handle)
