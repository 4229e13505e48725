"""From files of new rows to a saved model's predictions."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from elam_cvx.blend.frozen_classes import Blend
from elam_cvx.blend.frozen_ranking import FrozenRanking
from elam_cvx.errors import TooLargeError
from elam_cvx.io.model_inputs import as_in_training, input_names, score_reader, training_numbers
from elam_cvx.io.saved import SavedModel
from elam_cvx.tables.empty_features import EmptyFeatures
from elam_cvx.tables.infer.ids import infer_id_name, infer_output_ids
from elam_cvx.tables.infer.template import Template, infer_template
from elam_cvx.tables.notes import warn
from elam_cvx.tables.opening import check_options, read_pages, read_table
from elam_cvx.tables.options import FileOptions
from elam_cvx.tables.page.ids import read_ids
from elam_cvx.tables.page.table import Table
from elam_cvx.tables.paging import OutOfStep, Step, in_step, peek
from elam_cvx.tables.scores import has_some_score
from elam_cvx.tables.template import fill_template
from elam_cvx.tables.writing import write_pages
from elam_cvx.validation.rows import take

Opener = Callable[[str, Collection[str], FileOptions], Iterator[Table]]


@dataclass
class Counts:
    n_rows: int = 0
    n_positive: int = 0  # for two classes
    n_blank: int = 0  # rows without a prediction


class _Inputs(NamedTuple):
    """The joined pages of the files, of which the first is ``path``, and how to name their rows."""

    path: str
    steps: Iterator[Step]
    id_name: str | None
    template: Template | None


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

    def attempt(opener: Opener) -> Counts:
        inputs, counts = _open(saved, paths, id_name, options, like, opener), Counts()
        write_pages(_predictions(saved, inputs, as_labels, counts), out)
        return counts

    with suppress(OutOfStep):
        return attempt(read_pages)
    try:
        return attempt(_one_page)
    except TooLargeError as error:
        raise TooLargeError(
            f"{error} Files are streamed only if all list the same ids in the same order."
        ) from None


def _one_page(path: str, wanted: Collection[str], options: FileOptions) -> Iterator[Table]:
    yield read_table(path, wanted=wanted, options=options)


def _open(
    saved: SavedModel,
    paths: Sequence[str],
    id_name: str | None,
    options: FileOptions,
    like: str | None,
    opener: Opener,
) -> _Inputs:
    """Open the files, and settle from their first pages how they are joined."""
    usual_id, classes = saved.columns.get("id"), saved.blend_.column_labels
    wanted = [id_name or usual_id or "id", *input_names(saved), *map(str, classes)]
    opened = [peek(opener(path, wanted, options)) for path in paths]
    tables, files = [first for first, _ in opened], [pages for _, pages in opened]
    if changes := training_numbers(saved, tables):
        tables[0], files[0] = peek(map(partial(Table.renamed, changes=changes), files[0]))
    template, layouts = None, []
    if like is not None:
        layout, pages = peek(opener(like, wanted[:1], replace(options, no_header=None)))
        template, layouts = infer_template(layout, id_name or usual_id, classes), [layout]
        files.append(pages)
    check_options(options, [*tables, *layouts])
    id_name = infer_id_name(tables, id_name, usual_id, template.id if template else None)
    if id_name is None and usual_id is not None and like is None:
        warn(f"{paths[0]} has no column {usual_id!r}. Name the ids with --id.")
    return _Inputs(paths[0], in_step(files, id_name, template), id_name, template)


def _predictions(
    saved: SavedModel, inputs: _Inputs, as_labels: bool, counts: Counts
) -> Iterator[pd.DataFrame]:
    """Yield the rows to write for each step, and add them to ``counts``."""
    blend = replace(saved.blend_, named=True)
    empty = EmptyFeatures(saved.base_models.never_missing() if saved.base_models else ())
    for tables, layout, order in inputs.steps:
        empty.see(tables[0])
        tables = as_in_training(saved, tables)
        if not counts.n_rows:
            read = score_reader(saved, tables, [inputs.id_name or "id"])
            title, ids = infer_output_ids(tables[0], inputs.id_name)
        score, has_score = _scores(blend, read(tables))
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
        if inputs.template is not None and layout is not None:
            yield fill_template(
                inputs.template, layout, labels if as_labels else probability, labels
            )
        else:
            results = _by_class(kinds, blend.column_labels)
            named = {"id" if title in results else title: read_ids(tables[0], ids, counts.n_rows)}
            yield pd.DataFrame(named | results)
        counts.n_rows += len(labels)
        del tables, layout  # so that they are freed before the next pages are read
    empty.check(inputs.path)
    if counts.n_blank:
        warn(f"{inputs.path}: {counts.n_blank:,} rows have no score at all, and no prediction.")


def _by_class(kinds: dict[str, np.ndarray], classes: Sequence[Any]) -> dict[str, np.ndarray]:
    """Return the results under their titles, with a column for each class where they have one."""
    results: dict[str, np.ndarray] = {}
    for kind, values in kinds.items():
        by_class = {f"{kind}_{c}": each for c, each in zip(classes, values.T, strict=False)}
        results |= by_class if values.ndim == 2 else {kind: values}
    return results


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
