"""Predictions in the layout of a sample file, as a competition gives one."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from elam_cvx.tables.infer.template import Template, infer_template_ids
from elam_cvx.tables.joining import check_by_position, positions_in
from elam_cvx.tables.notes import warn
from elam_cvx.tables.page.ids import unique_ids
from elam_cvx.tables.page.table import Table
from elam_cvx.tables.writing import VERBATIM

if TYPE_CHECKING:
    import pandas as pd


def template_order(template: Template, layout: Table, rows: Table) -> np.ndarray:
    """Return the position in ``rows`` of each row of the sample file ``layout``."""
    if (ids := infer_template_ids(template, layout, rows)) is None:
        check_by_position([rows, layout])
        return np.arange(len(rows))
    order = positions_in(
        rows, unique_ids(rows, ids.of_rows), layout, unique_ids(layout, ids.of_layout)
    )
    if len(order) < len(rows):
        warn(f"{rows.path}: left out {len(rows) - len(order):,} ids that {layout.path} lacks.")
    return order


def fill_template(
    template: Template, layout: Table, values: np.ndarray, labels: np.ndarray
) -> pd.DataFrame:
    """Return the sample file with ``values`` in it. Of several classes, one column gets the label.

    The ids are the sample file's own, and are marked to be written as they are.
    """
    import pandas as pd

    if labels.ndim == 2 and not template.by_class:
        raise ValueError(f"--like needs a column for each label, which {layout.path} lacks.")
    given = dict(zip(template.by_class, values.T, strict=False))
    given |= {} if template.id is None else {template.id: layout.text(template.id).to_numpy()}
    lone = values if values.ndim == 1 else labels
    columns = {name: given.get(name, lone) for name in layout.names}
    header = ["" if name in layout.schema.unnamed else name for name in layout.names]
    frame = pd.DataFrame(columns).set_axis(header, axis=1)
    frame.attrs[VERBATIM] = [k for k, name in enumerate(layout.names) if name == template.id]
    return frame
