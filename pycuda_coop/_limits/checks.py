"""The reasons for which a launch may not fit. Each check returns an error, or None."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from .. import _native
from .._config import Dim3, LaunchConfig
from .._cuda import DeviceAttribute
from .._device import device_value
from .._errors import BlockError, GridTooLargeError, LogicError
from . import residency, shared_memory
from .residency import volume

_WARP = 32
_PORTABLE_CLUSTER = 8


def _shown(size: Dim3) -> str:
    return str(size[0]) if size[1:] == (1, 1) else str(size)


@dataclass
class Attempt:
    """A launch or an occupancy query."""

    function: Any
    config: LaunchConfig
    device: Any
    stream: int

    def __post_init__(self) -> None:
        self.kernel = f'"{_native.kernel_name(self.function)}"'
        grid, block = self.config.grid, self.config.block
        assert grid is not None
        assert block is not None
        self.grid, self.block, self.threads = grid, block, volume(block)

    def check_block(self) -> Exception | None:
        limit = self.device.max_threads_per_block
        if self.threads > limit:
            return LogicError(
                f"a block of {self.threads} threads is too large for {self.kernel}: "
                f"{self.device.name()} allows {limit}. Use a smaller block."
            )
        return self._check_axes("block", self.block)

    def check_grid(self) -> Exception | None:
        grid = self.grid
        return None if isinstance(grid, str) else self._check_axes("grid", grid)

    def _check_axes(self, what: str, size: Dim3) -> Exception | None:
        for axis, length in zip("xyz", size, strict=True):
            limit = getattr(self.device, f"max_{what}_dim_{axis}")
            if not 1 <= length <= limit:
                return LogicError(
                    f"the {what} {size} of {self.kernel} has {length} along {axis}: "
                    f"{self.device.name()} allows 1 to {limit}."
                )
        return None

    def check_registers(self) -> Exception | None:
        limit = self.function.max_threads_per_block
        if self.threads <= limit:
            return None
        opening = f"a block of {self.threads} threads is too large for {self.kernel}"
        registers, available = self.function.num_regs, self.device.max_registers_per_block
        # Registers are handed out eight at a time, to four warps at a time.
        fitting = available // (4 * _WARP * max(8, registers + -registers % 8)) * 4 * _WARP
        if limit < min(fitting, self.device.max_threads_per_block):
            return BlockError(f"{opening}: its __launch_bounds__ allow {limit}.")
        return BlockError(
            f"{opening}: at {registers} registers a thread, the {available} registers of a block "
            f"serve {limit}. Use a smaller block, __launch_bounds__ or -maxrregcount."
        )

    def check_shared(self) -> Exception | None:
        shared, mode = self.config.shared, self.config.shared_memory_mode
        if mode == "require_portable":
            limit = self.device.max_shared_memory_per_block - self.function.shared_size_bytes
        else:
            limit = shared_memory.function_limit(self.function)
        if mode in ("default", "require_portable") and shared > limit:
            return LogicError(
                f"{shared} bytes of dynamic shared memory are too many for {self.kernel}: "
                f'shared_memory_mode="{mode}" allows {limit}. Leave that attribute out.'
            )
        return shared_memory.beyond_device(self.function, shared, self.device, mode)

    def check_cluster(self) -> Exception | None:
        compiled, given = residency.compiled_cluster(self.function), self.config.cluster
        if compiled and given and compiled != given:
            return LogicError(
                f"cluster={_shown(given)} differs from the __cluster_dims__ of {self.kernel}, "
                f"{_shown(compiled)}. Leave cluster out."
            )
        cluster, preferred = given or compiled, self.config.preferred_cluster
        if cluster is None:
            return (
                LogicError(f"preferred_cluster= for {self.kernel} needs cluster=.")
                if preferred
                else None
            )
        if not residency.grid_counts_clusters(self.function) and (
            error := self._check_multiple("grid", self.grid, "cluster", cluster)
        ):
            return error
        if preferred and (
            error := self._check_multiple("preferred_cluster", preferred, "cluster", cluster)
            or self._check_multiple("grid", self.grid, "preferred_cluster", preferred)
        ):
            return error

        limit = residency.largest_cluster(self.function, self.config, self.device, self.stream)
        if volume(cluster) <= limit:
            return None
        remedy = "Use a smaller cluster"
        if limit == _PORTABLE_CLUSTER:
            remedy += ", or set the function attribute NON_PORTABLE_CLUSTER_SIZE_ALLOWED"
        return LogicError(
            f"a cluster of {volume(cluster)} blocks is too large for {self.kernel}: the limit on "
            f"{self.device.name()} is {limit}. {remedy}."
        )

    def _check_multiple(
        self, outer_name: str, outer: Dim3 | str, inner_name: str, inner: Dim3
    ) -> Exception | None:
        if isinstance(outer, str):
            return None
        for axis, whole, part in zip("xyz", outer, inner, strict=True):
            if whole % part:
                return LogicError(
                    f"{outer_name}={_shown(outer)} does not divide into "
                    f"{inner_name}={_shown(inner)} for {self.kernel}: along {axis}, {whole} is no "
                    f"multiple of {part}. Both count blocks."
                )
        return None

    def check_residency(self) -> Exception | None:
        grid = self.grid
        if isinstance(grid, str) or not self.config.cooperative:
            return None
        units = self.resident_units()
        multiprocessors = residency.multiprocessors(self.device, self.stream)
        cluster, counted = residency.cluster_of(self.function, self.config), "blocks"
        if cluster is None:
            limit = units
            parts = f"{units // multiprocessors} per multiprocessor x {multiprocessors}"
        elif residency.grid_counts_clusters(self.function):
            limit, counted, parts = units, "clusters", "with __block_size__, a grid counts clusters"
        else:
            limit, parts = units * volume(cluster), f"{units} clusters x {volume(cluster)}"
        if volume(grid) <= limit:
            return None
        place = self.device.name()
        if multiprocessors < self.device.multiprocessor_count:
            place = f"the {multiprocessors} multiprocessors of this green context on {place}"
        return GridTooLargeError(
            f"cooperative grid of {volume(grid)} {counted} is too large for {self.kernel}: with "
            f"{self.threads} threads and {self.config.shared} bytes of dynamic shared memory, "
            f"{limit} fit on {place} ({parts}). "
            'Use grid="max" and a grid-stride loop.',
            volume(grid),
            limit,
        )

    def resident_units(self) -> int:
        return residency.resident_units(self.function, self.config, self.device, self.stream)

    def check_window(self) -> Exception | None:
        window = self.config.access_policy_window
        limit = device_value(self.device, DeviceAttribute.MAX_ACCESS_POLICY_WINDOW_SIZE)
        if window is None or window.num_bytes <= limit:
            return None
        return ValueError(
            f"access_policy_window of {window.num_bytes} bytes is too large for {self.kernel}: "
            f"{self.device.name()} allows {limit}. Give num_bytes."
        )

    def first_error(self) -> Exception | None:
        return (
            self.check_block()
            or self.check_grid()
            or self.check_registers()
            or self.check_shared()
            or self.check_cluster()
            or self.check_residency()
            or self.check_window()
        )
