"""The solver example reads each number as it is meant, or names its line."""

import bz2
import gzip

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from matrix_files import read_matrix, read_vectors, write_vectors

GENERAL = "%%MatrixMarket matrix coordinate real general\n"
SYMMETRIC = GENERAL.replace("general", "symmetric")
INTEGER = GENERAL.replace("real", "integer")
ARRAY = GENERAL.replace("coordinate", "array")


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")

    def store(content, name="a.mtx"):
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return folder / name

    return store


@pytest.mark.parametrize(
    ("text", "value"),
    [("2.5D+03", 2500), ("2.5d-1", 0.25), ("+2.5E3", 2500), ("-.5", -0.5), ("5.", 5), ("010", 10)],
)
def test_a_number(stored, text, value):
    assert read_matrix(stored(f"{GENERAL}1 1 1\n1 1 {text}")).toarray() == value
    assert read_matrix(stored(f"{ARRAY}1 1\n{text}")).toarray() == value
    assert read_vectors(stored(text, "b.txt")).tolist() == [value]


@pytest.mark.parametrize(
    "text",
    ["2,5", "2.5x", "2.5-3", "2.5e", "1_000", "0x10", "1/2", "2 5", "2.5.1", "nan", "\u22122"],
)
def test_what_is_no_number(stored, text):
    with pytest.raises(ValueError, match=f"line 5 is '2 2 {text}', and should be a row, a column"):
        read_matrix(stored(f"{GENERAL}% A comment.\n2 2 2\n1 1 1\n2 2 {text}\n"))
    with pytest.raises(ValueError, match=f"line 3 is '{text}', and should be 1 number"):
        read_vectors(stored(f"# A comment.\n1\n{text}\n", "b.txt"))


@settings(deadline=None, max_examples=300)
@given(st.text("0123456789+-.,eEdD x", min_size=1, max_size=8))
def test_any_entry_is_read_as_python_reads_it_or_refused(stored, text):
    path = stored(f"{GENERAL}1 1 1\n1 1 {text}\n")
    try:
        expected = float(text.lower().replace("d", "e"))
    except ValueError:
        with pytest.raises(ValueError, match="line 3"):
            read_matrix(path)
    else:
        assert read_matrix(path).toarray() == expected


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        ("", "line 1 should be like"),
        (GENERAL, "no line with the size"),
        (GENERAL + "%\n\n2 2 2x\n1 1 1\n2 2 1\n", "line 4 is '2 2 2x'"),
        (GENERAL + "%\n2 2 2\n1 1 1\n\n3 2 1\n", "Line 6"),
        (GENERAL + "2 2 2\n1.5 1 1\n2 2 1\n", "line 3"),
        (GENERAL + "2 2 2\n1 1\n2 2 1\n", "line 3"),
        (GENERAL + "2 2 1\n1 1 1\n2 2 1\n", "Too many lines"),
        (GENERAL + "2 2 2\n1 1 1\n", "Truncated"),
        (INTEGER + "1 1 1\n1 1 2.5\n", "line 3 .* an integer"),
        (INTEGER + "1 1 1\n1 1 1e3\n", "line 3 .* an integer"),
        (GENERAL.replace("real", "pattern") + "1 1 1\n1 1 2\n", "line 3"),
        (GENERAL.replace("real", "complex") + "1 1 1\n1 1 2 0\n", "must be real"),
        (SYMMETRIC + "2 2 4\n1 1 3\n2 1 1\n1 2 1\n2 2 3\n", r"\(2, 1\) and \(1, 2\)"),
        (SYMMETRIC + "2 3 1\n1 1 3\n", "cannot be symmetric"),
        (ARRAY.replace("general", "symmetric") + "2 2\n1\n2\n", "2 entries, and a size of 2 x 2"),
    ],
)
def test_a_damaged_file(stored, content, reason):
    with pytest.raises(ValueError, match=reason):
        read_matrix(stored(content))


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("name", "pack"), [("a.mtx", bytes), ("a.gz", gzip.compress), ("a.bz2", bz2.compress)]
)
def test_line_ends_and_compression(stored, end, name, pack):
    text = f"\ufeff{SYMMETRIC}% 2,5\n 2 2\t3 \n1 1 4\n\n% More.\n2 1 -1\n2 2 3\n".replace("\n", end)
    matrix = read_matrix(stored(pack(text.encode()), name))
    assert matrix.toarray().tolist() == [[4, -1], [-1, 3]]


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.coo_matrix])
@pytest.mark.parametrize("symmetry", ["general", "symmetric"])
@pytest.mark.parametrize("dtype", [float, int])
def test_what_scipy_writes(tmp_path, form, symmetry, dtype):
    matrix = np.random.default_rng(0).normal(0, 3, (6, 6)).astype(dtype)
    matrix = matrix + matrix.T if symmetry == "symmetric" else matrix
    scipy.io.mmwrite(tmp_path / "a.mtx", form(matrix), symmetry=symmetry, precision=17)
    np.testing.assert_array_equal(read_matrix(tmp_path / "a.mtx").toarray(), matrix)


