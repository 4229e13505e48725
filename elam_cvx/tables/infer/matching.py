"""Which column or file is which model."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

from elam_cvx.tables.infer.classes import Free, _Model, _models
from elam_cvx.tables.infer.model_names import Found, by_title, file_names, model_words
from elam_cvx.tables.infer.scores import bookkeeping
from elam_cvx.tables.page.table import Column, Table
from elam_cvx.tables.spelling import key, suggest
from elam_cvx.text import shown


def match_models(
    models: Sequence[str],
    rules: Sequence[Callable[[str], list[Found]]],
    place: Callable[[Found], str],
    *,
    tables: Sequence[Table],
    choices: Sequence[str],
    purpose: str,
) -> dict[str, Found]:
    """Find each model by the first of ``rules`` that gives anything, and refuse any doubt.

    For the messages, ``place`` describes a find, ``choices`` are the names on offer in ``tables``,
    and ``purpose`` is what needs the models.
    """
    matched: dict[str, Found] = {}
    for model in models:
        found = next(filter(None, (rule(model) for rule in rules)), [])
        if len(found) > 1:
            places = " and ".join(map(place, found[:2]))
            raise ValueError(f"The model {shown(model)} could be {places}. Rename or drop one.")
        if not found:
            paths = ", ".join(table.path for table in tables[:5])
            raise ValueError(
                f"{paths}: no column or file is named {shown(model)}, which {purpose} needs. "
                + suggest(model, choices)
            )
        if found[0] in matched.values():
            raise ValueError(
                f"{place(found[0])} would serve for two models, one of them {shown(model)}. "
                "Give each model its own file or column, once."
            )
        matched[model] = found[0]
    return matched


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


def locate_models(
    free: Free, classes: Sequence[Any], wanted: Sequence[str], purpose: str = "the blend"
) -> dict[str, _Model]:
    """Find the models ``wanted`` by name, or else without words such as ``oof`` and ``test``."""
    models = _models(free, classes)

    def alone(name: str) -> list[_Model]:
        return models if len(models) == len(wanted) == 1 and not model_words(name) else []

    return match_models(
        wanted,
        [lambda name: by_title(name, ((model.names, model) for model in models)), alone],
        lambda model: f"{model.table.path}, the columns of {shown(model.names[0])}",
        tables=[table for table, _ in free],
        choices=[model.names[0] for model in models],
        purpose=purpose,
    )
