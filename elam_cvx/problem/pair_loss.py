"""The mean loss over pairs as a function of the rows' scores, for models of any form."""

from __future__ import annotations

from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from elam_cvx import defaults
from elam_cvx.data.block import Block
from elam_cvx.data.comparisons import Comparisons
from elam_cvx.labels import Order, as_ranked
from elam_cvx.objective.batches import summer_on_scores
from elam_cvx.objective.partial import top_weights
from elam_cvx.objective.sums.batched import indexed, rows_of
from elam_cvx.objective.sums.choice import Summation
from elam_cvx.objective.sums.common import Curvatures, PairSum, Slopes
from elam_cvx.problem.options import ProblemOptions
from elam_cvx.validation.columns import as_column, as_numbers
from elam_cvx.validation.rows import Rows


class PairLoss:
    """The mean of ``loss(s_i - s_j)`` over all pairs in which row i should outrank row j.

    The value and its derivatives are exact, and no pair is ever listed: the time and the memory
    grow with the rows, times the logarithm of the number of distinct grades or event times.

    Parameters
    ----------
    y : Graded, Survival, Preferences or array-like of shape (n_samples,)
        An array holds two classes, of which the greater is positive; or more numbers, which are
        grades; or records of an event and a time, as in scikit-survival.
    loss, sample_weight, strata, max_fpr
        As in `PairwiseProblem`.

    Examples
    --------
    >>> from elam_cvx import PairLoss
    >>> f = PairLoss([1, 0, 0], loss="squared_hinge")
    >>> f.value([0.5, 0.0, -1.0]), f.gradient([0.5, 0.0, -1.0]).round(2) + 0
    (0.125, array([-0.5,  0.5,  0. ]))
    """

    def __init__(
        self,
        y: Any,
        loss: Any = defaults.LOSS,
        sample_weight: ArrayLike | None = None,
        strata: ArrayLike | None = None,
        max_fpr: float | None = None,
    ) -> None:
        options, y = ProblemOptions(loss=loss, max_fpr=max_fpr), as_ranked(y)
        self._summation = Summation.of(options.checked_loss())
        options.check_rate(isinstance(y, Order))
        self._max_fpr = max_fpr if options.is_partial else None
        others = [each for each in (sample_weight, strata) if each is not None]
        rows = Rows.of_ranked(
            others[0] if others and _is_open(y) else None, y, sample_weight, strata=strata
        )
        self._n_rows, self._takes_more = len(rows), _is_open(y) and not others
        self._entries = Comparisons.of_rows(rows)
        self._summer = summer_on_scores(self._entries, len(rows), self._summation)

    @classmethod
    def of_rows(cls, n_rows: int, y: Any, **options: Any) -> Self:
        """Build it for so many scores. A wrong length is refused even if there is no pair."""
        return cls(
            y.on_rows(n_rows) if isinstance(y, Order) else as_column(y, "y", n_rows), **options
        )

    def at(self, s: ArrayLike) -> ScoredLoss:
        """Return the loss at the scores ``s``, where its value and derivatives share work."""
        scores = as_numbers(s, "s, the scores,")
        if not (self._takes_more and len(scores) > self._n_rows):
            as_column(scores, "s", self._n_rows)
        summer = self._summer
        if self._max_fpr is not None:
            entries = self._entries
            weight = top_weights(entries, indexed(scores, entries, 1.0), self._max_fpr)
            summer = summer_on_scores(entries.reweighted(weight), self._n_rows, self._summation)
        return ScoredLoss(summer(partial(indexed, scores)), len(scores))

    def value(self, s: ArrayLike) -> float:
        """Return the mean loss at ``s``, which has one finite score for each row."""
        return self.at(s).value

    def gradient(self, s: ArrayLike) -> np.ndarray:
        """Return the derivative in each row's score. At a kink it is a subgradient."""
        return self.at(s).gradient()

    def hessian_diagonal(self, s: ArrayLike) -> np.ndarray:
        """Return the second derivative in each row's score."""
        return self.at(s).hessian_diagonal()


def _is_open(y: Any) -> bool:
    """Tell whether these labels leave the number of rows open, as a list of pairs does."""
    return isinstance(y, Order) and not y.counts_rows


class ScoredLoss:
    """A `PairLoss` at some scores: its ``value``, and its derivatives in them."""

    def __init__(self, total: PairSum, n_rows: int) -> None:
        self._total, self._n_rows, self.value = total, n_rows, total.value

    def gradient(self) -> np.ndarray:
        by_row = np.zeros(self._n_rows)

        def take(run: Block, slopes: Slopes) -> int:
            by_row[rows_of(run)] = slopes.values  # a sum gives each row's slope once
            return 0

        self._total.slopes(take)
        return by_row

    def hessian_diagonal(self) -> np.ndarray:
        found: dict[int, tuple[Any, np.ndarray]] = {}

        def take(run: Block, curvatures: Curvatures) -> tuple[()]:
            found[run.start] = rows_of(run), curvatures.diagonal
            return ()

        self._total.curvatures(take, exact=True)
        by_row = np.zeros(self._n_rows)
        for start in sorted(found):  # in a fixed order, whichever thread came first
            np.add.at(by_row, *found[start])
        return by_row
