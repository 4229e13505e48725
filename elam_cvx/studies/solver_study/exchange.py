"""An instance and its optimum as CSV and JSON, for solvers written in other languages."""

from __future__ import annotations

import json
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.io import mmread, mmwrite

from elam_cvx import constraints
from elam_cvx.files.atomic import atomic_path
from elam_cvx.labels import Graded, Order, Preferences, Survival
from elam_cvx.losses import LOSSES, PiecewiseQuadratic, resolve_loss
from elam_cvx.plain import kind_of, to_plain
from elam_cvx.problem.core import Problem
from elam_cvx.studies.solver_study.instances import Instance, rows_of
from elam_cvx.studies.solver_study.judge import Judge
from elam_cvx.tables.writing import write_table
from elam_cvx.validation.columns import as_scores, is_sparse
from elam_cvx.validation.settings import (
    as_positive,
)

FILES = ("instance.json", "scores.csv", "scores.mtx", "pairs.csv")
_FORMAT = "elam-cvx instance"
_VERSION = 4
_LOSSES = {**LOSSES, PiecewiseQuadratic.name: PiecewiseQuadratic}
_TERMS = {kind_of(cls): cls for cls in map(vars(constraints).get, constraints.__all__) if cls}


def export_instance(
    instance: Instance, folder: str | os.PathLike[str], *, tol: float = 1e-8
) -> Path:
    """Write an instance and its certified optimum to files, for solvers in other languages.

    The files are ``scores.csv`` and ``instance.json``. Sparse scores go to ``scores.mtx``, and a
    list of preferences to ``pairs.csv``. Several classes or labels are written as the weighted
    strata of the same problem in two classes. The manual's page on studies gives the format.

    Parameters
    ----------
    instance : Instance
        The problem. Its constraints and penalties must come from ``elam_cvx.constraints``, since a
        Python function means nothing to another program.
    folder : path
        The folder to write to.
    tol : float
        A warning says if the optimum cannot be certified to this gap.

    Returns
    -------
    Path
        The folder.

    Examples
    --------
    >>> from elam_cvx.studies.solver_study import export_instance, make_instance
    >>> folder = export_instance(make_instance(n_rows=40, n_models=2), "instance")
    >>> sorted(path.name for path in folder.iterdir())
    ['instance.json', 'scores.csv']
    """
    terms = {
        key: _describe_terms(getattr(instance, key), key) for key in ("constraints", "penalty")
    }
    judge = Judge(instance, as_positive(tol, "tol"))
    problem, optimum = judge.problem, judge.reference
    rows = rows_of(instance)
    if rows.X.ndim == 3:
        instance = _in_two_classes(instance, problem)
        rows = rows_of(instance)
    loss = resolve_loss(instance.loss)
    built_in = _LOSSES.get(loss.name) is type(loss)
    scores = rows.X
    order = instance.y if isinstance(instance.y, Order) else None
    document = {
        "format": _FORMAT,
        "version": _VERSION,
        "name": instance.name,
        "n_rows": scores.shape[0],
        "labels": "classes" if order is None else type(order).__name__.lower(),
        "n_pairs": problem.n_pairs,
        "models": list(problem.names),
        "loss": {"name": loss.name, "parameters": loss.get_params() if built_in else None},
        "C": problem.C,
        **terms,
        "bounds": None if instance.bounds is None else problem.bounds,  # infinity becomes null
        "max_models": problem.max_models,
        "max_fpr": problem.max_fpr,
        "aggregate": problem.aggregate,
        "sparse": is_sparse(scores),
        "recipe": dict(instance.recipe),
        "optimum": {
            "objective": optimum.objective,
            "lower_bound": optimum.lower_bound,
            "weights": optimum.weights,
        },
    }
    text = json.dumps(to_plain(document), indent=2)

    n_rows = scores.shape[0]
    weight = np.ones(n_rows) if instance.sample_weight is None else instance.sample_weight
    strata = np.zeros(n_rows) if instance.strata is None else np.asarray(instance.strata)
    own: dict[str, Any] = {}
    if order is None:
        own = {"y": rows.is_positive.astype(int)}
    elif order.counts_rows:
        own = order.arrays()
    else:
        winners, losers, masses = order.arrays().values()
        pairs = {"winner": winners + 1, "loser": losers + 1, "weight": masses}
        write_table(pd.DataFrame(pairs), Path(folder, "pairs.csv"))
    labels = {
        **own,
        "weight": np.asarray(weight, dtype=float),
        "stratum": pd.factorize(strata)[0] + 1,
    }
    columns = {}
    if is_sparse(scores):
        with atomic_path(Path(folder, "scores.mtx")) as temporary:
            mmwrite(temporary, scores, symmetry="general")
    else:
        columns = {f"s{j}": column.astype(float) for j, column in enumerate(scores.T, start=1)}
    write_table(pd.DataFrame(labels | columns), Path(folder, "scores.csv"))
    with atomic_path(Path(folder, "instance.json")) as temporary:
        temporary.write_text(text + "\n", encoding="utf-8")
    return Path(folder)


