"""From files of new rows to a saved model's predictions."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from elam_cvx.blend.frozen_classes import Blend, ClassBlends
from elam_cvx.blend.frozen_ranking import FrozenRanking
from elam_cvx.errors import TooLargeError
from elam_cvx.io.saved import SavedModel
from elam_cvx.tables.features import EmptyFeatures, plain_frame
from elam_cvx.tables.infer.classes import locate_models
from elam_cvx.tables.joining import id_columns, join, may_have_ids, output_ids, read_ids
from elam_cvx.tables.page.table import SparseTable, Table, check_options, read_table, warn
from elam_cvx.tables.read.formats import FileOptions
from elam_cvx.tables.read.pages import open_table
from elam_cvx.tables.scores import has_some_score, locate_scores, score_frame
from elam_cvx.tables.template import Template
from elam_cvx.tables.writing import write_pages
from elam_cvx.text import listed
from elam_cvx.validation.rows import take

_NO_COLUMNS = ("first_index", "class_column", "n_columns")


class _OutOfStep(Exception):
    """The error for paged files that do not list the same rows in the same order."""


@dataclass
class Counts:
    n_rows: int = 0
    n_positive: int = 0  # for two classes
    n_blank: int = 0  # rows without a prediction


def predict_files(
    saved: SavedModel,
    paths: Sequence[str],
    out: str,
    id_name: str | None,
    options: FileOptions,
    like: str | None = None,
    as_labels: bool = False,
) -> Counts:
    """Write each row's id, blended score, probability and label, in the order of the first file.

    Or fill in the layout of the file ``like``: with probabilities, unless ``as_labels`` is true.
    Large files are read a page at a time, unless their rows must be matched by id.
    """

    def attempt(read: Callable[..., Table]) -> Counts:
        opened = partial(read, options=options)
        pages = _predictions(
            saved, paths, id_name, opened, options, like, as_labels, counts := Counts()
        )
        write_pages(pages, out)
        return counts

    with suppress(_OutOfStep):
        return attempt(open_table)
    try:
        return attempt(read_table)
    except TooLargeError as error:
        raise TooLargeError(
            f"{error} Files are streamed only if all list the same ids in the same order."
        ) from None


def _predictions(
    saved: SavedModel,
    paths: Sequence[str],
    id_name: str | None,
    opened: Callable[..., Table],
    options: FileOptions,
    like: str | None,
    as_labels: bool,
    counts: Counts,
) -> Iterator[pd.DataFrame]:
    usual_id, blend = saved.columns.get("id"), replace(saved.blend_, named=True)
    classes = blend.column_labels
    wanted = [id_name or usual_id or "id", *input_names(saved), *map(str, classes)]
    tables, template = [opened(path, wanted=wanted) for path in paths], None
    match_numbering(saved, tables)
    if like is not None:
        layout = opened(like, wanted=wanted[:1], options=replace(options, no_header=None))
        template = Template(layout, id_name or usual_id, classes)
    check_options(options, [*tables, *([template.table] if template else [])])
    if id_name == usual_id and not any(may_have_ids(table, id_name) for table in tables):
        id_name = None  # only the file of labels had them
    for name in (usual_id, template and template.id):
        if id_name is None and name and tables[0].get(name):
            id_name = name
    if id_name is None and usual_id is not None and like is None:
        warn(f"{tables[0].path} has no column {usual_id!r}. Name the ids with --id.")
    empty = EmptyFeatures(saved.base_models.never_missing() if saved.base_models else ())
    for order in _in_step(tables, id_name, template):
        empty.see(tables[0])
        if not counts.n_rows:
            read = score_reader(saved, tables, [id_name or "id"])
            title, ids = output_ids(tables[0], id_name)
        score, has_score = _scores(blend, read())
        score, has_score = score[order], has_score[order]
        labels, probability = blend.decide(score), blend.stated(score)
        kinds = {"score": score, "probability": probability, "label": labels}
        if isinstance(blend, FrozenRanking):
            kinds, probability = {"score": score}, score
        counts.n_positive += int(np.sum(labels[has_score] == blend.pos_label))
        if not has_score.all():
            counts.n_blank += int(np.sum(~has_score))
            kinds = {kind: _blanked(values, has_score) for kind, values in kinds.items()}
            labels, probability = _blanked(labels, has_score), _blanked(probability, has_score)
        if template is not None:
            yield template.filled(labels if as_labels else probability, labels)
        else:
            results: dict[str, Any] = {}
            for kind, values in kinds.items():
                by_class = {f"{kind}_{c}": each for c, each in zip(classes, values.T, strict=False)}
                results |= by_class if values.ndim == 2 else {kind: values}
            named = {"id" if title in results else title: read_ids(tables[0], ids, counts.n_rows)}
            yield pd.DataFrame(named | results)
        counts.n_rows += len(labels)
    empty.check(tables[0].path)
    if counts.n_blank:
        warn(f"{tables[0].path}: {counts.n_blank:,} rows have no score at all, and no prediction.")


def _scores(blend: Blend, scores: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the blended scores, and which rows have one. A row with no input gets 0."""
    if blend.fill is None:
        score = blend.blended_score(scores)
        return score, np.ones(len(score), bool)
    has_score = has_some_score(scores)
    some = blend.blended_score(take(scores, np.flatnonzero(has_score)))
    score = np.zeros((len(has_score), *some.shape[1:]))
    score[has_score] = some
    return score, has_score


def _blanked(values: np.ndarray, has_score: np.ndarray) -> np.ndarray:
    blanked = values.astype(float if values.dtype.kind == "f" else object)
    blanked[~has_score] = None
    return blanked


def _in_step(
    tables: Sequence[Table], id_name: str | None, template: Template | None
) -> Iterator[Any]:
    """Bring the same rows into all the tables, page after page, and yield their order."""
    every, pairs = [*tables, *([template.table] if template else [])], []
    if paged := any(table.is_paged for table in every):
        if isinstance(tables[0], SparseTable):
            raise _OutOfStep
        if len(tables) > 1:
            pairs = list(pairwise(zip(tables, id_columns(tables, id_name), strict=False)))
        if template and (columns := template.id_columns(tables[0])):
            pairs.append((columns[0], columns[1]))

    def align() -> None:
        n_rows = min(map(len, every))
        for table in every:
            table.hold_back(n_rows)
        if not all(a.text(own).equals(b.text(other)) for (a, own), (b, other) in pairs):
            raise _OutOfStep

    if paged:
        align()
    join(tables, id_name)
    yield slice(None) if template is None else template.order(tables[0])
    while any(turned := [table.turn() for table in every]):
        if not all(turned):
            raise _OutOfStep
        align()
        yield slice(None)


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
