"""The rules for a device array that is given for a span or an mdspan.

Its shape and strides change from call to call, so src/cpp/arguments/store_view.cpp checks those.
"""

from __future__ import annotations

from .._signatures.model import Kind, Unread, View
from .given import DeviceArray
from .pointers import missing_memory, wrong_access, wrong_contents, wrong_dtype
from .verdicts import Refuse, StoreView, Verdict


def judge_view(given: DeviceArray, wanted: View) -> Verdict:
    element = wanted.pointer.to
    if given.element is None:
        given_name = "None" if given.value is None else f"a {type(given.value).__name__}"
        problem = f"is {wanted}, and got {given_name}, which has no shape"
        return Refuse(problem, "Pass an array, such as GPUArray(shape, dtype, gpudata=memory).")
    if isinstance(element, Unread):
        return Refuse(f"is {wanted}, whose element is not known, since {element.reason}")
    refusal = (
        missing_memory(given)
        or wrong_contents(given)
        or wrong_dtype(given, wanted.pointer, wanted)
        or wrong_access(given, wanted.pointer, wanted)
    )
    if refusal:
        return refusal
    offsets = wanted.find_offsets()
    if isinstance(offsets, str) or offsets.size != wanted.size:
        reason = offsets if isinstance(offsets, str) else "the source changes libcu++'s layout"
        return Refuse(f"cannot be filled, since {reason}", "Pass a pointer and the sizes.")

    index, dynamic = wanted.index, iter(offsets.extents)
    bits = 8 * index.size - (index.kind is Kind.SIGNED)
    strides = offsets.strides or (None,) * len(wanted.form.extents)
    axes = tuple(
        (extent, next(dynamic) if extent is None else None, stride)
        for extent, stride in zip(wanted.form.extents, strides, strict=True)
    )
    return StoreView(
        alignment=element.alignment,
        may_write=not wanted.pointer.is_const,
        layout=wanted.form.layout.value,
        element_size=element.size,
        index_size=index.size,
        largest_index=2 ** min(bits, 63) - 1,
        pointer_offset=offsets.pointer,
        axes=axes,
    )
