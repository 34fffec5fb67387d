"""What a module's PTX tells: its symbols, its kernels' parameters, and which sync their grid."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

_FUNCTION = re.compile(r"\.(entry|func)\s+(?:\([^()]*\)\s*)?([\w$]+)\s*(?:\(([^()]*)\))?", re.ASCII)
_BODY_OR_END = re.compile(r'\{|(?<!");')
_VARIABLE = re.compile(
    r"\.(?:global|const)(?:\s+\.(?:attribute\(\.\w+\)|align\s+\d+|\w+))+\s+([A-Za-z_][\w$]*)",
    re.ASCII,
)
_PARAMETER = re.compile(r"\.([usbf])(8|16|32|64|128)\b", re.ASCII)
_ARRAY = re.compile(r"\.align\s+([1-9]\d{0,3})\b.*\[(\d{1,5})\]", re.ASCII | re.DOTALL)
_WORD = re.compile(r"[\w$]+", re.ASCII)
_CALL = re.compile(r"call(?:\.uni)?\s+(?:\([^()]*\)\s*,\s*)?([%\w$]+)\s*[,;]", re.ASCII)
_ADDRESS_OPERAND = re.compile(r"%rd\d+|_param_\d{1,5}(?=\])", re.ASCII)
_ADDRESS_ARITHMETIC = re.compile(r"\s(?:ld\.param|cvta|add|sub|mad|and|or|mov|selp)\.", re.ASCII)
_CONSTANT_LOAD = re.compile(r"ld\.global\.nc")
_LOAD = re.compile(r"\b(?:ldu?\.(?!param)|(?:atom|red|cp|wmma\.load)\.)", re.ASCII)
_DYNAMIC_SHARED = re.compile(r"\.extern\s+\.shared\b[^;]*?([\w$]+)\[\]", re.ASCII)
_STORE = re.compile(r"\b(?:st|atom|red|cp\.(?:async|reduce)|wmma\.store)\.", re.ASCII)
_CLUSTER_SIZE = re.compile(
    r"\.reqnctapercluster\s+(\d\d?)(?:,\s*(\d\d?))?(?:,\s*(\d\d?))?", re.ASCII
)
_TARGET = re.compile(r"\.target\s+sm_(\d{1,4})(\w*)", re.ASCII)
_VERSION = re.compile(r"\.version\s+(\d{1,3})", re.ASCII)

# A grid barrier reads its address from %envreg1, and one block adds 2^31 less the number of
# the others with a releasing atomic. Each of the three also occurs alone.
_BARRIER_ADDRESS = re.compile(r"%envreg1\b")
BARRIER_ARRIVAL = "atom.add.release.gpu"
_BARRIER_FLIP = re.compile(r"214748364[789]")
# Under -G, a thread_group's sync keeps the code for every kind of group: a warp's and a grid's.
_UNOPTIMIZED_WARP_SYNC = "10__syncwarpEj"
_HARMLESS_EXTERNALS = {"vprintf", "malloc", "free", "__assertfail"}


class PtxParameter(NamedTuple):
    letter: str  # "u", "s", "f", or "b" for plain bits.
    size: int
    alignment: int
    is_array: bool


class _Function(NamedTuple):
    is_kernel: bool
    parameters: str
    start: int
    end: int


class Ptx:
    def __init__(self, text: str) -> None:
        self.text = text

    @cached_property
    def _functions(self) -> dict[str, _Function]:
        """Those that have a body. Each is taken to reach as far as the next."""
        headers = list(_FUNCTION.finditer(self.text))
        ends = [header.start() for header in headers[1:]] + [len(self.text)]
        functions = {}
        for header, end in zip(headers, ends, strict=False):
            opening = _BODY_OR_END.search(self.text, header.end(), end)
            if opening and opening[0] == "{":
                is_kernel = header[1] == "entry"
                functions[header[2]] = _Function(is_kernel, header[3] or "", opening.end(), end)
        return functions

    @cached_property
    def kernels(self) -> dict[str, None]:
        """An ordered set."""
        return {symbol: None for symbol, function in self._functions.items() if function.is_kernel}

    @cached_property
    def externals(self) -> list[str]:
        """Functions that the driver would have to link with."""
        declared = {header[2] for header in _FUNCTION.finditer(self.text)}
        return sorted(declared - self._functions.keys() - _HARMLESS_EXTERNALS)

    @cached_property
    def variables(self) -> list[str]:
        return _VARIABLE.findall(self.text)

    def variables_used_by(self, kernel: str) -> set[str]:
        bodies, sees_all = self._reachable_from(kernel)
        if not sees_all:  # A call through a pointer may reach any device function.
            others = (each for each in self._functions.values() if not each.is_kernel)
            bodies += (self.text[each.start : each.end] for each in others)
        # A body is taken to reach as far as the next function, so it may end in declarations.
        words = {word for body in bodies for word in _WORD.findall(body.partition("\n}")[0])}
        return words.intersection(self.variables)

    def code_of(self, kernel: str) -> str:
        """All that it may run."""
        bodies, sees_all = self._reachable_from(kernel)
        return "".join(bodies) if sees_all else self.text

    def body_of(self, kernel: str) -> str:
        function = self._functions[kernel]
        return self.text[function.start : function.end]

    def uses_dynamic_shared_memory(self, kernel: str) -> bool:
        bodies, _ = self._reachable_from(kernel)
        words = {word for body in bodies for word in _WORD.findall(body.partition("\n}\n")[0])}
        return not words.isdisjoint(_DYNAMIC_SHARED.findall(self.text))

    def blocks_per_grid_element(self, kernel: str) -> int:
        """Under __block_size__, the grid of a launch counts clusters."""
        function = self._functions[kernel]
        directives = self.text[self.text.rfind(")", 0, function.start) : function.start]
        cluster = _CLUSTER_SIZE.search(directives) if ".blocksareclusters" in directives else None
        return math.prod(int(size) for size in cluster.groups("1")) if cluster else 1

    def parameters(self, kernel: str) -> list[PtxParameter]:
        declarations = self._functions[kernel].parameters.split(",")
        return [_parameter(each) for each in declarations if each.strip()]

    def parameters_read_as_constant(self, kernel: str) -> set[int]:
        """The pointers that it loads through with ld.global.nc, as if nothing could write there."""
        return self._pointers_used_in(kernel, _CONSTANT_LOAD)

    def parameters_read_through(self, kernel: str) -> set[int]:
        return self._pointers_used_in(kernel, _LOAD)

    def parameters_written_through(self, kernel: str) -> set[int]:
        """Also the pointers that it stores, or passes to a function."""
        return self._pointers_used_in(kernel, _STORE)

    def parameters_written_first(self, kernel: str) -> set[int]:
        """The pointers whose first store stands before any load."""
        loads, stores = (self._first_uses(kernel, each) for each in (_LOAD, _STORE))
        return {index for index, place in stores.items() if place < loads.get(index, math.inf)}

    def _pointers_used_in(self, kernel: str, instruction: re.Pattern[str]) -> set[int]:
        return set(self._first_uses(kernel, instruction))

    def _first_uses(self, kernel: str, instruction: re.Pattern[str]) -> dict[int, int]:
        """For each pointer, the number of the first such statement that uses it."""
        inputs: dict[str, list[str]] = {}  # What each register is computed from.
        uses = []
        for place, statement in enumerate(self.body_of(kernel).split(";")):
            operands = _ADDRESS_OPERAND.findall(statement)
            if instruction.search(statement):
                uses.append((place, operands))
            elif _ADDRESS_ARITHMETIC.search(statement) and operands:
                inputs.setdefault(operands[0], []).extend(operands[1:])
        first: dict[str, int] = {}
        for place, waiting in uses:
            while waiting:
                if (source := waiting.pop()) not in first:
                    first[source] = place
                    waiting += inputs.get(source, ())
        return {
            int(source.removeprefix("_param_")): place
            for source, place in first.items()
            if "%" not in source
        }

    def kernels_that_may_sync(self) -> list[str]:
        """Those that may reach cooperative groups' barrier of the grid."""
        if not _BARRIER_ADDRESS.search(self.text):
            return []
        return [kernel for kernel in self.kernels if self.syncs_grid(kernel) is not False]

    def syncs_grid(self, kernel: str) -> bool | None:
        """None where the PTX does not tell."""
        bodies, sees_all = self._reachable_from(kernel)
        if any(map(_BARRIER_ADDRESS.search, bodies)):
            if any(BARRIER_ARRIVAL in body for body in bodies):
                may_be_unused = any(_UNOPTIMIZED_WARP_SYNC in body for body in bodies)
                flips = any(map(_BARRIER_FLIP.search, bodies))
                return True if flips and not may_be_unused else None
            version = _VERSION.search(self.text)
            if version is None or int(version[1]) < 9:  # Before CUDA 13, barriers had other forms.
                return None
        return False if sees_all else None

    def _reachable_from(self, kernel: str) -> tuple[list[str], bool]:
        """The bodies that `kernel` may run, and whether those are all."""
        bodies, sees_all = [], True
        waiting, seen = [kernel], {kernel}
        while waiting:
            symbol = waiting.pop()
            if function := self._functions.get(symbol):
                bodies.append(self.text[function.start : function.end])
                called = set(_CALL.findall(bodies[-1])) - seen
                waiting += called
                seen |= called
            elif symbol not in _HARMLESS_EXTERNALS:
                sees_all = False
        return bodies, sees_all


def _parameter(declaration: str) -> PtxParameter:
    match = _PARAMETER.search(declaration)
    letter, size = (match[1], int(match[2]) // 8) if match else ("b", 1)
    if array := _ARRAY.search(declaration[:4000]):
        return PtxParameter("b", min(size * int(array[2]), 65535), int(array[1]), True)
    return PtxParameter(letter if size <= 8 else "b", size, size, False)


def for_device(texts: Iterable[str], capability: tuple[int, int]) -> Ptx | None:
    """The newest of `texts` that a device of this compute capability can run."""
    newest = 10 * capability[0] + capability[1]
    by_target = {
        (int(target[1]), target[2]): text
        for text in texts
        if (target := _TARGET.search(text)) and int(target[1]) <= newest
    }
    return Ptx(by_target[max(by_target)]) if by_target else None
