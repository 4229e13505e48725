"""Non-decreasing maps from a score to the probability of the positive class."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from elam_cvx.decisions.roots import rising_root
from elam_cvx.decisions.thresholds import FAR, Runs, between
from elam_cvx.ranking import Tally
from elam_cvx.validation.columns import as_array, as_floats
from elam_cvx.validation.settings import as_choice

# In units of the scores' spread. The floor keeps the sigmoid increasing, so that it crosses one
# half somewhere, even if the score is no better than chance.
_LEAST_SLOPE = 1e-6
_FARTHEST = 1e9
_ROUGH_POINTS = 4096
# Shared between the ends as the classes are, so that rare events keep their resolution. Chosen on
# the development tables of solvers/races/scales.py: with much less, a tree's exact 0 or 1
# outweighs every other model; with much more, the log-odds are nearly linear.
_SMOOTHING = 2e-3
# Over a narrower range the log-odds are linear in the score, and would only add rounding.
_LEAST_LOG_ODDS_RANGE = 1e-3


@dataclass(frozen=True)
class Logit:
    """The log-odds ``ln((p + low) / (1 - p + high))``, which are finite at 0 and 1."""

    low: float
    high: float

    @classmethod
    def at_base_rate(cls, positives: float, negatives: float) -> Logit:
        """Return the log-odds that suit classes with these total weights."""
        total = positives + negatives
        return cls(float(_SMOOTHING * (positives / total)), float(_SMOOTHING * (negatives / total)))

    def __call__(self, column: np.ndarray) -> np.ndarray:
        p = np.clip(column, 0.0, 1.0, out=np.empty(np.shape(column)))
        against = np.subtract(1.0, p, out=np.empty_like(p))
        against += self.high
        p += self.low
        return np.log(np.divide(p, against, out=p), out=p)

    def threshold_for(self, log_odds: float) -> float:
        """Return the t such that ``p > t`` exactly where p's log-odds exceed ``log_odds``."""
        p = float(_expit(np.array(log_odds))) * (1.0 + self.high + self.low) - self.low
        return p if 0 <= p < 1 else math.copysign(FAR, p)


