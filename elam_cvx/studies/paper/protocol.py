"""One repeat of an experiment: split the rows, fit the family, weight it each way, and test."""

import warnings
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.base import clone

from elam_cvx.errors import BlendWarning, ConvergenceWarning  # type: ignore[attr-defined]
from elam_cvx.feasible.box import shares_of
from elam_cvx.problem import PairwiseProblem
from elam_cvx.ranking import Tally, blended
from elam_cvx.stacking.families import LogisticFamily
from elam_cvx.studies.baselines import greedy_weights
from elam_cvx.studies.paper.direct_auc import direct_auc_weights
from elam_cvx.studies.paper.experiments import EXPERIMENTS, Examples

N_FOLDS = 10


@dataclass(frozen=True, eq=False)
class Split:
    """A split divides the rows 70:30, and has the fold of each training row."""

    X_train: Any
    y_train: np.ndarray
    fold: np.ndarray
    X_test: Any
    y_test: np.ndarray


@dataclass(frozen=True, eq=False)
class Predictions:
    """These are the members' probabilities, a column each, and their numbers of coefficients."""

    out_of_fold: np.ndarray
    fitted: np.ndarray  # of the training rows, by the fit on all of them
    test: np.ndarray
    n_parameters: np.ndarray


def run_repeat(
    name: str, repeat: int, data: Examples | None, seed: int, C: float
) -> list[dict[str, Any]]:
    """Run one repeat of an experiment, and return a row for each case and method."""
    experiment = EXPERIMENTS[name]
    rows = []
    for case, split in splits(name, repeat, data, seed):
        predictions = predict(experiment.family, split)
        elam, proof = elam_weights(predictions.out_of_fold, split.y_train, C)
        weights = {"ELAM": elam, **baseline_weights(predictions, split)}
        weights |= dict(zip(experiment.singles, np.eye(len(elam)), strict=False))
        risks = blend_risks(predictions.test, split.y_test, list(weights.values()))
        for (method, w), risk in zip(weights.items(), risks, strict=True):
            row = {"method": method, "auc_risk": risk, "full_share": w[-1]}
            rows.append({"repeat": repeat, **case, **row, **(proof if method == "ELAM" else {})})
    return rows


def splits(
    name: str, repeat: int, data: Examples | None, seed: int
) -> Iterator[tuple[dict[str, float], Split]]:
    """Yield each case of a repeat with its split, whatever else is run."""
    experiment = EXPERIMENTS[name]
    entropy = [seed, zlib.crc32(name.encode()), repeat]
    if data is not None:
        yield {}, draw_split(*data, np.random.default_rng(entropy))
    if experiment.draw is not None:
        for number, (n, c) in enumerate(experiment.cases):
            rng = np.random.default_rng([*entropy, number])
            yield {"n": n, "c": c}, draw_split(*experiment.draw(rng, n, c), rng)


def draw_split(X: Any, y: np.ndarray, rng: np.random.Generator) -> Split:
    """Split at random, then deal each class of the training rows to the folds in turn."""
    train, test = np.split(rng.permutation(len(y)), [len(y) * 7 // 10])
    rows, is_positive = getattr(X, "iloc", X), y.astype(bool)
    fold = np.empty(len(train), dtype=int)
    fold[np.argsort(is_positive[train], kind="stable")] = np.arange(len(train)) % N_FOLDS
    return Split(rows[train], is_positive[train], fold, rows[test], is_positive[test])


def predict(family: LogisticFamily, split: Split) -> Predictions:
    family = clone(family)
    folds = [(split.fold != k, split.fold == k) for k in range(N_FOLDS)]
    # What fit and out_of_fold give, without fitting on all the rows twice.
    parts = family._fit_with_folds(split.X_train, split.y_train, folds)
    out_of_fold = np.empty((len(split.fold), len(family.member_names_)))
    for (_, held_out), part in zip(folds, parts, strict=True):
        out_of_fold[held_out] = part
    fitted, test = family.predict_members(split.X_train), family.predict_members(split.X_test)
    return Predictions(out_of_fold, fitted, test, family.n_parameters_)


def elam_weights(scores: np.ndarray, y: np.ndarray, C: float) -> tuple[np.ndarray, dict[str, Any]]:
    """Return the optimal weights as shares, and the solve's status and gap."""
    with warnings.catch_warnings():
        # The table keeps status and gap. A weight at C is routine on 70 rows.
        warnings.simplefilter("ignore", BlendWarning)
        warnings.simplefilter("ignore", ConvergenceWarning)
        solution = PairwiseProblem(scores, y, C=C).solve()
    return shares_of(solution.weights), {"status": str(solution.status), "gap": solution.gap}


def baseline_weights(predictions: Predictions, split: Split) -> dict[str, np.ndarray]:
    """Return the weights of the paper's baselines, ME in three forms, and greedy selection."""
    scores, y = predictions.out_of_fold, split.y_train
    best, superlearner = direct_auc_weights(scores, y)
    return {
        **closed_form_weights(predictions, y),
        "ME": best,
        "ME-FOLDS": direct_auc_weights(scores, y, split.fold)[0],
        "ME-R": superlearner,
        "GREEDY": greedy_weights(scores, y),
    }


def closed_form_weights(predictions: Predictions, y: np.ndarray) -> dict[str, np.ndarray]:
    """Return the weights of the baselines that need no search."""
    likelihood = np.where(y[:, None], predictions.fitted, 1 - predictions.fitted)
    # A probability that has rounded to 0 or 1 must not make a criterion infinite.
    deviance = -2 * np.log(np.maximum(likelihood, np.finfo(float).eps)).sum(axis=0)
    aic = deviance + 2 * predictions.n_parameters
    bic = deviance + np.log(len(y)) * predictions.n_parameters
    auc = 1 - auc_risks(predictions.out_of_fold.T, y)
    single = np.eye(len(auc))
    return {
        "FULL": single[-1],
        "AIC": single[aic.argmin()],
        "BIC": single[bic.argmin()],
        "SAIC": softmax(-aic / 2),
        "SBIC": softmax(-bic / 2),
        "AUCW": auc / auc.sum(),
        "SA": single.mean(axis=0),
    }


def blend_risks(scores: np.ndarray, y: np.ndarray, weights: list[np.ndarray]) -> np.ndarray:
    columns = np.ascontiguousarray(scores.T)
    return auc_risks(np.array([blended(columns, w, len(y)) for w in weights]), y)


def auc_risks(scores: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return ``1 - AUC`` for each row of scores, without checks."""
    return 1 - np.array([Tally.of(y, score).auc() for score in scores])
