"""Finds loads behind grid.sync() that __restrict__ has let nvcc drop or make constant."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from ..._compiler.layouts import Layouts
from ..._compiler.loaded import ptx_of
from ..._compiler.restrict import IGNORING_OPTIONS
from ..._pycuda import drv
from ..._signatures.ptx import BARRIER_ARRIVAL
from .findings import Findings
from .kernels import Launch

_REGISTER = re.compile(r"%r[ds]?\d+")
_ARITHMETIC = re.compile(
    r"(ld\.param|cvta?|add|sub|mul|mad|shl|shr|and|or|mov)(\.\S+)\s+(%r[ds]?\d+),(.*);"
)
_RESULT = re.compile(r"(?:@\S+\s+)?[\w.:]+\s+(%r[ds]?\d+),")
_ACCESS = re.compile(r"(ld|st)\.global\S*\s[^\[]*\[(%rd\d+)([^\]]*)\]")
_BRANCH = re.compile(r"\bbra(?:\.uni)?\s+([\w$]+);")
_PARAMETER = re.compile(r"_param_(\d+)\]")


class _Access(NamedTuple):
    is_load: bool
    address: tuple[int, str]  # The number of a register's expression, and an offset.
    parameters: frozenset[int]  # Those that the address is computed from.
    barriers: int  # How many come before it in the text.
    place: str  # The file, line and column in the source.
    branch_ends: frozenset[str]  # The labels of the forward branches that can skip it.


def lost_loads(layouts: Layouts, symbol: str) -> set[int]:
    """The pointers that lose a load, as two builds show: one with the word, and one without."""
    capability = drv.Context.get_device().compute_capability()
    builds = [
        ptx_of(layouts.compile_with("", "-lineinfo", *options), capability)
        for options in ((), IGNORING_OPTIONS)
    ]
    if not all(symbol in build.kernels for build in builds):
        return set()
    restricted, plain = (_accesses(build.body_of(symbol)) for build in builds)
    kept = {access.place for access in restricted if access.is_load}
    lost: set[int] = set()
    by_address: dict[tuple[int, str], list[_Access]] = {}
    for access in plain:
        before = by_address.setdefault(access.address, [])
        # The last one that every thread has made on its way here.
        earlier = next((a for a in reversed(before) if a.branch_ends <= access.branch_ends), None)
        before.append(access)
        if not access.is_load or access.place in kept or earlier is None:
            continue
        # Within one barrier of this thread's own store, another's store would be a race.
        if access.barriers - earlier.barriers >= (1 if earlier.is_load else 2):
            lost |= access.parameters
    return lost


def check_restricted_pointers(launch: Launch, findings: Findings) -> None:
    """A stale value does harm only where the launch also writes."""
    kernel = launch.kernel
    if kernel is None or kernel.lost_loads is None:
        return
    pointers = dict(launch.pointers())
    written = [memory for index, memory in pointers.items() if index in kernel.access.writes]
    for index, memory in pointers.items():
        is_stale = index in kernel.lost_loads or index in kernel.access.constant_reads
        if is_stale and any(map(memory.overlaps, written)):
            findings.add(
                f"{kernel.signature.subject(index)}: the kernel writes there, and __restrict__ "
                "lets nvcc reuse a value from before grid.sync(). So a thread misses what another "
                "block has written. Remove __restrict__ from the kernel's pointers."
            )


def _accesses(body: str) -> Iterator[_Access]:
    """Registers that are computed alike get the same number, since nvcc may repeat such code."""
    lines = [line.strip() for line in body.splitlines()]
    assignments = Counter(result[1] for result in map(_RESULT.match, lines) if result)
    expressions: dict[str, int] = {}
    names: dict[str, int] = {}
    sources: dict[str, frozenset[int]] = {}

    def number_of(register: str) -> int:
        return names.get(register, expressions.setdefault(register, len(expressions)))

    barriers, place = 0, ""
    labels_ahead = {line[:-1] for line in lines if line.endswith(":")}
    branch_targets: set[str] = set()
    for line in lines:
        if line.startswith(".loc"):
            place = line.partition(",")[0]
        elif line.endswith(":"):
            labels_ahead.discard(line[:-1])
        elif branch := _BRANCH.search(line):
            branch_targets.add(branch[1])
        elif BARRIER_ARRIVAL in line:
            barriers += 1
        elif access := _ACCESS.match(line):
            address = number_of(access[2]), access[3]
            parameters = sources.get(access[2], frozenset())
            branch_ends = frozenset(branch_targets & labels_ahead)
            yield _Access(access[1] == "ld", address, parameters, barriers, place, branch_ends)
        elif (step := _ARITHMETIC.match(line)) and assignments[step[3]] == 1:
            operands = _REGISTER.sub(lambda each: f"#{number_of(each[0])}", step[4])
            names[step[3]] = expressions.setdefault(step[1] + step[2] + operands, len(expressions))
            inputs = (sources.get(each, ()) for each in _REGISTER.findall(step[4]))
            sources[step[3]] = frozenset(map(int, _PARAMETER.findall(step[4]))).union(*inputs)
