"""Host time per launch, as a multiple of the same launch in a C loop.

The kernel takes groups of (float *, float *, int, float). Everything runs in one process, in turn.
"""

from __future__ import annotations

import argparse
import ctypes
import json
import timeit
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pycuda.autoprimaryctx  # noqa: F401
from argument_kinds import KINDS, jax_alone
from peers import BLOCK, PEERS, PEERS_WITH_ARRAYS, Statement, arguments, kernel_source, make_arrays
from pycuda import compiler, driver, gpuarray
from timing import build_c_loop, interleaved, print_machine

import pycuda_coop

BATCH = 200
WARM_UP = 20
Timer = Callable[[], float]


class Row(NamedTuple):
    count: int
    launch: str  # "plain", "cooperative", "3 attributes", "max grid", or whose arrays
    launcher: str


def python_timer(statement: str, names: dict[str, Any], *, plugin: bool = True) -> Timer:
    timer = timeit.Timer(statement, globals=names)

    def measure() -> float:
        if not plugin:
            pycuda_coop.uninstall()
        with names.get("scope", nullcontext()):
            timer.timeit(WARM_UP)
            driver.Context.synchronize()
            seconds = timer.timeit(BATCH)
        if not plugin:
            pycuda_coop.install()
        return seconds / BATCH

    return measure


def own_rows(groups: int, loop: ctypes.CDLL) -> dict[Row, Timer]:
    image = compiler.compile(kernel_source(groups), no_extern_c=True)
    kernel = driver.module_from_buffer(image).get_function("kernel").prepare("PPif" * groups)
    handle = ctypes.c_void_p(loop.load_kernel(image, b"kernel"))
    x, y = gpuarray.zeros(1, np.float32), gpuarray.zeros(1, np.float32)

    def c_timer(grid: int, cooperative: bool, with_attributes: bool) -> Timer:
        pointers = [ctypes.c_void_p(int(array.gpudata)) for array in (x, y)]
        launch = (handle, groups, *pointers, grid, BLOCK, cooperative, with_attributes)

        def measure() -> float:
            loop.time_launches(*launch, WARM_UP)
            driver.Context.synchronize()
            seconds = loop.time_launches(*launch, BATCH)
            assert seconds > 0, "the driver refused a launch"
            return seconds / BATCH

        return measure

    config = pycuda_coop.LaunchConfig(
        block=BLOCK, cooperative=True, priority=-1, mem_sync_domain="default"
    )
    prepared = {"kernel": kernel, "x": x.gpudata, "y": y.gpudata, "n": 1, "a": 2.0}
    direct = {
        "kernel": kernel,
        "x": x,
        "y": y,
        "n": np.int32(1),
        "a": np.float32(2),
        "config": config,
    }
    typed = direct | {"n": 1, "a": 2.0}
    typed["kernel"] = pycuda_coop.SourceModule(kernel_source(groups)).get_function("kernel")
    values = arguments(groups)
    prepared_call = f"kernel.prepared_call((1, 1), ({BLOCK}, 1, 1), {values}"
    direct_call = f"kernel({values}, block=({BLOCK}, 1, 1)"
    largest = kernel.get_max_cooperative_grid_size(BLOCK)
    timers = {
        ("plain", "C loop"): c_timer(1, False, False),
        ("plain", "prepared_call"): python_timer(f"{prepared_call})", prepared),
        ("plain", "direct call"): python_timer(f"{direct_call}, grid=(1, 1))", direct),
        ("plain", "PyCUDA prepared_call"): python_timer(
            f"{prepared_call})", prepared, plugin=False
        ),
        ("plain", "PyCUDA direct call"): python_timer(
            f"{direct_call}, grid=(1, 1))", direct, plugin=False
        ),
        ("cooperative", "C loop"): c_timer(1, True, False),
        ("cooperative", "prepared_call"): python_timer(
            f"{prepared_call}, cooperative=True)", prepared
        ),
        ("cooperative", "direct call"): python_timer(
            f"{direct_call}, grid=(1, 1), cooperative=True)", direct
        ),
        ("cooperative", "direct call, Python numbers"): python_timer(
            f"{direct_call}, grid=(1, 1), cooperative=True)", typed
        ),
        ("3 attributes", "C loop"): c_timer(1, True, True),
        ("3 attributes", "direct call, config="): python_timer(
            f"kernel({values}, config=config)", direct
        ),
        ("max grid", "C loop"): c_timer(largest, True, False),
        ("max grid", 'direct call, grid="max"'): python_timer(
            f'{direct_call}, grid="max", cooperative=True)', direct
        ),
    }
    return {Row(4 * groups, *key): timer for key, timer in timers.items()}


