"""``elam-cvx fit`` on real tables, against the best of three tuned single models.

Each rival's setting is chosen by 5-fold cross-validation. The best of the three is then picked on
the test rows, which favours them. The stack's learners were set on the development tables alone.
"""

from __future__ import annotations

import contextlib
import io
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.model_selection import StratifiedKFold

from elam_cvx.cli import main
from elam_cvx.io import load_model
from elam_cvx.metrics import auc
from elam_cvx.tables.features import encode
from elam_cvx.tables.opening import read_table
from solvers.figures import Figure
from solvers.real_tables import DEVELOPMENT, HELD_OUT, Source

MOST_ROWS, TRAINING_SHARE = 20_000, 0.6
N_TREES = (20, 40, 70, 100, 150, 200, 300)
LEAF_ROWS = (1, 5, 20)


def run() -> list[Figure]:
    figures = []
    for part, sources in (("development", DEVELOPMENT), ("held-out", HELD_OUT)):
        ratios = {source.item: _relative_risk(source) for source in sources}
        work = f"fit on {len(ratios)} {part} tables: test risk against the best single model"
        detail = ", ".join(f"{name} {ratio:.3f}" for name, ratio in ratios.items())
        worst = max(ratios, key=ratios.__getitem__)
        figures += [
            Figure(f"{work}, mean", float(np.mean(list(ratios.values()))), 1, True, detail),
            Figure(f"{work}, worst", ratios[worst], 1.05, True, worst),
        ]
    return figures


def _relative_risk(source: Source) -> float:
    frame = source.load(MOST_ROWS)
    n_train = int(TRAINING_SHARE * len(frame))
    y, y_test = np.split(frame["y"].to_numpy(), [n_train])
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of levels that only the test rows have
        train, test, model, out = (str(Path(folder, n)) for n in ("a.csv", "b.csv", "m", "p.csv"))
        frame[:n_train].to_csv(train, index=False)
        frame[n_train:].to_csv(test, index=False)
        with contextlib.redirect_stdout(io.StringIO()):
            flags = ["--target", "y", "--save", model, "--apply", test, "--out", out]
            if main(["fit", train, *flags]):
                raise RuntimeError(f"fit failed on {source.item}.")
        ours, base = pd.read_csv(out)["score"], load_model(model).base_models
        assert base is not None
        assert base.encoding is not None
        X, X_test = (encode(read_table(path), base.encoding) for path in (train, test))
    rivals = [_booster(X, y, 4), _booster(X, y, 31), _forest(X, y)]
    best = max(auc(y_test, rival.predict_proba(X_test)[:, 1]) for rival in rivals)
    return (1 - auc(y_test, ours)) / (1 - best)


def _folds(X: np.ndarray, y: np.ndarray) -> Any:
    return StratifiedKFold(5, shuffle=True, random_state=0).split(X, y)


def _booster(X: np.ndarray, y: np.ndarray, n_leaves: int) -> Any:
    """With the best number of trees."""
    model = HistGradientBoostingClassifier(
        max_leaf_nodes=n_leaves, max_iter=N_TREES[-1], early_stopping=False, random_state=0
    )
    totals = np.zeros(len(N_TREES))
    for train, test in _folds(X, y):
        stages = list(model.fit(X[train], y[train]).staged_decision_function(X[test]))
        totals += [auc(y[test], stages[n - 1].ravel()) for n in N_TREES]
    return model.set_params(max_iter=N_TREES[totals.argmax()]).fit(X, y)


def _forest(X: np.ndarray, y: np.ndarray) -> Any:
    """With the best size of leaf."""

    def total(leaf_rows: int) -> float:
        model = RandomForestClassifier(100, min_samples_leaf=leaf_rows, random_state=0)
        return sum(
            auc(y[test], model.fit(X[train], y[train]).predict_proba(X[test])[:, 1])
            for train, test in _folds(X, y)
        )

    best = max(LEAF_ROWS, key=total)
    return RandomForestClassifier(300, min_samples_leaf=best, random_state=0).fit(X, y)
