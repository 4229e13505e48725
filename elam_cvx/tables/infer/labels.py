"""Which cells of a column are one label, which label is positive, and which stands for none."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

import numpy as np

from elam_cvx.tables.infer.columns import grades_hint, has_fractions
from elam_cvx.tables.page.table import Table
from elam_cvx.tables.spelling import KNOWN_PAIRS, MISSING, value_key
from elam_cvx.text import listed, shown
from elam_cvx.validation.rows import MOST_CLASSES

ROWS_OF_A_CLASS = 5  # a rarer label may be a typo
NO_CLASS = -1  # the code of a cell that stands for no label

_SHARE_APART = 0.1  # of the usual spelling's rows, from which another case is another class
_MAY_BE_LABELS = frozenset({"-", "none", "nil"})
_WHOLE = re.compile(r"0|-?[1-9]\d{0,14}")
_TRUTH = {"true": "1", "yes": "1", "false": "0", "no": "0"}


@dataclass(frozen=True)
class Spellings:
    """The different cells of a column of labels, and which of them are one label.

    Attributes
    ----------
    cells, labels : tuple of str
        Each distinct cell, and its label.
    usual : mapping
        Each label's commonest spelling.
    is_complete : bool
        It is false if there are too many cells to be labels, of which these are the first.
    notes : tuple of str
    """

    cells: tuple[str, ...]
    labels: tuple[str, ...]
    usual: Mapping[str, str]
    is_complete: bool
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Coding:
    """A column's classes, and for each of its distinct cells a position in them or `NO_CLASS`."""

    classes: tuple[Any, ...]
    codes: tuple[int, ...]


def infer_missing_cells(cells: Sequence[str]) -> tuple[bool, ...]:
    """Tell for each of a column's distinct cells whether it stands for no label."""
    keys = [value_key(cell) for cell in cells]
    missing = set(_missing(list(dict.fromkeys(keys))))
    return tuple(label in missing for label in keys)


def infer_spellings(
    owner: str, cells: Sequence[str], counts: Sequence[int], pos_label: str | None
) -> Spellings:
    """Sort distinct cells, which have these numbers of rows, into labels.

    Cells that differ only in letter case are one label if all but one are rare, or if that leaves
    just the negative and the positive class. Otherwise, as with the letters g and G, they are two.
    ``owner`` names the column in the notes.
    """
    first = tuple(cells[:MOST_CLASSES])
    keys = [value_key(cell) for cell in first]
    forms = [value_key(cell, fold_case=False) for cell in first]
    sizes: dict[str, Counter[str]] = {}
    for label, form, count in zip(keys, forms, counts, strict=False):
        sizes.setdefault(label, Counter())[form] += count
    missing = _missing(list(sizes))
    labelled = [label for label in sizes if label not in missing]
    is_known_pair = _positive_class(labelled, None) is not None
    may_split, renamed, notes = len(labelled) != 2 or pos_label is None, dict[str, str](), []
    for label in () if is_known_pair else labelled:
        (usual, most), *others = sizes[label].most_common()
        common = [(form, count) for form, count in others if count >= ROWS_OF_A_CLASS]
        apart = [form for form, count in common if may_split and count >= _SHARE_APART * most]
        if apart:
            renamed |= {form: form if form in apart else usual for form in sizes[label]}
        for form, count in common:
            verdict = "two classes" if form in apart else "one label"
            notes.append(
                f"{owner}: took {shown(usual)} ({most:,.0f} rows) and {shown(form)} "
                f"({count:,.0f} rows) as {verdict}. If that is wrong, respell them."
            )
    labels = tuple(renamed.get(form, label) for form, label in zip(forms, keys, strict=True))
    by_count = sorted(range(len(labels)), key=lambda k: (counts[k], -k))
    commonest = MappingProxyType({labels[k]: first[k] for k in by_count})
    return Spellings(first, labels, commonest, len(first) == len(cells), tuple(notes))


def infer_two_classes(
    table: Table, name: str, spellings: Spellings, pos_label: str | None, remedy: str, gaps: bool
) -> Coding:
    """Return the negative and the positive class. With ``gaps``, a row may have no label."""
    labels, usual = spellings.labels, spellings.usual
    found = list(dict.fromkeys(labels))

    def place(label: str) -> str:
        return table.where_first(name, spellings.cells[labels.index(label)])

    if gaps:
        found = [label for label in found if label not in _missing(found)] or found
    for label in _missing(found):
        raise ValueError(
            f"{place(label)}: the label is missing. Fill it in or remove the row{remedy}."
        )
    if len(found) == 1 and spellings.is_complete:
        raise ValueError(
            f"{table.path}, column {shown(name)}: every label is {shown(usual[found[0]])}. "
            "Both classes are needed: check --target."
        )
    if len(found) > 2 or not spellings.is_complete:
        rarest = labels[int(np.bincount(table.distinct(name)[1])[: len(labels)].argmin())]
        raise ValueError(
            f"{place(rarest)}: {shown(usual[rarest])} is one of more than two labels "
            f"({listed(usual[label] for label in found)}). Mend the labels, or check --target."
            + ("" if pos_label is None else " For several classes, leave out --positive.")
            + grades_hint(table, name)
        )
    chosen = _positive_class(found, pos_label)
    if chosen is None:
        reason = "" if pos_label is None else f", not {shown(pos_label)}"
        raise ValueError(
            f"{table.path}, column {shown(name)}: the labels are {shown(usual[found[0]])} and "
            f"{shown(usual[found[1]])}{reason}. Name the positive one with --positive."
        )
    pair = sorted(found, key=lambda label: label == chosen)
    return _coding(labels, _class_names(pair, usual))


def infer_several_classes(table: Table, name: str, spellings: Spellings) -> Coding | None:
    """Return three or more sorted classes, or None if the labels cannot be such."""
    found = [label for label in spellings.usual if label not in MISSING - _MAY_BE_LABELS]
    if not spellings.is_complete or len(found) <= 2 or has_fractions(table, name):
        return None
    named = _class_names(found, spellings.usual)
    return _coding(spellings.labels, dict(sorted(named.items(), key=lambda pair: pair[1])))


def _class_names(labels: Sequence[str], usual: Mapping[str, str]) -> dict[str, Any]:
    """Name each class by its number if all are whole numbers, and else by its usual spelling."""
    are_numbers = all(map(_WHOLE.fullmatch, labels))
    return {label: int(label) if are_numbers else usual[label] for label in labels}


def _coding(labels: Sequence[str], classes: Mapping[str, Any]) -> Coding:
    positions = {label: position for position, label in enumerate(classes)}
    return Coding(tuple(classes.values()), tuple(positions.get(each, NO_CLASS) for each in labels))


def _missing(found: Sequence[str]) -> list[str]:
    """Return the values that stand for no label.

    "-" and "none" are labels beside just one other value.
    """
    filled = [value for value in found if value not in MISSING or value in _MAY_BE_LABELS]
    labels = filled if len(filled) == 2 else ["-"] if "+" in found else []
    return [value for value in found if value in MISSING and value not in labels]


def _positive_class(found: Sequence[str], pos_label: str | None) -> str | None:
    if pos_label is None:
        return next((pair[1] for pair in KNOWN_PAIRS if set(pair) == set(found)), None)
    for wanted in (value_key(pos_label, fold_case=False), value_key(pos_label)):
        if wanted in found:
            return wanted
    alike = [value for value in found if _TRUTH.get(value, value) == _TRUTH.get(wanted, wanted)]
    return alike[0] if len(alike) == 1 else None
