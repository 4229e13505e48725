"""Several files' pages, brought into step so that each step has the same rows of all of them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from elam_cvx.tables.infer.ids import infer_join_columns
from elam_cvx.tables.infer.template import Template, infer_template_ids
from elam_cvx.tables.joining import join
from elam_cvx.tables.page.sparse import SparseTable
from elam_cvx.tables.page.table import Column, Table
from elam_cvx.tables.template import template_order


class OutOfStep(Exception):
    """The error for paged files that do not list the same rows in the same order."""


class Step(NamedTuple):
    """The same rows of each file.

    With a template, ``layout`` is its page, and ``order`` has the position of each of its rows.
    """

    tables: Sequence[Table]
    layout: Table | None
    order: np.ndarray | slice = slice(None)


def peek(pages: Iterator[Table]) -> tuple[Table, Iterator[Table]]:
    """Return a file's first page, and all its pages. Those let go of the first once it is past."""
    first = next(pages)
    return first, chain(iter([first]), pages)


def in_step(
    files: Sequence[Iterator[Table]], id_name: str | None, template: Template | None
) -> Iterator[Step]:
    """Yield the joined pages of ``files``, of which the last is the template's if there is one.

    Files of one page are joined on their ids. Longer ones must list the same rows in one order.
    """
    pages = [next(file) for file in files]
    if not any(page.schema.is_paged for page in pages):
        yield _joined(pages, id_name, template)
        return
    id_pairs, is_first = _id_pairs(pages, id_name, template), True
    while pages:
        n_rows = min(map(len, pages))
        heads = [page.sliced(0, n_rows) for page in pages]
        if not all(
            heads[a.file].text(a.name).equals(heads[b.file].text(b.name)) for a, b in id_pairs
        ):
            raise OutOfStep
        yield _joined(heads, id_name, template) if is_first else _step(heads, template)
        rests = [page.sliced(n_rows) if len(page) > n_rows else None for page in pages]
        del pages, heads  # so that they are freed before more are read
        pages, is_first = _following(rests, files), False


def _step(pages: Sequence[Table], template: Template | None) -> Step:
    return Step(pages, None) if template is None else Step(pages[:-1], pages[-1])


def _joined(pages: Sequence[Table], id_name: str | None, template: Template | None) -> Step:
    tables, layout, _ = _step(pages, template)
    tables = join(tables, id_name)
    if template is None or layout is None:
        return Step(tables, None)
    return Step(tables, layout, template_order(template, layout, tables[0]))


def _id_pairs(
    pages: Sequence[Table], id_name: str | None, template: Template | None
) -> list[tuple[Column, Column]]:
    """Return the pairs of columns that must hold the same ids at every step."""
    tables, layout, _ = _step(pages, template)
    if isinstance(tables[0], SparseTable):
        raise OutOfStep
    names = infer_join_columns(tables, id_name) if len(tables) > 1 else ()
    pairs = list(pairwise(Column(file, name) for file, name in enumerate(names)))
    if template and layout is not None and (ids := infer_template_ids(template, layout, tables[0])):
        pairs.append((Column(0, ids.of_rows), Column(len(tables), ids.of_layout)))
    return pairs


def _following(rests: Sequence[Table | None], files: Sequence[Iterator[Table]]) -> list[Table]:
    """Return the rest of each page, or else its file's next; or none once all files have ended."""
    found = [
        next(file, None) if rest is None else rest for rest, file in zip(rests, files, strict=True)
    ]
    pages = [page for page in found if page is not None]
    if 0 < len(pages) < len(files):
        raise OutOfStep
    return pages
