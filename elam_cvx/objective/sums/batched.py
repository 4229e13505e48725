"""A sum over comparisons that index their rows, in batches of whole strata.

The rows are scored once. Each batch takes its entries' scores from those, and the entries' slopes
are added back onto their rows. So a row may be in many strata, and is still read only once.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np

from elam_cvx.data.comparisons import Comparisons
from elam_cvx.objective.sums.common import (
    PairSum,
    Runs,
    Scorer,
    Slopes,
    Summer,
    TakeCurvatures,
    TakeSlopes,
)
from elam_cvx.summation import rounding
from elam_cvx.threads import in_threads

_Found = list[tuple[Comparisons, Slopes]]


@dataclass(frozen=True, eq=False)
class Batches:
    """The batches of some comparisons, and the rows that they index.

    Attributes
    ----------
    rows : Runs
        All the rows in order, in this process.
    summers : sequence of callables
        Each returns a batch's `Summer`, and may build it afresh.
    most_entries : int
        That one row has.
    fused : bool
        Whether to take each batch's slopes at once, while it is in cache, and keep nothing else.
    each_error : bool
        Whether every slope needs an error bound of its own.
    divisible : bool
        Whether the last batch has several runs, which threads can share.
    """

    rows: Runs
    summers: Sequence[Callable[[], Summer]]
    most_entries: int
    fused: bool
    each_error: bool
    divisible: bool


class BatchedSum(PairSum):
    def __init__(self, batches: Batches, scorer: Scorer) -> None:
        self._batches = batches
        self._of_rows, self._n_rows = scorer, batches.rows.fold(len, operator.add)
        self._slopes, scorer = _RowSlopes(self._n_rows, batches), self._scorer()
        self._sums: list[PairSum] = []
        totals = []
        with in_threads(
            partial(self._start, scorer), batches.summers, divisible=batches.divisible
        ) as started:
            for total, found in started:
                totals.append((total.value, total.noise))
                if batches.fused:
                    self._slopes.add(found)
                else:
                    self._sums.append(total)
        self.value, noise = np.array(totals).T.copy().sum(axis=1).tolist()
        self.noise = 2 * noise

    def _scorer(self) -> Scorer:
        """Score all the rows in one pass, for the batches to index. A fused sum keeps no score."""
        scores = np.empty(self._n_rows)

        def fill(run: Comparisons) -> int:
            scores[rows_of(run)] = self._of_rows(run, 1.0)
            return 0

        self._batches.rows.fold(fill, operator.add)
        return partial(indexed, scores)

    def _start(self, scorer: Scorer, summer: Callable[[], Summer]) -> tuple[PairSum, _Found]:
        total = summer()(scorer)
        return total, total.slopes(self._collect) if self._batches.fused else []

    def _collect(self, run: Comparisons, slopes: Slopes) -> _Found:
        """Work out the errors on the batch's own thread."""
        values, each, total = slopes
        errors = each() if self._batches.each_error or total is None else np.zeros(0)
        if self._batches.most_entries > 1:  # adding up a row's entries rounds too
            extra = rounding(self._batches.most_entries**2) * np.abs(values)
            errors, total = (errors + extra, None) if len(errors) else (errors, total + extra.sum())
        return [(run, Slopes(values, lambda: errors, errors.sum() if total is None else total))]

    def _each(self, function: Callable[[PairSum], Any]) -> Any:
        if self._batches.fused:
            scorer = self._scorer()
            return in_threads(lambda each: function(each()(scorer)), self._batches.summers)
        return in_threads(function, self._sums)

    def slopes(self, take: TakeSlopes) -> Any:
        if self._slopes.values is None:
            with self._each(lambda total: total.slopes(self._collect)) as results:
                for found in results:
                    self._slopes.add(found)
        return self._batches.rows.fold(lambda run: take(run, self._slopes.of(run)), operator.add)

    def curvatures(self, take: TakeCurvatures, exact: bool) -> np.ndarray | None:
        with self._each(lambda total: total.curvatures(take, exact)) as parts:
            return reduce(lambda a, b: None if a is None else a + b, parts)

    def differences(self) -> Iterator[np.ndarray]:
        sums: Iterable[PairSum] = self._sums
        if self._batches.fused:
            scorer = self._scorer()
            sums = (each()(scorer) for each in self._batches.summers)
        return (d for total in sums for d in total.differences())


class _RowSlopes:
    """The entries' slopes, added up by row."""

    def __init__(self, n_rows: int, batches: Batches) -> None:
        self._n_rows, self._batches = n_rows, batches
        self.values: np.ndarray | None = None
        self._errors = np.zeros(n_rows if batches.each_error else 0)
        self._total_error = 0.0

    def add(self, found: _Found) -> None:
        self.values = np.zeros(self._n_rows) if self.values is None else self.values
        for run, (values, errors, total) in found:
            self._put(self.values, run, values)
            if self._batches.each_error:
                self._put(self._errors, run, errors())
            self._total_error += total or 0.0

    def _put(self, by_row: np.ndarray, run: Comparisons, values: np.ndarray) -> None:
        if self._batches.most_entries > 1:
            with np.errstate(invalid="ignore"):  # where the value itself overflows
                np.add.at(by_row, run.keep, values)  # type: ignore[arg-type]
        else:
            by_row[rows_of(run)] = values

    def of(self, run: Comparisons) -> Slopes:
        """Return the slopes of a run of rows. The first is charged with the total of the errors."""
        assert self.values is not None
        rows, total = rows_of(run), self._total_error if run.start == 0 else 0.0
        return Slopes(self.values[rows], lambda: self._errors[rows], total)


def rows_of(run: Comparisons) -> Any:
    """Return an index of the rows that a run's entries have."""
    return slice(run.start, run.start + len(run)) if run.keep is None else run.keep


def indexed(scores: np.ndarray, run: Comparisons, factor: float) -> np.ndarray:
    """Return the run's entries of ``scores``, times ``factor``.

    With ``scores`` fixed, this function is a `Scorer`.
    """
    if run.keep is None:
        return scores[rows_of(run)] * factor
    own = scores.take(run.keep, mode="clip")  # clipping skips the bounds check
    return own if factor == 1 else np.multiply(own, factor, out=own)
