"""How the columns of a new file that has no names answer to those that a model was fitted on."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType

from elam_cvx.tables.infer.layout import numbered_names
from elam_cvx.tables.infer.matching import locate_scores
from elam_cvx.tables.page.grid import QUERY
from elam_cvx.tables.page.sparse import SparseTable
from elam_cvx.tables.page.table import Column, Table


@dataclass(frozen=True)
class Indices:
    """The index from which a new LIBSVM file is read."""

    first_index: int
    notes: tuple[str, ...]


def infer_numbering(table: Table, width: int, label: str | None) -> Mapping[str, str]:
    """Return the new names that number a table without a header as the training file was.

    That had ``width`` columns, and this one may lack its column ``label``. With any other width
    the columns would shift.
    """
    unlabelled = [name for name in numbered_names(width) if name != label]
    own = [name for name in table.names if name != QUERY]  # which another file may have added
    if len(own) not in (len(unlabelled), width):
        raise ValueError(
            f"{table.path} has {len(own)} columns without a header, and the training "
            f"file had {width}. Give the same columns in the same order; only the label may be "
            "left out."
        )
    changes = dict(zip(own, unlabelled, strict=True)) if len(own) == len(unlabelled) else {}
    return MappingProxyType(changes)


def infer_indices(table: SparseTable, width: int, in_training: int | None) -> Indices:
    """Match a file's indices to a model's ``width`` features, whose first index may be known."""
    first, last, notes = table.first_index, table.features.shape[1] - 1, []
    is_stated = table.schema.is_first_index_stated
    if not is_stated and in_training is not None:
        first = in_training
    elif not is_stated and first == 1 and last < width:
        notes.append(
            f"{table.path} was read as counted from 1. If that is wrong, use --first-index 0."
        )
    if last >= width + first:
        notes.append(
            f"{table.path}: left out the indices from {width + first} to {last}, which the model "
            f"does not have. It is read as counted from {first}; --first-index changes that."
        )
    return Indices(first, tuple(notes))


def infer_blend_columns(
    tables: Sequence[Table],
    models: Sequence[str],
    needed: Sequence[str],
    others: Collection[str],
    target: str,
    *,
    has_names: bool,
) -> Mapping[str, Column]:
    """Return the columns of the ``needed`` among a blend's ``models``.

    If the models had no names, they go by position, unless the file has their made-up names.
    """
    if has_names or all(map(tables[0].get, needed)):
        return locate_scores(tables, needed, models, others, target=target)
    names = dict(zip(models, infer_by_position(tables[0], others, len(models)), strict=True))
    return MappingProxyType({model: Column(0, names[model]) for model in needed})


def infer_by_position(table: Table, others: Collection[str], count: int) -> tuple[str, ...]:
    """Return the columns for a model that was fitted on ``count`` without names.

    They are all but the ``others`` and a saved row index.
    """
    skipped = {table.get(name) for name in others} | table.schema.unnamed
    names = tuple(name for name in table.names if name not in skipped)
    if len(names) != count:
        raise ValueError(
            f"The model was fitted on {count} columns without names, and {table.path} has "
            f"{len(names)} besides the ids. Give just those columns, in their order."
        )
    return names
