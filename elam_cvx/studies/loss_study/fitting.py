"""Fit and judge every loss and setting on one split."""

from __future__ import annotations

import time
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
from sklearn.model_selection import ParameterGrid

from elam_cvx.blend.facts import Fit
from elam_cvx.blend.fit import fit_rows
from elam_cvx.blend.options import BlendOptions
from elam_cvx.blend.parameters import with_parameter
from elam_cvx.losses import Loss
from elam_cvx.plain import to_plain
from elam_cvx.stacking.folds import make_folds
from elam_cvx.studies.loss_study.datasets import SplitDataset, rebalance
from elam_cvx.studies.loss_study.judging import HeldOutRows
from elam_cvx.studies.loss_study.true_optimum import add_true_optimum
from elam_cvx.validation.rows import Rows

Grid = Mapping[str, list[Any]]

_AT_BOUND = 1 - 1e-6


@dataclass(frozen=True, eq=False)
class Plan:
    """A plan has the settings that are crossed within a split, and the ``options`` that are not."""

    losses: Mapping[str, Loss]
    C: list[float]
    scale: list[str]
    n_pairs: list[int | None]
    grids: Mapping[str, Grid]
    inner_cv: int
    options: BlendOptions
    optimum_pairs: int
    optimum_time_limit: float
    scored_fpr: float


def run_split(
    datasets: Mapping[str, SplitDataset], plan: Plan, unit: Mapping[str, Any]
) -> list[dict[str, Any]]:
    """Return the table's rows for one data set, split, class balance and number of folds."""
    data, seed = datasets[unit["dataset"]], unit["seed"]
    train_rows, test_rows = data.splits[unit["split"]]
    shared = {**unit, "test_to_train": len(test_rows) / len(train_rows)}
    shared["scored_fpr"] = plan.scored_fpr
    shared["multi_class"] = data.rows.target.scheme(plan.options.multi_class)
    if unit["positive_rate"] is not None:
        train_rows = rebalance(train_rows, data.rows.is_positive, unit["positive_rate"], seed)
    # A fit's warnings come back as its status and its flags.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        train, test = data.scores(train_rows, test_rows, unit["folds"], seed)
        shared |= {
            "n_train": len(train),
            "n_train_positives": train.target.count_positives(np.arange(len(train))),
            "n_test": len(test),
        }
        rows = []
        for C, scale, n_pairs in product(plan.C, plan.scale, plan.n_pairs):
            setting: dict[str, Any] = {"C": C, "scale": scale, "n_pairs": n_pairs}
            options = replace(plan.options, random_state=seed, **setting)
            rows += [shared | setting | row for row in _compare(plan, train, test, options)]
        add_true_optimum(rows, train, plan.optimum_pairs, plan.optimum_time_limit, plan.options)
    return rows


def with_choice(options: BlendOptions, choice: Mapping[str, Any]) -> BlendOptions:
    """Return the options with a candidate's values, which are named as for ``set_params``."""
    for key, value in choice.items():
        option, _, name = key.partition("__")
        new = with_parameter(option, getattr(options, option), name, value) if name else value
        options = replace(options, **{option: new})
    options.check()
    return options


def _compare(plan: Plan, train: Rows, test: Rows, options: BlendOptions) -> list[dict[str, Any]]:
    rows, reference, held_out = [], None, HeldOutRows(test, options.multi_class)
    for position, (label, loss) in enumerate(plan.losses.items()):
        try:
            row, fit = _fit_tuned(
                replace(options, loss=loss), train, plan.grids[label], plan.inner_cv
            )
            score = fit.blend.blended_score(test.X)
        except Exception as error:  # a user's loss may raise anything; the others still count
            reason = f"{type(error).__name__}: {error}"
            rows.append({"loss": label, "status": "failed", "reason": reason})
            continue
        if position == 0:
            reference = score
        row |= held_out.intervals(score, reference)
        if test.order is None:
            row["partial_auc"] = held_out.auc(score, plan.scored_fpr)
        rows.append({"loss": label, **row})
    return rows


def _fit_tuned(
    options: BlendOptions, train: Rows, grid: Grid, inner_cv: int
) -> tuple[dict[str, Any], Fit]:
    start = time.perf_counter()
    tuned = _tune(options, train, grid, inner_cv) if grid else {}
    middle, options = time.perf_counter(), with_choice(options, tuned)
    fit = fit_rows(train, options)
    end, solution, weights = time.perf_counter(), fit.solution, fit.blend.weights
    box = options.box(train.names)
    bound = np.abs(np.where(weights < 0, box.lower, box.upper))
    return {
        "status": solution.status.value,
        "reason": None if solution.status == "optimal" else solution.message,
        "train_auc": fit.training_auc,
        "objective": fit.certificate.objective,
        "gap": fit.certificate.gap,
        "fitted_C": options.C,
        "fitted_scale": fit.blend.scale,
        "tuned": to_plain(tuned, repr),
        "C_binds": bool(((weights != 0) & (np.abs(weights) >= _AT_BOUND * bound)).any()),
        "n_used": int(np.count_nonzero(weights)),
        "weights": dict(zip(train.names, weights, strict=True)),
        "seconds": end - middle,
        "solver_seconds": solution.seconds,
        "tuning_seconds": middle - start if grid else 0.0,
    }, fit


def _tune(options: BlendOptions, train: Rows, grid: Grid, inner_cv: int) -> dict[str, Any]:
    """Return the first candidate with the best cross-validated AUC, or partial AUC."""
    folds = make_folds(inner_cv, train, options.random_state)
    parts = [(train.take(a), train.take(b)) for a, b in folds if train.has_both_classes(b)]
    judges = [HeldOutRows(tested, options.multi_class) for _, tested in parts]
    if not parts:
        raise ValueError(f"No inner fold has {train.target.every_class}, so nothing can be tuned.")

    def merit(choice: Mapping[str, Any]) -> float:
        chosen = with_choice(options, choice)
        scores = [fit_rows(a, chosen).blend.blended_score(b.X) for a, b in parts]
        judged = zip(judges, scores, strict=True)
        return round(sum(judge.auc(score, options.max_fpr) for judge, score in judged), 12)

    return max(ParameterGrid(dict(grid)), key=merit)
