"""Linear rankers on sparse features, against scikit-learn's regression and dlib's ranking SVM."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression

from elam_cvx import PairwiseProblem
from elam_cvx.constraints import Ridge
from solvers.figures import Figure, median_time
from solvers.instances import a9a, generated_sparse
from solvers.measure import allocated_mb, certified, describe, time_ours

RIDGE = 1e-4
RANKER: dict[str, Any] = {"bounds": (-np.inf, np.inf), "penalty": Ridge(RIDGE)}


def run() -> list[Figure]:
    X, y = generated_sparse(100_000, 50_000, 100)
    stored = (X.data.nbytes + X.indices.nbytes + X.indptr.nbytes) / 1e6
    extra = allocated_mb(lambda: certified(X, y, **RANKER))
    detail = f"{extra:.0f} MB beyond {stored:.0f} MB"
    return [
        Figure("100,000 x 50,000: memory beyond the matrix", extra / stored, 2, True, detail),
        _against("100,000 x 50,000", 3, X, y, ["lbfgs"], tol=1e-8),
        _against("a9a", 1, *a9a(), ["lbfgs", "liblinear", "newton-cholesky"]),
        _hinge(*a9a()),
    ]


def _hinge(X: Any, y: Any) -> Figure:
    """dlib's objective, ``|w|^2 / 2 + C * risk``, is ours times C. Only its fit is timed."""
    import dlib

    rows = dlib.sparse_ranking_pair()
    for label, start, stop in zip(y, X.indptr[:-1], X.indptr[1:], strict=True):
        row = dlib.sparse_vector()
        row.extend(list(map(dlib.pair, X.indices[start:stop].tolist(), X.data[start:stop])))
        (rows.relevant if label > 0 else rows.nonrelevant).append(row)
    trainer = dlib.svm_rank_trainer_sparse()
    trainer.c, trainer.epsilon = 1 / (2 * RIDGE), 1e-6
    theirs, ranker = median_time(lambda: trainer.train(rows))
    seconds, solution = time_ours(X, y, loss="hinge", tol=1e-6, **RANKER)
    weights = {f"x{entry.first}": entry.second for entry in ranker.weights}
    gap = PairwiseProblem(X, y, loss="hinge", **RANKER).certify(weights).gap
    detail = f"{describe(seconds, solution)}; dlib {theirs:.2f} s, gap {gap:.0e}"
    return Figure("a9a, the hinge: times faster than dlib", theirs / seconds, 5, False, detail)


def _against(name: str, target: float, X: Any, y: Any, methods: list[str], **how: Any) -> Figure:
    strength = 2 * RIDGE * len(y)  # the same ridge on the mean loss
    ridge = (
        {"alpha": 2 * RIDGE}
        if "alpha" in LogisticRegression().get_params()
        else {"C": 1 / strength}
    )
    rivals = {m: LogisticRegression(solver=m, max_iter=1000, **ridge, **how) for m in methods}
    times = {m: median_time(partial(rival.fit, X, y), 5)[0] for m, rival in rivals.items()}
    fastest = min(times, key=times.__getitem__)
    seconds, solution = time_ours(X, y, **RANKER)
    detail = f"{describe(seconds, solution)}; {fastest} {1e3 * times[fastest]:.0f} ms"
    return Figure(
        f"{name}: against LogisticRegression", seconds / times[fastest], target, True, detail
    )
