"""Many warm solves of one blend: on other weights of the rows, or with fewer models."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from elam_cvx import errors
from elam_cvx.blend.kinds import kind_of
from elam_cvx.blend.options import BlendOptions
from elam_cvx.blend.scale_choice import fit_transforms, scaled
from elam_cvx.problem.core import Problem
from elam_cvx.problem.inputs import NamedPairs
from elam_cvx.solution import Solution
from elam_cvx.validation.rows import Rows

_TOL = 1e-7  # far finer than the refits' noise
_CANDIDATES = 8  # the smallest shares, of which the cheapest to lose goes next


class Refits:
    """Repeated solves on one set of rows at a fixed scale.

    Every solve starts from the weights ``start``.
    """

    def __init__(self, rows: Rows, options: BlendOptions, scale: str, start: np.ndarray) -> None:
        self.options, self.start = options, start
        self.transforms = fit_transforms(rows.flat(), scale)
        self.rows = scaled(rows, self.transforms)
        self.best = self.solve(self.pairs(self.rows), np.ones(len(start), bool))
        self.start = self.best.weights

    def pairs(self, rows: Rows) -> NamedPairs:
        return kind_of(rows).pairs(rows, self.options)

    def solve(self, data: NamedPairs, allowed: np.ndarray) -> Solution:
        options = kind_of(self.rows).problem_options(self.options)
        if not allowed.all():
            box = options.box(data.names)
            if box.origin[~allowed].any():
                raise errors.InfeasibleError("bounds keeps this model's weight from 0.")
            options = replace(options, bounds=tuple(np.where(allowed, [box.lower, box.upper], 0.0)))
        budget: dict[str, Any] = {"max_iter": options.max_iter, "time_limit": options.time_limit}
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", errors.ConvergenceWarning)  # the status says it
            problem = Problem(data, options)
            return problem.solve(
                tol=max(_TOL, options.tol), initial_weights=self.start * allowed, **budget
            )

    def _without(self, data: NamedPairs, allowed: np.ndarray, j: int) -> Solution | None:
        try:
            return self.solve(data, allowed & (np.arange(len(allowed)) != j))
        except (errors.InfeasibleError, errors.SolverError):
            return None

    def dropping(self) -> Iterator[Solution | None]:
        """Yield the optimum without each model in turn, or None if that model is indispensable."""
        data, everyone = self.pairs(self.rows), np.ones(len(self.start), bool)
        for j, weight in enumerate(self.best.weights):
            yield self._without(data, everyone, j) if weight else self.best

    def shrinking(self) -> dict[int, np.ndarray]:
        """Return the weights by the number of models, as the cheapest to lose goes each time."""
        data, weights, path = self.pairs(self.rows), self.best.weights, {}
        while len(used := np.flatnonzero(weights)):
            path[len(used)] = weights
            smallest = used[np.argsort(np.abs(weights[used]), kind="stable")]
            tried = smallest[: _CANDIDATES if len(used) <= 4 * _CANDIDATES else 1].tolist()
            found = [s for j in tried if (s := self._without(data, weights != 0, j))]
            weights = min(found, key=lambda s: s.objective).weights if found else 0 * weights
        return path
