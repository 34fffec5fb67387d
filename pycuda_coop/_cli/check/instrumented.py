"""Compiles a module again, with a deadline for grid.sync() and with the assertions of views."""

from __future__ import annotations

from pathlib import Path

from ..._compiler.cache import Entry
from ..._compiler.layouts import Layouts
from ..._compiler.loaded import ptx_of
from ..._compiler.nvcc import get_include
from ..._compiler.restrict import GRID_BARRIER_MARK
from ..._pycuda import drv
from ..._signatures.names import display_name
from ..._signatures.ptx import Ptx
from .deadline import VARIABLE
from .findings import Findings

_REGISTER_STEP = 8  # A warp's registers are allocated in such steps for each thread.
_FREE_REGISTERS = 32  # So many never limit the occupancy.


def instrumented(entry: Entry, ptx: Ptx, layouts: Layouts, findings: Findings) -> Entry:
    """Returns `entry` itself if it needs neither, or can have neither."""
    syncing = ptx.kernels_that_may_sync()
    prelude, options, checks = "", [], []
    if syncing:
        header = Path(get_include(), "pycuda_coop/detail/groups_deadline.cuh").read_text()
        prelude = f"{header}#line 1\n"
        checks.append("deadline in grid.sync()")
    if entry.facts["has_views"]:
        options.append("-DCCCL_ENABLE_DEVICE_ASSERTIONS")
        checks.append("check of a view's indices")
    if not checks:
        return entry

    # All blocks of these must be resident, so their grids depend on their registers.
    resident = syncing + [each for each in ptx.kernels if GRID_BARRIER_MARK in ptx.code_of(each)]
    missing = " and no ".join(checks)
    try:
        checked = layouts.compile_with(prelude, *options)
        if limits := _exceeded_registers(entry, checked, resident):
            limit = f"--maxrregcount={min(limits.values())}"
            checked = layouts.compile_with(prelude, *options, limit)
            limits = _exceeded_registers(entry, checked, resident)
    except drv.CompileError:
        findings.note(
            f"a module gets no {missing} with this toolkit or these options of nvcc. All else is "
            "checked."
        )
        return entry
    if not limits:
        _confirm_deadlines(checked, findings)
        return checked
    findings.note(
        f'the module of "{display_name(min(limits))}" gets no {missing}: that would take more '
        "registers, and a grid that fits now might not. To get it, remove its __launch_bounds__, "
        "or give that a number of blocks too."
    )
    return entry


def _confirm_deadlines(checked: Entry, findings: Findings) -> None:
    """A later toolkit may have a barrier that our header does not replace."""
    ptx = ptx_of(checked, drv.Context.get_device().compute_capability())
    for symbol in ptx.kernels_that_may_sync():
        if ptx.syncs_grid(symbol) and VARIABLE not in ptx.variables_used_by(symbol):
            findings.note(
                f'"{display_name(symbol)}" gets no deadline in grid.sync(), since its barrier is '
                "not one that pycuda_coop knows. All else is checked."
            )


def _exceeded_registers(entry: Entry, checked: Entry, symbols: list[str]) -> dict[str, int]:
    """The most that keep each kernel's occupancy, for the kernels that have more in `checked`."""
    modules, limits = [drv.module_from_buffer(each.image) for each in (entry, checked)], {}
    for symbol in symbols:
        try:
            before, after = (module.get_function(symbol).num_regs for module in modules)
        except drv.LogicError:
            continue  # A symbol that is private to its file differs in each compile.
        if after > (limit := max(_FREE_REGISTERS, before + -before % _REGISTER_STEP)):
            limits[symbol] = limit
    return limits
