"""Fit and judge every loss and setting on one split."""

from __future__ import annotations

import time
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid

from elam_cvx.metrics import auc, auc_interval, compare_auc
from elam_cvx.metrics.inputs import split_classes
from elam_cvx.stacking import ELAMBlender
from elam_cvx.stacking.folds import make_folds
from elam_cvx.studies.loss_study.base_scores import base_scores
from elam_cvx.studies.loss_study.datasets import Dataset, Rows, judgeable, rebalance
from elam_cvx.studies.loss_study.true_optimum import add_true_optimum

_AT_BOUND = 1 - 1e-6


@dataclass(frozen=True, eq=False)
class Plan:
    """The settings that are crossed within a split."""

    losses: Mapping[str, Any]
    C: list[float]
    scale: list[str]
    n_pairs: list[int | None]
    grids: Mapping[str, Mapping[str, list[Any]]]
    inner_cv: int
    options: Mapping[str, Any]
    optimum_pairs: int
    optimum_time_limit: float


def run_split(
    datasets: Mapping[str, Dataset], plan: Plan, unit: Mapping[str, Any]
) -> list[dict[str, Any]]:
    """The table's rows for one data set, split, class balance and number of folds."""
    data, seed = datasets[unit["dataset"]], unit["seed"]
    train_rows, test_rows = data.cv[unit["split"]]
    shared = {**unit, "test_to_train": len(test_rows) / len(train_rows)}
    if unit["positive_rate"] is not None:
        train_rows = rebalance(train_rows, split_classes(data.y)[1], unit["positive_rate"], seed)
    # A fit's warnings come back as its status and its flags.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        train, test = base_scores(data, train_rows, test_rows, unit["folds"], seed)
        shared |= {
            "n_train": len(train.positive),
            "n_train_positives": int(train.positive.sum()),
            "n_test": len(test.positive),
        }
        rows = [
            shared | {"C": C, "scale": scale, "n_pairs": n_pairs} | row
            for C, scale, n_pairs in product(plan.C, plan.scale, plan.n_pairs)
            for row in _compare(plan, train, test, C=C, scale=scale, n_pairs=n_pairs, seed=seed)
        ]
        add_true_optimum(rows, train, plan.optimum_pairs, plan.optimum_time_limit)
    return rows


def _compare(
    plan: Plan, train: Rows, test: Rows, *, seed: int, **setting: Any
) -> list[dict[str, Any]]:
    rows, reference = [], None
    for position, (label, loss) in enumerate(plan.losses.items()):
        blender = ELAMBlender(loss=loss, random_state=seed, **setting, **plan.options)
        try:
            row, blender = _fit_tuned(blender, train, plan.grids.get(label), plan.inner_cv, seed)
            score = blender.decision_function(test.scores)
        except Exception as error:  # a user's loss may raise anything; the others still count
            reason = f"{type(error).__name__}: {error}"
            rows.append({"loss": label, "status": "failed", "reason": reason})
            continue
        if position == 0:
            reference = score
        held_out = auc_interval(test.positive, score, test.weight, groups=test.groups)
        row |= {"auc": held_out.auc, "auc_low": held_out.low, "auc_high": held_out.high}
        if reference is not None:
            paired = compare_auc(test.positive, score, reference, test.weight, groups=test.groups)
            row |= dict(
                zip(("difference", "difference_low", "difference_high"), paired, strict=False)
            )
        rows.append({"loss": label, **row})
    return rows


def _fit_tuned(
    blender: Any, train: Rows, grid: Mapping[str, list[Any]] | None, inner_cv: int, seed: int
) -> tuple[dict[str, Any], Any]:
    start = time.perf_counter()
    tuned = _tune(blender, train, grid, inner_cv, seed) if grid else {}
    middle = time.perf_counter()
    fitted = _fit(blender, tuned, train)
    end = time.perf_counter()
    solution = fitted.solution_
    return {
        "status": solution.status.value,
        "reason": None if solution.status == "optimal" else solution.message,
        "train_auc": _auc(fitted, train),
        "objective": fitted.certificate_.objective,
        "gap": fitted.certificate_.gap,
        "fitted_C": fitted.C,
        "fitted_scale": fitted.scale_,
        "tuned": {key: _printable(value) for key, value in tuned.items()},
        "C_binds": bool((fitted.weights_ >= _AT_BOUND * fitted.C).any()),
        "n_used": int(np.count_nonzero(fitted.weights_)),
        "weights": pd.Series(fitted.weights_, train.scores.columns).to_dict(),
        "seconds": end - middle,
        "solver_seconds": solution.seconds,
        "tuning_seconds": middle - start if grid else 0.0,
    }, fitted


def _tune(
    blender: Any, train: Rows, grid: Mapping[str, list[Any]], inner_cv: int, seed: int
) -> dict[str, Any]:
    """The candidate with the best cross-validated AUC on the training rows; the first if tied."""
    folds = make_folds(
        inner_cv, train.scores, train.positive, train.groups, seed, sample_weight=train.weight
    )
    parts = [
        (train.take(a), train.take(b)) for a, b in judgeable(folds, train.positive, train.weight)
    ]
    if not parts:
        raise ValueError("No inner fold has both classes, so nothing can be tuned.")
    return max(
        ParameterGrid(dict(grid)),
        key=lambda choice: round(sum(_auc(_fit(blender, choice, a), b) for a, b in parts), 12),
    )


def _fit(blender: Any, choice: Mapping[str, Any], rows: Rows) -> Any:
    fresh = clone(blender).set_params(**choice)
    labels = rows.positive.astype(int)
    return fresh.fit(rows.scores, labels, sample_weight=rows.weight, strata=rows.strata)


def _auc(blender: Any, rows: Rows) -> float:
    return auc(rows.positive, blender.decision_function(rows.scores), rows.weight)


def _printable(value: Any) -> Any:
    return value if isinstance(value, str | int | float | np.generic | None) else repr(value)
