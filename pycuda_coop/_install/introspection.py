"""What repr(), help() and inspect.signature() show of a Function."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, NoReturn

from .. import _native
from .._arguments.keywords import for_inspect
from .._signatures.signatures import Signature


def known_signature(function: Any) -> Signature | None:
    # Only our SourceModule sets one. For any other Function, asking could call the driver.
    return _native.signature_of(function) if "_pycuda_coop_kernel" in vars(function) else None


class _OfInstance:
    """Has no __set__, so that a program can still set an attribute of the same name."""

    def __init__(
        self, describe: Callable[[Signature], object], on_class: object, otherwise: object
    ) -> None:
        self._describe, self._on_class, self._otherwise = describe, on_class, otherwise

    def __get__(self, function: Any, owner: type | None = None) -> object:
        if function is None:
            return self._on_class
        signature = known_signature(function)
        return self._describe(signature) if signature else self._otherwise


def _documentation(signature: Signature) -> str:
    return (
        f"__global__ void {signature}\n\n"
        "Call it with these arguments, by position or by name, and "
        "with block=, grid= and any launch attributes."
    )


def _refuse_pickling(_: object) -> NoReturn:
    # A RuntimeError, as in PyCUDA alone.
    raise RuntimeError(
        "a kernel belongs to its process's CUDA context, and cannot be pickled. Pass its source, "
        "and compile that in the worker."
    )


def members(function_class: Any) -> dict[str, Any]:
    own_repr, own_doc = function_class.__repr__, function_class.__doc__

    def show(function: Any) -> str:
        signature = known_signature(function)
        return f"<kernel {signature}>" if signature else str(own_repr(function))

    # inspect finds no signature behind a __call__ that is written in C.
    any_arguments = inspect.signature(lambda *args, **kwargs: None)
    return {
        "__repr__": show,
        "__reduce__": _refuse_pickling,
        "__doc__": _OfInstance(_documentation, own_doc, own_doc),
        "__signature__": _OfInstance(for_inspect, None, any_arguments),
    }
