"""Survival times against scikit-survival, and the loss for PyTorch against its matrix of pairs."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from elam_cvx import PairwiseProblem
from elam_cvx.constraints import Ridge
from elam_cvx.labels import Survival
from solvers.figures import Figure
from solvers.measure import against, allocated_mb, certified, describe

_FREE: dict[str, Any] = {"bounds": (None, None), "penalty": Ridge(1e-4)}


def run() -> list[Figure]:
    return [_against_svm(100_000), *_against_two_classes(200_000), *map(_torch, (8_192, 128))]


def censored(n_rows: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return 20 normal features, times with proportional hazards, and events in about 70%."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 20))
    time = rng.exponential(np.exp(-X @ rng.normal(size=20) / 4))
    last_seen = rng.exponential(3.0, n_rows)
    return X, np.minimum(time, last_seen), time <= last_seen


def _against_svm(n_rows: int) -> Figure:
    """Both minimise 0.5 |w|^2 + 0.5 * the sum of the squared hinges, up to a factor."""
    from sksurv.svm import FastSurvivalSVM
    from sksurv.util import Surv

    X, time, event = censored(n_rows)
    n_pairs, svm = PairwiseProblem(X, Survival(time, event)).n_pairs, FastSurvivalSVM()
    options: dict[str, Any] = _FREE | {"loss": "squared_hinge", "penalty": Ridge(1 / n_pairs)}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # it may stop at its limit on iterations
        theirs, ours, solution = against(
            partial(svm.fit, X, Surv.from_arrays(event, time)),
            lambda: certified(X, Survival(time, event), **options),
            3,
        )
    gap = PairwiseProblem(X, Survival(time, event), **options).certify(-svm.coef_).gap
    detail = f"{describe(ours, solution)}; theirs {theirs:.1f} s, gap {gap:.0e}"
    work = f"{n_rows:,} censored rows, the squared hinge: times faster than FastSurvivalSVM"
    return Figure(work, theirs / ours, 4, False, detail)


def _against_two_classes(n_rows: int) -> Iterator[Figure]:
    X, time, event = censored(n_rows)

    def solve() -> Any:
        return certified(X, Survival(time, event), **_FREE)

    plain, ours, solution = against(
        partial(certified, X, time < np.median(time), **_FREE), solve, 5
    )
    work, detail = f"{n_rows:,} censored rows", f"{describe(ours, solution)}; against {plain:.3f} s"
    yield Figure(f"{work}: time against two classes", ours / plain, 15, True, detail)
    memory = allocated_mb(solve)
    share = 1e6 * memory / X.nbytes
    yield Figure(f"{work}: memory against the input's", share, 5, True, f"{memory:.0f} MB")


def _torch(n_rows: int) -> Figure:
    """Each call starts from the labels, as a training loop's does."""
    import torch

    from elam_cvx.integrations.torch import pair_loss

    generator = torch.Generator().manual_seed(0)
    y = torch.rand(n_rows, generator=generator) < 0.5
    scores = (torch.randn(n_rows, generator=generator) + y).requires_grad_()

    def by_matrix() -> None:
        differences = scores[y][:, None] - scores[~y]
        torch.nn.functional.softplus(-differences).mean().backward()

    theirs, ours, _ = against(by_matrix, lambda: pair_loss(scores, y).backward(), 300_000 // n_rows)
    work = f"the loss and gradient of {n_rows:,} scores: times faster than a matrix of pairs"
    detail = f"{1e3 * ours:.2f} ms against {1e3 * theirs:.2f} ms"
    return Figure(work, theirs / ours, 100 if n_rows > 1_000 else 1, False, detail)
