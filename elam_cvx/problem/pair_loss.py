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
    """Compute the mean loss over all pairs as a function of the rows' scores, for any model.

    It is the mean of ``loss(s[i] - s[j])`` over all pairs in which row i should outrank row j. The
    value and its derivatives are exact, and no pair is ever listed. The time and the memory grow
    with the rows, times the logarithm of the number of distinct grades or event times.

    Parameters
    ----------
    y : Graded, Survival, Preferences or array-like of shape (n_samples,)
        The labels. An array with two values holds classes, of which the greater is positive. An
        array with more holds grades. Records of an event and a time, as in scikit-survival, are
        survival times.
    loss : str, elam_cvx.losses.Loss or function of a CVXPY expression
        The cost of a pair, as in `PairwiseProblem`.
    sample_weight : array-like of shape (n_samples,), optional
        The rows' weights. A pair weighs the product of its two rows' weights.
    strata : array-like of shape (n_samples,), optional
        Each row's stratum. Rows are paired only within a stratum.
    max_fpr : float in (0, 1], optional
        Count only this share of the negatives' weight, the highest-scoring. It needs two classes.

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
        """Build the loss for ``n_rows`` scores. A wrong length is refused even with no pair."""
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
        """Return the mean loss over the pairs at the scores ``s``.

        Parameters
        ----------
        s : array-like of shape (n_samples,)
            One finite score for each row.

        Returns
        -------
        float
            The mean loss.
        """
        return self.at(s).value

    def gradient(self, s: ArrayLike) -> np.ndarray:
        """Return the derivative of the mean loss in each row's score.

        Parameters
        ----------
        s : array-like of shape (n_samples,)
            One finite score for each row.

        Returns
        -------
        ndarray of shape (n_samples,)
            The gradient, or at a kink a subgradient.
        """
        return self.at(s).gradient()

    def hessian_diagonal(self, s: ArrayLike) -> np.ndarray:
        """Return the second derivative of the mean loss in each row's score.

        Parameters
        ----------
        s : array-like of shape (n_samples,)
            One finite score for each row.

        Returns
        -------
        ndarray of shape (n_samples,)
            The diagonal of the Hessian.
        """
        return self.at(s).hessian_diagonal()


def _is_open(y: Any) -> bool:
    """Tell whether these labels leave the number of rows open, as a list of pairs does."""
    return isinstance(y, Order) and not y.counts_rows


class ScoredLoss:
    """This holds the ``value`` of a `PairLoss` at some scores, and gives its derivatives."""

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
