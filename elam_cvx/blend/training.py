"""Where a fit's rows are: in memory, or streamed with no array as long as the rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from elam_cvx.blend.fill import Fill, filled
from elam_cvx.blend.kinds import kind_of
from elam_cvx.blend.options import BlendOptions
from elam_cvx.blend.sample import rows_a_class
from elam_cvx.blend.scale_choice import Transforms, transformed
from elam_cvx.blend.scales import apply_transforms
from elam_cvx.data.histogram import binned_tally
from elam_cvx.data.streams import ArrayStream
from elam_cvx.objective.pairs import AllPairs, AveragedPairs
from elam_cvx.problem.inputs import NamedPairs, pairs_of
from elam_cvx.problem.streams import Change, Stream
from elam_cvx.ranking import Tally, blend_rows
from elam_cvx.threads import map_in_threads
from elam_cvx.validation.rows import Rows

_SCALE_ENTRIES = 4_000_000  # of the sample that a scale is learnt on
_SCALE_ROWS = 100_000
_WEIGHTLESS = 1e-30  # relative


class Measured(NamedTuple):
    """A blend's results on its training rows: a tally for each part, and the mean AUC on demand."""

    tallies: list[Tally]
    auc: Callable[[], float]


class Scaled(NamedTuple):
    """The training rows on their final scale. ``rows`` is None if they are streamed."""

    data: NamedPairs
    rows: Rows | None
    measure: Callable[[np.ndarray], Measured]
    fill: Fill | None = None


class InMemory:
    """Training rows that are all in memory.

    Attributes
    ----------
    rows : Rows
        Those on which the scale is chosen and the columns are judged.
    n_rows : int
    """

    def __init__(self, rows: Rows) -> None:
        self.rows, self.n_rows = rows, int(rows.counted.sum())

    def basis(self) -> Rows:
        """Return the two-class rows that the transforms are learnt on."""
        return self.rows.flat()

    def effective_rows(self) -> float:
        """Return how many rows of equal weight would be as much evidence."""
        if (weight := self.rows.weight) is None:
            return self.n_rows
        shares = weight / weight.max()
        return float(shares.sum() ** 2 / (shares @ shares))

    def on(self, transforms: Transforms, options: BlendOptions) -> Scaled:
        (rows, fill), kind = filled(transformed(self.rows, transforms)), kind_of(self.rows)

        def measure(shares: np.ndarray) -> Measured:
            score = blend_rows(rows.flat_scores(), shares).reshape(rows.is_positive.shape)
            if rows.only_ranks:  # nothing is calibrated, and scores compare only within strata
                return Measured([], partial(kind.auc, rows, score, options))
            parts = [rows] if score.ndim == 1 else replace(rows, X=None).by_label()
            columns = zip(parts, np.atleast_2d(score.T), strict=True)
            tallies = map_in_threads(
                lambda c: Tally.of(c[0].is_positive, c[1], c[0].weight), columns
            )
            if options.multi_class == "ovo":
                return Measured(
                    tallies, partial(kind.auc, replace(rows, strata=None), score, options)
                )
            return Measured(tallies, partial(_mean_auc, tallies))

        return Scaled(kind.pairs(rows, options), rows, measure, fill)


class Streamed(InMemory):
    """Training rows that are read again for each pass.

    A sample stands in for them everywhere but in the solve.
    """

    def __init__(self, stream: Stream, options: BlendOptions, named: bool) -> None:
        self._stream, self._raw = stream, self._subproblems(stream, "ovr", None)
        counts, masses = stream.census(self._raw)
        width, most = len(stream.columns), rows_a_class(len(stream.columns))
        if not options.stays_raw:
            most = max(most, min(_SCALE_ROWS, _SCALE_ENTRIES // (len(counts) * width)))
        part = stream.rows.sample(stream.groups, [max(1, int(count) // most) for count in counts])
        assert part.weight is not None
        weight = part.weight / np.bincount(part.y, part.weight)[part.y] * masses[part.y]
        scores = part.scores if stream.layout is None else part.scores[:, stream.layout]
        rows = Rows.of_any_scores(scores, part.y, weight)
        self.rows = replace(rows, classes=stream.classes, names=stream.names, named=named)
        self.n_rows = int(counts.sum())

    def _subproblems(self, stream: Stream, multi_class: str, change: Change) -> list[AllPairs]:
        return stream.subproblems(multi_class, change)

    def basis(self) -> Rows:
        """Return the sample, with each column's extremes among all rows added at a tiny weight."""
        some = self.rows.flat()
        ends = np.concatenate([np.asarray(part.columns.extremes) for part in self._raw])
        marks = np.append(some.is_positive, np.zeros(len(ends), bool))
        weight = np.append(
            some.full_weight, np.full(len(ends), _WEIGHTLESS * some.full_weight.max())
        )
        return Rows.of_scores(np.concatenate([some.X, ends]), marks, weight, names=some.names)

    def effective_rows(self) -> float:
        return self.n_rows

    def on(self, transforms: Transforms, options: BlendOptions) -> Scaled:
        stream = self._stream
        change = partial(apply_transforms, transforms=transforms) if any(transforms) else None
        subproblems = by_class = self._subproblems(stream, "ovr", change) if change else self._raw
        if options.multi_class == "ovo" and len(by_class) > 1:
            subproblems = self._subproblems(stream, "ovo", change)

        def tallies(parts: Sequence[AllPairs], shares: np.ndarray) -> list[Tally]:
            return [binned_tally(part.rows, shares) for part in parts]

        def measure(shares: np.ndarray) -> Measured:
            own = tallies(by_class, shares)
            judged = own if subproblems is by_class else tallies(subproblems, shares)
            return Measured(own, partial(_mean_auc, judged))

        pairs = subproblems[0] if len(subproblems) == 1 else AveragedPairs(subproblems)
        return Scaled(NamedPairs(pairs, stream.names, stream.classes), None, measure)


class Mapped(Streamed):
    """A memory map of two classes, whose raw scores the solver can read in place."""

    def __init__(self, rows: Rows, options: BlendOptions) -> None:
        self._mapped, source = rows, ArrayStream(rows.X, rows.is_positive, rows.weight)
        groups, weighted = [[False], [True]], rows.weight is not None
        stream = Stream(source, rows.names, rows.classes, groups, rows.names, None, weighted)
        super().__init__(stream, options, named=False)

    def _subproblems(self, stream: Stream, multi_class: str, change: Change) -> list[AllPairs]:
        if change is not None:
            return stream.subproblems(multi_class, change)
        pairs = pairs_of(self._mapped).pairs
        assert isinstance(pairs, AllPairs)
        return [pairs]


Training = InMemory  # the others extend it


def _mean_auc(tallies: Sequence[Tally]) -> float:
    return float(np.mean(map_in_threads(Tally.auc, tallies)))
