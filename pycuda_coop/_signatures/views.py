"""libcu++'s span and mdspan, recognized by their names."""

from __future__ import annotations

import re
from collections.abc import Callable

from .built_in import BUILT_IN, type_named
from .model import Pointer, Scalar, View, ViewForm, ViewLayout, ViewOffsets
from .names import split_list

FindOffsets = Callable[[ViewForm], ViewOffsets | str]

_DYNAMIC_EXTENT = 2**64 - 1
_VIEW = re.compile(r"cuda::std::(span|mdspan)<(.*)>(?: const)?", re.DOTALL)
_EXTENTS = re.compile(r"cuda::std::extents<([\w ]+)((?:, \d+ul)*)>")
_LAYOUT = re.compile(r"cuda::std::layout_(left|right|stride)")
_MAPPING = re.compile(rf"({_LAYOUT.pattern})::mapping<({_EXTENTS.pattern})")
_DEFAULT_ACCESSOR = "cuda::std::default_accessor<"


def _extent(number: str) -> int | None:
    value = int(number.strip().lower().removesuffix("ul"))
    return None if value == _DYNAMIC_EXTENT else value


def span_form(extent: str) -> ViewForm | None:
    is_number = re.fullmatch(r"\d+ul", extent, re.IGNORECASE)
    return ViewForm(ViewLayout.SPAN, "unsigned long", (_extent(extent),)) if is_number else None


def _mdspan_form(extents: str, layout: str) -> ViewForm | None:
    sizes, order = _EXTENTS.fullmatch(extents), _LAYOUT.fullmatch(layout)
    if not sizes or not order or sizes[1] not in BUILT_IN:
        return None
    return ViewForm(ViewLayout(order[1]), sizes[1], tuple(map(_extent, sizes[2].split(",")[1:])))


def form_in_parts(names: str) -> ViewForm | None:
    """From the names of an mdspan's base classes, which have its mapping and its accessor."""
    mappings = _MAPPING.findall(names)
    if not mappings or _DEFAULT_ACCESSOR not in names.rpartition("::mapping<")[2]:
        return None
    layout, _, extents, *_ = mappings[-1]
    return _mdspan_form(extents, layout)


def parse_view(name: str) -> tuple[str, ViewForm] | None:
    """The element's name and the form. `name` is spelled as the demangler spells it."""
    match = _VIEW.fullmatch(name)
    arguments = split_list(match[2]) if match else []
    form = None
    if len(arguments) == 2:
        form = span_form(arguments[1])
    elif len(arguments) == 4 and arguments[3].startswith(_DEFAULT_ACCESSOR):
        form = _mdspan_form(*arguments[1:3])
    return form and (arguments[0], form)


def short_name(pointer: Pointer, form: ViewForm) -> str:
    element, rank = pointer.name.removesuffix("*"), len(form.extents)
    is_dynamic = form.extents == (None,) * rank
    if form.layout is ViewLayout.SPAN:
        return f"span<{element}>" if is_dynamic else f"span<{element}, {form.extents[0]}>"
    if form.layout is ViewLayout.STRIDE and is_dynamic:
        return f"View<{element}, {rank}{f', {form.index_name}' * (form.index_name != 'int')}>"
    sizes = "".join(f", {'dynamic_extent' if each is None else each}" for each in form.extents)
    extents = (
        f"dextents<{form.index_name}, {rank}>"
        if is_dynamic
        else f"extents<{form.index_name}{sizes}>"
    )
    layout = "" if form.layout is ViewLayout.RIGHT else f", layout_{form.layout.value}"
    return f"mdspan<{element}, {extents}{layout}>"


def make_view(pointer: Pointer, form: ViewForm, size: int, find_offsets: FindOffsets) -> View:
    index = BUILT_IN[form.index_name]
    assert isinstance(index, Scalar)
    name, reason = short_name(pointer, form), "it is a view of a device array"
    return View(name, size, 8, reason, pointer, form, index, lambda: find_offsets(form))


def _pointer_to(element: str) -> Pointer:
    pointer = type_named(f"{element}*")
    assert isinstance(pointer, Pointer)
    return pointer


def view_named(name: str, size: int, find_offsets: FindOffsets) -> View | None:
    parsed = parse_view(name)
    return parsed and make_view(_pointer_to(parsed[0]), parsed[1], size, find_offsets)


def shortened(name: str) -> str:
    """Any type's name. That of a view loses its defaults."""
    parsed = parse_view(name)
    return short_name(_pointer_to(parsed[0]), parsed[1]) if parsed else name
