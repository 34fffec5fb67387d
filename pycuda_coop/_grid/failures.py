"""The errors of wait(): for a failed barrier, for a stop, and for a fault of the GPU."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

from .. import _native
from .._compiler.grid_kernels import kernel_named
from .._cuda import Result
from .._errors import BarrierTimeoutError, LaunchError

_MOST_LISTED = 8
_MOST_CALLS = 4
# The enumeration `collective` of layout.h.
_COLLECTIVES = (
    *("", "sync", "sync_with", "sum", "min", "max", "reduce", "exclusive_scan"),
    *("sum_arrays", "reduce_arrays", "any", "all", "argmin", "argmax", "broadcast", "select"),
)
_ARRAY_NOT_SHARED, _NO_SUCH_RANK = 2, 3  # Of block_fault.
_DIFFERENCES = dict.fromkeys(("sum_arrays", "reduce_arrays"), "arrays, counts or types")
_DIFFERENCES |= {"broadcast": "ranks or value types", "select": "counts"}
_UNEVEN_LOOP = "a loop whose count differs between threads, such as one over range()"
_FAULTS = (
    *(Result.ILLEGAL_ADDRESS, Result.MISALIGNED_ADDRESS, Result.INVALID_ADDRESS_SPACE),
    *(Result.ILLEGAL_INSTRUCTION, Result.INVALID_PC, Result.HARDWARE_STACK_ERROR),
    *(Result.ASSERT, Result.LAUNCH_FAILED, Result.LAUNCH_TIMEOUT),
)

RawStatus = tuple[tuple[int, int, int], tuple[int, int, int], int, int, int]


class _Call(NamedTuple):
    collective: int  # 0 if there is no call.
    signature: int
    line: int

    def __str__(self) -> str:
        return f"{_COLLECTIVES[self.collective]}() at line {self.line}"


class _Status(NamedTuple):
    """block_status, of layout.h."""

    call: _Call
    other_call: _Call
    partner: int  # Negative at a barrier of the whole grid.
    missing_threads: int
    fault: int


def barrier_error(
    kernel: int, line: int, problem: int, statuses: Sequence[RawStatus], *, has_ended: bool
) -> Exception:
    blocks = [_Status(_Call(*raw[0]), _Call(*raw[1]), *raw[2:]) for raw in statuses]
    name = f'"{kernel_named(kernel)}"' + f" in problem {problem} of its batch" * (problem >= 0)
    if unshared := next((block for block in blocks if block.fault == _ARRAY_NOT_SHARED), None):
        return LaunchError(
            f"{unshared.call} of {name} got an array that is not in shared memory. It combines "
            "one array of each block: declare that __shared__. For a few values of each thread, "
            "use sum(x, y, ...)."
        )
    if rankless := next((block for block in blocks if block.fault == _NO_SUCH_RANK), None):
        return LaunchError(
            f"{rankless.call} of {name} got a rank that is not from 0 to size() - 1."
        )

    incomplete = [rank for rank, block in enumerate(blocks) if block.missing_threads]
    waiting = {
        rank: block
        for rank, block in enumerate(blocks)
        if block.call.collective and not block.missing_threads
    }
    partners = {block.partner for block in waiting.values()}
    # In sync_with(), a block that nobody waits for may well have finished.
    awaited = set(range(len(blocks))) if -1 in partners else set()
    missing = sorted((awaited | partners) - {-1} - waiting.keys() - set(incomplete))

    facts = [
        *_different_call_facts(blocks, waiting),
        *_returned_thread_facts(blocks),
        *_missing_block_facts(missing, len(blocks)),
        *_neighbour_facts(waiting, {*missing, *incomplete}),
    ]
    if not has_ended:
        facts.append(
            "The stream is still busy: a block that is stuck in its own code cannot be ended, "
            "except by ending the process."
        )
    message = f"the barrier at line {line} of {name} has timed out. " + " ".join(facts)
    absent = tuple(sorted([*missing, *incomplete]))
    return BarrierTimeoutError(message, line, absent, problem if problem >= 0 else None)


def foreign_stop_error() -> Exception:
    return LaunchError(
        "another call of wait() has stopped a Grid kernel or a loop that this one waits for. Its "
        "results are incomplete."
    )


def name_last_kernel(error: Exception) -> None:
    """Adds to the driver's message, if that is of a kernel's fault."""
    if not any(_native.error_text(fault) in str(error) for fault in _FAULTS):
        return
    number = _native.last_grid_kernel()
    last = (
        "" if number is None else f' This thread\'s last Grid kernel was "{kernel_named(number)}".'
    )
    error.args = (
        f"{error}. A kernel has failed on the GPU, which ends the context.{last} To find the "
        "launch and the mistake, run: python -m pycuda_coop check program.py",
    )


def _different_call_facts(blocks: list[_Status], waiting: dict[int, _Status]) -> list[str]:
    if split := [rank for rank, block in enumerate(blocks) if block.other_call.collective]:
        calls = [blocks[split[0]].call, blocks[split[0]].other_call]
        shown = f"threads of block {split[0]} call {calls[0]}, and others {calls[1]}"
    else:
        callers = _callers_by_signature(waiting)
        if len(callers) < 2:
            return []
        calls = [waiting[ranks[0]].call for ranks in callers]
        shown = "; ".join(
            f"{call} in {listed_blocks(ranks)}"
            for call, ranks in zip(calls[:_MOST_CALLS], callers, strict=False)
        )
    if len({call.collective for call in calls}) < len(calls):
        difference = _DIFFERENCES.get(_COLLECTIVES[calls[0].collective], "value types")
        shown += f". Their {difference} differ"
    return [
        f"Different calls have met there: {shown}. Every thread must make the same call: move it "
        f"out of the branch, or out of {_UNEVEN_LOOP}."
    ]


def _callers_by_signature(waiting: dict[int, _Status]) -> list[list[int]]:
    """A block in sync_with() counts only if its partner is at a barrier of the whole grid."""
    callers: dict[int, list[int]] = {}
    for rank, block in waiting.items():
        partner = waiting.get(block.partner)
        if block.partner < 0 or (partner and partner.partner < 0):
            callers.setdefault(block.call.signature, []).append(rank)
    return list(callers.values())


def _returned_thread_facts(blocks: list[_Status]) -> list[str]:
    ranks = [
        rank
        for rank, block in enumerate(blocks)
        if block.missing_threads and not block.other_call.collective
    ]
    if not ranks:
        return []
    return [
        f"Threads have returned before it in {listed_blocks(ranks)} "
        f"({blocks[ranks[0]].missing_threads} in block {ranks[0]}). Every thread must reach each "
        f"barrier: replace an early return with an if, and move the call out of {_UNEVEN_LOOP}."
    ]


def _missing_block_facts(missing: list[int], count: int) -> list[str]:
    facts = []
    if absent := [rank for rank in missing if rank < count]:
        facts.append(
            f"Of {count} blocks, {listed_blocks(absent)} did not come: look for a return, a break "
            f"or a branch that they alone take, or for {_UNEVEN_LOOP}. If they are only slow, "
            "raise func.barrier_timeout."
        )
    if beyond := [rank for rank in missing if rank >= count]:
        facts.append(f"sync_with() names {listed_blocks(beyond)}, and the grid has only {count}.")
    return facts


def _neighbour_facts(waiting: dict[int, _Status], missing: set[int]) -> list[str]:
    """Follows one chain of waits, from a block that is nearest to the cause."""
    in_sync_with = [rank for rank, block in waiting.items() if block.partner >= 0]
    if not in_sync_with:
        return []
    rank = min(in_sync_with, key=lambda each: waiting[each].partner not in missing)
    steps: dict[int, str] = {}
    while rank in waiting and rank not in steps:
        block = waiting[rank]
        whom = f"block {block.partner}" if block.partner >= 0 else "the whole grid"
        steps[rank] = f"block {rank} waits for {whom} at line {block.call.line}"
        rank = block.partner
    chain = ", and ".join(list(steps.values())[-3:])
    return [f"In sync_with(), each block must name those that name it: {chain}."]


def listed_blocks(ranks: Sequence[int]) -> str:
    """As in: blocks 3, 7 to 9."""
    runs = [[rank for _, rank in run] for _, run in groupby(enumerate(ranks), _offset)]
    shown: Iterable[str] = (
        f"{run[0]} to {run[-1]}" if len(run) > 1 else str(run[0]) for run in runs[:_MOST_LISTED]
    )
    more = " and more" * (len(runs) > _MOST_LISTED)
    return f"block{'s' * (len(ranks) > 1)} {', '.join(shown)}{more}"


def _offset(numbered: tuple[int, int]) -> int:
    return numbered[1] - numbered[0]
