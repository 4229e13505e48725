"""From files of new rows to a saved model's predictions."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from elam_cvx.blend.frozen_classes import Blend
from elam_cvx.blend.frozen_ranking import FrozenRanking
from elam_cvx.errors import TooLargeError
from elam_cvx.io.model_inputs import input_names, match_numbering, score_reader
from elam_cvx.io.saved import SavedModel
from elam_cvx.tables.features import EmptyFeatures
from elam_cvx.tables.infer.ids import id_columns, may_have_ids, output_ids
from elam_cvx.tables.joining import join
from elam_cvx.tables.notes import warn
from elam_cvx.tables.opening import check_options, open_table, read_table
from elam_cvx.tables.options import FileOptions
from elam_cvx.tables.page.ids import read_ids
from elam_cvx.tables.page.table import SparseTable, Table
from elam_cvx.tables.scores import has_some_score
from elam_cvx.tables.template import Template
from elam_cvx.tables.writing import write_pages
from elam_cvx.validation.rows import take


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
