"""What constraints, the hinge and strata cost, against the plain solve."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from elam_cvx.constraints import Lasso, MaxShare
from solvers.figures import Figure
from solvers.instances import Scores, generated, real
from solvers.measure import against, certified, describe


def run() -> list[Figure]:
    spambase, large = real("spambase"), generated(1_000_000, 20)
    capped = {"constraints": MaxShare(0.15), "penalty": Lasso(1e-3)}
    figures = [
        _race("spambase: share caps and a lasso against the plain solve", 15, spambase, capped),
        _race("1,000,000 x 20: the same", 2, large, capped),
        _race(
            "spambase: the hinge to 1e-6 against the logistic loss",
            100,
            spambase,
            {"loss": "hinge", "tol": 1e-6},
        ),
    ]
    rows = np.arange(len(large[1]))
    for size, target in {10: 1.7, 20: 1.7, 50: 1.7, 100: 2.3, 200: 2.3, 500: 2.3}.items():
        work = f"1,000,000 x 20: strata of {size} rows against 10 strata"
        figures.append(_race(work, target, large, {"strata": rows // size}, {"strata": rows % 10}))
    return figures


def _race(
    work: str,
    target: float,
    data: Scores,
    options: dict[str, Any],
    plain: dict[str, Any] | None = None,
) -> Figure:
    solve, rounds = partial(certified, *data), 7 if len(data[1]) > 100_000 else 15
    base, seconds, solution = against(
        partial(solve, **(plain or {})), partial(solve, **options), rounds
    )
    detail = f"{describe(seconds, solution)}; against {1e3 * base:.1f} ms"
    return Figure(work, seconds / base, target, True, detail)
