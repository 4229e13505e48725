"""How much training AUC a surrogate gives up, on problems small enough to find out."""

from __future__ import annotations

from typing import Any

from elam_cvx.blend.kinds import kind_of
from elam_cvx.blend.options import BlendOptions
from elam_cvx.blend.scale_choice import fit_transforms, scaled
from elam_cvx.errors import TooLargeError
from elam_cvx.problem.core import Problem
from elam_cvx.studies.loss_study.judging import as_judged
from elam_cvx.validation.rows import Rows


def add_true_optimum(
    fits: list[dict[str, Any]],
    train: Rows,
    max_pairs: int,
    time_limit: float,
    options: BlendOptions,
) -> None:
    """Give each fit the best training AUC found on its scale, and a bound on the best there is."""
    if options.constraints or len(train) > max_pairs + 1:  # pairs are seldom fewer than rows
        return
    kept = {name: getattr(options, name) for name in ("bounds", "max_models", "multi_class")}
    stated = BlendOptions(**kept)
    for scale in {fit["fitted_scale"] for fit in fits if "fitted_scale" in fit}:
        rows = as_judged(scaled(train, fit_transforms(train.flat(), scale)))
        pairs = kind_of(rows).pairs(rows, stated)
        if pairs.pairs.n_pairs > max_pairs:
            return
        problem = Problem(pairs, stated)
        try:
            optimum = problem.maximize_auc(time_limit=time_limit)
        except TooLargeError:
            continue
        alike = [fit for fit in fits if fit.get("fitted_scale") == scale]
        # A search that ran out of time may not have reached what another loss did.
        best = max(optimum.auc, *(fit["train_auc"] for fit in alike))
        for fit in alike:
            fit |= {"best_train_auc": best, "train_auc_bound": max(optimum.upper_bound, best)}
