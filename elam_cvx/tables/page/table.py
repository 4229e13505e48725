"""A user's table: columns found by name, and read as text or numbers on request.

Whole numbers stay text until a column's role is known, so an id such as ``007`` keeps its form.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from types import MappingProxyType
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from elam_cvx.files.limits import check_size, check_width
from elam_cvx.tables.infer.layout import header_doubt, numbered_names
from elam_cvx.tables.infer.schema import SAMPLE_ROWS, infer_schema
from elam_cvx.tables.notes import warn
from elam_cvx.tables.page.cells import as_stored, as_text, is_blank, is_numeric
from elam_cvx.tables.page.grid import Grid
from elam_cvx.tables.page.schema import Schema
from elam_cvx.tables.read.libsvm import QUERY
from elam_cvx.tables.spelling import MISSING, decimal_mark, is_number, key, parse_number, suggest
from elam_cvx.text import shown
from elam_cvx.validation.columns import EXACT_INTEGERS, check_exact, model_names

_TOTALS = ("total", "totals", "grand total", "sum")


def _are_consecutive(numbers: Sequence[str]) -> bool:
    """Tell whether a header's numbers count up in some order, as classes and pandas' columns do."""
    values = sorted(parse_number(text, ".") or 0.0 for text in numbers)
    return bool((np.diff(values) == 1).all())


class Table:
    """Named columns of one file, which know their rows' numbers for messages.

    It holds one page of rows, and `turn` goes on to the next of ``rest``. A small file is one page.

    Attributes
    ----------
    schema : Schema
        What the first page showed the columns to be.
    is_paged : bool
        The file has more than one page.
    has_gaps : bool
        Whether `scores` gives NaN for a missing cell, which it otherwise refuses.
    """

    def __init__(
        self,
        path: str,
        grid: Grid,
        decimal: str | None = None,
        *,
        tidy: bool = True,
        rest: Iterable[Grid] = (),
    ) -> None:
        self.path = path
        self.sha256: str | None = None
        self.has_gaps = False
        self._rest = iter(rest)
        self._next = next(self._rest, None)
        self.is_paged = self._next is not None
        self._held_back: tuple[Sequence[int], dict[str, pa.ChunkedArray]] | None = None
        self._adopt(infer_schema(path, grid, decimal))
        self._hold(grid)
        if tidy:
            self._drop_blank_rows()
        if (doubt := header_doubt(self.names)) and not _are_consecutive(self.names):
            warn(f"{path}: took the first row as the header.{doubt}")
        if not len(self):
            raise ValueError(f"{path} has no rows below its header. Save the table again.")
        n_filled = len(self)
        if tidy and len(self) > 1 and not self.is_paged:
            self._drop_totals()
        if tidy and len(self) > 1 and len(self.names) > 1:
            self._drop_rule()
        if len(self) < n_filled:  # a row of totals or dashes is no evidence of what a column holds
            cells = dict(zip(self.schema.places.values(), self._columns.values(), strict=True))
            kept = [cells.get(k, column) for k, column in enumerate(grid.columns)]
            again = infer_schema(path, grid._replace(columns=kept), decimal)
            self._adopt(replace(again, places=self.schema.places, unnamed=self.schema.unnamed))

    def _adopt(self, schema: Schema) -> None:
        self.schema = schema
        self.names = list(schema.places)
        self._by_key: dict[str, list[str]] = {}
        for name in self.names:
            self._by_key.setdefault(key(name), []).append(name)

    def _hold(self, grid: Grid) -> None:
        self._rows = grid.rows
        self._numbers: dict[str, np.ndarray] = {}
        self._columns = {name: as_stored(grid.columns[k]) for name, k in self.schema.places.items()}

    def __len__(self) -> int:
        return len(self._rows)

    def get(self, name: str) -> str | None:
        """Return the header's spelling of a name, or None."""
        if name in self._columns:
            return name
        found = self._by_key.get(key(name), [])
        if len(found) > 1:
            raise ValueError(
                f"{self.path}: {shown(name)} could be the column {shown(found[0])} or "
                f"{shown(found[1])}. Spell it exactly."
            )
        return found[0] if found else None

    def find(self, name: str, purpose: str) -> str:
        found = self.get(name)
        if found is None:
            raise ValueError(
                f"{self.path} has no column {shown(name)} for {purpose}. "
                + suggest(name, self.names)
                + header_doubt(self.names)
            )
        return found

    def rename(self, changes: Mapping[str, str]) -> None:
        self._columns = {changes.get(name, name): cells for name, cells in self._columns.items()}
        self._numbers.clear()
        self._adopt(self.schema.renamed(changes))

    def add_column(self, name: str, values: np.ndarray) -> None:
        """Add a column of numbers to a table that is not paged."""
        self._columns[name] = pa.chunked_array([values])
        places = {**self.schema.places, name: max(self.schema.places.values(), default=-1) + 1}
        self._adopt(replace(self.schema, places=MappingProxyType(places)))

    def match_numbering(self, width: int, label: str | None) -> None:
        """Number a table without a header as the training file was, which had ``width`` columns.

        This one may lack the column ``label``. With any other width the columns would shift.
        """
        names = numbered_names(width)
        unlabelled = [name for name in names if name != label]
        own = [name for name in self.names if name != QUERY]  # which another file may have added
        if len(own) == len(unlabelled):
            self.rename(dict(zip(own, unlabelled, strict=True)))
        elif len(own) != width:
            raise ValueError(
                f"{self.path} has {len(own)} columns without a header, and the training "
                f"file had {width}. Give the same columns in the same order; only the label may be "
                "left out."
            )

    def use_score(self, name: str) -> None:
        """Take this one of an array's two probabilities as the positive class's."""
        self._adopt(replace(self.schema, score=name))

    def row(self, position: int) -> int:
        return int(self._rows[position])

    def where(self, name: str, position: int) -> str:
        return f"{self.path}, row {self.row(position)}, column {shown(name)}"

    def keep(self, positions: np.ndarray) -> None:
        """Keep these rows, in this order."""
        self._rows = np.asarray(self._rows)[positions].tolist()
        self._columns = {name: cells.take(positions) for name, cells in self._columns.items()}
        self._numbers.clear()

    def hold_back(self, n_rows: int) -> None:
        """Keep the first so many rows, and leave the others for the next `turn`."""
        if n_rows < len(self):
            (self._rows, self._columns), self._held_back = (
                (self._rows[part], {name: cells[part] for name, cells in self._columns.items()})
                for part in (slice(n_rows), slice(n_rows, None))
            )
            self._numbers.clear()

    def turn(self) -> bool:
        """Move on to the rows that follow, and return False if there are none."""
        if self._held_back is not None:
            (self._rows, self._columns), self._held_back = self._held_back, None
            self._numbers.clear()
            return True
        while self._next is not None:
            self._hold(self._next)
            self._next = next(self._rest, None)
            self._drop_blank_rows()
            if self._next is None and len(self):
                self._drop_totals()
            if len(self):
                return True
        return False

    def text(self, name: str) -> pa.ChunkedArray:
        """Return a column's cells without stray spaces; a missing one is empty."""
        return self._as_text(name, self._columns[name])

    def distinct(self, name: str) -> tuple[list[str], np.ndarray]:
        """Return a column's distinct texts as they first appear, and each row's code."""
        text = self.text(name)
        values = pc.unique(text)
        return values.to_pylist(), pc.index_in(text, value_set=values).to_numpy()

    def number_share(self, name: str) -> float | None:
        """Return the share of numbers among the filled cells, or None for an empty column."""
        return self.schema.number_shares.get(name, 1.0)  # the others are a LIBSVM file's features

    def is_empty(self, name: str) -> bool:
        """Tell whether every cell of a column, in the rows that are held, is missing."""
        column = self._columns[name]
        if is_numeric(column.type):
            return bool(pc.all(column.is_null(nan_is_null=True)).as_py())
        head = self._as_text(name, column.slice(0, 1)).to_pylist()
        return key(head[0]) in MISSING and all(key(c) in MISSING for c in self.distinct(name)[0])

    def has_fractions(self, name: str) -> bool:
        """Tell whether the column holds scores, as opposed to labels, whatever it is called."""
        if (self.number_share(name) or 0) < 0.5:
            return False
        try:
            return bool((self.numbers(name, missing=True) % 1 > 0).any())
        except ValueError:  # a bad cell, which the reader of the scores will name
            return any(map(decimal_mark, self.distinct(name)[0][:SAMPLE_ROWS]))

    def numbers(self, name: str, *, missing: bool = False, remedy: str = "") -> np.ndarray:
        """Return a column as finite floats, with NaN for missing cells if those are allowed."""
        values = self._numbers.get(name)
        if values is None:
            values = self._plain_numbers(name)
        if values is None:
            values = self._written_numbers(name, remedy)
        self._numbers[name] = values
        bad = np.isinf(values) if missing else ~np.isfinite(values)
        if bad.any():
            first, count = int(bad.argmax()), int(bad.sum())
            cell = self.text(name)[first].as_py()
            fault = "infinite" if np.isinf(values[first]) else "missing"
            raise ValueError(
                f"{self.where(name, first)}: the number is {fault}"
                + (f" ({shown(cell)})" if cell else "")
                + (f", as are {count - 1:,} more below" if count > 1 else "")
                + f". Fill it in or remove the row{remedy}."
            )
        return values

    def scores(self, name: str, remedy: str = "") -> np.ndarray:
        """Return a column as finite floats, and refuse whole numbers that those would round."""
        values = self.numbers(name, missing=True, remedy=remedy)
        if not self.has_gaps:
            self.numbers(name, remedy=f"{remedy}. A blend with --missing fill predicts it")
        is_float = pa.types.is_floating(self._columns[name].type)
        if not is_float and (huge := np.abs(values) >= EXACT_INTEGERS).any():
            cells = self.text(name).filter(huge).to_pylist()
            whole = [int(cell) for cell in cells if cell.lstrip("+-").isdecimal()]
            check_exact(whole, f"{self.path}, column {shown(name)},")
        return values

    def _as_text(self, name: str, column: pa.ChunkedArray) -> pa.ChunkedArray:
        try:
            return as_text(column)
        except pa.ArrowException:
            raise ValueError(
                f"{self.path}, column {shown(name)} holds {column.type}, which is neither text "
                "nor numbers. Leave it out with --ignore."
            ) from None

    def _plain_numbers(self, name: str) -> np.ndarray | None:
        """Convert a column all at once, if it has one notation and no thousands marks."""
        column = self._columns[name]
        if is_numeric(column.type) or pa.types.is_boolean(column.type):
            return column.cast(pa.float64(), safe=False).to_numpy()
        if column.type == pa.string() and "," not in self.schema.marks:
            with suppress(pa.ArrowInvalid):
                return column.cast(pa.float64()).to_numpy()
        text = self.text(name)
        text = pc.if_else(pc.equal(text, ""), None, text)
        if "," in self.schema.marks:
            if len(self.schema.marks) > 1 or pc.any(pc.match_substring(text, ".")).as_py():
                return None
            text = pc.replace_substring(text, ",", ".")
        if pc.all(pc.ends_with(text, "%")).as_py():
            text = pc.replace_substring(text, "%", "e-2")
        with suppress(pa.ArrowInvalid):
            return text.cast(pa.float64()).to_numpy()
        return None

    def _written_numbers(self, name: str, remedy: str) -> np.ndarray:
        cells, codes = self.distinct(name)

        def fault(code: int, what: str) -> ValueError:
            place = self.where(name, int((codes == code).argmax()))
            return ValueError(f"{place}: {shown(cells[code])} {what}")

        proofs = Counter(filter(None, map(decimal_mark, cells[: 10 * SAMPLE_ROWS])))
        marks = set(self.schema.marks)
        if proofs and not self.schema.is_mark_stated:
            marks = {proofs.most_common(1)[0][0]}
        mark = "," if marks == {","} else "."
        values = np.full(len(cells), np.nan)
        for code, cell in enumerate(cells):
            value = parse_number(cell, mark)
            if value is None and key(cell) in MISSING:
                continue
            if value is None and is_number(cell):
                raise fault(code, f"does not use the decimal mark {mark!r}. Keep to one mark.")
            if value is None:
                raise fault(code, f"is not a number. Mend the cell or remove the row{remedy}.")
            unsure = len(marks) > 1 or (not marks and "," in cell)
            if unsure and parse_number(cell, ",") not in (None, value):
                raise fault(code, "has a decimal or a thousands mark. Say which with --decimal.")
            values[code] = value
        percent = np.array(["%" in cell for cell in cells])
        bare = ~percent & (np.abs(values) > 1)
        if percent.any() and bare.any():
            raise fault(int(bare.argmax()), "stands among percentages. Add % or divide by 100.")
        return values[codes]

    def _drop_blank_rows(self) -> None:
        blank = np.ones(len(self), dtype=bool)
        for column in self._columns.values():
            if not blank.any():
                return
            blank &= is_blank(column).to_numpy()
        if blank.any():
            self.keep(np.flatnonzero(~blank))

    def _drop_rule(self) -> None:
        """Drop a first row of only dashes or signs, which is a drawn line or a row of units."""
        first = [column[0].as_py() for column in self._columns.values()]
        marks = [cell for cell in first if cell not in (None, "")]
        if all(isinstance(cell, str) and re.fullmatch(r"[-=:%\s]+", cell) for cell in marks):
            warn(f"{self.path}: left out row {self.row(0)}, which has only dashes or signs.")
            self.keep(np.arange(1, len(self)))

    def _drop_totals(self) -> None:
        for name, column in islice(self._columns.items(), 2):
            last = column[-1].as_py()
            if not isinstance(last, str):
                continue
            if key(last).rstrip(":") in _TOTALS and pc.sum(pc.equal(column, last)).as_py() == 1:
                warn(f"{self.where(name, len(self) - 1)}: left out the row {shown(last)}.")
                self.keep(np.arange(len(self) - 1))
                return


