"""Random grades, survival times and preferences, each with its pairs listed from the definition."""

import numpy as np

from elam_cvx.labels import Graded, Preferences, Survival
from tests.support.oracle import FORMULAS

KINDS = ["grades", "numbers", "survival", "preferences"]


def draw_order(kind, merit, rng):
    """Labels that tend to favour a high ``merit``, and the matrix of their pairs' weights."""
    n, noisy = len(merit), merit + rng.normal(size=len(merit))
    if kind == "preferences":
        a, b = rng.integers(n, size=(2, 4 * n))
        a, b = a[a != b], b[a != b]
        winners, losers = np.where(noisy[a] + rng.normal(size=len(a)) > noisy[b], [a, b], [b, a])
        weight, outranks = rng.integers(4, size=len(a)) / 2, np.zeros((n, n))
        np.add.at(outranks, (winners, losers), weight)
        return Preferences(winners, losers, weight), outranks
    if kind == "survival":
        time, event = np.round(8 * np.exp(-noisy / 2)), rng.random(n) < 0.7
        later = (time > time[:, None]) | ((time == time[:, None]) & ~event)
        return Survival(time, event), 1.0 * (event[:, None] & later)
    values = np.round(noisy) if kind == "grades" else noisy
    return Graded(values), 1.0 * (values[:, None] > values)


class Listed:
    """The mean loss over the listed pairs, as a function of the rows' scores."""

    def __init__(self, outranks, sample_weight=None, strata=None, aggregate="pooled"):
        weight = np.ones(len(outranks)) if sample_weight is None else sample_weight
        strata = np.zeros(len(outranks), int) if strata is None else strata
        masses = outranks * np.outer(weight, weight) * (strata[:, None] == strata)
        self.i, self.j = np.nonzero(masses)
        masses, self.strata = masses[self.i, self.j], strata[self.i]
        if aggregate == "macro":
            masses = masses / np.bincount(self.strata, masses)[self.strata]
        self.shares, self.n = masses / masses.sum(), len(outranks)

    def terms(self, loss, order, s):
        return self.shares * FORMULAS[loss][order](s[self.i] - s[self.j])

    def by_row(self, terms, sign=1):
        return np.bincount(self.i, terms, self.n) + sign * np.bincount(self.j, terms, self.n)

    def credits(self, s):
        return (1 + np.sign(s[self.i] - s[self.j])) / 2
