"""Several classes: accuracy against greedy selection, and time against binary solves."""

from __future__ import annotations

import os
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from elam_cvx import ELAMBlender
from elam_cvx.studies import assess_models
from elam_cvx.studies.baselines import greedy_weights
from solvers.figures import Figure, median_time
from solvers.instances import real
from solvers.measure import in_turns, time_ours

N_ROWS, N_CLASSES, N_MODELS = 200_000, 5, 20


def run() -> list[Figure]:
    folder = os.environ.get("ELAM_CVX_CLASSES")
    paths = sorted(Path(folder).glob("*.npz")) if folder else []
    return [*map(_accuracy, paths), _time(), _bootstrap()]


def _accuracy(path: Path) -> Figure:
    data = np.load(path)
    scores, y, test = data["scores"].astype(float), data["y"], data["test_scores"].astype(float)
    blender, marks = (
        ELAMBlender().fit(scores, y),
        data["y_test"][:, None] == np.unique(y),
    )
    ranked, stated, greedy = (
        1 - roc_auc_score(marks, found)
        for found in (
            blender.decision_function(test),
            blender.predict_proba(test),
            test @ greedy_weights(scores, y),
        )
    )
    detail = f"scale {blender.scale_}; by predict_proba {stated / greedy:.3f}"
    return Figure(
        f"{path.stem}: test risk against greedy selection", ranked / greedy, 1, True, detail
    )


def _time() -> Figure:
    rng = np.random.default_rng(0)
    y = rng.integers(N_CLASSES, size=N_ROWS)
    marks = y[:, None] == np.arange(N_CLASSES)
    noise = np.linspace(0.5, 2, N_MODELS) * rng.normal(size=(N_ROWS, N_CLASSES, N_MODELS))
    odds = np.exp((1.5 * marks + rng.normal(size=marks.shape))[..., None] + noise)
    scores = odds / odds.sum(axis=1, keepdims=True)
    one = np.ascontiguousarray(scores[:, 0])
    solve, binary, several = in_turns(
        11,
        lambda: time_ours(one, marks[:, 0], repeats=3)[0],
        lambda: median_time(lambda: ELAMBlender(scale="raw").fit(one, marks[:, 0]))[0],
        lambda: median_time(lambda: ELAMBlender(scale="raw").fit(scores, y))[0],
    )
    detail = (
        f"{several:.2f} s; one solve {solve:.3f} s; against whole binary fits"
        f" {several / (N_CLASSES * binary):.2f}"
    )
    work = f"{N_CLASSES} classes, {N_ROWS:,} x {N_MODELS}: a fit against {N_CLASSES} binary solves"
    return Figure(work, several / (N_CLASSES * solve), 1.5, True, detail)


def _bootstrap() -> Figure:
    scores, y = real("spambase")
    cold, seconds, whole = in_turns(
        5,
        lambda: median_time(lambda: ELAMBlender(scale="raw").fit(scores, y), 51)[0],
        lambda: median_time(lambda: assess_models(ELAMBlender(scale="raw"), scores, y, cv=None), 1)[
            0
        ],
        lambda: median_time(lambda: assess_models(ELAMBlender(scale="raw"), scores, y), 1)[0],
    )
    detail = (
        f"{seconds:.2f} s; one {1e3 * cold:.0f} ms; with the held-out figures {whole / cold:.0f}"
    )
    return Figure("spambase: 200 bootstrap refits, in cold fits", seconds / cold, 120, True, detail)
