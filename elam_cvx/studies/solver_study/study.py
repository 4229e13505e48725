"""Run every solver on every instance, each in its own process, and judge them all alike."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import pandas as pd

from elam_cvx.errors import BlendWarning
from elam_cvx.losses import resolve_loss
from elam_cvx.losses.piecewise import pieces_of
from elam_cvx.problem.options import ProblemOptions
from elam_cvx.problem.own_solver import name_of
from elam_cvx.studies.checks import check_portable, pair_budgets
from elam_cvx.studies.fingerprint import fingerprint
from elam_cvx.studies.runner import run_units
from elam_cvx.studies.solver_study.grids import is_best, settings_of
from elam_cvx.studies.solver_study.instances import Instance
from elam_cvx.studies.solver_study.isolation import run_isolated
from elam_cvx.studies.solver_study.judge import Judge
from elam_cvx.studies.solver_study.machine import describe_machine
from elam_cvx.studies.solver_study.rivals import LBFGSB, resolve_rival
from elam_cvx.studies.solver_study.traces import read_traces
from elam_cvx.studies.solver_study.trial import Trial, subsample_trace
from elam_cvx.validation.settings import (
    as_count,
    as_list,
    as_positive,
    check_distinct,
)

_COLUMNS = {
    **dict.fromkeys(["instance", "solver"], "object"),
    **dict.fromkeys(["n_pairs", "seed"], "Int64"),
    "final": "bool",
    "status": "object",
    "solved": "bool",
    **dict.fromkeys(["gap", "objective", "optimum", "lower_bound"], "float64"),
    "feasible": "boolean",
    **dict.fromkeys(["seconds", "setup_seconds", "modelling_seconds", "solver_seconds"], "float64"),
    "n_iter": "Int64",
    **dict.fromkeys(["peak_mb", "extra_mb"], "float64"),
    "reason": "object",
    **dict.fromkeys(["n_rows", "n_models", "total_pairs"], "int64"),
    **dict.fromkeys(["positive_rate", "collinearity"], "float64"),
    "instance_seed": "Int64",
    "loss": "object",
    **dict.fromkeys(["C", "tol", "time_limit", "memory_limit_mb"], "float64"),
    **dict.fromkeys(["threads", "n_jobs", "cores"], "Int64"),
    **dict.fromkeys(["cpu", "system", "versions"], "object"),
    **dict.fromkeys(["iteration", "pairs_drawn"], "Int64"),
    **dict.fromkeys(["passes", "max_passes", "sample_gap", "test_auc"], "float64"),
    "setting": "object",
    "best": "bool",
    **dict.fromkeys(["family", "problem_digest"], "object"),
    "max_models": "Int64",
    "multi_class": "object",
}


def compare_solvers(
    instances: Instance | Iterable[Instance],
    solvers: Any = None,
    *,
    n_pairs: int | Iterable[int | None] | None = None,
    repeats: int = 1,
    tol: float = 1e-8,
    time_limit: float = 60.0,
    memory_limit_mb: float = 4096.0,
    max_pairs: int = 200_000,
    solver_options: Mapping[str, Mapping[str, Any]] | None = None,
    traces: Any = None,
    rescale_traces: bool = False,
    iterates: bool = False,
    threads: int = 1,
    random_state: int = 0,
    n_jobs: int | None = 1,
    cache_dir: str | os.PathLike[str] | None = None,
    progress: bool | None = None,
    max_passes: float | None = None,
    grids: Mapping[str, Mapping[str, Iterable[Any]]] | None = None,
) -> pd.DataFrame:
    """Time solvers, and judge their weights against the certified optimum over all pairs.

    Each run has a process of its own. A named solver runs exactly once, on the problem as stated.
    Every solver that takes a start gets the feasible weights nearest to 0.

    Under ``max_models``, a named solver solves each subproblem of the search once, and its iterates
    are the best blends so far. The start need not keep to that limit. Your own solver gets the
    whole problem, with ``task.max_models``.

    Parameters
    ----------
    instances : Instance or list of Instance
        The problems to solve. Their losses must be convex.
    solvers : list or dict, optional
        Solvers' names and your own solver objects. A dict's keys label them. By default they are
        the package's solvers for the loss, Clarabel, ECOS, and ``"l-bfgs-b"`` for a smooth loss
        without constraints or ``max_models``. An empty list judges ``traces`` alone.
    n_pairs : int, None or list of them
        The sizes of subsamples, which are crossed with the solvers. None stands for all pairs.
    repeats : int
        The runs of each solver, with the seeds ``random_state``, ``random_state + 1`` and so on.
    tol : float
        The gap that every solver is asked for, and at which a run counts as solved.
    time_limit : float
        The seconds for a run. One that does not stop itself is killed at ``1.25 * time_limit + 1``.
    memory_limit_mb : float
        A run is killed when its processes' resident memory exceeds this.
    max_pairs : int
        Conic solvers refuse more pairs than this.
    solver_options : dict, optional
        The options for each solver, by its label.
    traces : path, DataFrame or list of them, optional
        Runs made elsewhere, with a row for each iterate. The columns are ``solver``, ``seed``,
        ``seconds``, ``w1`` to ``wM``, and ``instance`` if there are several.
    rescale_traces : bool
        Judge the best multiple of imported weights, for programs whose weights sum to 1.
    iterates : bool
        Also return a row for up to 100 iterates of each run, evenly spaced on a log axis.
    threads : int
        The threads of the numerical libraries in each run.
    random_state : int
        The first seed. A run's seed draws its subsample, and goes to your own solver.
    n_jobs : int or None
        The runs at a time. More than one finishes sooner, but the runs then disturb each other.
    cache_dir : path, optional
        Finished runs are kept here, and reused while data, code, settings and machine match.
    progress : bool, optional
        Whether to show progress. By default it is shown on a terminal only.
    max_passes : float, optional
        The passes over the rows for a run. This budget gives the same curve on any machine, as long
        as ``time_limit`` does not end a run first.
    grids : dict, optional
        Lists of values for a solver's options, by its label, as in ``{"sgd": {"step": [0.1, 1]}}``.
        Every combination runs, and summaries and plots show the best one.

    Returns
    -------
    DataFrame
        The table has a row for each run, even one that was refused, crashed or timed out.

        - ``instance``, ``solver``, ``n_pairs`` and ``seed`` name the run. An empty ``n_pairs``
          stands for all pairs.
        - ``final`` is False on the rows that ``iterates=True`` adds.
        - ``status`` is ``optimal``, ``sample-optimal``, ``inaccurate``, ``limit`` or ``imported``
          for a run with weights. Without weights it is ``refused``, ``failed``, ``crashed``,
          ``timeout`` or ``memory``. ``reason`` explains it.
        - ``gap`` is a proven bound on ``objective`` minus the optimum, and is infinite if the
          weights are not ``feasible``. ``solved`` says whether it is within ``tol``.
        - ``optimum`` and ``lower_bound`` enclose the true optimum.
        - ``sample_gap`` is the gap on the subsample that was solved, and ``test_auc`` is the AUC on
          the instance's test rows.
        - ``iteration``, ``passes`` and ``pairs_drawn`` count the work so far, and ``n_iter`` counts
          the whole run's iterations.
        - ``seconds`` is the sum of ``setup_seconds`` for checks and sampling, ``modelling_seconds``
          for CVXPY, and ``solver_seconds``.
        - ``peak_mb`` is the peak resident memory, and ``extra_mb`` is its rise over the loaded data
          and libraries. Outside Linux, a rise that stays under an earlier peak reads as that peak.
        - ``setting`` has the options from a grid, and ``best`` says whether they are the method's
          best.
        - ``n_rows``, ``n_models``, ``total_pairs``, ``positive_rate``, ``collinearity``,
          ``instance_seed``, ``loss``, ``C``, ``max_models`` and ``multi_class`` describe the
          instance.
        - ``family`` and ``problem_digest`` decide which instances a scaling plot joins. The digest
          stands for the loss, the bounds, the constraints and the other options.
        - ``tol``, ``time_limit``, ``memory_limit_mb`` and ``max_passes`` repeat the limits.
        - ``cpu``, ``cores``, ``threads``, ``n_jobs``, ``system`` and ``versions`` describe the
          machine.

    Examples
    --------
    >>> from elam_cvx.studies.solver_study import compare_solvers, make_instance
    >>> table = compare_solvers(make_instance(n_rows=100, n_models=3), ["newton"])
    >>> table[["solver", "status", "solved"]].to_numpy().tolist()
    [['newton', 'optimal', True]]
    """
    listed = _check_instances(instances)
    labelled = _label(_default_solvers(listed) if solvers is None else solvers)
    options = settings_of(labelled, solver_options or {}, grids or {})
    if not labelled and traces is None:
        raise ValueError("solvers is empty, and there are no traces. Give one or the other.")
    budgets = pair_budgets(n_pairs)
    first_seed = as_count(random_state, "random_state", least=0)
    seeds = range(first_seed, first_seed + as_count(repeats, "repeats"))
    limits = _Limits(
        as_positive(tol, "tol"),
        as_positive(time_limit, "time_limit"),
        as_positive(memory_limit_mb, "memory_limit_mb"),
        as_count(max_pairs, "max_pairs"),
        as_count(threads, "threads"),
        n_jobs,
        None if max_passes is None else as_positive(max_passes, "max_passes"),
    )
    judges = {instance.name: Judge(instance, limits.tol) for instance in listed}
    imported = read_traces(traces, {name: j.problem.names for name, j in judges.items()})
    check_distinct(
        [*labelled, *{record["solver"] for record in imported}],
        "The list of solvers and traces",
        "Name the imported solver differently.",
    )

    data = {instance.name: fingerprint(instance) for instance in listed}
    code = {key: fingerprint([labelled[key[0]], chosen]) for key, chosen in options.items()}
    # Seeds outermost: a passing load on the machine then touches one repeat of many solvers.
    units: list[dict[str, Any]] = [
        {"instance": name, "solver": label, "n_pairs": budget, "seed": seed}
        | {"setting": setting, "digests": [data[name], code[label, setting]]}
        for seed, name, (label, setting), budget in product(seeds, judges, options, budgets)
    ]
    records = run_units(
        _Runs({instance.name: instance for instance in listed}, labelled, options, limits),
        units,
        settings={
            "study": "solvers",
            "columns": list(_COLUMNS),
            **vars(limits),
            **describe_machine(),
        },
        cache_dir=cache_dir,
        n_jobs=n_jobs,
        progress=progress,
        label="solver runs",
    )

    _warn_of_idle_grids(records, [label for label, s in labelled.items() if not isinstance(s, str)])
    rows: list[dict[str, Any]] = []
    for name, judge in judges.items():
        for record in (record for record in records if record["instance"] == name):
            judged = list(judge.rows(record, iterates=iterates))
            # A sample's optimum must not pass for the optimum over all pairs.
            if record["status"] == "optimal" and record["n_pairs"] and not judged[-1]["solved"]:
                judged = [row | {"status": "sample-optimal"} for row in judged]
            rows += judged
        for record in (record for record in imported if record["instance"] == name):
            rows += judge.rows(record, iterates=iterates, rescale=rescale_traces)
    table = pd.DataFrame([{"setting": ""} | row for row in rows], columns=list(_COLUMNS))
    table = table.astype(_COLUMNS)
    return table.assign(best=is_best(table))


def _warn_of_idle_grids(records: list[dict[str, Any]], labels: list[str]) -> None:
    """Warn of each user's solver that gave the very same weights at every setting of its grid."""
    for label in labels:
        own = [r for r in records if r["solver"] == label and "weights" in r]
        runs = {(r["instance"], r["n_pairs"], r["seed"]) for r in own}
        results = {(r["instance"], r["n_pairs"], r["seed"], *r["weights"]) for r in own}
        if len(results) == len(runs) < len(own):
            warnings.warn(
                f"Every setting in the grid of {label!r} gave the same weights. A grid reaches a "
                "solver only through task.options, and not through its constructor.",
                BlendWarning,
                stacklevel=3,
            )