def optional_rows(makers: dict[Row, Callable[[], Statement]]) -> dict[Row, Timer]:
    rows = {}
    for row, make in makers.items():
        try:
            timer = python_timer(*make())
            timer()
            rows[row] = timer
        except Exception as error:
            print(f"{row.launcher} ({row.launch}) is left out: {error!r:.200}")
    return rows


def peer_rows(groups: int) -> dict[Row, Timer]:
    return optional_rows(
        {
            Row(4 * groups, launch, name): partial(prepare, groups, launch == "cooperative")
            for name, prepare in PEERS.items()
            for launch in ("plain", "cooperative")
        }
    )


def array_rows(groups: int, c_loop: Timer) -> dict[Row, Timer]:
    """Plain launches of a kernel that knows its types, with each library's arrays."""
    module = pycuda_coop.SourceModule(kernel_source(groups))

    def ours(library: str, checks: bool = True) -> Statement:
        kernel = module.get_function("kernel")
        kernel.check_arrays = checks
        arrays = {name: gpuarray.zeros(1, np.float32) for name in "xy"}
        arrays = arrays if library == "GPUArray" else make_arrays(library)
        names = {"kernel": kernel, "n": 1, "a": 2.0, **arrays}
        return f"kernel({arguments(groups)}, block={BLOCK})", names

    libraries, makers = ("GPUArray", *PEERS_WITH_ARRAYS), {}
    for library in libraries:
        ways = {"direct call": partial(ours, library)}
        ways["direct call, no checks"] = partial(ours, library, False)
        ways |= {n: partial(f, groups) for n, f in PEERS_WITH_ARRAYS.get(library, {}).items()}
        makers |= {Row(4 * groups, library, name): make for name, make in ways.items()}
    return optional_rows(makers) | {Row(4 * groups, each, "C loop"): c_loop for each in libraries}


def print_table(times: dict[Row, float]) -> None:
    counts = sorted({row.count for row in times})
    print(f"\n{'':42}" + "".join(f"{f'{count} arguments':>20}" for count in counts))
    launches = list(dict.fromkeys(row.launch for row in times))
    for launch, launcher in sorted(
        dict.fromkeys(row[1:] for row in times), key=lambda key: launches.index(key[0])
    ):
        cells = [
            f"{1e6 * times[row]:10.2f} us "
            f"{times[row] / times[row._replace(launcher='C loop')]:5.2f}x"
            for count in counts
            if (row := Row(count, launch, launcher)) in times
        ]
        print(f"{launch:13}{launcher:29}{''.join(cells)}")


def print_argument_kinds(rounds: int) -> None:
    makers = {
        Row(1, name, way): make
        for name, kind in KINDS.items()
        for way, make in (("given", kind.given), ("plain", kind.plain))
    }
    own = "JAX's own wait and export, with no launch"
    makers |= {Row(1, own, "given"): jax_alone, Row(1, own, "plain"): KINDS["a JAX array"].plain}
    times = interleaved(optional_rows(makers), rounds)
    print("\nAs a multiple of a typed call with the same values as plain parameters:")
    for row, seconds in times.items():
        if row.launcher == "given":
            ratio = seconds / times[row._replace(launcher="plain")]
            print(f"{row.launch:42}{1e6 * seconds:10.2f} us {ratio:5.2f}x")


def print_array_loop(rounds: int) -> None:
    x = gpuarray.zeros(1000, np.float32)
    statement = "z = x; z += x; z *= 0.5; z.fill(1)"
    times = interleaved(
        {plugin: python_timer(statement, {"x": x}, plugin=plugin) for plugin in (False, True)},
        rounds,
    )
    print(
        f"\nThree small in-place GPUArray operations: {1e6 * times[False]:.1f} us in PyCUDA, "
        f"{1e6 * times[True]:.1f} us after the import ({times[False] / times[True]:.2f}x as fast)"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=60)
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--json", type=Path, help="also write the times here, for plot_overhead.py")
    options = parser.parse_args()

    print_machine()
    loop, times = build_c_loop(), {}
    for groups in (1, 10, 100, 250):
        rows = own_rows(groups, loop)
        if groups <= 10:
            rows |= array_rows(groups, rows[Row(4 * groups, "plain", "C loop")])
            rows |= {} if options.no_peers else peer_rows(groups)
        times |= interleaved(rows, options.rounds if groups <= 10 else options.rounds // 10 + 1)
    print_table(times)
    print_argument_kinds(options.rounds)
    print_array_loop(options.rounds)
    if options.json:
        rows = [[*row, seconds] for row, seconds in times.items()]
        options.json.write_text(
            json.dumps({"card": driver.Context.get_device().name(), "rows": rows})
        )


if __name__ == "__main__":
    main()