@pytest.mark.parametrize("suffix", [".npy", ".mtx", ".txt", ".NPY", ".mtx.gz", ".npy.bz2"])
@pytest.mark.parametrize("shape", [(1,), (5,), (2, 3), (5, 3)])
def test_vectors_keep_every_bit(tmp_path, suffix, shape):
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=shape) * 10 ** rng.uniform(-300, 300, shape)
    write_vectors(tmp_path / f"x{suffix}", vectors)
    read = read_vectors(tmp_path / f"x{suffix}")
    np.testing.assert_array_equal(read.reshape(len(read), -1), vectors.reshape(shape[0], -1))


@pytest.mark.parametrize(("suffix", "shape"), [(".npy", (1, 3)), (".mtx", (1, 3)), (".txt", (3,))])
def test_one_row_keeps_every_bit(tmp_path, suffix, shape):
    """Text cannot tell one row from one vector."""
    row = np.random.default_rng(0).normal(size=(1, 3))
    write_vectors(tmp_path / f"x{suffix}", row)
    read = read_vectors(tmp_path / f"x{suffix}")
    np.testing.assert_array_equal(read, row.reshape(shape), strict=True)


def test_the_name_says_the_format(tmp_path):
    write_vectors(tmp_path / "x.mtx.gz", np.ones(2))
    write_vectors(tmp_path / "x.NPY", np.ones(2))
    assert gzip.decompress((tmp_path / "x.mtx.gz").read_bytes()).startswith(b"%%MatrixMarket")
    assert np.load(tmp_path / "x.NPY").tolist() == [1, 1]


@pytest.mark.parametrize(
    "marker", ["1.#INF", "-1.#IND", "#N/A", "#DIV/0!", "#NAME?", "#VALUE!", "#####", "5%"]
)
def test_a_marker_is_no_comment(stored, marker):
    with pytest.raises(ValueError, match="line 3"):
        read_vectors(stored(f"#Loads\n1 # The first.\n{marker}\n3\n", "b.txt"))


def test_one_long_line_is_a_vector(stored):
    values = np.arange(65_025.0)
    path = stored(" ".join(map(str, values)), "b.txt")
    np.testing.assert_array_equal(read_vectors(path), values, strict=True)


@pytest.mark.parametrize(
    ("layout", "lines"),
    [
        ("coordinate", "3\n1 4\n3 5"),
        ("coordinate", "3 2\n% Two.\n1 4\n3 5"),
        ("array", "3\n4\n0\n5"),
    ],
)
def test_matrix_market_vector(stored, layout, lines):
    path = stored(f"%%MatrixMarket vector {layout} real general\n{lines}\n")
    assert read_vectors(path).tolist() == [[4], [0], [5]]
