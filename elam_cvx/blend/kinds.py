"""What a fit does differently for each kind of target. `blend.fit` has the shared steps."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from elam_cvx.blend import diagnosis
from elam_cvx.blend.diagnosis import Reversed
from elam_cvx.blend.frozen import FrozenBlend
from elam_cvx.blend.frozen_classes import Blend, ClassBlends
from elam_cvx.blend.frozen_ranking import ONLY_RANKS, FrozenRanking
from elam_cvx.blend.options import ONE_THRESHOLD, BlendOptions
from elam_cvx.blend.sample import Sample, rows_a_class, sample_rows
from elam_cvx.data.comparisons import Comparisons
from elam_cvx.metrics.orders import concordance_of
from elam_cvx.problem.core import Problem
from elam_cvx.problem.inputs import NamedPairs, compared, pairs_of
from elam_cvx.ranking import Tally
from elam_cvx.validation import targets
from elam_cvx.validation.columns import is_sparse
from elam_cvx.validation.rows import Rows

_MERGED_ROWS_A_MODEL = 8
_MERGED_ENTRIES = 1_000


class TwoClasses:
    """The steps of a fit for two classes, which have one set of pairs and one calibrated score."""

    def check(self, options: BlendOptions) -> None:
        """Refuse the options that this kind of target cannot have."""

    def problem_options(self, options: BlendOptions) -> BlendOptions:
        """Return the options of the problem on `pairs`."""
        return options

    def pairs(self, rows: Rows, options: BlendOptions) -> NamedPairs:
        return pairs_of(rows)

    def problem(self, rows: Rows, options: BlendOptions) -> Problem:
        """Return the problem on these rows, whose scores are on their final scale."""
        return Problem(self.pairs(rows, options), self.problem_options(options))

    def auc(self, rows: Rows, score: np.ndarray, options: BlendOptions) -> float:
        """Return the AUC of a score over the pairs that a fit counts."""
        return concordance_of(rows, score)

    def most_merged(self, rows: Rows) -> tuple[int, int]:
        """Return the most rows that are merged before a solve, and the most that may be left."""
        n_models = len(rows.names)
        return (_MERGED_ROWS_A_MODEL * n_models if rows.strata is None else 0), n_models + 1

    def sample(self, rows: Rows, options: BlendOptions) -> Sample | None:
        """Return the rows on which the columns are judged. Sparse columns are no models."""
        return None if is_sparse(rows.X) else Sample.of(rows)

    def complements(self, sample: Sample | None, options: BlendOptions) -> dict[int, int]:
        """Return the columns to hold at 0, each with the better one that it is 1 minus."""
        return sample.complements() if sample and options.bounds is None else {}

    def assemble(self, rows: Rows, parts: Sequence[dict[str, Any]]) -> Blend:
        """Return the blend, from the arguments of each of its parts but the classes."""
        place = int(rows.classes[1] > rows.classes[0])
        return FrozenBlend(classes=np.sort(rows.classes), pos_place=place, **parts[0])

    def misplaced(
        self, rows: Rows, sample: Sample | None, judged: np.ndarray
    ) -> Iterator[str | Reversed]:
        """Report the ``judged`` columns that look reversed, or out of order."""
        if sample is None:
            yield from diagnosis.opposed_features(rows, judged)
        elif who := diagnosis.reversed_columns(sample, judged):
            yield Reversed(who)

    def subject(self, rows: Rows, part: int) -> str:
        """Return the words that start a finding about one part of the blend."""
        return ""


class Labels(TwoClasses):
    """The steps of a fit for several labels.

    Each subproblem is a stratum, and all count alike. Each label's score is calibrated.
    """

    exclusive, noun = False, "Label"

    def check(self, options: BlendOptions) -> None:
        if options.pos_label is not None:
            raise ValueError("pos_label is for one label with two classes. Leave it out.")
        if options.aggregate == "worst":
            raise ValueError("aggregate='worst' is for one label with two classes. Use 'macro'.")

    def problem_options(self, options: BlendOptions) -> BlendOptions:
        return replace(options, aggregate="pooled")  # the pairs' weights have done its work

    def _comparisons(self, rows: Rows, options: BlendOptions, macro: bool) -> Comparisons:
        """Index `Rows.flat`. With ``macro``, the user's strata count alike in each subproblem."""
        subproblems, n_strata = rows.target.subproblems(options.multi_class), 1
        assert subproblems.columns is not None
        codes, at = subproblems.numbers, subproblems.positions
        if (own := rows.stratum_codes()) is not None:
            n_strata = int(own.max()) + 1
            codes = codes * n_strata + own[at]
        weight = None if rows.weight is None else rows.weight[at]
        places = at * len(rows.classes) + subproblems.columns
        found, kept = Comparisons.within_strata(
            rows.is_positive.take(places), weight, codes, places
        )
        if len(lacking := np.setdiff1d(np.arange(subproblems.numbers[-1] + 1), kept // n_strata)):
            label = rows.classes.tolist()[
                subproblems.columns[subproblems.numbers.searchsorted(lacking[0])]
            ]
            raise ValueError(
                f"strata: the class {label!r} shares no stratum with one of its rivals, so it has"
                " no pairs."
            )
        return (found.balanced() if macro else found).balanced(kept // n_strata)

    def pairs(self, rows: Rows, options: BlendOptions) -> NamedPairs:
        if (macro := options.aggregate == "macro") and rows.strata is None:
            raise ValueError("aggregate='macro' combines the risks of strata, but there are none.")
        return compared(rows.flat(), self._comparisons(rows, options, macro))

    def auc(self, rows: Rows, score: np.ndarray, options: BlendOptions) -> float:
        found = self._comparisons(rows, options, macro=False)
        assert found.keep is not None  # the subproblems always name their rows
        return Tally.of(found.side == 0, score.take(found.keep), found.weight, found.strata).auc()

    def most_merged(self, rows: Rows) -> tuple[int, int]:
        """Return the most rows that are merged before a solve, and the most that may be left.

        Tiny problems are always merged, since their size decides how they are summed.
        """
        return (_MERGED_ENTRIES // len(rows.classes),) * 2

    def sample(self, rows: Rows, options: BlendOptions) -> Sample | None:
        some = replace(sample_rows(rows, rows_a_class(len(rows.names))), strata=None)
        found, flat = self._comparisons(some, options, macro=False), some.flat()
        assert found.keep is not None
        return Sample.of(replace(flat.take(found.keep), weight=found.weight, strata=found.strata))

    def complements(self, sample: Sample | None, options: BlendOptions) -> dict[int, int]:
        return {}

    def assemble(self, rows: Rows, parts: Sequence[dict[str, Any]]) -> Blend:
        blends = tuple(self._part(FrozenBlend(classes=np.array([False, True]), **p)) for p in parts)
        return ClassBlends(blends, rows.classes, self.exclusive, named=rows.named)

    def _part(self, part: FrozenBlend) -> FrozenBlend:
        return part

    def misplaced(
        self, rows: Rows, sample: Sample | None, judged: np.ndarray
    ) -> Iterator[str | Reversed]:
        return diagnosis.wrong_columns(rows, judged)

    def subject(self, rows: Rows, part: int) -> str:
        return f"{self.noun} {rows.classes.tolist()[part]!r}: "


class Classes(Labels):
    """The steps of a fit for several classes.

    They are those for labels, but the likeliest class is predicted, so there are no thresholds.
    """

    exclusive, noun = True, "Class"

    def check(self, options: BlendOptions) -> None:
        super().check(options)
        if options.cost is not None or options.operating_point is not None:
            raise ValueError(ONE_THRESHOLD)

    def _part(self, part: FrozenBlend) -> FrozenBlend:
        return replace(part.pooled(), curve=None)


class Ranking(TwoClasses):
    """The steps of a fit that ends at the score, for any kind of label.

    The columns may be features.
    """

    def check(self, options: BlendOptions) -> None:
        if options.cost is not None or options.operating_point is not None:
            raise ValueError(ONLY_RANKS)

    def most_merged(self, rows: Rows) -> tuple[int, int]:
        return (0, 0) if rows.order is not None else super().most_merged(rows)

    def sample(self, rows: Rows, options: BlendOptions) -> Sample | None:
        return None

    def assemble(self, rows: Rows, parts: Sequence[dict[str, Any]]) -> Blend:
        ranking = FrozenRanking(**parts[0])
        return ranking.fitted_on(
            ranking.blended_score(rows.X[rows.counted] if rows.may_have_gaps else rows.X)
        )

    def misplaced(
        self, rows: Rows, sample: Sample | None, judged: np.ndarray
    ) -> Iterator[str | Reversed]:
        return diagnosis.opposed_columns(rows, judged)


Kind = TwoClasses  # the others extend it
_KINDS = {targets.TwoClasses: TwoClasses(), targets.Labels: Labels(), targets.Classes: Classes()}


def kind_of(rows: Rows) -> Kind:
    return Ranking() if rows.only_ranks else _KINDS[type(rows.target)]
