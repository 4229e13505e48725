"""Which columns are models' scores."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

import numpy as np

from elam_cvx.tables.infer.ids import ID_WORDS, is_id_name
from elam_cvx.tables.infer.model_names import file_names
from elam_cvx.tables.notes import warn
from elam_cvx.tables.page.table import Column, Table
from elam_cvx.tables.spelling import key, words
from elam_cvx.text import shown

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


def _whole(values: np.ndarray) -> bool:
    return not any((part % 1 > 0).any() for part in (values[:100], values))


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
