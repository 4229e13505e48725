"""Which columns of a ``--like`` file hold the ids, and which are to be filled."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from elam_cvx.tables.infer.columns import bookkeeping
from elam_cvx.tables.infer.ids import may_have_ids
from elam_cvx.tables.page.table import Table
from elam_cvx.text import listed, shown
from elam_cvx.validation.class_names import class_columns
from elam_cvx.validation.classes import in_class_order


@dataclass(frozen=True)
class Template:
    """The roles of a sample file's columns.

    Attributes
    ----------
    id : str or None
        Its column of ids.
    by_class : tuple of str
        The column to fill for each class. If there are none, it has one column to fill.
    usual_id : str
        The name under which new rows may have their ids instead.
    """

    id: str | None
    by_class: tuple[str, ...]
    usual_id: str


class TemplateIds(NamedTuple):
    """The columns by which new rows and a sample file are matched."""

    of_rows: str
    of_layout: str


def infer_template(layout: Table, id_name: str | None, classes: Sequence[Any] = ()) -> Template:
    """Read a sample file's header, which has any ids, and one column or one for each class."""
    by_class: Sequence[str] = ()
    if columns := max(class_columns(layout.names, classes).values(), key=len, default={}):
        by_class = in_class_order(columns, classes, layout.path)
    others = [name for name in layout.names if name not in by_class]
    n_with_ids = 1 if by_class else 2
    only_ids = len(layout.names) == 1 and bookkeeping(layout, layout.names[0])
    if len(others) > n_with_ids or layout.schema.is_array or only_ids:
        more = ", or one for each class" if classes else ""
        raise ValueError(
            f"--like needs a header with the ids and one column to fill{more}, but {layout.path} "
            f"has {listed(layout.names)}."
        )
    usual_id = id_name or "id"
    ids = (layout.get(usual_id) or others[0]) if len(others) == n_with_ids else None
    return Template(ids, tuple(by_class), usual_id)


def infer_template_ids(template: Template, layout: Table, rows: Table) -> TemplateIds | None:
    """Return the columns of ids in ``rows`` and in the sample file, or None to go by position."""
    if template.id is None:
        return None
    if name := rows.get(template.id) or rows.get(template.usual_id):
        return TemplateIds(name, template.id)
    if may_have_ids(rows, None):
        raise ValueError(
            f"{rows.path} has no column {shown(template.id)}, as {layout.path} has. Name its "
            "ids with --id."
        )
    return None
