"""The blend with default settings, on the pools of mixed learners in ``ELAM_CVX_POOLS``.

A pool is ``NAME.SPLIT.npz``, with out-of-fold probabilities and those on test rows. The rival is
the single model with the least log loss on the training rows. A table's splits are averaged.
"""

from __future__ import annotations

import os
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np
from sklearn.metrics import log_loss

from elam_cvx import ELAMBlender
from elam_cvx.errors import BlendWarning
from solvers.figures import Figure


def run() -> list[Figure]:
    paths = sorted(Path(os.environ.get("ELAM_CVX_POOLS", "")).glob("*.npz"))
    if not paths:
        raise ValueError("ELAM_CVX_POOLS does not name a folder of pools.")
    losses, warned = defaultdict(list), []
    for path in paths:
        with np.load(path) as pool, warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            scores, y, test, y_test = (pool[k] for k in ("scores", "y", "test_scores", "y_test"))
            blended = ELAMBlender().fit(scores, y).predict_proba(test)[:, 1]
        warned += [path.stem for each in caught if each.category is BlendWarning]
        chosen = int(np.argmin([log_loss(y, column) for column in scores.T]))
        singles = [log_loss(y_test, column) for column in test.T]
        losses[path.name.split(".")[0]].append(
            [log_loss(y_test, blended), singles[chosen], min(singles)]
        )
    means = {name: np.mean(own, axis=0) for name, own in losses.items()}
    ratios = {name: mean[0] / mean[1] for name, mean in means.items()}
    hindsight = np.mean([mean[0] / mean[2] for mean in means.values()])
    by_split = max(ours / rival for own in losses.values() for ours, rival, _ in own)
    work, worst = "test log loss against the best single model", max(ratios, key=ratios.__getitem__)
    return [
        Figure(
            f"{work}, mean of {len(ratios)} tables",
            float(np.mean(list(ratios.values()))),
            1,
            True,
            f"{hindsight:.3f} against the model that is best on the test rows",
        ),
        Figure(f"{work}, worst split", by_split, 1.25, True, f"{worst} {ratios[worst]:.3f}"),
        Figure(f"BlendWarnings in {len(paths)} fits", len(warned), 0, True, ", ".join(warned)),
    ]
