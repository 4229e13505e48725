"""Judge a result by listing the pairs. Nothing here comes from the package.

A bound is false if some feasible weights beat it. So the referee hunts for such weights with SciPy,
from the result itself among other starts, and checks each find in extended precision. Where kinks
would hold SciPy up, Clarabel hunts too.
"""

import itertools
from contextlib import suppress

import cvxpy as cp
import numpy as np
from scipy.optimize import minimize

from tests.support.oracle import ATOMS, conic_value, listed_risk

SLACK = 2e-9  # what the referee's own finds may gain by violations of 1e-12


def _falling(d):
    return (1 - np.tanh(d / 2)) / 2


FORMULAS = {
    "logistic": (lambda d: np.logaddexp(0, -d), lambda d: -_falling(d)),
    "exponential": (lambda d: np.exp(-d), lambda d: -np.exp(-d)),
    "squared": (lambda d: (1 - d) ** 2, lambda d: 2 * (d - 1)),
    "hinge": (lambda d: np.maximum(0, 1 - d), lambda d: -1.0 * (d < 1)),
    "squared_hinge": (lambda d: np.maximum(0, 1 - d) ** 2, lambda d: -2 * np.maximum(0, 1 - d)),
    "cubed_hinge": (lambda d: np.maximum(0, 1 - d) ** 3, lambda d: -3 * np.maximum(0, 1 - d) ** 2),
    "huber": (
        lambda d: np.where(abs(1 - d) < 1, (1 - d) ** 2, 2 * abs(1 - d) - 1),
        lambda d: -2 * np.clip(1 - d, -1, 1),
    ),
    "smoothed_hinge": (
        lambda d: np.where(d < 0, 0.5 - d, np.maximum(0, 1 - d) ** 2 / 2),
        lambda d: -np.clip(1 - d, 0, 1),
    ),
    "three_pieces": (
        lambda d: np.where(d < 0, 1 - 3 * d, np.maximum(0, 1 - d) ** 2),
        lambda d: np.where(d < 0, -3, -2 * np.maximum(0, 1 - d)),
    ),
    "sigmoid": (_falling, lambda d: -_falling(d) * _falling(-d)),
}


