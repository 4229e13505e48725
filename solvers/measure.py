"""Time and memory of our solve, from the raw arrays to the certificate."""

from __future__ import annotations

import tracemalloc
from collections.abc import Callable
from statistics import median
from time import sleep
from typing import Any, TypeVar

import numpy as np

from elam_cvx import PairwiseProblem
from elam_cvx.solution import Solution
from solvers.figures import median_time

T = TypeVar("T")

_BLAS_SPINS = 0.2  # seconds for which its threads keep the cores busy after a product


def certified(scores: Any, y: Any, tol: float = 1e-8, **options: Any) -> Solution:
    solution = PairwiseProblem(scores, y, **options).solve(tol=tol)
    if solution.status != "optimal":
        raise RuntimeError(f"A race counts only certified solves. {solution.message}")
    return solution


def time_ours(scores: Any, y: Any, repeats: int = 5, **options: Any) -> tuple[float, Solution]:
    return median_time(lambda: certified(scores, y, **options), repeats)


def in_turns(rounds: int, *timings: Callable[[], float]) -> list[float]:
    """Each one's median. They take turns, so that a change in the machine's speed reaches all."""
    times = [[timing() for timing in timings] for _ in range(rounds)]
    return [median(own) for own in zip(*times, strict=True)]


def against(rival: Callable[[], Any], ours: Callable[[], T], rounds: int) -> tuple[float, float, T]:
    """The median times of both, run in turns, and our last result."""
    last: list[T] = []

    def once() -> float:
        seconds, last[:] = median_time(lambda: [ours()], 1)
        return seconds

    theirs, own = in_turns(rounds, lambda: median_time(rival, 1)[0], once)
    return theirs, own, last[0]


def in_passes(
    function: Callable[[], T], scores: np.ndarray, repeats: int = 7
) -> tuple[float, float, T]:
    """Its time in plain passes ``scores.T @ (scores @ w)``, that time itself, and its result."""
    w = np.ones(scores.shape[1])
    last: list[T] = []

    def once() -> float:
        sleep(_BLAS_SPINS)
        seconds, result = median_time(function, 1)
        last[:] = [result]
        return seconds

    plain, ours = in_turns(
        repeats, lambda: median_time(lambda: scores.T @ (scores @ w), 7)[0], once
    )
    return ours / plain, ours, last[0]


def allocated_mb(function: Callable[[], object]) -> float:
    """The peak of what Python and NumPy allocate during a call. Mapped files do not count."""
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def describe(seconds: float, solution: Solution) -> str:
    shown = f"{1e3 * seconds:.1f} ms" if seconds < 1 else f"{seconds:.2f} s"
    return f"{shown}, {solution.n_iter} steps, gap {solution.gap:.0e}"
