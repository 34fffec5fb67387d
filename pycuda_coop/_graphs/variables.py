"""The arrays and numbers that a block of the user's code can reach by name."""

from __future__ import annotations

import contextlib
import inspect
import itertools
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from functools import lru_cache
from types import FrameType, FunctionType, MemberDescriptorType, ModuleType
from typing import Any

import numpy as np

from .._errors import caller
from .owners import DEVICE_ALLOCATIONS, gpu_array_class

# A variable, and the steps from it, as in ("solver", ".fields", "[0]").
Path = tuple[str, ...]

# These keep a capture fast beside large data. The search goes by depth, so it misses what is far.
_MOST_STEPS = 4
_MOST_ITEMS = 256
_MOST_VALUES = 10_000

NUMBERS = (int, float, complex, np.number)


class _Role(Enum):
    VALUE = auto()
    GPU_ARRAY = auto()
    MAPPING = auto()
    SEQUENCE = auto()
    OBJECT = auto()
    FUNCTION = auto()
    MODULE = auto()
    NOTHING = auto()


def frame_of_with_statement() -> FrameType | None:
    """It may be behind a context manager of the user's own."""
    frame = caller()[0]
    while frame and frame.f_back and frame.f_back.f_code.co_filename == contextlib.__file__:
        frame = frame.f_back.f_back
    return frame


def names_in(frame: FrameType | None) -> dict[str, Any]:
    if frame is None:
        return {}
    own = frame.f_locals
    names = dict(own)
    # Before Python 3.13, a function's frame keeps that dict, whose objects would outlive a `del`.
    # A fourth reference to it is the user's, from locals().
    is_function = frame.f_code.co_flags & inspect.CO_OPTIMIZED
    if is_function and type(own) is dict and sys.getrefcount(own) == 3:
        own.clear()
    return names | {name: value for name, value in frame.f_globals.items() if name not in names}


def closure_of(function: FunctionType) -> dict[str, Any]:
    variables = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # It has no value yet.
            variables[name] = cell.cell_contents
    return variables


def reachable_values(names: dict[str, Any], *, in_modules: bool) -> dict[Path, Any]:
    """No code of the user's runs: a property may compute, and isinstance() wakes lazy proxies."""
    found: dict[Path, Any] = {}
    waiting: deque[tuple[Path, Any]] = deque(((name,), value) for name, value in names.items())
    modules: dict[str, dict[str, Any]] = {}
    for _ in range(_MOST_VALUES):
        if not waiting:
            break
        path, value = waiting.popleft()
        role = _role_of(value)
        if role in (_Role.VALUE, _Role.GPU_ARRAY):
            found[path] = value
        if role is _Role.MODULE and len(path) == 1:
            modules[path[0]] = _attributes_of(value)
        elif role is _Role.FUNCTION and len(path) == 1:
            modules[value.__module__] = value.__globals__
        if len(path) <= _MOST_STEPS and len(waiting) < _MOST_VALUES:
            waiting.extend(((*path, step), part) for step, part in _parts_of(value, role))
    if in_modules:
        modules.pop(names.get("__name__", ""), None)
        found.update(_values_in_modules(modules))
    return found


def _values_in_modules(modules: dict[str, dict[str, Any]]) -> Iterator[tuple[Path, Any]]:
    for module, variables in modules.items():
        for name, value in variables.copy().items():
            if _role_of(value) in (_Role.VALUE, _Role.GPU_ARRAY):
                yield (str(module), f".{name}"), value


def _role_of(value: object) -> _Role:
    cls: Any = type(value)
    return _role_of_class(cls)


@lru_cache(maxsize=1024)
def _role_of_class(cls: Any) -> _Role:
    if issubclass(cls, gpu_array_class()):
        return _Role.GPU_ARRAY
    is_array = hasattr(cls, "__cuda_array_interface__") or hasattr(cls, "__dlpack__")
    if is_array or issubclass(cls, (*NUMBERS, *DEVICE_ALLOCATIONS)):
        return _Role.VALUE
    for base, role in (
        (dict, _Role.MAPPING),
        (list | tuple, _Role.SEQUENCE),
        (FunctionType, _Role.FUNCTION),
        (ModuleType, _Role.MODULE),
    ):
        if issubclass(cls, base):
            return role
    package = str(cls.__module__).partition(".")[0]
    is_opaque = issubclass(cls, type) or package in ("builtins", "pycuda", "pycuda_coop")
    return _Role.NOTHING if is_opaque else _Role.OBJECT


def _parts_of(value: Any, role: _Role) -> Iterable[tuple[str, Any]]:
    if role is _Role.GPU_ARRAY:
        memory = vars(value).get("gpudata")
        return [(".gpudata", memory)] if issubclass(type(memory), DEVICE_ALLOCATIONS) else []
    if role is _Role.MAPPING:
        items = list(itertools.islice(dict.items(value), _MOST_ITEMS))
        return [(f"[{key!r}]", item) for key, item in items if type(key) in (str, int)]
    if role is _Role.SEQUENCE:
        base: Any = list if issubclass(type(value), list) else tuple
        first_items = base.__getitem__(value, slice(_MOST_ITEMS))
        return [(f"[{index}]", item) for index, item in enumerate(first_items)]
    if role in (_Role.OBJECT, _Role.FUNCTION):
        attributes = closure_of(value) if role is _Role.FUNCTION else _attributes_of(value)
        return [(f".{name}", item) for name, item in attributes.items()]
    return []


def _attributes_of(value: object) -> dict[str, Any]:
    attributes = {}
    with contextlib.suppress(AttributeError, TypeError):
        attributes.update(object.__getattribute__(value, "__dict__"))
    for cls in type(value).__mro__:
        for name, slot in vars(cls).items() if "__slots__" in vars(cls) else ():
            if isinstance(slot, MemberDescriptorType):
                with contextlib.suppress(AttributeError):  # It has no value yet.
                    attributes[name] = slot.__get__(value)
    return attributes