class Calibration(ABC):
    """A non-decreasing map that is called on scores of any shape, and gives probabilities."""

    method: ClassVar[str]

    def __call__(self, score: ArrayLike) -> np.ndarray:
        values = as_floats(as_array(score, "score"), "score").astype(float, copy=False)
        missing = np.isnan(values)
        if missing.any():
            raise ValueError(f"score has NaN at position {missing.argmax()}.")
        return np.clip(self._map(values), 0.0, 1.0)

    def evidence(self, score: np.ndarray) -> np.ndarray:
        """Return a value that rises with the probability, and has no ties from its rounding."""
        return self._map(score)

    @abstractmethod
    def _map(self, score: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def crossing(self) -> float:
        """Return the score above which the probability exceeds one half."""


@dataclass(frozen=True)
class Clipped(Calibration):
    """The calibration that takes the score itself as the probability (Eq. 14 of the ELAM paper)."""

    method = "none"

    def _map(self, score: np.ndarray) -> np.ndarray:
        return score

    def crossing(self) -> float:
        return 0.5


@dataclass(frozen=True)
class Sigmoid(Calibration):
    """The probability ``1 / (1 + exp(-(link(score) - midpoint) / width))``.

    Without a ``link`` the score is taken as it is. A score that is itself a probability needs its
    log-odds as the link, or the sigmoid would put a floor under the small ones.
    """

    method = "sigmoid"
    midpoint: float
    width: float
    link: Logit | None = None

    def _map(self, score: np.ndarray) -> np.ndarray:
        return _expit(self.evidence(score))

    def evidence(self, score: np.ndarray) -> np.ndarray:
        linked = score if self.link is None else self.link(score)
        with np.errstate(over="ignore"):
            return (linked - self.midpoint) / self.width

    def crossing(self) -> float:
        return self.midpoint if self.link is None else self.link.threshold_for(self.midpoint)

    def log_loss(self, tally: Tally) -> float:
        """Return the weighted sum of the log losses of the tally's rows."""
        z = self.evidence(tally.values)
        return float(tally.positives @ np.logaddexp(0, -z) + tally.negatives @ np.logaddexp(0, z))

    @classmethod
    def of_probabilities(cls, tally: Tally) -> Sigmoid:
        """Fit a sigmoid to the log-odds of scores that lie in [0, 1]."""
        link = Logit.at_base_rate(tally.positives.sum(), tally.negatives.sum())
        log_odds = link(tally.values)
        if np.ptp(log_odds) < _LEAST_LOG_ODDS_RANGE:
            return cls.fit(tally)
        return replace(cls.fit(tally._replace(values=log_odds)), link=link)

    @classmethod
    def fit(cls, tally: Tally) -> Sigmoid:
        """Fit the sigmoid by maximum likelihood.

        Where that would give a step, Platt's softened labels stand in.
        """
        ones, zeros = tally.positives, tally.negatives
        spread = tally.spread()
        if len(ones) == 1:
            return cls(float(tally.values[0] - spread * np.log(ones[0] / zeros[0])), spread)
        top, bottom = tally.border()
        if top <= bottom:
            # Weights that are shares rather than counts must not pass for a tiny sample.
            unit = min(1.0, (ones.sum() + zeros.sum()) / len(ones))
            hit, miss = 1 - 1 / (ones.sum() / unit + 2), 1 / (zeros.sum() / unit + 2)
            ones, zeros = hit * ones + miss * zeros, (1 - hit) * ones + (1 - miss) * zeros
        # Separated classes stay separated: the midpoint is held in the gap between them.
        separated = top < bottom
        centre = float(between(top, bottom) if separated else tally.values[len(ones) // 2])
        with np.errstate(over="ignore"):
            z = np.clip((tally.values - centre) / spread, -_FARTHEST, _FARTHEST)
        total = ones.sum() + zeros.sum()
        slope, intercept = _fit_line(z, ones / total, zeros / total, with_intercept=not separated)
        return cls(centre - spread * intercept / slope, spread / slope)


@dataclass(frozen=True, eq=False)
class Isotonic(Calibration):
    """An isotonic calibration, which is linear between its knots and constant beyond them."""

    method = "isotonic"
    knots: np.ndarray
    probabilities: np.ndarray
    half: float

    def _map(self, score: np.ndarray) -> np.ndarray:
        return interpolate(score, self.knots, self.probabilities)

    def crossing(self) -> float:
        return self.half

    @classmethod
    def of(cls, runs: Runs) -> Isotonic:
        knots, first = np.unique(np.column_stack([runs.first, runs.last]), return_index=True)
        rates = np.repeat(runs.rates, 2)[first]
        k = int(np.searchsorted(rates, 0.5, "right"))
        if k in (0, len(rates)):
            return cls(knots, rates, runs.above if k else runs.below)
        around = slice(k - 1, k + 1)
        half = min(np.interp(0.5, rates[around], knots[around]), np.nextafter(knots[k], -np.inf))
        return cls(knots, rates, float(half))


def interpolate(x: np.ndarray, knots: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Interpolate as ``np.interp`` does, even between knots so close that the slope overflows.

    Naive Bayes does give probabilities such as 1e-320.
    """
    result = np.asarray(np.interp(x, knots, values) if len(knots) > 1 else 0.0 * x + values[0])
    if (lost := ~np.isfinite(result)).any():
        lost &= ~np.isnan(x)  # a missing score stays so
        right = np.searchsorted(knots, x[lost], "right")
        along = (x[lost] - knots[right - 1]) / (knots[right] - knots[right - 1])
        result[lost] = values[right - 1] + along * (values[right] - values[right - 1])
    return result


def _expit(x: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return 1.0 / (1.0 + np.exp(-x))


def _fit_line(
    z: np.ndarray, ones: np.ndarray, zeros: np.ndarray, *, with_intercept: bool
) -> tuple[float, float]:
    """Return the slope and the intercept of the logistic regression on sorted ``z``.

    The likelihood is concave, so each is the root of a rising function.
    """
    if len(z) > 8 * _ROUGH_POINTS:
        z, ones, zeros = _condense(z, ones, zeros)
    total, share = ones + zeros, float(ones.sum())
    odds = offset = math.log(share) - math.log(zeros.sum())

    def intercept(slope: float) -> float:
        nonlocal offset
        line = slope * z

        def excess(b: float) -> tuple[float, float]:
            p = _expit(line + b)
            return float(total @ p) - share, float(total @ (p * (1 - p)))

        low, high = odds - float(line.max()) - 1, odds - float(line.min()) + 1
        offset = rising_root(excess, low, high, offset) if with_intercept else 0.0
        return offset

    def derivative(log_slope: float) -> tuple[float, float]:
        slope = math.exp(log_slope)
        p = _expit(slope * z + intercept(slope))
        bends = total * p * (1 - p)
        centre = bends @ z / bends.sum() if with_intercept and bends.any() else 0.0
        return float((total * p - ones) @ z), slope * float(bends @ (z - centre) ** 2)

    low, high = math.log(_LEAST_SLOPE), 2.0
    if derivative(low)[0] >= 0:
        return _LEAST_SLOPE, offset
    while derivative(high)[0] < 0:
        if high > math.log(_FARTHEST):
            return math.exp(high), offset
        low, high = high, high + 4.0
    slope = math.exp(rising_root(derivative, low, high, high - 1.5))
    return slope, intercept(slope)


def _condense(
    z: np.ndarray, ones: np.ndarray, zeros: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Pool close neighbours at their mean, class by class; the error is of second order."""
    by_count = np.arange(0, len(z), len(z) // _ROUGH_POINTS)
    edges = np.sinh(np.linspace(np.arcsinh(z[0]), np.arcsinh(z[-1]), _ROUGH_POINTS))
    by_width = np.searchsorted(z, edges)
    starts = np.union1d(by_count, by_width[by_width < len(z)])
    mass = np.concatenate([np.add.reduceat(side, starts) for side in (ones, zeros)])
    moment = np.concatenate([np.add.reduceat(side * z, starts) for side in (ones, zeros)])
    kept = mass > 0
    positive = (np.arange(len(mass)) < len(starts))[kept]
    return moment[kept] / mass[kept], mass[kept] * positive, mass[kept] * ~positive


def calibrate(
    y: ArrayLike,
    score: ArrayLike,
    method: str = "isotonic",
    sample_weight: ArrayLike | None = None,
) -> Calibration:
    """Fit a non-decreasing map from a score to the probability of the positive class.

    Parameters
    ----------
    y : array-like of shape (n_samples,)
        Two distinct labels, of which the greater is the positive class.
    score : array-like of shape (n_samples,)
        Finite numbers of any size, where greater means more likely to be positive.
    method : {"isotonic", "sigmoid"}, default="isotonic"
        Isotonic regression assumes no shape but makes ties; a sigmoid needs fewer rows. For scores
        in [0, 1], the sigmoid takes their log-odds if that fits these rows better.
    sample_weight : array-like of shape (n_samples,), optional
        The weight of each row.

    Returns
    -------
    callable
        A map from scores, also beyond the fitted range, to probabilities. It can be pickled.

    Examples
    --------
    >>> from elam_cvx.decisions import calibrate
    >>> curve = calibrate([0, 1, 0, 1], [1, 2, 3, 4])
    >>> curve([0, 2.5, 9]).tolist()
    [0.0, 0.5, 1.0]
    """
    as_choice(method, "method", ("isotonic", "sigmoid"))
    tally = Tally.checked(y, score, sample_weight)
    if method == "isotonic":
        return Isotonic.of(Runs.of(tally))
    plain = Sigmoid.fit(tally)
    if tally.values[0] < 0 or tally.values[-1] > 1:
        return plain
    return min(plain, Sigmoid.of_probabilities(tally), key=lambda each: each.log_loss(tally))
