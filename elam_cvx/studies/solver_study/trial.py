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
from elam_cvx.studies.solver_study.instances import Instance
from elam_cvx.studies.solver_study.isolation import Stages
from elam_cvx.validation.columns import column_names
from elam_cvx.validation.rows import Rows

MAX_ITERATES = 100
COUNTERS = ("iteration", "passes", "pairs_drawn")
_WARM_UP_ROWS = 12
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
            "trace": [plain_row(row, before) for row in subsample_trace(solution.trace)],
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
            scores = self.instance.scores
            given = Rows.of_scores(scores, self.instance.y)
            sides = (given.is_positive, ~given.is_positive)
            rows = np.concatenate([np.flatnonzero(side)[:_WARM_UP_ROWS] for side in sides])
            few, y = given.X[rows], given.y
            names = self.instance.names or column_names(scores)
            strata = None if self.instance.aggregate == "pooled" else np.zeros(len(rows))
            small = replace(
                self.instance, scores=few, y=y[rows], sample_weight=None, strata=strata, names=names
            )
            problem = small.problem()
            if self.n_pairs is not None:
                problem = problem.subsample(max(1, len(rows) // 2), random_state=self.seed)
            if not isinstance(self.solver, str):
                problem.solve(max_iter=1)
                stages.begin("warming up", self._deadline)
            self._solve(problem, copy.deepcopy(self.solver), max_iter=2, time_limit=self.time_limit)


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
