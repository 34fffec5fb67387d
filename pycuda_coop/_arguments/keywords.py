"""The arguments of a typed kernel that are given by name."""

from __future__ import annotations

import difflib
import inspect
import keyword
from collections import Counter

from .._attributes import ATTRIBUTES
from .._errors import ArgumentError, KeywordError
from .._signatures.signatures import Signature

CALL_KEYWORDS = (
    "grid",
    "block",
    "work",
    "batch",
    "shared",
    "stream",
    "config",
    "texrefs",
    "time_kernel",
)


def _is_launch_keyword(name: str) -> bool:
    return name in CALL_KEYWORDS or name in ATTRIBUTES


def keywords_of_parameters(signature: Signature) -> dict[str, int]:
    """Each with its parameter's index. A name such as `in` can also be written as `in_`."""
    listed = [each.name for each in signature.parameters]
    counts = Counter(listed)  # Those of a parameter pack share a name.
    names = {name: index for index, name in enumerate(listed) if counts[name] == 1}
    escaped = {f"{name}_": index for name, index in names.items() if keyword.iskeyword(name)}
    return {
        name: index for name, index in (escaped | names).items() if not _is_launch_keyword(name)
    }


def positional_count(signature: Signature) -> int:
    """How many arguments must go by position, as far as the last that has no keyword."""
    named = set(keywords_of_parameters(signature).values())
    return max((i + 1 for i in range(len(signature.parameters)) if i not in named), default=0)


def for_inspect(signature: Signature) -> inspect.Signature:
    shown: dict[str, inspect.Parameter] = {}
    by_position = positional_count(signature)
    for index, parameter in enumerate(signature.parameters):
        name = parameter.name if parameter.name.isidentifier() else f"arg{index}"
        while name in shown or keyword.iskeyword(name):
            name += "_"
        only, either = inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD
        kind = only if index < by_position else either
        shown[name] = inspect.Parameter(name, kind, annotation=signature.shown_type(index))
    rest = "kwargs"
    while rest in shown:
        rest += "_"
    return inspect.Signature(
        [*shown.values(), inspect.Parameter(rest, inspect.Parameter.VAR_KEYWORD)]
    )


def unknown_argument_error(signature: Signature, name: str) -> Exception | None:
    """None if the name is nearer to one of the launch's own keywords."""
    own = list(keywords_of_parameters(signature))
    near = difflib.get_close_matches(name, [*own, *CALL_KEYWORDS, *ATTRIBUTES], n=1)
    if not own or (near and near[0] not in own):
        return None
    nearest = near or difflib.get_close_matches(name, own, n=1, cutoff=0)
    return KeywordError(
        f'"{signature.name}" has no parameter "{name}". The nearest is "{nearest[0]}": {signature}'
    )


def repeated_argument_error(signature: Signature, index: int) -> Exception:
    return ArgumentError(
        f"{signature.subject(index)}: it got two values. Give it by position or by name, and the "
        f"arguments by position first: {signature}"
    )


def missing_argument_error(signature: Signature, index: int) -> Exception:
    name = signature.parameters[index].name
    remedy = f"Give it by position, or as {name}="
    if _is_launch_keyword(name):
        remedy = f"Give it by position, since {name}= is a keyword of the launch itself"
    elif index < positional_count(signature):
        remedy = "Give it by position"
    return ArgumentError(f"{signature.subject(index)}: it got no value. {remedy}: {signature}")
