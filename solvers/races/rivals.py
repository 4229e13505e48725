"""Real score matrices, against solvers that visit every pair."""

from __future__ import annotations

import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from statistics import median
from typing import Any

from elam_cvx import PairwiseProblem
from elam_cvx.studies.solver_study.machine import peak_mb, reset_peak
from solvers.dense_lbfgs import DenseLBFGS
from solvers.direct_cvxpy import DirectCVXPY
from solvers.figures import Figure
from solvers.instances import Scores, real
from solvers.measure import allocated_mb, certified, describe, time_ours
from solvers.stated_cvxpy import StatedCVXPY

_REPEATS = 301


def run() -> list[Figure]:
    return [
        _race("mammographic", StatedCVXPY(), 2_000),
        _race("mammographic", DirectCVXPY(), 15_000),
        _race("spambase", DenseLBFGS(), 1_200),
    ]


def _race(name: str, rival: Any, target: float) -> Figure:
    data = real(name)
    seconds, solution = time_ours(*data, repeats=_REPEATS)
    own = [seconds]  # and again after each of the rival's runs, as the machine's speed drifts
    memory = allocated_mb(lambda: certified(*data))
    runs: list[tuple[float, str]] = []
    while len(runs) < 3 and max(runs, default=(0, ""))[0] < 30:
        with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as process:
            runs.append(process.submit(_run_rival, data, rival).result())
        own.append(time_ours(*data, repeats=_REPEATS)[0])
    ours, (theirs, detail) = median(own), sorted(runs)[len(runs) // 2]
    return Figure(
        f"{name}: times faster than {rival.name}",
        theirs / ours,
        target,
        False,
        f"ours {describe(ours, solution)}, {memory:.1f} MB; theirs {detail}",
    )


def _run_rival(data: Scores, rival: Any) -> tuple[float, str]:
    """The rival's clock stops at its first iterate within 1e-8, even if it cannot tell."""
    problem = PairwiseProblem(*data)
    before = reset_peak()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        solution = problem.solve(rival)
    bound = solution.certificate.lower_bound
    first = next(
        (row for row in solution.trace if row.objective - bound <= 1e-8), solution.trace[-1]
    )
    return first.seconds, (
        f"{first.seconds:.1f} s to a gap of {first.objective - bound:.0e} "
        f"(ended at {solution.seconds:.1f} s), {peak_mb() - before:.0f} MB"
    )
