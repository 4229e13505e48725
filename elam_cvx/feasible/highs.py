"""Run HiGHS on a CVXPY problem, in a way that Ctrl-C can stop.

CVXPY calls it on the calling thread, which then sees no signal until the time limit is used up.
"""

from __future__ import annotations

import threading
import warnings
from time import perf_counter
from typing import Any

import cvxpy as cp
import highspy
import numpy as np

_WAIT_SECONDS = 0.1  # on Windows a wait without end ignores Ctrl-C


def run_highs(problem: cp.Problem, deadline: float, **options: Any) -> bool:
    """Return False if no time is left, or if HiGHS failed, as it can on entries of unlike sizes."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Solution may be inaccurate")
        try:
            data, chain, inverse = problem.get_problem_data(cp.HIGHS)
            if (seconds := min(deadline - perf_counter(), 1e9)) <= 0:
                return False
            highs = _loaded(data, options | {"time_limit": seconds})
            _run(highs)
            problem.unpack_results(_results(highs), chain, inverse)
        except (cp.SolverError, ValueError):  # CVXPY has no word for some of HiGHS's endings
            return False
    return True


def _loaded(data: dict[str, Any], options: dict[str, Any]) -> highspy.Highs:
    highs, c, A, b = highspy.Highs(), data["c"], data["A"].tocsr(), data["b"]
    for name, value in (options | {"log_to_console": False}).items():
        highs.setOptionValue(name, value)
    lower, upper = (
        np.full(len(c), end) if data[key] is None else data[key].copy()
        for key, end in (("lower_bounds", -np.inf), ("upper_bounds", np.inf))
    )
    binary = np.array(data["bool_vars_idx"], dtype=np.int32)
    lower[binary], upper[binary] = 0.0, 1.0
    highs.addVars(len(c), lower, upper)
    highs.changeColsCost(len(c), np.arange(len(c), dtype=np.int32), c)
    highs.changeColsIntegrality(len(binary), binary, np.ones(len(binary), np.uint8))
    least = np.where(np.arange(len(b)) < data["dims"].zero, b, -np.inf)
    loaded = highs.addRows(len(b), least, b, A.nnz, A.indptr[:-1], A.indices, A.data)
    if loaded == highspy.HighsStatus.kError:
        raise ValueError("HiGHS refused the rows.")
    return highs


def _run(highs: highspy.Highs) -> None:
    done = threading.Event()

    def work() -> None:
        try:
            highs.run()
        finally:
            done.set()

    highs.HandleUserInterrupt = True
    threading.Thread(target=work, name="HiGHS").start()
    try:
        while not done.wait(_WAIT_SECONDS):
            pass
    except BaseException:
        highs.cancelSolve()  # it stops at its next check, which need not be waited for
        raise


def _results(highs: highspy.Highs) -> dict[str, Any]:
    """Return the answer in the form that CVXPY's own interface gives."""
    results = {
        "solution": highs.getSolution(),
        "info": highs.getInfo(),
        "model_status": highs.getModelStatus().name,
        "run_time": highs.getRunTime(),
    }
    if results["model_status"] == "kInfeasible":
        results["dual_ray"] = (None, False, np.zeros(highs.getNumRow()))
    return results
