"""Which columns are models' scores, and what those models are called."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType

import numpy as np

from elam_cvx.tables.infer.columns import bookkeeping, has_mostly_numbers
from elam_cvx.tables.infer.model_names import file_names
from elam_cvx.tables.page.numbers import are_whole
from elam_cvx.tables.page.table import Column, Free, Table
from elam_cvx.tables.spelling import key, words
from elam_cvx.text import shown

_OTHER_ROLES = {"weight", "weights", "sample weight", "group", "time", "timestamp", "date"}


@dataclass(frozen=True)
class ScoreColumns:
    """One file's columns of scores, and the reason for each free column that is left out."""

    kept: tuple[str, ...]
    left_out: tuple[tuple[str, str], ...] = ()
    notes: tuple[str, ...] = ()


def infer_score_columns(table: Table, names: Sequence[str], is_only_file: bool) -> ScoreColumns:
    """Tell which of the columns ``names``, which no flag has given a role, are models."""
    if table.schema.is_array:
        note = f"{table.path}: its two columns do not sum to 1, so they are read as two models."
        return ScoreColumns(tuple(names), notes=(note,) if len(names) == 2 else ())
    kept, left_out = [], []
    for name in names:
        reason = bookkeeping(table, name)
        if reason is None and " ".join(words(name)) in _OTHER_ROLES:
            reason = "which is not named like a model"
        if reason is None and not has_mostly_numbers(table, name):
            reason = "which holds text"
        if reason is not None:
            left_out.append((name, reason))
        elif name in table.schema.unnamed and is_only_file:
            raise ValueError(f"{table.path}: {name} has numbers but no name. Give it a header.")
        else:
            kept.append(name)
    return ScoreColumns(tuple(kept), tuple(left_out))


def infer_model_names(scored: Free, target: str | None) -> Mapping[str, Column]:
    """Name each column of scores by its header, or by its file where the header tells nothing."""
    files = [file for file, (_, names) in enumerate(scored) if names]
    counts = Counter(key(name) for _, names in scored for name in names)
    columns: dict[str, Column] = {}
    for file, stem in zip(files, file_names([scored[file][0] for file in files]), strict=True):
        table, names = scored[file]
        for name in names:
            is_telling = name != table.schema.score and key(name) != key(target or "")
            is_unique = len(files) == 1 or (
                len(names) > 1 and counts[key(name)] == 1 and not table.schema.is_array
            )
            by_file = stem if len(names) == 1 else f"{stem}.{name}"
            model = name if is_telling and is_unique else by_file
            if model in columns:
                raise ValueError(
                    f"{scored[columns[model].file][0].path} and {table.path} both give a model "
                    f"named {shown(model)}. Give each file once, under a name of its own."
                )
            columns[model] = Column(file, name)
    return MappingProxyType(columns)


def doubt_whole_numbers(tables: Sequence[Table], columns: Sequence[Column]) -> tuple[str, ...]:
    """Refuse, or return notes on, scores that are whole numbers: points, or else ids or folds."""
    values = {each: tables[each.file].numbers(each.name, missing=True) for each in columns}
    whole, notes = [each for each in columns if are_whole(values[each])], []
    n_in_file = Counter(each.file for each in columns)
    for column in whole:
        table, name = column.among(tables)
        spread = np.nanmax(values[column]) - np.nanmin(values[column])
        finding = (
            f"{table.path}: the column {shown(name)} has only whole numbers, like an id or a fold"
        )
        if spread > 1 and len(whole) < len(columns) and n_in_file[column.file] > 1:
            raise ValueError(
                f"{finding}. Leave it out with --ignore, or list all the models with --models."
            )
        if spread > 0:
            notes.append(f"{finding}. It is blended as a model; --ignore leaves it out.")
    return tuple(notes)


def infer_pivot(scores: np.ndarray) -> float:
    """Return what reversed scores are subtracted from: 1 for probabilities, and otherwise 0."""
    return float(not ((scores < 0) | (scores > 1)).any())
