"""Grids of a solver's options, and the rule that picks the best setting."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from elam_cvx.validation.settings import as_list, check_distinct

RULE = (
    "A method's best setting on an instance has the least median final gap over the seeds, where "
    "gaps within tol count as equal and a run without weights as infinite. Ties go to the fewest "
    "passes, then to the fewest seconds unless max_passes is set, then to the first in the grid."
)

Options = Mapping[str, Mapping[str, Any]]


def settings_of(
    labels: Collection[str], options: Options, grids: Options
) -> dict[tuple[str, str], dict[str, Any] | None]:
    """Return the options by solver's label and setting. Without a grid the setting is empty."""
    for name, given in (("solver_options", options), ("grids", grids)):
        if unknown := [label for label in given if label not in labels]:
            raise ValueError(f"{name} names {unknown[0]!r}; the solvers are {list(labels)}.")
    settings = {}
    for label in labels:
        grid = grids.get(label, {})
        if not isinstance(grid, Mapping):
            raise ValueError(f"grids[{label!r}] must be a dict from options to lists of values.")
        axes = [as_list(values, f"grids[{label!r}][{key!r}]") for key, values in grid.items()]
        choices = [dict(zip(grid, values, strict=True)) for values in product(*axes)]
        texts = [", ".join(f"{key}={value}" for key, value in c.items()) for c in choices]
        check_distinct(texts, f"grids[{label!r}]")
        for text, choice in zip(texts, choices, strict=True):
            settings[label, text] = {**options.get(label, {}), **choice} or None
    return settings


def is_best(table: pd.DataFrame) -> pd.Series:
    """Tell for each row whether its setting is the best by `RULE`."""
    method = ["instance", "solver", "n_pairs"]
    rows = table.assign(n_pairs=table["n_pairs"].fillna(0))
    runs = rows[rows["final"]].assign(
        gap=lambda runs: runs["gap"].clip(lower=runs["tol"]),
        seconds=lambda runs: runs["seconds"].where(runs["max_passes"].isna(), 0.0),
    )
    merits = ["gap", "passes", "seconds"]
    runs[merits] = runs[merits].fillna(np.inf)
    medians = runs.groupby([*method, "setting"], sort=False)[merits].median().fillna(np.inf)
    best = medians.sort_values(merits, kind="stable").reset_index().drop_duplicates(method)
    keys = [*method, "setting"]
    chosen = pd.MultiIndex.from_frame(rows[keys]).isin(pd.MultiIndex.from_frame(best[keys]))
    return pd.Series(chosen, table.index)
