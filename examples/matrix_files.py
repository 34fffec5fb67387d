"""The files of conjugate_gradient.py: Matrix Market, .npy, and columns of text.

SciPy's reader stops at the first character of a number that it does not know, and takes 2.5D+03
for 2.5. So each line is checked here before SciPy reads it. What is wrong is a ValueError.
"""

from __future__ import annotations

import bz2
import gzip
import io
import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse

BANNER = b"%%matrixmarket"
INDEX = rb"\+?\d+"
REAL = rb"[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eEdD][+-]?\d+)?"
VALUES = {"real": [REAL], "double": [REAL], "integer": [rb"[+-]?\d+"], "pattern": []}
# A spreadsheet writes #N/A, #DIV/0! or ####, and Windows 1.#INF. None of them is a comment,
# but a longer row of hashes is.
COMMENT = re.compile(rb"(?<!\S)(?:%|#(?!N/A|[A-Z/0_]+[!?]|#{2,14}[ \t]*$)).*", re.MULTILINE)
COMPRESSIONS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open}
FORTRAN_EXPONENTS = bytes.maketrans(b"dD", b"ee")


def read_matrix(path: Path) -> Any:
    return _matrix_market(_text_of(path))


def read_vectors(path: Path) -> np.ndarray:
    """One vector, or one in each column. A single line of text is one vector."""
    if _format_of(path) == ".npy":
        with _open(path, "rb") as file:
            return np.lib.format.read_array(io.BytesIO(file.read()))
    text = _text_of(path)
    if text.lower().startswith(BANNER):
        return _matrix_market(text).toarray()
    text = COMMENT.sub(b"", text)
    if not (first_line := re.search(rb"\S.*", text)):
        raise ValueError("it holds no numbers")
    count = len(first_line[0].split())
    row = rb"%b(?:[ \t]+%b){%d}" % (REAL, REAL, count - 1)
    text = _checked(text, 1, [row], f"{count} number{'s' * (count > 1)}, such as -2.5e3")
    return np.loadtxt(io.BytesIO(text), ndmin=1)


def write_vectors(path: Path, vectors: np.ndarray) -> None:
    """With all their digits, in the format that the name says."""
    content = io.BytesIO()
    if _format_of(path) == ".npy":
        np.save(content, vectors)
    elif _format_of(path) == ".mtx":
        columns = vectors.reshape(len(vectors), -1)
        scipy.io.mmwrite(content, columns, precision=17, symmetry="general")
    else:
        np.savetxt(content, vectors, "%.17g")
    with _open(path, "wb") as file:
        file.write(content.getbuffer())


def _open(path: Path, mode: str) -> Any:
    return COMPRESSIONS.get(path.suffix.lower(), open)(path, mode)


def _format_of(path: Path) -> str:
    is_compressed = path.suffix.lower() in COMPRESSIONS
    return (path.with_suffix("") if is_compressed else path).suffix.lower()


def _text_of(path: Path) -> bytes:
    with _open(path, "rb") as file:
        text = file.read().removeprefix(b"\xef\xbb\xbf")  # Some editors start with this mark.
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") + b"\n"


def _checked(text: bytes, first_line: int, fields: list[bytes], expected: str) -> bytes:
    """The text in C's notation, if each line is blank or has these fields."""
    line = rb"[ \t]*(?:%b[ \t]*)?$" % rb"[ \t]+".join(fields)
    if wrong := re.search(rb"^(?!%b).*" % line, text, re.MULTILINE):
        number = first_line + text.count(b"\n", 0, wrong.start())
        found = wrong[0][:80].decode(errors="replace")
        raise ValueError(f"line {number} is {found!r}, and should be {expected}")
    return text.translate(FORTRAN_EXPONENTS, delete=b"+")


