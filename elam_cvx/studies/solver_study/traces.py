"""Read the traces of solvers that ran outside Python."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from elam_cvx.studies.solver_study.trial import COUNTERS, subsample_trace
from elam_cvx.tables import spelling
from elam_cvx.validation.settings import (
    check_distinct,
)

_KEYS = ("instance", "solver", "seed", "seconds")


def read_traces(sources: Any, models: Mapping[str, Sequence[str]]) -> list[dict[str, Any]]:
    """Turn files or frames into runs' records; ``models`` has each instance's model names."""
    if sources is None:
        return []
    weights = {name.strip().lower() for names in models.values() for name in names}
    records = []
    for source in sources if isinstance(sources, list | tuple) else [sources]:
        if isinstance(source, pd.DataFrame):
            where, frame = "traces", source.set_axis(range(len(source)))
        elif isinstance(source, str | os.PathLike):
            where, frame = os.fspath(source), _read_file(source, weights)
        else:
            raise ValueError(f"traces holds a {type(source).__name__}. Give a path or a DataFrame.")
        frame.columns = [str(column).strip().lower() for column in frame.columns]
        try:
            check_distinct(frame.columns, "The header")
            records += list(_records(frame, models))
        except ValueError as error:
            raise ValueError(f"{where}: {error}") from error
    check_distinct(
        [(record["instance"], record["solver"], record["seed"]) for record in records],
        "traces",
        "Keep each run (instance, solver, seed) in one file.",
    )
    return records


def _read_file(path: Any, model_names: set[str]) -> pd.DataFrame:
    """Return the columns that a trace can have, indexed by the file's own row numbers."""
    from elam_cvx.tables.opening import read_table

    table, columns = read_table(path, wanted=_KEYS), {}
    for name in table.names:
        key = name.lower()
        if key in ("instance", "solver"):
            columns[name] = [cell or None for cell in table.text(name).to_pylist()]
        elif key in (*_KEYS, *COUNTERS) or key in model_names or re.fullmatch(r"w\d+", key):
            columns[name] = table.numbers(name, missing=True).tolist()
    return pd.DataFrame(columns, index=[table.row(k) for k in range(len(table))])


def _records(frame: pd.DataFrame, models: Mapping[str, Sequence[str]]) -> Iterator[dict[str, Any]]:
    if "instance" not in frame and len(models) == 1:
        frame = frame.assign(instance=next(iter(models)))
    for key in _KEYS:
        if key not in frame:
            raise ValueError(f"There is no column {key!r}. Traces need {', '.join(_KEYS)}, w1...")
        if frame[key].isna().any():
            raise ValueError(f"Row {frame[key].isna().idxmax()} has no {key}. Fill it in.")
    if frame.empty:
        raise ValueError("There are no rows.")
    seeds, seconds = _numbers(frame, "seed"), _numbers(frame, "seconds")
    _refuse_where(frame, "seed", ~(seeds % 1 == 0) | (seeds.abs() > 2**53), "must be an integer")
    _refuse_where(frame, "seconds", ~np.isfinite(seconds) | (seconds < 0), "must be 0 or more")
    names = frame["instance"].astype(str)
    _refuse_where(frame, "instance", ~names.isin(list(models)), f"must be one of {list(models)}")
    solvers = frame["solver"].astype(str)
    solvers = solvers.groupby(solvers.map(spelling.key)).transform("first")  # one spelling for each
    frame = frame.assign(instance=names, solver=solvers, seed=seeds, seconds=seconds)

    for (name, solver, seed), run in frame.groupby(list(_KEYS[:3]), sort=False):
        run = run.sort_values("seconds", kind="stable")
        columns = _weight_columns(run, name, models[name])
        weights = np.column_stack([_numbers(run, column) for column in columns])
        counters = [key for key in COUNTERS if key in run and key not in columns]
        for key in counters:
            values, whole = _numbers(run, key), key != "passes"
            wrong = np.isinf(values) | (values < 0) | ((values % 1 > 0) | (values > 2**53)) & whole
            kind = "whole number" if whole else "number"
            _refuse_where(run, key, wrong, f"must be a {kind} of at least 0")
        steps = (
            run[["seconds", *counters]]
            .astype(float)
            .assign(weights=list(weights))
            .to_dict("records")
        )
        yield {
            "instance": name,
            "solver": str(solver),
            "seed": int(seed),
            "status": "imported",
            "reason": "Timed outside this study.",
            "n_iter": len(steps),
            **steps[-1],
            "trace": subsample_trace(steps[:-1]),
        }


def _weight_columns(run: pd.DataFrame, instance: str, names: Sequence[str]) -> list[str]:
    # Names first: models that are themselves called w2 and w1 must not be swapped.
    named = [name.strip().lower() for name in names]
    if len(set(named) - set(_KEYS)) == len(named) and set(named) <= set(run.columns):
        return named
    numbered = [f"w{j}" for j in range(1, len(names) + 1)]
    expected = f"Instance {instance!r} needs w1 to w{len(names)}, or its models' names."
    for column in numbered:
        if column not in run or run[column].isna().all():
            raise ValueError(f"There are no weights in a column {column!r}. {expected}")
    for column in ("w0", f"w{len(names) + 1}"):
        if column in run and run[column].notna().any():
            raise ValueError(f"Column {column!r} is a weight too many. {expected}")
    return numbered


def _numbers(frame: pd.DataFrame, column: str) -> pd.Series:
    numbers = pd.to_numeric(frame[column], errors="coerce").astype(float)
    _refuse_where(frame, column, numbers.isna() & frame[column].notna(), "must be a number")
    return numbers


def _refuse_where(frame: pd.DataFrame, column: str, wrong: pd.Series, rule: str) -> None:
    if wrong.any():
        row = wrong.idxmax()
        raise ValueError(f"{column} {rule}, but row {row} has '{frame[column][row]}'.")
