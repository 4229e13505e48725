"""One judge for all solvers: the certificate of the problem over all pairs."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from elam_cvx.blend.kinds import kind_of
from elam_cvx.blend.options import BlendOptions
from elam_cvx.errors import BlendWarning
from elam_cvx.labels import Order
from elam_cvx.losses import resolve_loss
from elam_cvx.problem.core import Problem
from elam_cvx.problem.options import ProblemOptions
from elam_cvx.ranking import blend_rows
from elam_cvx.solution import Status
from elam_cvx.studies.fingerprint import fingerprint
from elam_cvx.studies.solver_study.instances import GENERATED, Instance, rows_of
from elam_cvx.validation.classes import has_class_axis
from elam_cvx.validation.rows import Rows, count_rows

_DIVERGED = 1e100


def _labels(y: Any, pos_label: Any) -> Rows:
    check = Rows.of_ranked if isinstance(y, Order) else Rows.of_several
    return check(None, y, pos_label=pos_label)


def held_out_rows(instance: Instance, gaps: bool = False) -> Rows | None:
    """Return the instance's test rows, with their columns in the order of its own."""
    scores, y = instance.test_scores, instance.y_test
    if scores is None and y is None:
        return None
    if scores is None or y is None:
        raise ValueError("test_scores and y_test go together. Give both.")
    own, about = rows_of(instance, gaps), {"pos_label": instance.pos_label}
    labels = _labels(y, instance.pos_label)
    if (labels.order is None, labels.exclusive) != (own.order is None, own.exclusive):
        raise ValueError("y_test must be the same kind of label as y.")
    if labels.order is not None and instance.strata is not None:
        raise ValueError("Test rows have no strata, which these labels need. Leave them out.")
    if labels.classes.tolist() != own.classes.tolist():
        raise ValueError(f"y_test has the classes {labels.classes}, and y {own.classes}.")
    if own.X.ndim == 3 and not has_class_axis(scores):
        raise ValueError("test_scores must have a column for each class, as scores does.")
    rows = Rows.of_any_scores(scores, y, None, gaps, **about).finite()
    if rows.named and set(own.names) <= set(rows.names):
        columns = [rows.names.index(name) for name in own.names]
        return rows.with_scores(rows.X[..., columns], own.names)
    if len(rows.names) != len(own.names) or (rows.named and own.named):
        raise ValueError(f"test_scores must have the {len(own.names)} columns of scores.")
    return rows


class Judge:
    """A judge holds an instance's certified optimum, and turns runs' records into rows."""

    def __init__(self, instance: Instance, tol: float) -> None:
        self.instance, self.tol = instance, tol
        try:
            self.problem = instance.problem()
            self._target = _labels(instance.y, instance.pos_label).target
            self._test = held_out_rows(instance)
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
            cause = "C" if instance.max_models is None else "max_models"
            warnings.warn(
                f"The optimum of {instance.name!r} is certified only to {self.reference.gap:.1e}, "
                f"so solvers may not be shown to reach tol={tol:g}. Raise tol, or lower {cause}.",
                BlendWarning,
                stacklevel=3,
            )

    def describe(self) -> dict[str, Any]:
        """Return the columns that all of the instance's rows share."""
        recipe, loss = self.instance.recipe, resolve_loss(self.instance.loss)
        multi_class = self._target.scheme(self.instance.multi_class)
        options = [ProblemOptions.of(self.instance, loss=loss), multi_class]
        return {
            "instance": self.instance.name,
            "n_rows": count_rows(self.instance.scores),
            "n_models": self.problem.n_models,
            "total_pairs": self.problem.n_pairs,
            "positive_rate": recipe.get("positive_rate", self._target.positive_rate or np.nan),
            "collinearity": recipe.get("collinearity", np.nan),
            "instance_seed": recipe.get("random_state"),
            "loss": loss.name,
            "C": self.problem.C,
            "tol": self.tol,
            "optimum": self.reference.objective,
            "lower_bound": self.reference.lower_bound,
            "family": self.instance.family or (GENERATED if recipe else None),
            "problem_digest": fingerprint(options)[:8],
            "max_models": self.problem.options.limit(self.problem.n_models),
            "multi_class": multi_class,
        }

    def rows(
        self, record: Mapping[str, Any], *, iterates: bool, rescale: bool = False
    ) -> Iterator[dict[str, Any]]:
        """Yield a run's iterates if they are wanted, and then its result."""
        run = self.describe() | {k: v for k, v in record.items() if k not in ("trace", "weights")}
        sample = None
        if record.get("n_pairs"):  # the same seed draws the same pairs
            with suppress(ValueError):  # as the run was refused
                sample = self.problem.subsample(record["n_pairs"], random_state=record["seed"])
        for row in record.get("trace", ()) if iterates else ():
            yield run | row | self._verdict(row["weights"], rescale, sample) | {"final": False}
        if "weights" in record:
            yield run | self._verdict(record["weights"], rescale, sample) | {"final": True}
        else:
            yield run | {"final": True, "solved": False}

    def _verdict(self, weights: Any, rescale: bool, sample: Problem | None) -> dict[str, Any]:
        w = np.asarray(weights, dtype=float)
        if w.shape != (self.problem.n_models,) or not np.abs(w).max() < _DIVERGED:
            return {"gap": np.inf, "feasible": False, "solved": False}
        certificate = self.problem.certify(w, rescale=rescale)
        verdict = {
            "objective": certificate.objective,
            "gap": certificate.gap,
            "feasible": certificate.feasible,
            "solved": certificate.gap <= self.tol,
        }
        if sample is not None:
            verdict["sample_gap"] = sample.certify(w).gap
        if (test := self._test) is not None:
            score = blend_rows(test.flat_scores(), w)
            verdict["test_auc"] = kind_of(test).auc(test, score, BlendOptions.of(self.instance))
        return verdict
