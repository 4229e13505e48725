"""Which columns have which role, given the flags and all of a command's files."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from types import MappingProxyType

from elam_cvx.tables.page.grid import LABEL, QUERY, WEIGHT
from elam_cvx.tables.page.sparse import SparseTable
from elam_cvx.tables.page.table import Column, Table
from elam_cvx.tables.roles import Roles
from elam_cvx.tables.spelling import key

_MOST_PROBABILITIES = 2  # an array of so few columns is one model's, and has no labels among them


@dataclass(frozen=True)
class ImpliedRoles:
    """The user's ``roles``, with those that the files' formats imply.

    ``label_name`` is the name to give to an array of labels, which has none of its own.
    """

    roles: Roles
    label_name: str | None = None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class ColumnRoles:
    """The roles of the columns of a command's files.

    Attributes
    ----------
    named : mapping
        The column that is read for each flag but ``--target``.
    free : tuple of tuple of str
        For each file of scores or features, the columns that have no other role.
    """

    named: Mapping[str, Column]
    free: tuple[tuple[str, ...], ...]


NO_ROLES = ColumnRoles(MappingProxyType({}), ())


def holders(tables: Sequence[Table], name: str, flag: str) -> tuple[Column, ...]:
    """Return the columns of this name in all the tables. At least one must have it."""
    found = [Column(file, own) for file, table in enumerate(tables) if (own := table.get(name))]
    return tuple(found or [Column(len(tables) - 1, tables[-1].find(name, flag))])


def infer_implied_roles(
    tables: Sequence[Table], roles: Roles, has_labels_file: bool
) -> ImpliedRoles:
    """Return the roles that a LIBSVM file or an array of labels needs no flag for."""
    first, last = tables[0], tables[-1]
    if isinstance(first, SparseTable):
        return _libsvm_roles(first, roles)
    if has_labels_file and last.schema.is_array:
        if len(last.names) > 1:
            raise ValueError(f"{last.path} must hold one label a row, not {len(last.names)}.")
        name = roles.target or LABEL
        return ImpliedRoles(replace(roles, target=name), label_name=name)
    if not has_labels_file and first.schema.is_array and len(first.names) <= _MOST_PROBABILITIES:
        raise ValueError(f"{first.path} has no labels. Name a file that has them with --labels.")
    return ImpliedRoles(roles)


def _libsvm_roles(table: SparseTable, roles: Roles) -> ImpliedRoles:
    """Return the roles with the file's label, and with its weights unless those are ignored."""
    if LABEL not in table.names:
        raise ValueError(
            f"{table.path} is a LIBSVM file without labels, which only new rows may be. If its "
            "lines start with label:weight, give --first-pair label."
        )
    if WEIGHT not in table.names or roles.sample_weight or WEIGHT in map(key, roles.ignore):
        return ImpliedRoles(replace(roles, target=LABEL))
    note = (
        f"{table.path}: took each line's first pair as label:weight. --sample-weight weight "
        "does so quietly; --ignore weight counts the rows alike."
    )
    return ImpliedRoles(replace(roles, target=LABEL, sample_weight=WEIGHT), notes=(note,))


def infer_query_role(roles: Roles) -> Roles:
    """Return the roles with the column of ``--queries``.

    Unless a flag names that column, it becomes the strata; for a stack, the groups.
    """
    if QUERY in map(key, roles.named().values()):
        return roles
    role = "group" if roles.is_raw else "strata"
    if getattr(roles, role) is not None:
        raise ValueError(
            f"--queries and --{role} both sort the rows into sets. Drop one, or name the queries' "
            f"column, {QUERY}, in another flag."
        )
    return replace(roles, group=QUERY) if roles.is_raw else replace(roles, strata=QUERY)


def infer_column_roles(
    tables: Sequence[Table], n_sources: int, roles: Roles, labels: Iterable[Column]
) -> ColumnRoles:
    """Find the columns that the flags name, given those that hold the ``labels``.

    The first ``n_sources`` tables have scores or features, and any other has only labels.
    """
    taken, named, sources = set(labels), {}, tables[:n_sources]
    for flag, name in roles.by_flag().items():
        if flag != "--target":
            found = holders(tables, name, flag)
            named[flag] = found[-1]
            if not (flag == "--segment" and roles.is_raw):  # a segment may well be a feature too
                taken.update(found)
    for name in roles.ignore:
        taken.update(holders(tables, name, "--ignore"))
    if len(tables) > 1 and roles.id is None:
        taken.update(Column(file, ids) for file, t in enumerate(tables) if (ids := t.get("id")))
    free = tuple(
        tuple(
            name
            for name in table.names
            if Column(file, name) not in taken and table.schema.score in (None, name)
        )
        for file, table in enumerate(sources)
    )
    return ColumnRoles(MappingProxyType(named), free)
