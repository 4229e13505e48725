"""What a saved model takes from tables of new rows."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import pandas as pd

from elam_cvx.blend.frozen_classes import ClassBlends
from elam_cvx.io.saved import SavedModel
from elam_cvx.tables.features import plain_frame
from elam_cvx.tables.infer.matching import locate_class_models
from elam_cvx.tables.infer.unnamed import infer_blend_columns, infer_by_position, infer_numbering
from elam_cvx.tables.opening import match_indices
from elam_cvx.tables.page.sparse import SparseTable
from elam_cvx.tables.page.table import Table
from elam_cvx.tables.scores import class_scores, score_frame
from elam_cvx.tables.targets import with_class_column
from elam_cvx.text import listed

_NO_COLUMNS = ("first_index", "class_column", "n_columns")  # what else ``saved.columns`` records


def input_names(saved: SavedModel) -> list[str]:
    """Return the columns that the model was fitted on, if they had names."""
    base = saved.base_models
    if base is None:
        return list(saved.blend_.names)
    return [entry["name"] for entry in base.encoding] if base.encoding else base.features or []


def training_numbers(
    saved: SavedModel, tables: Sequence[Table], labelled: bool = False
) -> Mapping[str, str]:
    """Return the new names that give a lone table without a header the training file's numbers.

    It may lack the training file's labels, unless it is known to be ``labelled``.
    """
    width = saved.columns.get("n_columns")
    if not width or len(tables) > 1 or not tables[0].schema.is_numbered:
        return {}
    may_lack = len(saved.inputs) == 1 and not labelled  # a second input held the labels
    return infer_numbering(tables[0], int(width), saved.columns.get("target") if may_lack else None)


def as_in_training(saved: SavedModel, tables: Sequence[Table]) -> Sequence[Table]:
    """Return the tables with a LIBSVM file's indices, or an array's score, as in training."""
    is_stack = saved.base_models is not None
    if not is_stack and isinstance(saved.blend_, ClassBlends):
        return tables
    if isinstance(table := tables[0], SparseTable):
        width = max(_feature_places(saved, table), default=-1) + 1
        width = width or getattr(saved.base_models, "n_features", None) or 1
        first_index = {"0": 0, "1": 1}.get(saved.columns.get("first_index", ""))
        table = match_indices(table, width, first_index)
        return [table.with_dense_features() if is_stack else table]
    return (
        tables if is_stack else with_class_column(tables, saved.columns.get("class_column", "x1"))
    )


def score_reader(
    saved: SavedModel, tables: Sequence[Table], others: Collection[str]
) -> Callable[[Sequence[Table]], Any]:
    """Find the models in use among ``tables``, and return a reader of their scores on any pages.

    The tables come from `as_in_training`, and ``others`` names columns that are no input.
    """
    blend, table, others = saved.blend_, tables[0], _with_recorded(saved, others)
    missing = blend.fill is not None
    if (base := saved.base_models) is not None:
        if len(tables) > 1:
            raise ValueError("A stack takes one table of features. Join the files first.")
        read = feature_reader(saved, table, others)
        return lambda pages: base.scores(read(pages[0]), blend)
    if isinstance(blend, ClassBlends):
        free = [(each, _without(each, others)) for each in tables]
        models, classes = locate_class_models(free, blend.wanted, blend.needed_names), blend.wanted
        return lambda pages: blend.by_model(
            class_scores(pages, models, classes, missing=missing), len(pages[0])
        )
    if table.schema.is_array and len(table.names) > 1 and "x0" in blend.names:
        infer_by_position(table, (), len(blend.names))  # its names are no proof of its width
    if isinstance(sparse := table, SparseTable):  # which is never more than one page
        places = _feature_places(saved, sparse)
        in_order = places == list(range(len(places)))
        return lambda _: sparse.matrix() if in_order else sparse.matrix()[:, places]
    target = saved.columns.get("target", "")
    columns = infer_blend_columns(
        tables, blend.names, blend.needed_names, others, target, has_names=blend.named
    )
    if not columns:
        return lambda pages: pd.DataFrame(index=range(len(pages[0])))
    return lambda pages: score_frame(pages, columns, missing=missing)


def feature_reader(
    saved: SavedModel, table: Table, others: Collection[str]
) -> Callable[[Table], Any]:
    """Find a saved stack's features in ``table``, and return a reader of them on any page."""
    base = saved.base_models
    assert base is not None
    if base.encoding is not None:
        return lambda page: page
    if (features := base.features) is not None:
        return lambda page: plain_frame(page, features, base.kinds)
    if isinstance(table, SparseTable):
        names = table.feature_names
    else:
        names = infer_by_position(table, _with_recorded(saved, others), base.n_features or 1)
    if base.n_features is None:  # fitted on a list of texts
        return lambda page: page.text(names[0]).to_pylist()
    return lambda page: plain_frame(page, names).to_numpy()


def _with_recorded(saved: SavedModel, others: Collection[str]) -> list[str]:
    """Add the columns that had a role in training to the ``others`` that are no input."""
    return [*others, *(name for role, name in saved.columns.items() if role not in _NO_COLUMNS)]


def _without(table: Table, others: Collection[str]) -> list[str]:
    skipped = {table.get(name) for name in others}
    return [name for name in table.names if name not in skipped]


def _feature_places(saved: SavedModel, table: SparseTable) -> list[int]:
    """Return the position of each of the model's named inputs among a LIBSVM file's features."""
    names = input_names(saved)
    if not all(re.fullmatch(r"x\d{1,9}", name) for name in names):
        raise ValueError(
            f"{table.path} is a LIBSVM file, whose columns have no names, but the model finds its "
            f"columns by name: {listed(names, 3)}. Give a table with those columns."
        )
    return [int(name[1:]) for name in names]
