"""Many rows and many models, against a logistic regression and a plain pass over the matrix."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from elam_cvx import ELAMBlender, PairwiseProblem
from elam_cvx.solution import Solution
from solvers.figures import Figure, median_time
from solvers.instances import generated
from solvers.measure import allocated_mb, certified, describe, in_passes, time_ours
from solvers.row_logistic import RowLogistic


def run() -> list[Figure]:
    import_module("cvxpy")  # as most users have, and it brings a BLAS of its own
    return [*_many_rows(), *_memory(), _many_models()]


def _many_rows() -> Iterator[Figure]:
    scores, y = generated(1_000_000, 20)
    ours, solution = time_ours(scores, y)
    regression, coefficients = median_time(lambda: RowLogistic.fit(scores, y))
    its_gap = PairwiseProblem(scores, y).certify(coefficients.clip(0), rescale=True).gap
    detail = f"ours {describe(ours, solution)}; theirs {regression:.2f} s, gap {its_gap:.0e}"
    yield Figure(
        "1,000,000 x 20: time against LogisticRegression", ours / regression, 0.7, True, detail
    )

    def fit(scale: str) -> Solution:
        return ELAMBlender(scale=scale).fit(scores, y).solution_

    solve = partial(certified, scores, y)
    works: list[tuple[str, float, Callable[[], Solution]]] = [
        ("the logistic loss", 9, solve),
        ("ELAMBlender(scale='raw').fit", 15, partial(fit, "raw")),
        ('the same with scale="auto"', 20, partial(fit, "auto")),
        ("the squared hinge", 20, partial(solve, loss="squared_hinge")),
        ("the hinge to 1e-6", 45, partial(solve, loss="hinge", tol=1e-6)),
    ]
    for name, target, work in works:
        yield _passes(f"1,000,000 x 20, {name}", target, work, scores)

    memory = allocated_mb(solve)
    work_done = "1,000,000 x 20: memory against the input's"
    yield Figure(work_done, 1e6 * memory / scores.nbytes, 0.3, True, f"{memory:.0f} MB")
    tenfold, large = time_ours(*generated(10_000_000, 20), repeats=3)
    work_done = "10,000,000 x 20: time against 1,000,000 x 20"
    yield Figure(work_done, tenfold / ours, 11, True, describe(tenfold, large))


def _memory() -> Iterator[Figure]:
    scores, y = generated(5_000_000, 10, np.empty((5_000_000, 10), np.float32))
    rows, squared = np.arange(len(y)), {"loss": "squared_hinge"}
    cases: dict[str, dict[str, Any]] = {
        "the squared hinge": squared,
        "10 strata": {"strata": rows % 10},
        "strata of 50 rows": {"strata": rows // 50},
        "the squared hinge in 10 strata": {"strata": rows % 10, **squared},
    }
    for name, options in cases.items():
        memory = allocated_mb(partial(certified, scores, y, **options))
        work = f"5,000,000 x 10 in float32, {name}: memory against the input's"
        yield Figure(work, 1e6 * memory / scores.nbytes, 1.5, True, f"{memory:.0f} MB")


def _many_models() -> Figure:
    scores, y = generated(5_000, 2_000)
    return _passes("5,000 x 2,000", 400, partial(certified, scores, y), scores)


def _passes(name: str, target: float, work: Callable[[], Solution], scores: np.ndarray) -> Figure:
    passes, seconds, solution = in_passes(work, scores)
    detail = f"{describe(seconds, solution)}; {1e3 * seconds / passes:.1f} ms a pass"
    return Figure(f"{name}: plain passes", passes, target, True, detail)
