"""How many blocks of a launch can be resident at once."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from . import _native, _shared_memory
from ._attributes import ATTRIBUTES
from ._config import Dim3, LaunchConfig, attributes_of
from ._device import CLUSTER_DRIVER, KERNEL_SETTINGS, FunctionAttribute, driver_version


def volume(size: Dim3) -> int:
    return size[0] * size[1] * size[2]


def compiled_cluster(function: Any) -> Dim3 | None:
    """The kernel's __cluster_dims__."""
    if driver_version() < CLUSTER_DRIVER:
        return None
    x = _native.function_attribute(function, FunctionAttribute.REQUIRED_CLUSTER_WIDTH)
    y = _native.function_attribute(function, FunctionAttribute.REQUIRED_CLUSTER_HEIGHT)
    z = _native.function_attribute(function, FunctionAttribute.REQUIRED_CLUSTER_DEPTH)
    return (x, y, z) if x else None


def cluster_of(function: Any, config: LaunchConfig) -> Dim3 | None:
    cluster: Dim3 | None = config.cluster
    return cluster or compiled_cluster(function)


@contextmanager
def temporarily(function: Any, attribute: FunctionAttribute, value: int) -> Iterator[None]:
    with KERNEL_SETTINGS:
        before = _native.function_attribute(function, attribute)
        _native.set_function_attribute(function, attribute, value)
        try:
            yield
        finally:
            _native.set_function_attribute(function, attribute, before)


def resident_units(function: Any, config: LaunchConfig, device: Any) -> int:
    """Clusters if the launch has them, or else blocks."""
    with ExitStack() as settings:
        # The calculator reads these two from the function, not from the launch.
        lifts_limit = config.shared_memory_mode not in (None, "default", "require_portable")
        if lifts_limit and config.shared > _shared_memory.function_limit(function):
            attribute = FunctionAttribute.MAX_DYNAMIC_SHARED_SIZE_BYTES
            settings.enter_context(temporarily(function, attribute, config.shared))
        units = _calculate(function, config, device)
        if (carveout := config.preferred_shared_memory_carveout) is not None:
            # The driver checks a launch by the function's carveout, and runs it with this one.
            attribute = FunctionAttribute.PREFERRED_SHARED_MEMORY_CARVEOUT
            settings.enter_context(temporarily(function, attribute, carveout))
            units = min(units, _calculate(function, config, device))
        return units


def _calculate(function: Any, config: LaunchConfig, device: Any) -> int:
    if cluster := cluster_of(function, config):
        return _native.max_active_clusters(function, _one_cluster(config, cluster)._request)
    blocks = _native.max_active_blocks(function, volume(config.block), config.shared)
    return blocks * int(device.multiprocessor_count)


def largest_cluster(function: Any, config: LaunchConfig) -> int:
    cluster = compiled_cluster(function)
    return _native.max_potential_cluster_size(function, _one_cluster(config, cluster)._request)


def _one_cluster(config: LaunchConfig, cluster: Dim3 | None) -> LaunchConfig:
    attributes = {k: v for k, v in attributes_of(config).items() if ATTRIBUTES[k].shapes_occupancy}
    attributes["cluster"] = cluster
    if cluster is None:
        attributes["preferred_cluster"] = None
    grid = attributes.get("preferred_cluster") or cluster or 1
    return LaunchConfig(grid=grid, block=config.block, shared=config.shared, **attributes)