class Referee:
    def __init__(self, case):
        self.case, n = case, len(case.y)
        weight = np.ones(n) if case.sample_weight is None else case.sample_weight
        strata = np.zeros(n) if case.strata is None else case.strata
        outranks = 1.0 * (case.y[:, None] > case.y) if case.order is None else case.outranks
        paired = (outranks > 0) & (strata[:, None] == strata)
        i, j = np.nonzero(paired & (np.outer(weight, weight) > 0))
        scores = case.scores.astype(np.longdouble)
        self.differences, self._masses = scores[i] - scores[j], weight[i] * weight[j]
        self._masses *= outranks[i, j]
        self._negative, self._weight = j, weight
        self._strata = [strata[j] == stratum for stratum in np.unique(strata[j])]
        self.value, self.slope = FORMULAS[case.loss]
        terms = [*case.constraints.values(), *case.penalties.values()]
        self._below = [term.below for term in terms]
        self._equal = [term.equal for term in case.constraints.values()]
        # Each row in units of what moving every weight by its anchor does to it.
        self._below_size, self._equal_size = (self._sizes(f) for f in (self._below, self._equal))

    @staticmethod
    def _rows(functions, w):
        return np.concatenate([[], *(np.ravel(function(w)) for function in functions)])

    def _sizes(self, functions):
        a = self.case.anchor
        here = self._rows(functions, a)
        moved = [self._rows(functions, a + 1e-3 * step) for step in np.diag(a)]
        return 1e3 * np.abs(moved - here).sum(axis=0) + 1e-300

    def penalty(self, w):
        return sum(term.value(w) for term in self.case.penalties.values())

    def shares(self, losses):
        """Each pair's weight in the risk, given its loss."""
        masses, max_fpr = self._masses.copy(), self.case.max_fpr
        for inside in self._strata if max_fpr else ():
            costs = np.bincount(self._negative, (masses * losses).astype(float) * inside)
            rows = np.unique(self._negative[inside])
            rows = rows[np.argsort(-costs[rows] / self._weight[rows])]
            weight, kept = self._weight[rows], np.ones(len(self._weight))
            kept[rows] = np.clip((max_fpr * weight.sum() - weight.cumsum()) / weight + 1, 0, 1)
            masses *= kept[self._negative]
        each = [masses * inside / masses[inside].sum() for inside in self._strata]
        if self.case.aggregate == "worst":
            return max(each, key=lambda shares: shares @ losses)
        return np.mean(each, axis=0) if self.case.aggregate == "macro" else masses / masses.sum()

    def objective(self, w):
        losses = self.value(self.differences @ w)
        value = self.shares(losses) @ losses + self.penalty(w)
        return float(value) if np.isfinite(value) else np.inf

    def violation(self, w, hair=0.0):
        """``hair`` moves ``w`` toward the anchor first: at a cone's edge the slope is infinite."""
        case = self.case
        outside = (w != np.clip(w, *case.box)).any()
        if outside or np.count_nonzero(w) > (case.max_models or len(w)):
            return np.inf
        w = w + hair * (case.anchor - w)
        below = self._rows(self._below, w) / self._below_size
        equal = np.abs(self._rows(self._equal, w)) / self._equal_size
        return max(0.0, *below, *equal, 0.0) / max(1.0, np.abs(w / case.anchor).max())

    def rivals(self, start):
        """Feasible weights, as good as can be found."""
        m = len(start)
        supports = itertools.combinations(range(m), self.case.max_models or m)
        found = [self.case.anchor, np.zeros(m), start]
        for support in map(list, supports):
            found += [self._descend(first, support) for first in (self.case.anchor, start)]
        if self.case.has_kinks and self.case.loss != "sigmoid" and not self.case.max_models:
            with suppress(cp.SolverError):
                found += self._conic()
        # A tiny move toward the anchor mends a find that is within rounding of feasible.
        found += [w + hair * (self.case.anchor - w) for w in found[2:] for hair in (1e-10, 1e-8)]
        return [w for w in found if self.violation(w) <= 1e-12 and self.objective(w) < np.inf]

    def _conic(self):
        case = self.case
        w = cp.multiply(case.anchor, cp.Variable(len(case.anchor)))
        options = case.risk_options() | {"loss": case.loss}
        if case.order is None:
            risk = listed_risk(case.scores, case.y, w, **options)
        else:
            losses = ATOMS[case.loss](self.differences.astype(float) @ w)
            each = [self._masses * own / self._masses[own].sum() @ losses for own in self._strata]
            pooled = self.shares(0 * self._masses) @ losses
            risk = cp.max(cp.hstack(each)) if case.aggregate == "worst" else pooled
        conic_value(case.in_cvxpy(risk, w))
        return [] if w.value is None else [np.clip(w.value, *case.box)]

    def _descend(self, start, support):
        a, differences = self.case.anchor, self.differences.astype(float)
        lower, upper = (end[support] for end in self.case.box)

        def spread(v):
            w = np.zeros(len(a))
            w[support] = np.clip(v * a[support], lower, upper)
            return w

        def objective(v):
            w = spread(v)
            d = differences @ w
            shares = self.shares(self.value(d))
            gradient = ((shares * self.slope(d)) @ differences * a)[support]
            if self.case.penalties:
                steps = 1e-7 * np.eye(len(v))
                ends = [(np.maximum(v - step, lower / a[support]), v + step) for step in steps]
                gradient += [
                    (self.penalty(spread(high)) - self.penalty(spread(low))) / (high - low).sum()
                    for low, high in ends
                ]
            value = shares @ self.value(d) + self.penalty(w)
            outside = not np.isfinite(value + gradient.sum())
            return (1e30, 0 * v) if outside else (value, gradient)

        limits = [
            {"type": kind, "fun": lambda v, f, size: -self._rows(f, spread(v)) / size, "args": args}
            for kind, *args in (
                ("ineq", self._below, self._below_size),
                ("eq", self._equal, self._equal_size),
            )
            if len(args[1])
        ]
        found = minimize(
            objective,
            (start / a)[support],
            jac=True,
            method="SLSQP",
            bounds=np.clip([lower, upper] / a[support], -1e6, 1e6).T,
            constraints=limits,
            options={"ftol": 1e-15, "maxiter": 80},
        )
        return spread(np.nan_to_num(found.x))

    def faults(self, certificate, rivals):
        """What is untrue in a certificate of weights that are said to be feasible."""
        w, true = certificate.weights, self.objective(certificate.weights)
        best = min(map(self.objective, rivals), default=np.inf)
        # Once weights have run far out, twin columns cancel, and so do a quadratic form's terms.
        sizes = np.abs(w / self.case.anchor)
        far = 1e-15 * sizes.sum() + 1e-17 * (sizes @ sizes) * (
            "share_distance" in self.case.penalties
        )
        rounding = 1e-9 * max(1, true) + min(far, certificate.gap)
        checks = {
            "the weights are infeasible": min(self.violation(w), self.violation(w, 1e-7)) <= 1e-6,
            "the objective is not theirs": abs(certificate.objective - true) <= rounding,
            "feasible weights beat the bound": certificate.lower_bound
            <= best + SLACK * max(1, best),
            "the gap is too small": true - best <= certificate.gap + SLACK * max(1, best),
        }
        return [fault for fault, holds in checks.items() if not holds]
