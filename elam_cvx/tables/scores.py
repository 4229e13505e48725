"""Which columns are models' scores, and what the models are called."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from elam_cvx.tables.cases import Cases
from elam_cvx.tables.infer.classes import Free, _models
from elam_cvx.tables.infer.matching import _locate, locate_models
from elam_cvx.tables.infer.scores import (
    _OTHER_ROLES,
    _REMEDY,
    _check_whole_numbers,
    _name_models,
    bookkeeping,
)
from elam_cvx.tables.notes import warn
from elam_cvx.tables.page.table import Column, SparseTable, Table
from elam_cvx.tables.spelling import key, words
from elam_cvx.text import listed, shown
from elam_cvx.validation.class_names import label_text

if TYPE_CHECKING:
    import pandas as pd


def read_scores(cases: Cases) -> Any:
    """Return a frame of every column that has no other role, under its model's name.

    A LIBSVM file gives its sparse matrix, and several classes a mapping to matrices.
    """
    for table in cases.tables:
        table.has_gaps = cases.roles.fills
    if cases.several:
        return read_class_scores(cases.free, cases.classes, cases.roles.use)
    if isinstance(sparse := cases.tables[0], SparseTable):
        if cases.roles.use:
            raise ValueError(f"--models needs named columns, and {sparse.path} is a LIBSVM file.")
        if cases.free[0][1]:
            warn(
                f"{sparse.path} has qid:, but rows are paired across queries. --strata qid pairs "
                "them within each; --ignore qid does as now, quietly."
            )
        return sparse.matrix()
    if cases.roles.use:
        named = [
            (table, [n for n in names if n not in table.schema.unnamed])
            for table, names in cases.free
        ]
        return score_frame(_locate(named, cases.roles.use, "--models", own_names=True))
    found = [(table, _score_columns(cases, table, names)) for table, names in cases.free]
    for table, names in found:
        if not names and (len(found) == 1 or not table.get(str(cases.roles.target))):
            raise ValueError(
                f"{table.path} has no column of scores among {listed(table.names)}. "
                "Give one column of numbers for each model."
            )
    columns = _name_models([(table, names) for table, names in found if names], cases.roles.target)
    if not columns:
        raise ValueError("The files have labels but no scores. Give a file for each model.")
    frame = score_frame(columns)
    known = set(map(key, cases.roles.reverse))  # to be models, since a flag names them
    _check_whole_numbers({name: each for name, each in columns.items() if key(name) not in known})
    return frame


def has_some_score(scores: Any) -> np.ndarray:
    """Return a mask of the rows of a frame, or of a mapping to matrices, that can be filled in."""
    has = np.any([~np.isnan(np.asarray(scores[name], dtype=float)) for name in scores], axis=0)
    return np.asarray(has if has.ndim == 1 else has.all(axis=1))


def _score_columns(cases: Cases, table: Table, names: list[str]) -> list[str]:
    if table.schema.is_array:
        if len(names) == 2:
            warn(f"{table.path}: its two columns do not sum to 1, so they are read as two models.")
        return names
    kept = []
    for name in names:
        reason = bookkeeping(table, name)
        if reason is None and " ".join(words(name)) in _OTHER_ROLES:
            reason = "which is not named like a model"
        if reason is None and (table.number_share(name) or 0) < 0.5:
            reason = "which holds text"
        if reason is not None:
            cases.leave_out(table, name, reason, "--models")
        elif name in table.schema.unnamed and len(cases.free) == 1:
            raise ValueError(f"{table.path}: {name} has numbers but no name. Give it a header.")
        else:
            kept.append(name)
    return kept


def score_frame(columns: Mapping[str, Column]) -> pd.DataFrame:
    import pandas as pd

    values = [table.scores(name, _REMEDY) for table, name in columns.values()]
    matrix = np.array(values).T if values else None
    return pd.DataFrame(matrix, columns=list(columns), copy=False)


def read_class_scores(
    free: Free, classes: Sequence[Any], use: Sequence[str] = ()
) -> dict[str, np.ndarray]:
    """Return each model's matrix, with the classes in this order. ``use`` picks some of them."""
    if use:
        return {
            n: m.read(classes) for n, m in locate_models(free, classes, use, "--models").items()
        }
    models, scores = _models(free, classes), {}
    for model in models:
        if model.names[0] in scores:
            raise ValueError(f"Two files give a model named {shown(model.names[0])}. Rename one.")
        scores[model.names[0]] = model.read(classes)
    for table, names in free:
        read = {name for model in models if model.table is table for name in model.columns.values()}
        if others := [
            name for name in names if name not in read and name not in table.schema.unnamed
        ]:
            warn(
                f"{table.path}: left out {listed(others)}, named after no class. --ignore does so"
                " quietly."
            )
    if not scores:
        raise ValueError(f"No file has a column for each of {listed(map(label_text, classes))}.")
    return scores
