"""The models' scores, read from the columns that were found to hold them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from elam_cvx.tables.cases import Cases
from elam_cvx.tables.infer.classes import ClassModel, infer_class_models
from elam_cvx.tables.infer.columns import IGNORE_REMEDY
from elam_cvx.tables.infer.matching import locate_chosen_scores, locate_class_models
from elam_cvx.tables.infer.scores import doubt_whole_numbers, infer_model_names, infer_score_columns
from elam_cvx.tables.notes import warn, warn_of
from elam_cvx.tables.page.sparse import SparseTable
from elam_cvx.tables.page.table import Column, Free, Table
from elam_cvx.tables.spelling import key
from elam_cvx.text import listed, shown
from elam_cvx.validation.class_names import label_text
from elam_cvx.validation.classes import in_class_order

if TYPE_CHECKING:
    import pandas as pd


def read_scores(cases: Cases, flag: str = "--models") -> Any:
    """Return a frame of every column that has no other role, under its model's name.

    A LIBSVM file gives its sparse matrix, and several classes a mapping to matrices. ``flag`` is
    the one that chose the models in ``roles.use``, if there are any.
    """
    tables, roles = cases.tables, cases.roles
    if cases.several:
        return _read_class_scores(cases, flag)
    if isinstance(sparse := tables[0], SparseTable):
        if roles.use:
            raise ValueError(f"{flag} needs named columns, and {sparse.path} is a LIBSVM file.")
        if cases.columns.free[0]:
            warn(
                f"{sparse.path} has qid:, but rows are paired across queries. --strata qid pairs "
                "them within each; --ignore qid does as now, quietly."
            )
        return sparse.matrix()
    if roles.use:
        chosen = locate_chosen_scores(cases.free, roles.use, flag)
        return score_frame(tables, chosen, missing=roles.fills)
    columns = infer_model_names(_score_columns(cases), roles.target)
    if not columns:
        raise ValueError("The files have labels but no scores. Give a file for each model.")
    frame = score_frame(tables, columns, missing=roles.fills)
    known = set(map(key, roles.reverse))  # to be models, since a flag names them
    warn_of(doubt_whole_numbers(tables, [c for m, c in columns.items() if key(m) not in known]))
    return frame


def score_frame(
    tables: Sequence[Table], columns: Mapping[str, Column], *, missing: bool = False
) -> pd.DataFrame:
    """Return these models' scores, with NaN for a missing one if ``missing`` allows that."""
    import pandas as pd

    values = [
        tables[file].scores(name, missing=missing, remedy=IGNORE_REMEDY)
        for file, name in columns.values()
    ]
    matrix = np.array(values).T if values else None
    return pd.DataFrame(matrix, columns=list(columns), copy=False)


def class_scores(
    tables: Sequence[Table],
    models: Mapping[str, ClassModel],
    classes: Sequence[Any],
    *,
    missing: bool,
) -> dict[str, np.ndarray]:
    """Return each model's matrix, with the classes in this order."""
    scores = {}
    for title, model in models.items():
        table = tables[model.file]
        owner = f"{table.path}: the model {shown(model.names[0])}"
        names = in_class_order(dict(model.columns), classes, owner)
        scores[title] = np.column_stack([table.scores(name, missing=missing) for name in names])
    return scores


def has_some_score(scores: Any) -> np.ndarray:
    """Return a mask of the rows of a frame, or of a mapping to matrices, that can be filled in."""
    has = np.any([~np.isnan(np.asarray(scores[name], dtype=float)) for name in scores], axis=0)
    return np.asarray(has if has.ndim == 1 else has.all(axis=1))


def _score_columns(cases: Cases) -> Free:
    """Return each table's columns of scores, and tell the user of those that are left out."""
    scored = []
    for table, names in cases.free:
        found = infer_score_columns(table, names, is_only_file=len(cases.free) == 1)
        warn_of(found.notes)
        for name, reason in found.left_out:
            cases.leave_out(table, name, reason, "--models")
        scored.append((table, found.kept))
    for table, names in scored:
        if not names and (len(scored) == 1 or not table.get(str(cases.roles.target))):
            raise ValueError(
                f"{table.path} has no column of scores among {listed(table.names)}. "
                "Give one column of numbers for each model."
            )
    return scored


def _read_class_scores(cases: Cases, flag: str) -> dict[str, np.ndarray]:
    """Read the models that ``flag`` names, or else all, with a warning of the other columns."""
    free, classes, missing = cases.free, cases.classes, cases.roles.fills
    if cases.roles.use:
        chosen = locate_class_models(free, classes, cases.roles.use, flag)
        return class_scores(cases.tables, chosen, classes, missing=missing)
    models: dict[str, ClassModel] = {}
    for model in infer_class_models(free, classes):
        if model.names[0] in models:
            raise ValueError(f"Two files give a model named {shown(model.names[0])}. Rename one.")
        models[model.names[0]] = model
    scores = class_scores(cases.tables, models, classes, missing=missing)
    for file, (table, names) in enumerate(free):
        used = {name for m in models.values() if m.file == file for name in m.columns.values()}
        if others := [n for n in names if n not in used and n not in table.schema.unnamed]:
            warn(
                f"{table.path}: left out {listed(others)}, named after no class. --ignore does so"
                " quietly."
            )
    if not models:
        raise ValueError(f"No file has a column for each of {listed(map(label_text, classes))}.")
    return scores
