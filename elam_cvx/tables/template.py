"""A sample file that says how predictions are to be laid out, as a competition gives one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from elam_cvx.tables.infer.ids import may_have_ids
from elam_cvx.tables.infer.scores import bookkeeping
from elam_cvx.tables.joining import by_position, positions_in
from elam_cvx.tables.notes import warn
from elam_cvx.tables.page.ids import unique_ids
from elam_cvx.tables.page.table import Column, Table
from elam_cvx.tables.writing import VERBATIM
from elam_cvx.text import listed, shown
from elam_cvx.validation.class_names import class_columns
from elam_cvx.validation.classes import in_class_order

if TYPE_CHECKING:
    import pandas as pd


class Template:
    """A sample file with any ids, and one column to fill or one for each of ``classes``."""

    def __init__(self, table: Table, id_name: str | None, classes: Sequence[Any] = ()) -> None:
        self.table, self._id_name, self._by_class, path = table, id_name, [], table.path
        if columns := max(class_columns(table.names, classes).values(), key=len, default={}):
            self._by_class = in_class_order(columns, classes, path)
        others = [name for name in table.names if name not in self._by_class]
        has_ids = len(others) == (1 if self._by_class else 2)
        only_ids = len(table.names) == 1 and bookkeeping(table, table.names[0])
        if len(others) > (1 if self._by_class else 2) or table.schema.is_array or only_ids:
            more = ", or one for each class" if classes else ""
            raise ValueError(
                f"--like needs a header with the ids and one column to fill{more}, but {path} has "
                f"{listed(table.names)}."
            )
        self.id = (table.get(id_name or "id") or others[0]) if has_ids else None

    def id_columns(self, rows: Table) -> list[Column]:
        """Return the id columns of ``rows`` and of the template, or none if they go by position."""
        name = self.id and (rows.get(self.id) or rows.get(self._id_name or "id"))
        if self.id is None or not (name or may_have_ids(rows, None)):
            return []
        if not name:
            raise ValueError(
                f"{rows.path} has no column {shown(self.id)}, as {self.table.path} has. Name its "
                "ids with --id."
            )
        return [(rows, name), (self.table, self.id)]

    def order(self, rows: Table) -> np.ndarray:
        """Return the position in ``rows`` of each of the template's rows."""
        table = self.table
        if not (columns := self.id_columns(rows)):
            by_position([rows, table])
            return np.arange(len(rows))
        order = positions_in(rows, unique_ids(*columns[0]), table, unique_ids(*columns[1]))
        if len(order) < len(rows):
            warn(f"{rows.path}: left out {len(rows) - len(order):,} ids that {table.path} lacks.")
        return order

    def filled(self, values: np.ndarray, labels: np.ndarray) -> pd.DataFrame:
        """Return the template with ``values`` in it. Of several classes, one column gets the label.

        The ids are the template's own, and are marked to be written as they are.
        """
        import pandas as pd

        table = self.table
        if labels.ndim == 2 and not self._by_class:
            raise ValueError(f"--like needs a column for each label, which {table.path} lacks.")
        given = dict(zip(self._by_class, values.T, strict=False))
        given |= {} if self.id is None else {self.id: table.text(self.id).to_numpy()}
        lone = values if values.ndim == 1 else labels
        columns = {name: given.get(name, lone) for name in table.names}
        header = ["" if name in table.schema.unnamed else name for name in table.names]
        frame = pd.DataFrame(columns).set_axis(header, axis=1)
        frame.attrs[VERBATIM] = [k for k, name in enumerate(table.names) if name == self.id]
        return frame
