"""A fitted blend as plain data: all that prediction needs, with NumPy alone."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from elam_cvx import ranking
from elam_cvx.blend.fill import Fill
from elam_cvx.blend.format import (
    blend_arguments,
    encode_calibration,
    encode_classes,
    encode_curve,
)
from elam_cvx.blend.scales import Transform
from elam_cvx.blend.weighted import WeightedSum
from elam_cvx.decisions.calibration import Calibration, Clipped, Isotonic, Sigmoid
from elam_cvx.decisions.operating_points import Curve, checked_point
from elam_cvx.decisions.pooling import FEWEST_ROWS, pool
from elam_cvx.decisions.thresholds import CostCuts, Runs
from elam_cvx.validation.classes import has_class_axis, one_class
from elam_cvx.validation.settings import as_fraction
from elam_cvx.validation.targets import PositiveClass, Wanted

__all__ = ["FrozenBlend"]


@dataclass(frozen=True, eq=False)
class FrozenBlend(WeightedSum):
    """A fitted blend of two classes as plain data, which is an estimator's ``blend_``.

    Every method that takes ``scores`` accepts a frame or a dict of columns, matched by name, of
    which only the models in use are read. It also accepts an array with all the columns in their
    fitted order.

    Attributes
    ----------
    names : tuple of str
        The models' names.
    weights : ndarray of shape (n_models,)
        The models' weights.
    classes : ndarray of shape (2,)
        The labels, in the order of ``predict_proba``'s columns.
    scale : {"raw", "logit", "rank"}
        The scale on which the weights apply.
    transforms : dict
        The map that each used model's score goes through, by name. The raw scale has none.
    calibration : callable
        The map from the blended score to the probability of the positive class.
    cuts : CostCuts or None
        The best threshold for every cost. If None, ``cost_cuts`` finds them from the curve.
    cost : float or None
        The cost that sets the threshold, if there is one.
    named : bool
        False if the names were made up, and so a frame without them is read by position.
    pos_place : {1, 0}
        The position in ``classes`` of the positive one, which a high blended score stands for.
    operating_point : dict or None
        The aim that sets the threshold in place of ``cost``, such as ``{"fpr": 0.01}``.
    curve : Curve or None
        The training rows' counts at every cut. A blend that was saved or pickled has parts of at
        least 20 rows, and none if it has fewer rows or comes from the first release.
    own_threshold : float or None
        The exact threshold for ``cost`` or ``operating_point``, where the pooled curve lacks it.
    fill : Fill or None
        The rule that predicts a missing score. With it, every model's column is read.
    reversed : dict or None
        The number that each reversed column is subtracted from before its transform. It is 1 for
        a probability, and otherwise 0.

    Examples
    --------
    >>> from elam_cvx import ELAMBlender
    >>> blend = ELAMBlender().fit({"a": [0.9, 0.3, 0.6, 0.2]}, [1, 1, 0, 0]).blend_
    >>> blend.predict({"a": [0.8, 0.4]}).tolist()
    [1, 0]
    >>> blend.with_operating_point({"recall": 1.0}).predict({"a": [0.8, 0.4]}).tolist()
    [1, 1]
    """

    names: tuple[str, ...]
    weights: np.ndarray
    classes: np.ndarray
    scale: str
    transforms: Mapping[str, Transform]
    calibration: Calibration
    cuts: CostCuts | None
    cost: float | None = None
    named: bool = True
    pos_place: int = 1
    operating_point: dict[str, float] | None = None
    curve: Curve | None = None
    own_threshold: float | None = None
    fill: Fill | None = None
    reversed: Mapping[str, float] | None = None

    @property
    def positive(self) -> PositiveClass:
        return PositiveClass(self.classes.tolist()[self.pos_place], self.pos_place)

    @property
    def wanted(self) -> PositiveClass:
        return self.positive

    has_thresholds = True

    @property
    def pos_label(self) -> Any:
        return self.positive.label

    def wanted_as(self, known: Any) -> Wanted:
        """Return `wanted`, for base models that know the labels as `known_labels` gave them."""
        return PositiveClass(known, self.pos_place)

    def known_labels(self) -> Any:
        return self.pos_label

    def labelled(self, classes: Any) -> FrozenBlend:
        """Return the blend with a file's own labels in place of the codes that it was fitted on."""
        return replace(self, classes=np.array(classes))

    def coded(self) -> FrozenBlend:
        """Return the blend for labels that are true for the positive class, and named scores."""
        return replace(self, classes=np.array([False, True]), named=True, pos_place=1)

    def stated(self, blended: np.ndarray) -> np.ndarray:
        """Return the probability that goes with each blended score: the positive class's."""
        return self.calibration(blended)

    def outcomes(self, blended: np.ndarray) -> np.ndarray:
        """Return the decisions as codes, with 1 for the positive class."""
        return blended > self.cut

    def check_classes(self, classes: np.ndarray, exclusive: bool) -> None:
        """Refuse rows whose classes are not those of the fit."""
        refuse_other_classes(classes, self.classes)
        if classes[1] != self.pos_label:
            raise ValueError(
                f"pos_label has changed since the fit, when it was {self.pos_label!r}."
            )

    @property
    def parts(self) -> tuple[FrozenBlend, ...]:
        """The two-class blends that this one consists of, which is itself alone."""
        return (self,)

    @property
    def cost_cuts(self) -> CostCuts:
        """The best threshold for every cost. Many fits never ask, so it is found on demand."""
        if self.cuts is not None:
            return self.cuts
        assert self.curve is not None
        return self.curve.cost_cuts

    @property
    def threshold(self) -> float:
        """The threshold for the cost or the operating point, or else for probability one half."""
        if self.own_threshold is not None:
            return self.own_threshold
        if self.operating_point is not None and self.curve is not None:
            return self.curve.at(self.operating_point)
        return self.calibration.crossing() if self.cost is None else self.cost_cuts.at(self.cost)

    @property
    def cut(self) -> float:
        """The blended score above which a row is called positive.

        It is the threshold, but for a tie at probability one half, which goes to ``classes[0]``.
        """
        by_probability = self.cost is None and self.operating_point is None
        if by_probability and self.pos_place == 0:
            return np.nextafter(self.threshold, -np.inf)
        return self.threshold

    def with_cost(self, cost: float | None) -> FrozenBlend:
        """Return the same blend with the best threshold for another cost.

        Parameters
        ----------
        cost : float in (0, 1) or None
            The ratio ``cost_FP / (cost_FP + cost_FN)``, or None for probability one half.

        Returns
        -------
        FrozenBlend
            A blend that has this cost and no operating point.
        """
        cost = None if cost is None else as_fraction(cost, "cost")
        if (cost, None) == (self.cost, self.operating_point):
            return self
        return replace(self, cost=cost, operating_point=None, own_threshold=None)

    def with_operating_point(self, point: Mapping[str, float]) -> FrozenBlend:
        """Return the same blend with a threshold that meets an aim on its training rows.

        Parameters
        ----------
        point : dict
            One of "fpr", "recall", "precision" and "rate" with its value, as in `threshold_at`.

        Returns
        -------
        FrozenBlend
            A blend that has this operating point and no cost.
        """
        if (checked := checked_point(point)) == self.operating_point:
            return self
        if self.curve is None:
            raise ValueError(
                "This blend was stored without its curve: it comes from the first release, or from "
                f"fewer than {FEWEST_ROWS} rows. Fit it again to set an operating point."
            )
        self.curve.at(checked)  # it may be out of reach
        return replace(self, cost=None, operating_point=checked, own_threshold=None)

    def blended_score(self, scores: Any) -> np.ndarray:
        """Return the weighted mean of each row's scaled scores.

        Parameters
        ----------
        scores : array, frame or mapping
            The models' scores, by name or in their fitted order.

        Returns
        -------
        ndarray of shape (n_samples,)
            The blended scores, of which a high one stands for the positive class.
        """
        if has_class_axis(scores):
            scores = one_class(scores, np.sort(self.classes), self.positive.label)
        return super().blended_score(scores)

    def decide(self, blended: np.ndarray) -> np.ndarray:
        """Return the label that goes with each blended score."""
        return self.classes[((blended > self.cut) == self.pos_place).astype(np.intp)]

    def margin(self, blended: np.ndarray) -> np.ndarray:
        """Return how far each blended score lies past the threshold toward ``classes[1]``."""
        return blended - self.cut if self.pos_place else np.nextafter(self.cut, np.inf) - blended

    def probabilities(self, blended: np.ndarray) -> np.ndarray:
        """Return both classes' probabilities for blended scores, of shape (n_samples, 2)."""
        probability = self.calibration(blended)
        return np.column_stack([1.0 - probability, probability][:: 1 if self.pos_place else -1])

    def pooled(self) -> FrozenBlend:
        """Return the blend as it is stored: no part of its curve covers fewer than 20 rows.

        It predicts exactly as this one does. Only another cost or operating point may get a
        threshold that is a few rows away from the best.
        """
        if self.curve is None:
            return self
        curve, cuts = pool(self.curve, self.cost_cuts, self.threshold)
        has_rule = self.cost is not None or self.operating_point is not None
        return replace(
            self, curve=curve, cuts=cuts, own_threshold=self.threshold if has_rule else None
        )

    def __getstate__(self) -> dict[str, Any]:
        return vars(self.pooled())

    def __deepcopy__(self, memo: dict[int, Any]) -> FrozenBlend:
        return self  # it never changes, and a copy must not lose the exact curve

    def to_dict(self) -> dict[str, Any]:
        """Return the blend as lists, numbers and text, with its curve `pooled`.

        Returns
        -------
        dict
            Data that ``json.dumps`` and `from_dict` take.
        """
        classes, point, stored = encode_classes(self.classes), self.operating_point, self.pooled()
        cuts, own = stored.cost_cuts, stored.own_threshold
        return {
            **self.sum_fields(),
            "classes": classes if self.pos_place else classes[::-1],
            **({} if self.pos_place else {"positive_first": True}),
            "calibration": encode_calibration(self.calibration),
            "cost": self.cost,
            "threshold": float(self.threshold),
            "own_threshold": None if own is None else float(own),
            "cost_cuts": {"costs": cuts.rates.tolist(), "thresholds": cuts.cuts.tolist()},
            **({} if point is None else {"operating_point": point}),
            **({} if stored.curve is None else encode_curve(stored.curve)),
        }

    @classmethod
    def from_dict(cls, data: Any) -> FrozenBlend:
        """Rebuild a blend from the data that `to_dict` gave.

        Parameters
        ----------
        data : dict
            The stored blend.

        Returns
        -------
        FrozenBlend
            A blend that predicts as the original did.

        Raises
        ------
        ValueError
            If ``data`` is damaged. The message names the field.
        """
        return cls(**blend_arguments(data))


def refuse_other_classes(found: np.ndarray, fitted: np.ndarray) -> None:
    if set(found.tolist()) != set(fitted.tolist()):
        raise ValueError(
            f"y has the classes {found.tolist()}, but the model was fitted on {fitted.tolist()}."
        )


def fit_decisions(tally: ranking.Tally, method: str) -> dict[str, Any]:
    """Fit a blend's calibration by ``method``, and make its curve.

    The methods are "none", "isotonic", "sigmoid", and "sigmoid of log-odds".
    The tally is all that this step needs of the rows, so a histogram can stand in for them.
    """
    calibration: Calibration
    if method == "none":
        calibration = Clipped()
    elif method == "isotonic":
        calibration = Isotonic.of(Runs.of(tally))
    elif method == "sigmoid of log-odds":
        calibration = Sigmoid.of_probabilities(tally)
    else:
        calibration = Sigmoid.fit(tally)
    return {"calibration": calibration, "cuts": None, "curve": Curve.of(tally)}