def _matrix_market(text: bytes) -> Any:
    words = text[: text.index(b"\n")].lower().split()
    if len(words) != 5 or words[0] != BANNER or words[1] not in (b"matrix", b"vector"):
        raise ValueError("line 1 should be like %%MatrixMarket matrix coordinate real symmetric")
    layout, field, symmetry = (word.decode(errors="replace") for word in words[2:])
    if field not in VALUES:
        raise ValueError(f"line 1 says that the entries are {field}, and they must be real")
    if words[1] == b"vector":
        text = _as_one_column(text, has_indices=layout == "coordinate")
    indices = [INDEX, INDEX] if layout == "coordinate" else []

    text = re.sub(rb"(?m)^[ \t]*%.*", b"", text)  # The lines keep their numbers.
    if not (size_line := re.search(rb"\S.*", text)):
        raise ValueError("it has no line with the size")
    number = 1 + text.count(b"\n", 0, size_line.start())
    size_fields, size_names = [INDEX] * (3 if indices else 2), "the numbers of rows and columns"
    size = _checked(size_line[0], number, size_fields, size_names + " and entries" * bool(indices))
    value = {"integer": ["an integer"], "pattern": []}.get(field, ["a number such as -2.5e3"])
    expected = ", ".join(["a row", "a column"] * bool(indices) + value)
    entries = _checked(text[size_line.end() :], number, indices + VALUES[field], expected)

    # Read as it is stored, so that an entry on both sides of the diagonal can be noticed.
    is_triangle = bool(indices) and symmetry in ("symmetric", "hermitian")
    banner = f"%%MatrixMarket matrix {layout} {field} {'general' if is_triangle else symmetry}\n"
    if not indices:
        _check_count(entries, *map(int, size.split()), symmetry)
    with warnings.catch_warnings():  # SciPy is changing its return type, and any will do.
        warnings.simplefilter("ignore", DeprecationWarning)
        stored = scipy.io.mmread(
            io.BytesIO(banner.encode() + b"%\n" * (number - 2) + size + entries)
        )
    stored = scipy.sparse.coo_matrix(stored.astype(np.float64))
    return _mirrored(stored) if is_triangle else stored


def _as_one_column(text: bytes, *, has_indices: bool) -> bytes:
    """A vector's lines as those of a matrix. Its size line may leave out the number of entries."""
    lines = text.split(b"\n")
    filled = [i for i, line in enumerate(lines) if line.strip()[:1] not in (b"", b"%")]
    for i in filled if has_indices else filled[:1]:
        first, *rest = lines[i].split()
        if has_indices and i == filled[0] and not rest:
            rest = [b"%d" % (len(filled) - 1)]
        lines[i] = b" ".join([first, b"1", *rest])
    return b"\n".join(lines)


def _check_count(entries: bytes, rows: int, columns: int, symmetry: str) -> None:
    """SciPy would fill a symmetric array that ends too early with zeros."""
    if symmetry != "general" and rows != columns:
        raise ValueError(f"it is {rows} x {columns}, and so cannot be {symmetry}")
    triangle = rows * (rows + (-1 if symmetry == "skew-symmetric" else 1)) // 2
    needed, found = rows * columns if symmetry == "general" else triangle, len(entries.split())
    if found != needed or not needed:
        raise ValueError(f"it has {found} entries, and a size of {rows} x {columns}")


def _mirrored(triangle: Any) -> Any:
    rows, columns = triangle.shape
    if rows != columns:
        raise ValueError(f"it is {rows} x {columns}, and so cannot be symmetric")
    lower, upper = scipy.sparse.tril(triangle, -1), scipy.sparse.triu(triangle, 1)
    twice = (lower != 0).multiply(upper.T != 0).tocoo()
    if twice.nnz:
        row, column = twice.row[0] + 1, twice.col[0] + 1
        raise ValueError(
            f"line 1 says symmetric, so one of the entries ({row}, {column}) and ({column}, {row}) "
            "stands for both, but both are listed"
        )
    return triangle + lower.T + upper.T