def _in_two_classes(instance: Instance, problem: Problem) -> Instance:
    """Return the same problem, with a row for each of its entries."""
    entries = problem.pairs.as_given("An export")
    data = {"y": entries.side == 0, "sample_weight": entries.weight, "strata": entries.strata}
    return replace(instance, scores=entries.stored(), **data)


def load_instance(folder: str | os.PathLike[str], *, loss: Any = None) -> Instance:
    """Read an instance that `export_instance` wrote, and check it against its stored optimum.

    Parameters
    ----------
    folder : path
        The folder with ``instance.json`` and ``scores.csv``.
    loss : elam_cvx.losses.Loss or function of a CVXPY expression, optional
        It is needed, and used, only if the instance was exported with your own loss.

    Returns
    -------
    Instance
        The problem as it was exported, without test rows or a family. Several classes come back as
        the strata that they were written as.

    Examples
    --------
    >>> from elam_cvx.studies.solver_study import export_instance, load_instance, make_instance
    >>> folder = export_instance(make_instance(n_rows=40, n_models=2, name="mine"), "mine")
    >>> load_instance(folder).name
    'mine'
    """
    try:
        document = json.loads(Path(folder, "instance.json").read_bytes())
        if document["format"] != _FORMAT:
            raise ValueError("instance.json is some other kind of file.")
        if document["version"] > _VERSION:
            raise ValueError("It was written by a newer elam_cvx. Upgrade to read it.")
        table = pd.read_csv(Path(folder, "scores.csv"), engine="pyarrow")  # reads every digit
        instance = _instance(document, table, Path(folder), loss)
        stored = document["optimum"]
        objective = instance.problem().objective(np.asarray(stored["weights"], dtype=float))
        if not np.isclose(objective, stored["objective"], rtol=1e-9, atol=1e-12):
            raise ValueError(
                f"The stored weights give {objective:.12g}, not the stored optimum "
                f"{stored['objective']:.12g}. The data or the loss has changed: export it again."
            )
    except (KeyError, TypeError, json.JSONDecodeError) as error:
        raise ValueError(f"{folder} is damaged ({error!r}). Export it again.") from error
    except ValueError as error:
        raise ValueError(f"{folder}: {error}") from error
    return instance


def _instance(document: Any, table: pd.DataFrame, folder: Path, own_loss: Any) -> Instance:
    name, parameters = document["loss"]["name"], document["loss"]["parameters"]
    if parameters is None and own_loss is None:
        raise ValueError(f"It has a user's own loss, {name!r}. Give that loss again.")
    models, bounds, aggregate = (
        document["models"],
        document.get("bounds"),
        document.get("aggregate"),
    )
    if bounds is not None:
        lower, upper = np.array(bounds, dtype=float)
        bounds = np.where(np.isnan(lower), -np.inf, lower), np.where(np.isnan(upper), np.inf, upper)
    if document.get("sparse"):
        scores = as_scores(mmread(folder / "scores.mtx"))
    else:
        scores = table[[f"s{j}" for j in range(1, len(models) + 1)]].to_numpy(float, copy=True)
    one_stratum = table["stratum"].nunique() == 1 and aggregate in (None, "pooled")
    return Instance(
        scores,
        _labels(document.get("labels", "classes"), table, folder),
        name=document["name"],
        loss=own_loss if parameters is None else _LOSSES[name](**parameters),
        C=document["C"],
        sample_weight=None if (table["weight"] == 1).all() else table["weight"].to_numpy(),
        names=models,
        strata=None if one_stratum else table["stratum"].to_numpy(),
        constraints=_build_terms(document["constraints"]),
        penalty=_build_terms(document["penalty"]),
        bounds=bounds,
        max_models=document.get("max_models"),
        max_fpr=document.get("max_fpr"),
        aggregate=aggregate or "pooled",
        recipe=document["recipe"],
    )


def _labels(kind: str, table: pd.DataFrame, folder: Path) -> Any:
    if kind == "preferences":
        pairs = pd.read_csv(folder / "pairs.csv", engine="pyarrow")
        return Preferences(pairs["winner"] - 1, pairs["loser"] - 1, pairs["weight"])
    if kind == "survival":
        return Survival(table["time"], table["event"])
    return Graded(table["grade"]) if kind == "graded" else table["y"].to_numpy()


def _describe_terms(terms: Any, argument: str) -> list[dict[str, Any]]:
    listed = [] if terms is None else terms if isinstance(terms, list | tuple) else [terms]
    for term in listed:
        if type(term) not in _TERMS.values():
            raise ValueError(
                f"{argument} holds {term!r}, which has no plain form. "
                "Only those in elam_cvx.constraints can be exported."
            )
    return to_plain(listed)


def _build_terms(described: list[dict[str, Any]]) -> list[Any] | None:
    return [_TERMS[term.pop("kind")](**term) for term in described] or None
