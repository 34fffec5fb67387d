"""PyTorch's and CuPy's own work in a capture. Neither is imported here.

1. What they allocate in the block comes from a pool that the graph keeps.
2. Their work is recorded if their current stream is the captured one. So it is if that is the
   default stream and the captured one is blocking, where it would otherwise be an error.
3. In any other current stream, their work would run at once. It goes into a capture that is
   discarded, and then our capture fails.
4. The graph keeps those of their arrays that the block can name and that its work uses.
"""

from __future__ import annotations

import sys
from contextlib import AbstractContextManager, ExitStack
from types import SimpleNamespace
from typing import Any

from .. import _native
from .._cuda import NodeType
from .._errors import LogicError
from .._native import LEGACY_STREAM
from .operands import Operands, extent_of, nodes_in
from .recording import Recording
from .streams import private_stream
from .variables import frame_of_with_statement, names_in, reachable_values


class _CuPy:
    name = "CuPy"
    current_stream_code = "with cupy.cuda.Stream(non_blocking=True) as s, capture(s)"

    def __init__(self, cupy: Any) -> None:
        self._cuda, self.array_class, self.device = cupy.cuda, cupy.ndarray, 0

    def current_stream(self) -> int:
        return int(self._cuda.get_current_stream().ptr)

    def in_stream(self, handle: int) -> AbstractContextManager[Any]:
        if hasattr(self._cuda.Stream, "from_external"):  # CuPy 14 deprecates the other way.
            stream = SimpleNamespace(__cuda_stream__=lambda: (0, handle))
            return self._cuda.Stream.from_external(stream)  # type: ignore[no-any-return]
        return self._cuda.ExternalStream(handle)  # type: ignore[no-any-return]

    def allocate_for(self, recording: Recording, scopes: ExitStack) -> None:
        pool = self._cuda.MemoryPool()
        recording.keep(pool)
        scopes.enter_context(self._cuda.using_allocator(pool.malloc))


class _TorchPool:
    """As torch.cuda.CUDAGraph has. A MemPool aborts the process if it dies during any capture."""

    def __init__(self, torch: Any, device: int, begin: Any) -> None:
        self.key = device, torch.cuda.graph_pool_handle()
        self._release = torch._C._cuda_releasePool
        begin(*self.key)

    def __del__(self) -> None:
        self._release(*self.key)


class _Torch:
    name = "PyTorch"
    current_stream_code = "with torch.cuda.stream(s), capture(s)"

    def __init__(self, torch: Any) -> None:
        self._torch, self.array_class, self.device = (
            torch,
            torch.Tensor,
            torch.cuda.current_device(),
        )

    def current_stream(self) -> int:
        return int(self._torch.cuda.current_stream().cuda_stream)

    def in_stream(self, handle: int) -> AbstractContextManager[Any]:
        cuda = self._torch.cuda
        return cuda.stream(cuda.ExternalStream(handle))  # type: ignore[no-any-return]

    def allocate_for(self, recording: Recording, scopes: ExitStack) -> None:
        if self._torch.cuda.get_allocator_backend() != "native":
            return  # cudaMallocAsync() records its allocations as nodes.
        functions = vars(self._torch._C)
        # The second is its name before PyTorch 2.8.
        end = (
            functions.get("_cuda_endAllocateToPool")
            or functions["_cuda_endAllocateCurrentStreamToPool"]
        )
        # A backward pass allocates in another thread, and a fork in another stream.
        for scope in ("Stream", "Thread"):
            if begin := functions.get(f"_cuda_beginAllocateCurrent{scope}ToPool"):
                pool = _TorchPool(self._torch, self.device, begin)
                scopes.callback(end, *pool.key)
                recording.keep(pool)


def _libraries_in_use() -> list[_CuPy | _Torch]:
    cupy, torch = sys.modules.get("cupy"), sys.modules.get("torch")
    libraries: list[_CuPy | _Torch] = [_CuPy(cupy)] if cupy else []
    return [*libraries, _Torch(torch)] if torch and torch.cuda.is_initialized() else libraries


class Libraries:
    def __init__(self) -> None:
        self._libraries = _libraries_in_use()
        self._scopes = ExitStack()
        self._unrecorded: list[_CuPy | _Torch] = []
        self._named_arrays: list[object] = []

    def enter(self, recording: Recording) -> None:
        if not self._libraries:
            return
        classes = tuple(library.array_class for library in self._libraries)
        values = reachable_values(names_in(frame_of_with_statement()), in_modules=False).values()
        self._named_arrays = [value for value in values if issubclass(type(value), classes)]
        for library in self._libraries:
            self._direct_stream(library, recording)
            library.allocate_for(recording, self._scopes)

    def leave(self) -> None:
        self._scopes.close()

    def _direct_stream(self, library: _CuPy | _Torch, recording: Recording) -> None:
        current, captured = library.current_stream(), recording.stream
        if current == captured:
            return
        if current <= LEGACY_STREAM and recording.is_blocking:
            self._scopes.enter_context(library.in_stream(captured))
            return
        discarded = private_stream(library.name, is_blocking=False)
        _native.begin_discarded_capture(discarded.handle)
        self._scopes.callback(self._end_discarded_capture, library, discarded)
        self._scopes.enter_context(library.in_stream(discarded.handle))

    def _end_discarded_capture(self, library: _CuPy | _Torch, stream: Any) -> None:
        if _native.end_discarded_capture(stream.handle):
            self._unrecorded.append(library)

    def refuse_unrecorded_work(self) -> None:
        for library in self._unrecorded:
            raise LogicError(
                f"No graph was made: the block has work of {library.name}, whose current stream is "
                "not the captured one. That work has not run. To record it, capture that library's "
                f"current stream, as in `{library.current_stream_code}`. Or move it out of the "
                "block."
            )

    def keep_what_is_used(self, recording: Recording) -> None:
        if not self._libraries:
            return
        operands = Operands(recording, recording.graph)
        used = [array for array in self._named_arrays if operands.include(extent_of(array))]
        recording.hold(*used)
        has_foreign_kernels = any(
            node_type == NodeType.KERNEL and node not in recording.launches
            for node, node_type in nodes_in(recording, recording.graph)
        )
        for library in self._libraries:
            if has_foreign_kernels or any(isinstance(each, library.array_class) for each in used):
                recording.follow_library(library.array_class, library.device)