@dataclass(frozen=True)
class _Limits:
    tol: float
    time_limit: float
    memory_limit_mb: float
    max_pairs: int
    threads: int
    n_jobs: int | None
    max_passes: float | None


@dataclass(frozen=True, eq=False)
class _Runs:
    instances: Mapping[str, Instance]
    solvers: Mapping[str, Any]
    options: Mapping[tuple[str, str], Mapping[str, Any] | None]
    limits: _Limits

    def __call__(self, unit: Mapping[str, Any]) -> dict[str, Any]:
        limits = self.limits
        trial = Trial(
            self.instances[unit["instance"]],
            self.solvers[unit["solver"]],
            self.options[unit["solver"], unit["setting"]],
            unit["n_pairs"],
            unit["seed"],
            limits.tol,
            limits.time_limit,
            limits.max_pairs,
            limits.max_passes,
        )
        outcome = run_isolated(
            trial, memory_limit_mb=limits.memory_limit_mb, threads=limits.threads
        )
        ended = {
            "status": outcome.status,
            "reason": outcome.reason,
            "trace": subsample_trace(outcome.kept),
        }
        result: dict[str, Any] = outcome.value or ended
        peak_mb = max(outcome.peak_mb, result.get("peak_mb", 0.0))
        if outcome.value and peak_mb > limits.memory_limit_mb:  # between two looks from outside
            reason = f"It used more than {limits.memory_limit_mb:,.0f} MB."
            result = {"status": "memory", "reason": reason, "trace": result.get("trace", [])}
        return {**unit, **vars(limits), **describe_machine(), **result, "peak_mb": peak_mb}


