"""Which columns have which role."""

from __future__ import annotations

from dataclasses import replace

from elam_cvx.tables.notes import warn
from elam_cvx.tables.page.table import SparseTable
from elam_cvx.tables.read.libsvm import LABEL, WEIGHT
from elam_cvx.tables.roles import Roles
from elam_cvx.tables.spelling import key


def libsvm_roles(table: SparseTable, roles: Roles) -> Roles:
    """Return the roles with the file's label, and with its weights unless those are ignored."""
    if LABEL not in table.names:
        raise ValueError(
            f"{table.path} is a LIBSVM file without labels, which only new rows may be. If its "
            "lines start with label:weight, give --first-pair label."
        )
    if WEIGHT in table.names and not roles.sample_weight and WEIGHT not in map(key, roles.ignore):
        warn(
            f"{table.path}: took each line's first pair as label:weight. --sample-weight weight "
            "does so quietly; --ignore weight counts the rows alike."
        )
        roles = replace(roles, sample_weight=WEIGHT)
    return replace(roles, target=LABEL)
