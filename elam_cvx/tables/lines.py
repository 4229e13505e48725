"""How text is split into lines and cells."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator, Sequence
from typing import Any

HEAD_ROWS = 100


def _lines(text: str) -> Iterator[str]:
    # One at a time: StringIO would hold four bytes for each character.
    return (match[0] for match in re.finditer(r"[^\r\n]*(?:\r\n?|\n)|.+", text))


def split_rows(text: str, separator: str) -> Any:
    """Return a `csv.reader` of the text; a space as the separator stands for any run of spaces."""
    lines = _lines(text)
    if separator == " ":
        lines = (line.strip(" \r\n") + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def is_remark(row: Sequence[str]) -> bool:
    """Tell whether a row is a ``# comment`` or a code fence."""
    return row[0].lstrip().startswith(("# ", "```")) and not any(map(str.strip, row[1:]))