Column = tuple[Table, str]


class SparseTable(Table):
    """The table of a LIBSVM file.

    Its features have no names, and are called x0, x1, ... like an array's.
    """

    def __init__(self, path: str, grid: Grid, first_index: int | None) -> None:
        super().__init__(path, grid, tidy=False)
        assert grid.features is not None
        self._features, self._stated, self._width = grid.features, first_index, None
        self.first_index = self._features.first_index if first_index is None else first_index

    def matrix(self) -> Any:
        matrix = self._features.columns(self.first_index, self._width)
        if not matrix.shape[1]:
            raise ValueError(f"{self.path} has labels, but no index:value pairs.")
        return matrix

    def conform(self, width: int, first_index: int | None) -> None:
        """Match the columns to a model's, which count from ``first_index`` if that is known."""
        last = self._features.matrix.shape[1] - 1
        if self._stated is None and first_index is not None:
            self.first_index = first_index
        elif self._stated is None and self.first_index == 1 and last < width:
            warn(f"{self.path} was read as counted from 1. If that is wrong, use --first-index 0.")
        if last >= width + self.first_index:
            warn(
                f"{self.path}: left out the indices from {width + self.first_index} to {last}, "
                f"which the model does not have. It is read as counted from {self.first_index}; "
                "--first-index changes that."
            )
        self._width = width  # type: ignore[assignment]

    def spread_out(self) -> list[str]:
        """Add the features as ordinary columns, and give their names."""
        matrix = self.matrix()
        check_width(self.path, matrix.shape[1])
        check_size(self.path, 8 * matrix.shape[0] * matrix.shape[1])
        names = list(model_names(None, matrix.shape[1]))
        for name, column in zip(names, matrix.toarray("F").T, strict=True):
            self._columns[name] = pa.chunked_array([column])
        return names
