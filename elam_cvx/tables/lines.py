"""How text is split into lines, and a line into cells or into LIBSVM's pairs."""

import csv
import re
from collections.abc import Iterator, Sequence
from typing import Any

HEAD_ROWS = 100  # a file's layout is judged on so many of its first rows

_NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
PAIR = re.compile(rf"({_NUMBER}|qid):({_NUMBER})(?!\S)")


def lines_with_ends(text: str) -> Iterator[str]:
    """Yield the lines one at a time, where StringIO would hold four bytes for each character."""
    return (match[0] for match in re.finditer(r"[^\r\n]*(?:\r\n?|\n)|.+", text))


def split_lines(text: str) -> list[str]:
    return re.split(r"\r\n?|\n", text)


def uncommented_lines(text: str) -> list[str]:
    """Return each line of a LIBSVM file, without its comment."""
    return [line.partition("#")[0].strip() for line in split_lines(text)]


def split_rows(text: str, separator: str) -> Any:
    """Return a `csv.reader` of the text; a space as the separator stands for any run of spaces."""
    lines = lines_with_ends(text)
    if separator == " ":
        lines = (line.strip(" \r\n") + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def is_remark(row: Sequence[str]) -> bool:
    """Tell whether a row is a ``# comment`` or a code fence."""
    return row[0].lstrip().startswith(("# ", "```")) and not any(map(str.strip, row[1:]))
