"""LIBSVM files: on each line a label, perhaps ``qid:7``, and then ``index:value`` pairs.

XGBoost may write the label as ``label:weight``, and new rows may have none.
"""

from __future__ import annotations

import io
import re
import warnings
from bisect import bisect_left
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from elam_cvx.errors import BlendWarning, TooLargeError
from elam_cvx.files.limits import max_bytes
from elam_cvx.tables.lines import HEAD_ROWS
from elam_cvx.text import shown

LABEL, WEIGHT, QUERY = "label", "weight", "qid"

_BARE = re.compile(r"(?!\d+[-.]\d+[-.]\d)[\w.+-]*|\d+(,\d+)+")
_NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
_PAIR = re.compile(rf"({_NUMBER}|qid):({_NUMBER})(?!\S)")
_WORD = re.compile(rf"{_BARE.pattern}|{_PAIR.pattern}")
_LINE = re.compile(rf"({_WORD.pattern})(\s+[^\s:,;]+:[^\s:]*)+")
_NEXT_INDEX = re.compile(r"\s+(\d{1,18}|qid):")
_SEVERAL_LABELS = re.compile(r"\d+(,\d+)+(?!\S)")
_QUERY = re.compile(r"\S+\s+qid:(\S*)")
_BYTES_A_COLUMN = 600  # its name, and a solve's vectors


@dataclass(frozen=True, eq=False)
class Features:
    """The features of a LIBSVM file, as a sparse ``matrix`` whose column j holds the index j."""

    path: str
    matrix: Any

    @property
    def first_index(self) -> int:
        """The file's first index, which is 0 if the file has that index, and otherwise 1."""
        return int(self.matrix.indices.min(initial=1) > 0)

    def columns(self, first_index: int, width: int | None = None) -> Any:
        """Return the columns from ``first_index`` on, cut or padded with zeros to ``width``."""
        if first_index > self.first_index:
            raise ValueError(
                f"{self.path} has the index 0, but its columns are counted from 1, as in training "
                "or by --first-index. If it counts from 0, give --first-index 0."
            )
        matrix = self.matrix[:, first_index:]
        if width is not None:
            matrix.resize((matrix.shape[0], width))
        return matrix


class Contents(NamedTuple):
    columns: dict[str, Any]
    rows: list[int]
    features: Features
    has_first_pair: bool  # the lines start with a pair, and not with a bare label


def is_libsvm(head: str) -> bool:
    """Tell whether most lines have LIBSVM's form, or are a single label or pair.

    A date with its time is neither.
    """
    lines = [line for line in _contents(head) if not _WORD.fullmatch(line)][:HEAD_ROWS]
    return 2 * sum(bool(_LINE.fullmatch(line)) for line in lines) >= max(len(lines), 1)


def read_libsvm(path: str, text: str, first_pair: str | None = None) -> Contents:
    """Parse the text of a LIBSVM file.

    ``first_pair`` says what a pair at the start of the lines is: "label" or "feature".
    """
    numbered = {number: line for number, line in enumerate(_contents(text), start=1) if line}
    _refuse_several_labels(path, numbered)
    rows, lines = list(numbered), list(numbered.values())
    columns: dict[str, Any] = {}
    needs, is_labelled = "a number as the label, and index:value pairs in rising order", True
    if has_first_pair := 2 * sum(bool(_PAIR.match(line)) for line in lines) > len(lines):
        pairs = _first_pairs(path, numbered)
        if is_labelled := (first_pair or _first_pair_kind(path, rows[0], pairs)) == "label":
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
    return Contents(columns, rows, Features(path, matrix), has_first_pair)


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
        if (pair := _PAIR.match(line)) is None:
            raise ValueError(
                f"{path}, row {row}: {shown(line)} does not start with a pair of numbers, as most "
                "lines do. Give every line the same form."
            )
        pairs.append(pair)
    return pairs


def _first_pair_kind(path: str, row: int, pairs: list[re.Match[str]]) -> str:
    """Return "label" or "feature" if the lines allow only one of the two, and otherwise refuse."""
    heads = {pair[1] for pair in pairs}
    if QUERY in heads or len(heads) > 2 or any(float(pair[2]) < 0 for pair in pairs):
        return "feature"
    # One line with its indices out of order may be damage.
    if sum(not _may_be_feature(pair) for pair in pairs) >= min(2, len(pairs)):
        return "label"
    raise ValueError(
        f"{path}, row {row}: {shown(pairs[0][0])} could be label:weight, or the first index:value "
        "of a line without a label. Say which with --first-pair label or --first-pair feature."
    )


def _may_be_feature(pair: re.Match[str]) -> bool:
    following = _NEXT_INDEX.match(pair.string, pair.end())
    if not pair[1].isdecimal() or following is None:
        return pair[1].isdecimal()
    return following[1] != QUERY and float(pair[1]) < float(following[1])


def _warn_of_blank_lines(path: str, text: str) -> None:
    """Warn of blank lines in a file without labels.

    A row of zeros is a blank line there, and skipping it shifts the predictions.
    """
    if blank := [k for k, line in enumerate(_lines(text)[:-1], start=1) if not line.strip()]:
        message = (
            f"{path}: left out {len(blank):,} blank lines, the first in row {blank[0]}. If they "
            "are rows of zeros, give each a pair such as 1:0."
        )
        warnings.warn(message, BlendWarning, stacklevel=2)


def _lines(text: str) -> list[str]:
    return re.split(r"\r\n?|\n", text)


def _contents(text: str) -> list[str]:
    """Return each line, without its comment."""
    return [line.partition("#")[0].strip() for line in _lines(text)]


def _parse(lines: list[str]) -> Any:
    """Return the matrix and the labels of these lines, or what went wrong."""
    from sklearn.datasets import load_svmlight_file

    try:
        return load_svmlight_file(io.BytesIO("\n".join(lines).encode()), zero_based=True)
    except (ValueError, OverflowError) as error:
        return error
