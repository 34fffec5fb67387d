"""The occupancy methods that Function gains, and grid="max"."""

from __future__ import annotations

import bisect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, SupportsIndex

from .. import _native
from .._config import Description, Dim3, LaunchConfig, Size, described
from .._device import current_device
from .._errors import LogicError
from .._pycuda import drv
from . import residency, shared_memory
from .checks import Attempt
from .residency import volume
from .support import check_support


@contextmanager
def _query(function: Any, config: LaunchConfig, stream: int = 0) -> Iterator[Attempt]:
    """Refuses sizes that no launch can have, and explains the driver's refusal of others."""
    device = current_device(f'cannot use "{_native.kernel_name(function)}"')
    attempt = Attempt(function, config, device, stream)
    if error := attempt.check_block() or attempt.check_shared():
        raise error
    try:
        yield attempt
    except drv.LogicError as refusal:
        raise attempt.first_error() or refusal from None


def _largest_grid(function: Any, config: LaunchConfig, stream: int) -> Dim3:
    with _query(function, config, stream) as attempt:
        units = attempt.resident_units()
    x, y, z = residency.cluster_of(function, config) or (1, 1, 1)
    if preferred := config.preferred_cluster:
        # The grid must divide into preferred clusters too.
        units = units * x * y * z // volume(preferred)
        x, y, z = preferred
    elif residency.grid_counts_clusters(function):
        x = y = z = 1
    if units == 0:
        raise attempt.first_error() or LogicError(f"no block of {attempt.kernel} fits: {config}")
    return units * x, y, z


def max_grid(function: Any, launch: Description, stream: int) -> Dim3:
    _, block, shared, attributes, *_ = launch
    config = LaunchConfig(grid="max", block=block, shared=shared, **attributes)
    return _largest_grid(function, config, stream)


def capacity(function: Any, launch: Description, stream: int) -> Dim3:
    """The largest block, the multiprocessors, and the blocks of a cluster or 0."""
    name, config = _native.kernel_name(function), described(launch)
    device = current_device(f'cannot use "{name}"')
    cluster = config.preferred_cluster or residency.cluster_of(function, config) or (0, 1, 1)
    return function.max_threads_per_block, residency.multiprocessors(device, stream), cluster[0]


def check_residency(function: Any, launch: Description, stream: int) -> None:
    with _query(function, described(launch), stream) as attempt:
        cause = attempt.first_error()
    if cause:
        raise cause


def get_max_active_blocks_per_multiprocessor(
    self: Any, block_size: Size, dynamic_smem_size: SupportsIndex = 0
) -> int:
    """Return how many blocks of `block_size` threads a multiprocessor holds at once."""
    config = LaunchConfig(grid="max", block=block_size, shared=dynamic_smem_size)
    with _query(self, config):
        return _native.max_active_blocks(self, config._request, None)


def get_max_cooperative_grid_size(
    self: Any,
    block: Size,
    *,
    shared: SupportsIndex = 0,
    cluster: Size | None = None,
    stream: Any = None,
) -> int:
    """Return the size of the largest grid that a cooperative launch in `stream` can have."""
    config = LaunchConfig(grid="max", block=block, shared=shared, cluster=cluster)
    check_support(self, "cooperative", True)
    if config.cluster:
        check_support(self, "cluster", config.cluster)
    return volume(_largest_grid(self, config, _native.launch_stream(stream)))


def get_max_potential_block_size(
    self: Any, *, shared: SupportsIndex = 0, block_size_limit: SupportsIndex = 0
) -> tuple[int, int]:
    """Return ``(min_grid_size, block_size)``, the sizes that give the highest occupancy."""
    limit = _native.validate_size(block_size_limit, "block_size_limit")
    config = LaunchConfig(grid="max", block=1, shared=shared)
    with _query(self, config):
        return _native.max_potential_block_size(
            self, config._request, min(limit, self.max_threads_per_block)
        )


def get_max_active_clusters(
    self: Any, block: Size, *, shared: SupportsIndex = 0, cluster: Size | None = None
) -> int:
    """Return how many clusters the device holds at once. `cluster` defaults to the kernel's own."""
    config = LaunchConfig(grid="max", block=block, shared=shared, cluster=cluster)
    check_support(self, "cluster", config.cluster)
    with _query(self, config) as attempt:
        if residency.cluster_of(self, config) is None:
            raise ValueError(f"{attempt.kernel} has no __cluster_dims__: give cluster=")
        return attempt.resident_units()


def get_max_potential_cluster_size(self: Any, block: Size, *, shared: SupportsIndex = 0) -> int:
    """Return the number of blocks in the largest cluster that this kernel can have."""
    config = LaunchConfig(grid="max", block=block, shared=shared)
    check_support(self, "cluster", None)
    with _query(self, config) as attempt:
        return residency.largest_cluster(self, config, attempt.device, 0)


def get_available_dynamic_smem_per_block(
    self: Any, blocks_per_multiprocessor: SupportsIndex, block_size: Size
) -> int:
    """Return the most dynamic shared memory, in bytes, that keeps that many blocks resident."""
    wanted = _native.validate_size(blocks_per_multiprocessor, "blocks_per_multiprocessor")
    if wanted == 0:
        raise ValueError("blocks_per_multiprocessor must be at least 1")
    with _query(self, LaunchConfig(grid="max", block=block_size)) as attempt:

        def blocks_with(shared: int) -> int:
            config = LaunchConfig(block=attempt.config.block, shared=shared)
            return _native.max_active_blocks(self, config._request, None)

        if (most := blocks_with(0)) < wanted:
            raise LogicError(
                f"{wanted} blocks of {attempt.threads} threads of {attempt.kernel} do not fit on a "
                f"multiprocessor: with no dynamic shared memory, {most} do."
            )
        # A search agrees with the launch limit to the byte, and reaches past the opt-in line.
        limit = shared_memory.device_limit(self, attempt.device)
        return bisect.bisect(range(limit + 1), False, key=lambda n: blocks_with(n) < wanted) - 1


METHODS = (
    get_max_active_blocks_per_multiprocessor,
    get_max_cooperative_grid_size,
    get_max_potential_block_size,
    get_max_active_clusters,
    get_max_potential_cluster_size,
    get_available_dynamic_smem_per_block,
)