def _check_instances(instances: Any) -> list[Instance]:
    listed = as_list(instances, "instances")
    for instance in listed:
        if not isinstance(instance, Instance):
            raise ValueError(
                f"instances holds a {type(instance).__name__}. Wrap the data as "
                "elam_cvx.studies.solver_study.Instance(scores, y), or use make_instance."
            )
        check_portable(
            f"Instance {instance.name!r}", replace(instance, scores=None, test_scores=None)
        )
    check_distinct([i.name for i in listed], "instances", "Give each a name of its own.")
    return listed


def _default_solvers(instances: list[Instance]) -> list[str]:
    def has_kinks(instance: Instance) -> bool:
        loss = resolve_loss(instance.loss)
        return bool(ProblemOptions.of(instance).kinks or (pieces_of(loss) and not loss.smooth))

    hinged = set(map(has_kinks, instances))
    smooth = ["newton", "first-order"] if False in hinged else []
    suits_scipy = any(
        not (has_kinks(each) or each.constraints or each.max_models) for each in instances
    )
    rivals = ["clarabel", "ecos", *([LBFGSB.name] if suits_scipy else [])]
    return [*smooth, *(["cutting-plane"] if True in hinged else []), *rivals]


def _label(solvers: Any) -> dict[str, Any]:
    if isinstance(solvers, Mapping):
        pairs = [(str(label), solver) for label, solver in solvers.items()]
    else:
        listed = solvers if isinstance(solvers, list | tuple) else as_list(solvers, "solvers")
        pairs = [(name_of(solver), solver) for solver in listed]
    for label, solver in pairs:
        if isinstance(solver, type) or not (isinstance(solver, str) or hasattr(solver, "solve")):
            raise ValueError(
                f"solvers holds {solver!r}. Give a solver's name, or an object (not a class) "
                "with a method solve(task)."
            )
        check_portable(f"Solver {label!r}", solver)
    check_distinct([label for label, _ in pairs], "solvers", "Label them with a dict.")
    return {label: resolve_rival(solver) for label, solver in pairs}
