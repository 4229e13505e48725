"""What a saved model takes from tables of new rows."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, Any

from elam_cvx.blend.frozen_classes import ClassBlends
from elam_cvx.io.saved import SavedModel
from elam_cvx.tables.features import plain_frame
from elam_cvx.tables.infer.matching import locate_models, locate_scores
from elam_cvx.tables.page.table import SparseTable, Table
from elam_cvx.tables.scores import score_frame
from elam_cvx.text import listed

if TYPE_CHECKING:
    import pandas as pd


_NO_COLUMNS = ("first_index", "class_column", "n_columns")


def match_numbering(saved: SavedModel, tables: Sequence[Table], labelled: bool = False) -> None:
    """Give a lone table without a header the column numbers of the model's training file.

    It may lack the training file's labels, unless it is known to be ``labelled``.
    """
    width = saved.columns.get("n_columns")
    if width and len(tables) == 1 and tables[0].schema.is_numbered:
        may_lack = len(saved.inputs) == 1 and not labelled  # a second input held the labels
        tables[0].match_numbering(int(width), saved.columns.get("target") if may_lack else None)


def input_names(saved: SavedModel) -> list[str]:
    """Return the columns that the model was fitted on, if they had names."""
    base = saved.base_models
    if base is None:
        return list(saved.blend_.names)
    return [entry["name"] for entry in base.encoding] if base.encoding else base.features or []


def score_reader(
    saved: SavedModel, tables: Sequence[Table], others: Collection[str]
) -> Callable[[], Any]:
    """Return a function that reads the scores of the models in use from the rows that are held.

    ``others`` names columns that are no input.
    """
    blend, table, others = saved.blend_, tables[0], _with_recorded(saved, others)
    if (base := saved.base_models) is not None:
        if len(tables) > 1:
            raise ValueError("A stack takes one table of features. Join the files first.")
        read = feature_reader(saved, table, others)
        return lambda: base.scores(read(), blend)
    for each in tables:
        each.has_gaps = blend.fill is not None
    if isinstance(blend, ClassBlends):
        skipped = [{each.get(name) for name in others} for each in tables]
        free = [
            (t, [n for n in t.names if n not in skip])
            for t, skip in zip(tables, skipped, strict=True)
        ]
        found = locate_models(free, blend.wanted, blend.needed_names)
        labels = blend.wanted
        return lambda: blend.by_model({n: m.read(labels) for n, m in found.items()}, len(table))
    for each in tables:
        if each.schema.score == "x1":
            each.use_score(saved.columns.get("class_column", "x1"))
    if table.schema.is_array and len(table.names) > 1 and "x0" in blend.names:
        _by_position(table, (), len(blend.names))  # its names are no proof of its width
    if isinstance(table, SparseTable):
        places = _conform(saved, table)
        in_order = places == list(range(len(places)))
        return lambda: table.matrix() if in_order else table.matrix()[:, places]
    if blend.named or all(map(table.get, blend.needed_names)):
        target = saved.columns.get("target", "")
        columns = locate_scores(tables, blend.needed_names, blend.names, others, target=target)
    else:
        names = _by_position(table, others, len(blend.names))
        columns = {blend.names[j]: (table, names[j]) for j in blend.needed}
    return lambda: score_frame(columns) if columns else pd.DataFrame(index=range(len(table)))


def feature_reader(saved: SavedModel, table: Table, others: Collection[str]) -> Callable[[], Any]:
    """Return a function that reads a saved stack's features from the rows that ``table`` holds."""
    base = saved.base_models
    assert base is not None
    if isinstance(table, SparseTable):
        _conform(saved, table)
        names = table.spread_out()
    elif base.encoding is None and base.features is None:
        names = _by_position(table, _with_recorded(saved, others), base.n_features or 1)
    if base.encoding is not None:
        return lambda: table
    if (features := base.features) is not None:
        return lambda: plain_frame(table, features, base.kinds)
    if base.n_features is None:  # fitted on a list of texts
        return lambda: table.text(names[0]).to_pylist()
    return lambda: plain_frame(table, names).to_numpy()


def _with_recorded(saved: SavedModel, others: Collection[str]) -> list[str]:
    """Add the columns that had a role in training to the ``others`` that are no input."""
    return [*others, *(name for role, name in saved.columns.items() if role not in _NO_COLUMNS)]


def _conform(saved: SavedModel, table: SparseTable) -> list[int]:
    """Give a LIBSVM file the model's width, and return the position of each named input in it."""
    names = input_names(saved)
    if not all(re.fullmatch(r"x\d{1,9}", name) for name in names):
        raise ValueError(
            f"{table.path} is a LIBSVM file, whose columns have no names, but the model finds its "
            f"columns by name: {listed(names, 3)}. Give a table with those columns."
        )
    places = [int(name[1:]) for name in names]
    width = max(places, default=-1) + 1 or getattr(saved.base_models, "n_features", None) or 1
    table.conform(width, {"0": 0, "1": 1}.get(saved.columns.get("first_index", "")))
    return places


def _by_position(table: Table, others: Collection[str], count: int) -> list[str]:
    skipped = {table.get(name) for name in others} | table.schema.unnamed
    names = [name for name in table.names if name not in skipped]
    if len(names) != count:
        raise ValueError(
            f"The model was fitted on {count} columns without names, and {table.path} has "
            f"{len(names)} besides the ids. Give just those columns, in their order."
        )
    return names
