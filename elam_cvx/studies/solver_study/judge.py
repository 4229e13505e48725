"""One judge for all solvers: the certificate of the problem over all pairs."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from elam_cvx.errors import BlendWarning
from elam_cvx.losses import resolve_loss
from elam_cvx.solution import Status
from elam_cvx.studies.solver_study.instances import Instance


class Judge:
    """Holds an instance's certified optimum, and turns runs' records into rows."""

    def __init__(self, instance: Instance, tol: float) -> None:
        self.instance, self.tol = instance, tol
        try:
            self.problem = instance.problem()
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                reference = self.problem.solve(tol=tol / 100)
        except ValueError as error:
            raise ValueError(f"Instance {instance.name!r}: {error}") from error
        if reference.status == Status.LOCAL:
            raise ValueError(
                f"Instance {instance.name!r} has a loss that is not convex, so no optimum can be "
                "certified to judge solvers by. Use a convex loss."
            )
        self.reference = self.problem.certify(reference.weights)
        if self.reference.gap > tol:
            warnings.warn(
                f"The optimum of {instance.name!r} is certified only to {self.reference.gap:.1e}, "
                f"so solvers may not be shown to reach tol={tol:g}. Raise tol, or lower C.",
                BlendWarning,
                stacklevel=3,
            )

    def describe(self) -> dict[str, Any]:
        """The columns that all of the instance's rows share."""
        y, recipe = np.asarray(self.instance.y), self.instance.recipe
        return {
            "instance": self.instance.name,
            "n_rows": len(y),
            "n_models": self.problem.n_models,
            "total_pairs": self.problem.n_pairs,
            "positive_rate": recipe.get("positive_rate", np.mean(y == self.problem.classes[1])),
            "collinearity": recipe.get("collinearity", np.nan),
            "instance_seed": recipe.get("random_state"),
            "loss": resolve_loss(self.instance.loss).name,
            "C": self.problem.C,
            "tol": self.tol,
            "optimum": self.reference.objective,
            "lower_bound": self.reference.lower_bound,
        }

    def rows(
        self, record: Mapping[str, Any], *, iterates: bool, rescale: bool = False
    ) -> Iterator[dict[str, Any]]:
        """A run's iterates if they are wanted, then its result."""
        run = self.describe() | {k: v for k, v in record.items() if k not in ("trace", "weights")}
        if "weights" not in record:
            yield run | {"final": True, "solved": False}
            return
        for seconds, weights in record["trace"] if iterates else ():
            yield run | self._verdict(weights, rescale) | {"final": False, "seconds": seconds}
        yield run | self._verdict(record["weights"], rescale) | {"final": True}

    def _verdict(self, weights: Any, rescale: bool) -> dict[str, Any]:
        w = np.asarray(weights, dtype=float)
        if not np.isfinite(w).all():
            return {"gap": np.inf, "feasible": False, "solved": False}
        certificate = self.problem.certify(w, rescale=rescale)
        return {
            "objective": certificate.objective,
            "gap": certificate.gap,
            "feasible": certificate.feasible,
            "solved": certificate.gap <= self.tol,
        }
