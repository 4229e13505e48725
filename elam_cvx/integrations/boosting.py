"""The loss over all pairs as an objective for LightGBM and XGBoost. Neither is imported here."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from elam_cvx import defaults
from elam_cvx.errors import BlendWarning, NoPairsError
from elam_cvx.losses.piecewise import pieces_of
from elam_cvx.problem.options import ProblemOptions
from elam_cvx.problem.pair_loss import PairLoss

__all__ = ["objective"]


def objective(
    *,
    y: Any = None,
    loss: Any = defaults.LOSS,
    sample_weight: Any = None,
    strata: Any = None,
    max_fpr: float | None = None,
) -> PairObjective:
    """Return an objective for LightGBM or XGBoost, in their own or their scikit-learn interface.

    It gives the gradient and the Hessian's diagonal of the mean loss over pairs, times the number
    of rows, since a booster refuses a leaf whose Hessians sum to little. The trained model gives a
    score that ranks, and no probability.

    Parameters
    ----------
    y : Graded, Survival, Preferences or array-like, optional
        The labels. By default they are the booster's own, which are two classes or else grades.
    loss : str or Loss
        The cost of a pair. It must be convex and have some curvature, so the hinge is refused.
    sample_weight, strata : array-like of shape (n_samples,), optional
        The rows' weights and strata. By default they are the booster's weights and query groups.
    max_fpr : float, optional
        Count only this share of the negatives' weight, the highest-scoring. It needs two classes.

    Returns
    -------
    callable
        The booster's ``objective``, or the ``obj`` of ``xgboost.train``.

    Examples
    --------
    >>> import lightgbm
    >>> from elam_cvx.integrations.boosting import objective
    >>> from elam_cvx.metrics import auc
    >>> X, y = [[k] for k in range(100)], [k >= 70 for k in range(100)]
    >>> model = lightgbm.LGBMRegressor(objective=objective(), n_estimators=5, verbose=-1)
    >>> auc(y, model.fit(X, y).predict(X))
    1.0
    """
    checked = ProblemOptions(loss=loss, max_fpr=max_fpr).checked_loss()
    pieces = pieces_of(checked)
    if not checked.convex or (pieces is not None and not pieces.squares.any()):
        raise ValueError(
            f"A booster divides by the second derivative, and that of the {checked.name} loss is "
            "0 or negative. Use the logistic loss, or the squared or the smoothed hinge."
        )
    given = {"y": y, "sample_weight": sample_weight, "strata": strata}
    return PairObjective(checked, max_fpr, {k: v for k, v in given.items() if v is not None})


@dataclass(eq=False)
class PairObjective:
    """This objective caches the pairs of the last labels, since every round has the same."""

    loss: Any
    max_fpr: float | None
    given: dict[str, Any] = field(repr=False)
    _last: tuple[list[Any], PairLoss | None] | None = field(default=None, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_last": None}

    def __call__(
        self, first: Any, second: Any, sample_weight: Any = None, group: Any = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Take the scores and a data set, or as scikit-learn's interfaces do, labels and scores."""
        labels, scores = first, second
        if hasattr(second, "get_label"):
            scores, labels = first, second.get_label()
            sample_weight, group = second.get_weight(), second.get_group()
        if np.ndim(scores) > 1 and np.shape(scores)[1] > 1:
            raise ValueError(
                f"The booster has {np.shape(scores)[1]} scores a row, one for each class. For "
                "grades, use its regressor or its ranker, which have one."
            )
        n_rows = len(scores)
        if (loss := self._loss_of(n_rows, labels, sample_weight, group)) is None:
            return np.zeros(n_rows), np.zeros(n_rows)
        point = loss.at(scores)
        return n_rows * point.gradient(), n_rows * point.hessian_diagonal().clip(0)

    def _loss_of(self, n_rows: int, *columns: Any) -> PairLoss | None:
        seen: list[Any] = [
            None if each is None or not len(each) else np.array(each) for each in columns
        ]
        last = self._last
        if last is not None and all(map(np.array_equal, seen, last[0])):
            return last[1]
        labels, weight, sizes = seen
        strata = None if sizes is None else np.repeat(np.arange(len(sizes)), sizes)
        if weight is not None and strata is not None and len(weight) < n_rows:
            weight = np.sqrt(weight)[strata]  # XGBoost weighs whole queries
        data = {"y": labels, "sample_weight": weight, "strata": strata} | self.given
        try:
            loss = PairLoss.of_rows(n_rows, loss=self.loss, max_fpr=self.max_fpr, **data)
        except NoPairsError as error:
            warnings.warn(f"The booster has nothing to learn: {error}", BlendWarning, stacklevel=2)
            loss = None
        self._last = seen, loss
        return loss
