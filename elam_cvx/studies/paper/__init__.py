"""The experiments of "Ensemble Learning for AUC Maximization via Surrogate Loss"."""

import time
from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import scipy
from joblib import effective_n_jobs

from elam_cvx import defaults
from elam_cvx.files.atomic import StrPath
from elam_cvx.studies.paper.experiments import EXPERIMENTS, Examples
from elam_cvx.studies.paper.protocol import run_repeat
from elam_cvx.studies.runner import run_units
from elam_cvx.studies.solver_study.machine import describe_machine
from elam_cvx.validation.settings import (
    as_count,
    as_list,
    as_positive,
    check_distinct,
)

__all__ = ["reproduce_paper"]

_COLUMNS = ["experiment", "n", "c", "repeat", "method", "auc_risk", "full_share", "status", "gap"]


def reproduce_paper(
    experiments: str | Iterable[str] = "all",
    *,
    repeats: int = 200,
    C: float = defaults.C,
    random_state: int = 0,
    data_dir: StrPath | None = None,
    cache_dir: StrPath | None = None,
    n_jobs: int | None = -1,
    progress: bool | None = None,
) -> pd.DataFrame:
    """Run the ELAM paper's experiments, with its eight baselines and greedy selection.

    Parameters
    ----------
    experiments : str or list of str
        ``"all"``, or any of ``"mammographic"``, ``"spambase"``, ``"monk"``, ``"credit"``,
        ``"simulation-1"``, ``"simulation-2-nested"`` and ``"simulation-2-subsets"``. The
        simulations need no data files.
    repeats : int
        The number of random splits, or of simulated data sets for each case. A run with more
        repeats begins with the same ones.
    C : float
        The bound on ELAM's weights, which the paper does not give.
    random_state : int
        The seed of all splits and simulations.
    data_dir : path, optional
        The folder with the UCI files, as in `elam_cvx.io.datasets`.
    cache_dir : path, optional
        Finished repeats are kept here, so that an interrupted run resumes.
    n_jobs : int or None
        The number of workers, as in joblib. It changes no result.
    progress : bool, optional
        Whether to show progress. By default it is shown on a terminal only.

    Returns
    -------
    DataFrame
        The table has a row for each ``experiment``, simulated case (``n`` and ``c``), ``repeat``
        and ``method``. It holds the test ``auc_risk``, which is 1 - AUC, and ``full_share``, the
        share of weight on the full model. ELAM's rows have the solve's ``status`` and ``gap``.
        ``attrs["run"]`` records the settings, the time taken and the machine.

    Examples
    --------
    >>> from elam_cvx.studies import reproduce_paper
    >>> table = reproduce_paper("simulation-2-nested", repeats=1, n_jobs=1)
    >>> set(table.loc[table["method"] == "ELAM", "status"])
    {'optimal'}
    """
    started = time.time()  # also tells this run's repeats from those of earlier runs
    names = _check_names(experiments)
    repeats, C = as_count(repeats, "repeats"), as_positive(C, "C")
    seed = as_count(random_state, "random_state", least=0)
    # All files first, so that a missing one does not end the run half way.
    data = {name: load(data_dir=data_dir) for name in names if (load := EXPERIMENTS[name].load)}

    settings = {"study": "paper", "seed": seed, "C": C}
    libraries = [np.__version__, scipy.__version__]  # they draw the rows, and search for ME
    rows, cpu_seconds, resumed = [], {}, 0
    earlier: dict[float, float] = {}
    for name in names:
        results = run_units(
            partial(_timed_repeat, name, data.get(name), seed, C, started),
            range(repeats),
            settings={**settings, "experiment": name, "libraries": libraries},
            cache_dir=cache_dir,
            n_jobs=n_jobs,
            progress=progress,
            label=name,
        )
        rows += [{"experiment": name, **row} for result in results for row in result["rows"]]
        cpu_seconds[name] = sum(result["cpu_seconds"] for result in results)
        for result in results:
            if (run := result["run_started"]) != started:
                earlier[run] = max(earlier.get(run, 0.0), result["finished"] - run)
                resumed += 1

    table = pd.DataFrame(rows, columns=_COLUMNS).astype({"n": "Int64", "c": float})
    table.attrs["run"] = {
        "experiments": names,
        "repeats": repeats,
        "seed": seed,
        "C": C,
        "wall_seconds": time.time() - started,
        "earlier_wall_seconds": sum(earlier.values()),
        "resumed_repeats": resumed,
        "cpu_seconds": cpu_seconds,
        "workers": effective_n_jobs(n_jobs),
        **describe_machine(),
    }
    return table


def _check_names(experiments: str | Iterable[str]) -> list[str]:
    names = as_list(experiments, "experiments")
    for name in names:
        if name not in ["all", *EXPERIMENTS]:
            raise ValueError(
                f"There is no experiment {name!r}. Choose from all, {', '.join(EXPERIMENTS)}."
            )
    check_distinct(names, "experiments")
    return list(EXPERIMENTS) if "all" in names else names


def _timed_repeat(
    name: str, data: Examples | None, seed: int, C: float, run_started: float, repeat: int
) -> dict[str, Any]:
    started = time.thread_time()
    rows = run_repeat(name, repeat, data, seed, C)
    seconds = time.thread_time() - started
    return {
        "rows": rows,
        "cpu_seconds": seconds,
        "run_started": run_started,
        "finished": time.time(),
    }
