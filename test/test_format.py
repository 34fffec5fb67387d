import numpy as np
import pytest
from kernels import ONE, small
from pycuda import _pvt_struct

from pycuda_coop import parse_format


@pytest.mark.parametrize(
    ("format", "items"),
    [
        ("", []),
        ("P 2i F", [("P", 0, 8), ("i", 8, 4), ("i", 12, 4), ("F", 16, 8)]),
        ("@b\tD\n", [("b", 0, 1), ("D", 8, 16)]),
        ("iF", [("i", 0, 4), ("F", 4, 8)]),
        ("b3x12s3p", [("b", 0, 1), ("s", 4, 12), ("p", 16, 3)]),
        ("b0Pb", [("b", 0, 1), ("b", 8, 1)]),
        ("?e0snN", [("?", 0, 1), ("e", 2, 2), ("s", 4, 0), ("n", 8, 8), ("N", 16, 8)]),
        (b"0000000002h", [("h", 0, 2), ("h", 2, 2)]),
    ],
)
def test_items(format, items):
    assert [(item.code, item.offset, item.size) for item in parse_format(format)] == items


@pytest.mark.parametrize(
    ("format", "position"),
    [
        ("P 2z", 3),
        ("<i", 0),
        (" @i", 1),
        ("2 i", 1),
        ("Pi12", 2),
        ("i\0", 1),
        ("ié", 1),
        ("i٣f", 1),
    ],
)
def test_error_points_at_the_bad_character(format, position):
    with pytest.raises(_pvt_struct.error, match=f"position {position}") as caught:
        parse_format(format)
    assert str(caught.value).splitlines()[-1] == " " * (2 + position) + "^"


@pytest.mark.parametrize("format", ["999999999999i", "9" * 10_000 + "x", "32765b", "32761bi"])
def test_overlong_format_is_refused(format):
    with pytest.raises(_pvt_struct.error, match="32764 bytes"):
        parse_format(format)


def test_longest_format():
    assert len(parse_format("8191i")) == 8191


def test_format_must_be_text():
    with pytest.raises(TypeError, match="not int"):
        parse_format(3)


def test_failed_prepare_keeps_the_earlier_format():
    store = small("store").prepare("Pi")
    with pytest.raises(_pvt_struct.error, match="bad char"):
        store.prepare("Pz")
    assert store.arg_format == "Pi"


def test_prepare_keeps_its_interface():
    store = small("store")
    texrefs = []
    assert store.prepare([np.intp, np.dtype("i4")], texrefs) is store
    assert store.texrefs is texrefs
    assert store.arg_format == "li"
    assert store.prepare([None, int, float, np.bool_]).arg_format == "LLLL"


def test_call_before_prepare():
    with pytest.raises(AttributeError, match=r"prepare\(\)"):
        small("nothing").prepared_call(ONE, ONE)
