"""Whether a text is in the LIBSVM format, and what its lines start with."""

from __future__ import annotations

import re
from collections.abc import Sequence

from elam_cvx.tables.lines import HEAD_ROWS, PAIR, uncommented_lines
from elam_cvx.tables.page.grid import QUERY
from elam_cvx.text import shown

_BARE = re.compile(r"(?!\d+[-.]\d+[-.]\d)[\w.+-]*|\d+(,\d+)+")
_WORD = re.compile(rf"{_BARE.pattern}|{PAIR.pattern}")
_LINE = re.compile(rf"({_WORD.pattern})(\s+[^\s:,;]+:[^\s:]*)+")
_NEXT_INDEX = re.compile(r"\s+(\d{1,18}|qid):")
_MOST_LABELS = 2  # with more different numbers before the first colon, those are indices
_FEWEST_OUT_OF_ORDER = 2  # a single line with its indices out of order may be damage


def is_libsvm(head: str) -> bool:
    """Tell whether most lines have LIBSVM's form, or are a single label or pair.

    A date with its time is neither.
    """
    lines = [line for line in uncommented_lines(head) if not _WORD.fullmatch(line)][:HEAD_ROWS]
    return 2 * sum(bool(_LINE.fullmatch(line)) for line in lines) >= max(len(lines), 1)


def start_with_pairs(lines: Sequence[str]) -> bool:
    """Tell whether most lines start with a pair, and not with a bare label."""
    return 2 * sum(bool(PAIR.match(line)) for line in lines) > len(lines)


def infer_first_pair(path: str, row: int, pairs: Sequence[re.Match[str]]) -> str:
    """Return "label" or "feature" if the lines allow only one of the two, and otherwise refuse."""
    heads = {pair[1] for pair in pairs}
    if QUERY in heads or len(heads) > _MOST_LABELS or any(float(pair[2]) < 0 for pair in pairs):
        return "feature"
    if sum(not _may_be_feature(pair) for pair in pairs) >= min(_FEWEST_OUT_OF_ORDER, len(pairs)):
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
