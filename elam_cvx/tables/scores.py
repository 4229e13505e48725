"""Which columns are models' scores, and what the models are called."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from elam_cvx.tables.cases import Cases
from elam_cvx.tables.infer.classes import read_class_scores
from elam_cvx.tables.infer.model_names import by_title, file_names, match_models, model_words
from elam_cvx.tables.joining import ID_WORDS, is_id_name
from elam_cvx.tables.page.table import Column, SparseTable, Table, warn
from elam_cvx.tables.spelling import key, words
from elam_cvx.text import listed, shown

if TYPE_CHECKING:
    import pandas as pd


_FOLD_WORDS = {"fold", "folds", "kfold", "split"}
_OTHER_ROLES = {"weight", "weights", "sample weight", "group", "time", "timestamp", "date"}
_REMEDY = ", or leave the column out with --ignore"


def bookkeeping(table: Table, name: str) -> str | None:
    """Return why a column looks like an index, an id or a fold, or None if it does not."""
    share = table.number_share(name)
    if share is None:
        return "which is empty"
    parts = words(name)
    if len(parts) == 1 and parts[0] in ID_WORDS | _FOLD_WORDS:
        return "which is named like an id or a fold"
    values = table.numbers(name, missing=True, remedy=_REMEDY) if share == 1 else None
    if values is not None and not _whole(values):
        return None
    if name in table.schema.unnamed:
        return "which looks like a saved row index"
    if is_id_name(name) or (parts and (parts[-1] in ("fold", "kfold") or parts[0] == "fold")):
        return "which is named like an id or a fold"
    if values is not None and len(values) > 3 and (np.diff(values) == 1).all():
        return "which counts the rows"
    return None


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


def locate_scores(
    tables: Sequence[Table],
    names: Sequence[str],
    known: Collection[str],
    others: Collection[str],
    purpose: str = "the blend",
    target: str = "",
) -> dict[str, Column]:
    """Return the columns of the models ``names`` in new files.

    ``known`` are all of the blend's models, and ``others`` its columns of other roles. One of
    those is ``target``, under which a file may have predictions.
    """
    skipped = {key(name) for name in others}

    def is_free(table: Table, name: str) -> bool:
        return key(name) not in skipped or (key(name) == key(target) and table.has_fractions(name))

    free = [(table, [n for n in table.names if is_free(table, n)]) for table in tables]
    return _locate(free, names, purpose, known=known)


def _whole(values: np.ndarray) -> bool:
    return not any((part % 1 > 0).any() for part in (values[:100], values))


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


def _check_whole_numbers(columns: Mapping[str, Column]) -> None:
    """Refuse or warn of columns of whole numbers, which may be points but also ids or folds."""
    whole = [(table, name) for table, name in columns.values() if _whole(table.scores(name))]
    for table, name in whole:
        spread = np.nanmax(values := table.scores(name)) - np.nanmin(values)
        finding = (
            f"{table.path}: the column {shown(name)} has only whole numbers, like an id or a fold"
        )
        alone = sum(other is table for other, _ in columns.values()) == 1
        if spread > 1 and len(whole) < len(columns) and not alone:
            raise ValueError(
                f"{finding}. Leave it out with --ignore, or list all the models with --models."
            )
        if spread > 0:
            warn(f"{finding}. It is blended as a model; --ignore leaves it out.")


def _name_models(found: list[tuple[Table, list[str]]], target: str | None) -> dict[str, Column]:
    counts = Counter(key(name) for _, names in found for name in names)
    columns: dict[str, Column] = {}
    for (table, names), stem in zip(found, file_names([t for t, _ in found]), strict=True):
        for name in names:
            telling = name != table.schema.score and key(name) != key(target or "")
            own = len(found) == 1 or (
                len(names) > 1 and counts[key(name)] == 1 and not table.schema.is_array
            )
            by_file = stem if len(names) == 1 else f"{stem}.{name}"
            model = name if telling and own else by_file
            if model in columns:
                raise ValueError(
                    f"{columns[model][0].path} and {table.path} both give a model named "
                    f"{shown(model)}. Give each file once, under a name of its own."
                )
            columns[model] = table, name
    return columns


def _locate(
    free: list[tuple[Table, list[str]]],
    models: Sequence[str],
    purpose: str,
    known: Collection[str] = (),
    own_names: bool = False,
) -> dict[str, Column]:
    """Find each model: a column of its name, else the one score column of a file of its name."""
    stems = file_names([table for table, _ in free])
    known = {key(name) for name in (*known, *models)}

    def by_column(model: str) -> list[Column]:
        return [(table, name) for table, names in free if (name := table.get(model)) in names]

    def by_stageless_column(model: str) -> list[Column]:
        return [
            (table, name)
            for table, names in free
            for name in names
            if model_words(name) == model_words(model)
            and key(name) not in known
            and table.has_fractions(name)
        ]

    def by_file(model: str) -> list[Column]:
        prefix, _, column = model.rpartition(".")
        lone, within = [], []
        for (table, names), stem in zip(free, stems, strict=True):
            titles = (stem, Path(table.path).absolute().parent.name)
            if by_title(model, [(titles, table)]):
                lone += [(titles, (table, name)) for name in _lone_score(table, names, known)]
            if prefix and (name := table.get(column)):
                within.append((titles, (table, name)))
        return by_title(model, lone) + by_title(prefix, within)

    def alone(model: str) -> list[Column]:
        """Find a lone model in files called, say, oof and submission."""
        is_alone = (
            len(free) == len(known) == 1 and model_words(model) == model_words(stems[0]) == []
        )
        return [(free[0][0], name) for name in _lone_score(*free[0], known)] if is_alone else []

    columns = match_models(
        models,
        [by_column, by_file, alone, by_stageless_column],
        lambda found: f"{found[0].path}, column {shown(found[1])}",
        tables=[table for table, _ in free],
        choices=[name for _, names in free for name in names] if len(free) == 1 else stems,
        purpose=purpose,
    )
    return {
        found[1] if own_names and by_column(model) else model: found
        for model, found in columns.items()
    }


def _lone_score(table: Table, names: list[str], known: Collection[str]) -> list[str]:
    """Return the score column of a file that holds one model, if it is such a file."""
    if table.schema.is_array:
        return [table.schema.score] if table.schema.score else []
    numeric = [n for n in names if (table.number_share(n) or 0) >= 0.5]
    numeric = [n for n in numeric if not bookkeeping(table, n)]
    return numeric if len(numeric) == 1 and key(numeric[0]) not in known else []


def score_frame(columns: Mapping[str, Column]) -> pd.DataFrame:
    import pandas as pd

    values = [table.scores(name, _REMEDY) for table, name in columns.values()]
    matrix = np.array(values).T if values else None
    return pd.DataFrame(matrix, columns=list(columns), copy=False)
