"""The one matcher of models to files: which column, or which file, is the model of a given name."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any, TypeVar

from elam_cvx.tables.infer.classes import ClassModel, infer_class_models
from elam_cvx.tables.infer.columns import bookkeeping, has_fractions, has_mostly_numbers
from elam_cvx.tables.infer.model_names import by_title, file_names, model_words
from elam_cvx.tables.page.table import Column, Free, Table
from elam_cvx.tables.spelling import key, suggest
from elam_cvx.text import shown

Found = TypeVar("Found")

_PATHS_SHOWN = 5


def locate_scores(
    tables: Sequence[Table],
    names: Sequence[str],
    known: Collection[str],
    others: Collection[str],
    purpose: str = "the blend",
    target: str = "",
) -> Mapping[str, Column]:
    """Return the columns of the models ``names`` in new files.

    ``known`` are all of the blend's models, and ``others`` its columns of other roles. One of
    those is ``target``, under which a file may have predictions.
    """
    skipped = {key(name) for name in others}

    def is_free(table: Table, name: str) -> bool:
        return key(name) not in skipped or (key(name) == key(target) and has_fractions(table, name))

    free = [(table, [n for n in table.names if is_free(table, n)]) for table in tables]
    return _locate(free, names, purpose, known=known)


def locate_chosen_scores(free: Free, names: Sequence[str], flag: str) -> Mapping[str, Column]:
    """Return the columns of the models that ``flag`` names, in their headers' spelling."""
    named = [(table, [n for n in own if n not in table.schema.unnamed]) for table, own in free]
    return _locate(named, names, flag, own_names=True)


def locate_class_models(
    free: Free, classes: Sequence[Any], names: Sequence[str], purpose: str = "the blend"
) -> Mapping[str, ClassModel]:
    """Find models with a column for each class by name, or without words such as ``oof``."""
    models, tables = infer_class_models(free, classes), [table for table, _ in free]

    def alone(name: str) -> Sequence[ClassModel]:
        return models if len(models) == len(names) == 1 and not model_words(name) else ()

    return _match_models(
        names,
        [lambda name: by_title(name, ((model.names, model) for model in models)), alone],
        lambda model: f"{tables[model.file].path}, the columns of {shown(model.names[0])}",
        tables=tables,
        choices=[model.names[0] for model in models],
        purpose=purpose,
    )


def _locate(
    free: Free,
    models: Sequence[str],
    purpose: str,
    known: Collection[str] = (),
    own_names: bool = False,
) -> Mapping[str, Column]:
    """Find each model: a column of its name, else the one score column of a file of its name."""
    tables = [table for table, _ in free]
    stems, known = file_names(tables), {key(name) for name in (*known, *models)}

    def by_column(model: str) -> list[Column]:
        return [
            Column(file, name)
            for file, (table, names) in enumerate(free)
            if (name := table.get(model)) is not None and name in names
        ]

    def by_stageless_column(model: str) -> list[Column]:
        return [
            Column(file, name)
            for file, (table, names) in enumerate(free)
            for name in names
            if model_words(name) == model_words(model)
            and key(name) not in known
            and has_fractions(table, name)
        ]

    def by_file(model: str) -> Sequence[Column]:
        prefix, _, column = model.rpartition(".")
        lone, within = [], []
        for file, (table, names) in enumerate(free):
            titles = (stems[file], Path(table.path).absolute().parent.name)
            if by_title(model, [(titles, file)]):
                lone += [(titles, Column(file, n)) for n in _lone_score(table, names, known)]
            if prefix and (name := table.get(column)):
                within.append((titles, Column(file, name)))
        return by_title(model, lone) + by_title(prefix, within)

    def alone(model: str) -> list[Column]:
        """Find a lone model in files called, say, oof and submission."""
        if len(free) == len(known) == 1 and not model_words(model) and not model_words(stems[0]):
            return [Column(0, name) for name in _lone_score(*free[0], known)]
        return []

    columns = _match_models(
        models,
        [by_column, by_file, alone, by_stageless_column],
        lambda found: f"{tables[found.file].path}, column {shown(found.name)}",
        tables=tables,
        choices=free[0][1] if len(free) == 1 else stems,
        purpose=purpose,
    )
    if not own_names:
        return columns
    return MappingProxyType(
        {found.name if by_column(model) else model: found for model, found in columns.items()}
    )


def _lone_score(table: Table, names: Sequence[str], known: Collection[str]) -> list[str]:
    """Return the score column of a file that holds one model, if it is such a file."""
    if table.schema.is_array:
        return [table.schema.score] if table.schema.score else []
    numeric = [n for n in names if has_mostly_numbers(table, n) and not bookkeeping(table, n)]
    return numeric if len(numeric) == 1 and key(numeric[0]) not in known else []


def _match_models(
    models: Sequence[str],
    rules: Sequence[Callable[[str], Sequence[Found]]],
    place: Callable[[Found], str],
    *,
    tables: Sequence[Table],
    choices: Sequence[str],
    purpose: str,
) -> Mapping[str, Found]:
    """Find each model by the first of ``rules`` that gives anything, and refuse any doubt.

    For the messages, ``place`` describes a find, ``choices`` are the names on offer in ``tables``,
    and ``purpose`` is what needs the models.
    """
    matched: dict[str, Found] = {}
    for model in models:
        found = next(filter(None, (rule(model) for rule in rules)), ())
        if len(found) > 1:
            places = " and ".join(map(place, found[:2]))
            raise ValueError(f"The model {shown(model)} could be {places}. Rename or drop one.")
        if not found:
            paths = ", ".join(table.path for table in tables[:_PATHS_SHOWN])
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
    return MappingProxyType(matched)
