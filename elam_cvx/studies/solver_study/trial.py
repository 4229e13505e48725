"""One timed run of one solver, as it happens inside the run's own process."""

from __future__ import annotations

import copy
import time
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from elam_cvx import errors
from elam_cvx.problem.own_solver import name_of
from elam_cvx.problem.task import JobTask
from elam_cvx.solution import Iterate
from elam_cvx.studies.solver_study import machine
from elam_cvx.studies.solver_study.instances import Instance, rows_of
from elam_cvx.studies.solver_study.isolation import Stages

MAX_ITERATES = 100
COUNTERS = ("iteration", "passes", "pairs_drawn")
_WARM_UP_ROWS = 12  # on each side, shared among the classes
_JUDGING_SECONDS = 600.0

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Trial:
    """A trial holds everything that a run needs. Calling it gives the run's JSON-like record."""

    instance: Instance
    solver: Any
    options: Mapping[str, Any] | None
    n_pairs: int | None
    seed: int
    tol: float
    time_limit: float
    max_pairs: int
    max_passes: float | None = None

    def __call__(self, stages: Stages) -> dict[str, Any]:
        # Warnings only repeat the status. Naming their class here keeps a late import of
        # scikit-learn, a second and 60 MB, out of the measurement.
        warnings.simplefilter("ignore")
        errors.ConvergenceWarning = UserWarning  # type: ignore[attr-defined]
        self._warm_up(stages)
        idle_mb = machine.reset_peak()
        solver = self.solver if isinstance(self.solver, str) else _Watched(self.solver, stages)
        stages.begin("solving", self._deadline)
        try:
            record = self._run(solver)
        except MemoryError as error:
            record = {"status": "memory", "reason": f"MemoryError: {error}"}
        except ValueError as error:
            record = {"status": "refused", "reason": str(error)}
        except Exception as error:
            record = {"status": "failed", "reason": f"{type(error).__name__}: {error}"}
        if "trace" not in record and isinstance(solver, _Watched):
            record["trace"] = [
                plain_row(row, solver.before) for row in subsample_trace(solver.records)
            ]
        peak_mb = getattr(solver, "peak_mb", None) or machine.peak_mb()
        return record | {"peak_mb": peak_mb, "extra_mb": max(0.0, peak_mb - idle_mb)}

    @property
    def _deadline(self) -> float:
        """A solver that watches the clock needs time to finish its step and answer."""
        return 1.25 * self.time_limit + 1.0

    def _run(self, solver: Any) -> dict[str, Any]:
        start = time.perf_counter()
        problem = self.instance.problem()
        if self.n_pairs is not None:
            problem = problem.subsample(self.n_pairs, random_state=self.seed)
        setup = time.perf_counter() - start
        if isinstance(solver, _Watched):
            solver.before = setup
        limits = {"time_limit": self.time_limit, "max_passes": self.max_passes}
        solution = self._solve(problem, solver, **limits)
        before, last = setup + solution.modelling_seconds, solution.trace[-1]
        # The trace of a search counts its modelling, which goes on throughout.
        lead = setup if problem.options.limit(problem.n_models) else before
        return {
            "status": solution.status.value,
            "reason": solution.message,
            "n_iter": solution.n_iter,
            "seconds": before + solution.seconds,
            "setup_seconds": setup,
            "modelling_seconds": solution.modelling_seconds,
            "solver_seconds": solution.seconds,
            "weights": solution.weights.tolist(),
            **{name: getattr(last, name) for name in COUNTERS},
            "trace": [plain_row(row, lead) for row in subsample_trace(solution.trace)],
        }

    def _solve(self, problem: Any, solver: Any, **limits: Any) -> Any:
        return problem.solve(
            solver=solver,
            tol=self.tol,
            solver_options=None if self.options is None else dict(self.options),
            max_pairs=self.max_pairs,
            random_state=self.seed,
            initial_weights=np.zeros(problem.n_models),  # or the feasible weights nearest to that
            retry=isinstance(solver, str) and solver.lower() == "auto",
            **limits,
        )

    def _warm_up(self, stages: Stages) -> None:
        """Take two steps on a few rows, so that imports and compilation are off the clock."""
        with suppress(Exception):  # the timed run meets the same error, and reports it
            small = _few_rows(self.instance)
            problem = small.problem()
            if self.instance.max_models and not isinstance(self.solver, str):
                # A limit whose search, which judges the answer, is short.
                limit = max(self.instance.max_models, problem.n_models - 1)
                problem = replace(small, max_models=limit).problem()
            if self.n_pairs is not None:
                problem = problem.subsample(max(1, len(small.y) // 2), random_state=self.seed)
            if not isinstance(self.solver, str):
                problem.solve(max_iter=1)
                stages.begin("warming up", self._deadline)
            self._solve(problem, copy.deepcopy(self.solver), max_iter=2, time_limit=self.time_limit)


def _few_rows(instance: Instance) -> Instance:
    """Return the instance on a few rows of each side of each class, without ``max_models``."""
    given = rows_of(instance)
    marks = np.atleast_2d(given.is_positive.T)
    most = max(2, _WARM_UP_ROWS // len(marks))
    rows = np.unique(np.concatenate([np.flatnonzero(side)[:most] for side in (*marks, *~marks)]))
    return replace(
        instance,
        scores=given.X[rows],
        y=given.y[rows],
        sample_weight=None,
        strata=None if instance.aggregate == "pooled" else np.zeros(len(rows)),
        names=given.names,
        max_models=None,
    )


class _Watched:
    """This wraps a user's solver, so that its time and memory count only until it answers."""

    def __init__(self, solver: Any, stages: Stages) -> None:
        self._solver, self._stages = solver, stages
        self.name = name_of(solver)
        self.peak_mb: float | None = None
        self.before = 0.0  # seconds that passed before its own clock started
        self.records: list[Iterate] = []
        self._next = (0.0, 0.0)  # the count of records, and the time, at which to keep another

    def _keep(self, row: Iterate) -> None:
        if len(self.records) >= self._next[0] or row.seconds >= self._next[1]:
            self._stages.keep(plain_row(row, self.before))
            count = len(self.records)
            self._next = (count + count // 50, row.seconds + 0.25)

    def solve(self, task: JobTask) -> Any:
        self.records, task.on_record = task.records, self._keep
        weights = self._solver.solve(task)
        self.peak_mb = machine.peak_mb()
        self._stages.begin("judging its iterates", _JUDGING_SECONDS)
        return weights


def plain_row(row: Iterate, before: float) -> dict[str, Any]:
    counters = {name: getattr(row, name) for name in COUNTERS}
    return {"seconds": before + row.seconds, "weights": row.weights.tolist(), **counters}


def subsample_trace(trace: Sequence[T]) -> list[T]:
    """Keep iterates evenly on a logarithmic axis, since judging each costs a pass over the rows."""
    if len(trace) <= MAX_ITERATES:
        return list(trace)
    positions = np.unique(np.geomspace(1, len(trace), MAX_ITERATES).round().astype(int) - 1)
    return [trace[position] for position in positions]
