"""LIBSVM files: on each line a label, perhaps ``qid:7``, and then ``index:value`` pairs.

XGBoost may write the label as ``label:weight``, and new rows may have none.
"""

from __future__ import annotations

import io
import re
from bisect import bisect_left
from typing import Any

import numpy as np
import pyarrow as pa

from elam_cvx.errors import TooLargeError
from elam_cvx.files.limits import max_bytes
from elam_cvx.tables.infer.libsvm import infer_first_pair, start_with_pairs
from elam_cvx.tables.lines import PAIR, split_lines, uncommented_lines
from elam_cvx.tables.notes import warn
from elam_cvx.tables.options import OF_LIBSVM
from elam_cvx.tables.page.grid import LABEL, QUERY, WEIGHT, Grid
from elam_cvx.text import shown

_SEVERAL_LABELS = re.compile(r"\d+(,\d+)+(?!\S)")
_QUERY = re.compile(r"\S+\s+qid:(\S*)")
_BYTES_A_COLUMN = 600  # its name, and a solve's vectors


def read_libsvm(path: str, text: str, first_pair: str | None = None) -> Grid:
    """Parse the text of a LIBSVM file.

    ``first_pair`` says what a pair at the start of the lines is: "label" or "feature".
    """
    numbered = {
        number: line for number, line in enumerate(uncommented_lines(text), start=1) if line
    }
    _refuse_several_labels(path, numbered)
    rows, lines = list(numbered), list(numbered.values())
    columns: dict[str, Any] = {}
    needs, is_labelled = "a number as the label, and index:value pairs in rising order", True
    if has_first_pair := start_with_pairs(lines):
        pairs = _first_pairs(path, numbered)
        if is_labelled := (first_pair or infer_first_pair(path, rows[0], pairs)) == "label":
            columns[WEIGHT] = [pair[2] for pair in pairs]
            lines = [pair[1] + pair.string[pair.end() :] for pair in pairs]
        else:
            needs = "index:value pairs in rising order; for label:weight, give --first-pair label"
            lines = [f"0 {line}" for line in lines]
            _warn_of_blank_lines(path, text)
    parsed = _parse(lines)
    if isinstance(parsed, Exception):
        bad = bisect_left(
            range(len(lines)), True, key=lambda k: isinstance(_parse(lines[: k + 1]), Exception)
        )
        cause = "an index is too large" if isinstance(parsed, OverflowError) else str(parsed)
        raise ValueError(
            f"{path}, row {rows[bad]}: {shown(numbered[rows[bad]])} is not a LIBSVM line "
            f"({cause.rstrip('.'):.100}). It needs {needs}."
        )
    matrix, labels = parsed

    def row_of(entry: Any) -> int:
        return rows[matrix.indptr.searchsorted(entry, "right") - 1]

    if _BYTES_A_COLUMN * matrix.shape[1] > max_bytes():
        raise TooLargeError(
            f"{path}, row {row_of(matrix.indices.argmax())}: the index {matrix.shape[1] - 1:,} "
            "makes more columns than the memory holds. Mend it, or number the columns anew."
        )
    if not (finite := np.isfinite(matrix.data)).all():
        raise ValueError(
            f"{path}, row {row_of(finite.argmin())}: the value at the index "
            f"{matrix.indices[finite.argmin()]} is {matrix.data[finite.argmin()]}. Give a number."
        )
    if is_labelled:
        columns = {LABEL: labels} | columns
    # scikit-learn's own reading of them takes time in the square of the rows.
    if any(queries := [found[1] if (found := _QUERY.match(line)) else "" for line in lines]):
        columns[QUERY] = queries
    cells = [pa.chunked_array([column]) for column in columns.values()]
    heeded = OF_LIBSVM | {"first_pair"} if has_first_pair else OF_LIBSVM
    return Grid(list(columns), cells, tuple(rows), features=matrix, heeded=heeded)


def _refuse_several_labels(path: str, numbered: dict[int, str]) -> None:
    for row, line in numbered.items():
        if found := _SEVERAL_LABELS.match(line):
            raise ValueError(
                f"{path}, row {row} has the labels {shown(found[0])}, and multi-label LIBSVM "
                "files are not supported. Write a file for each label, with 0 and 1."
            )


def _first_pairs(path: str, numbered: dict[int, str]) -> list[re.Match[str]]:
    pairs = []
    for row, line in numbered.items():
        if (pair := PAIR.match(line)) is None:
            raise ValueError(
                f"{path}, row {row}: {shown(line)} does not start with a pair of numbers, as most "
                "lines do. Give every line the same form."
            )
        pairs.append(pair)
    return pairs


def _warn_of_blank_lines(path: str, text: str) -> None:
    """Warn of blank lines in a file without labels.

    A row of zeros is a blank line there, and skipping it shifts the predictions.
    """
    if blank := [k for k, line in enumerate(split_lines(text)[:-1], start=1) if not line.strip()]:
        warn(
            f"{path}: left out {len(blank):,} blank lines, the first in row {blank[0]}. If they "
            "are rows of zeros, give each a pair such as 1:0."
        )


def _parse(lines: list[str]) -> Any:
    """Return the matrix and the labels of these lines, or what went wrong."""
    from sklearn.datasets import load_svmlight_file

    try:
        return load_svmlight_file(io.BytesIO("\n".join(lines).encode()), zero_based=True)
    except (ValueError, OverflowError) as error:
        return error
