"""Printing: results on standard output, everything else on standard error."""

from __future__ import annotations

import json
import math
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, TextIO

if TYPE_CHECKING:
    import pandas as pd


def escape(text: object) -> str:
    """Spell out control characters, so that a user's text cannot drive the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def say(text: str = "") -> None:
    """Print one line of the result."""
    _write(escape(text), sys.stdout)


def note(text: str) -> None:
    """Print one line on standard error."""
    _overwrite("")
    _write("elam-cvx: " + escape(" ".join(text.split())), sys.stderr)


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Print aligned columns: text to the left, numbers to the right."""
    body = [list(row) for row in rows]
    numeric = [any(_is_number(row[k]) for row in body) for k in range(len(header))]
    cells = [[_cell(value) for value in row] for row in [header, *body]]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    for row in cells:
        padded = (
            cell.rjust(width) if right else cell.ljust(width)
            for cell, width, right in zip(row, widths, numeric, strict=True)
        )
        say("  ".join(padded).rstrip())


def print_frame(frame: pd.DataFrame) -> None:
    """Print a data frame without its index."""
    print_table([str(name) for name in frame.columns], frame.itertuples(index=False))


def print_facts(facts: Mapping[str, Any]) -> None:
    """Print ``name  value`` lines."""
    width = max(map(len, facts))
    for name, value in facts.items():
        say(f"{name.ljust(width)}  {_cell(value)}")


def print_json(result: Mapping[str, Any]) -> None:
    """Print strict JSON: a frame is a list of rows, and NaN and infinity are null."""
    print(json.dumps(_plain(result), indent=2, allow_nan=False))


@contextmanager
def progress(step: str) -> Iterator[None]:
    """Name the step under way, on a terminal only, and clear the line afterwards."""
    _overwrite(f"{escape(step)} ...")
    try:
        yield
    finally:
        _overwrite("")


def _overwrite(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r{text:<50}\r", end="", file=sys.stderr, flush=True)


def _write(line: str, stream: TextIO) -> None:
    encoding = stream.encoding or "utf-8"
    print(line.encode(encoding, "backslashreplace").decode(encoding), file=stream)


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _cell(value: Any) -> str:
    if value is None:
        return ""
    if not _is_number(value) or isinstance(value, Integral):
        return escape(value)
    if math.isnan(value):
        return ""
    return f"{value:.4f}" if value == 0 or 1e-4 <= abs(value) < 1e7 else f"{value:.1e}"


def _plain(value: Any) -> Any:
    if hasattr(value, "itertuples"):
        value = value.to_dict("records")
    elif hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value if value is None or isinstance(value, str | int | float) else str(value)
