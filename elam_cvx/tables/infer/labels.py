"""The columns that say something about a row: its label, its group, its time."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from elam_cvx.tables.notes import warn
from elam_cvx.tables.page.table import Table
from elam_cvx.tables.spelling import MISSING, value_key
from elam_cvx.text import listed, shown
from elam_cvx.validation.class_names import label_text
from elam_cvx.validation.rows import MOST_CLASSES

# Each pair is (negative, positive).
KNOWN_PAIRS = (
    ("0", "1"),
    ("-1", "1"),
    ("false", "true"),
    ("f", "t"),
    ("no", "yes"),
    ("n", "y"),
    ("-", "+"),
    ("neg", "pos"),
    ("negative", "positive"),
)
ROWS_OF_A_CLASS = 5  # a rarer label may be a typo
_SHARE_APART = 0.1  # of the usual spelling's rows, from which another case is another class
_MAY_BE_LABELS = {"-", "none", "nil"}
_WHOLE = re.compile(r"0|-?[1-9]\d{0,14}")
_TRUTH = {"true": "1", "yes": "1", "false": "0", "no": "0"}


def _missing(found: list[str]) -> list[str]:
    """Return the values that stand for no label.

    "-" and "none" are labels beside just one other value.
    """
    filled = [value for value in found if value not in MISSING or value in _MAY_BE_LABELS]
    labels = filled if len(filled) == 2 else ["-"] if "+" in found else []
    return [value for value in found if value in MISSING and value not in labels]


def unlabelled(table: Table, name: str) -> np.ndarray:
    """Return a mask of the rows that have no label in this column."""
    cells, codes = table.distinct(name)
    keys = [value_key(cell) for cell in cells]
    return np.isin(keys, _missing(list(dict.fromkeys(keys))))[codes]


class Spellings(NamedTuple):
    """The different cells of a column of labels, and which of them are one label.

    ``keys`` has each cell's label, ``codes`` each row's cell, and ``usual`` each label's commonest
    spelling.
    """

    keys: list[str]
    codes: np.ndarray
    usual: dict[str, str]
    complete: bool  # false if there are too many cells to be labels, of which these are the first


def spellings(
    table: Table, name: str, pos_label: str | None = None, weights: np.ndarray | None = None
) -> Spellings:
    """Sort a column's cells into labels. ``weights`` says for how many rows each row stands.

    Cells that differ only in letter case are one label if all but one are rare, or if that leaves
    just the negative and the positive class. Otherwise, as with the letters g and G, they are two.
    """
    cells, codes = table.distinct(name)
    counts = np.bincount(codes, weights).tolist()
    keys = [value_key(cell) for cell in cells[:MOST_CLASSES]]
    forms = [value_key(cell, fold_case=False) for cell in cells[:MOST_CLASSES]]
    sizes: dict[str, Counter[str]] = {}
    for label, form, count in zip(keys, forms, counts, strict=False):
        sizes.setdefault(label, Counter())[form] += count
    labelled = [label for label in sizes if label not in _missing(list(sizes))]
    is_known_pair = _positive_class(labelled, None) is not None
    may_split, renamed = len(labelled) != 2 or pos_label is None, dict[str, str]()
    for label in () if is_known_pair else labelled:
        (usual, most), *others = sizes[label].most_common()
        common = [(form, count) for form, count in others if count >= ROWS_OF_A_CLASS]
        apart = [form for form, count in common if may_split and count >= _SHARE_APART * most]
        if apart:
            renamed |= {form: form if form in apart else usual for form in sizes[label]}
        for form, count in common:
            verdict = "two classes" if form in apart else "one label"
            warn(
                f"{table.path}, column {shown(name)}: took {shown(usual)} ({most:,.0f} rows) and "
                f"{shown(form)} ({count:,.0f} rows) as {verdict}. If that is wrong, respell them."
            )
    keys = [renamed.get(form, label) for form, label in zip(forms, keys, strict=True)]
    by_count = sorted(range(len(keys)), key=lambda k: (counts[k], -k))
    return Spellings(keys, codes, {keys[k]: cells[k] for k in by_count}, len(keys) == len(cells))


def read_labels(
    table: Table,
    name: str,
    pos_label: str | None,
    remedy: str = "",
    weights: np.ndarray | None = None,
    gaps: bool = False,
) -> tuple[np.ndarray, list[Any]]:
    """Return which rows are positive, and the negative and the positive class.

    With ``gaps``, a row without a label is no error. It is not positive.
    """
    keys, codes, spelling, complete = spellings(table, name, pos_label, weights)
    found = list(dict.fromkeys(keys))

    def place(value: str) -> str:
        return table.where(name, int((codes == keys.index(value)).argmax()))

    if gaps:
        found = [value for value in found if value not in _missing(found)] or found
    for value in _missing(found):
        raise ValueError(
            f"{place(value)}: the label is missing. Fill it in or remove the row{remedy}."
        )
    if len(found) == 1 and complete:
        raise ValueError(
            f"{table.path}, column {shown(name)}: every label is {shown(spelling[found[0]])}. "
            "Both classes are needed: check --target."
        )
    if len(found) > 2 or not complete:
        counts = np.bincount(codes)
        rarest = keys[int(counts[: len(keys)].argmin())]
        raise ValueError(
            f"{place(rarest)}: {shown(spelling[rarest])} is one of more than two labels "
            f"({listed(spelling[value] for value in found)}). Mend the labels, or check --target."
            + ("" if pos_label is None else " For several classes, leave out --positive.")
            + (" If they are grades, add --graded." if table.number_share(name) == 1 else "")
        )
    chosen = _positive_class(found, pos_label)
    if chosen is None:
        reason = "" if pos_label is None else f", not {shown(pos_label)}"
        raise ValueError(
            f"{table.path}, column {shown(name)}: the labels are {shown(spelling[found[0]])} and "
            f"{shown(spelling[found[1]])}{reason}. Name the positive one with --positive."
        )
    pair = sorted(found, key=lambda value: value == chosen)
    whole = all(map(_WHOLE.fullmatch, pair))
    classes = [int(value) if whole else spelling[value] for value in pair]
    return np.array([value == chosen for value in keys])[codes], classes


def read_classes(
    table: Table, name: str, weights: np.ndarray | None = None
) -> tuple[np.ndarray, list[Any]] | None:
    """Return each row's position among three or more sorted classes, and those; or else None."""
    keys, codes, spelling, complete = spellings(table, name, None, weights)
    if not complete:
        return None
    absent = set(spelling) & (MISSING - _MAY_BE_LABELS)
    if len(spelling) - len(absent) < 3 or table.has_fractions(name):
        return None
    whole = all(map(_WHOLE.fullmatch, set(spelling) - absent))
    labels = {
        value: int(value) if whole else spelling[value] for value in spelling if value not in absent
    }
    order = sorted(labels, key=labels.__getitem__)
    places = [-1 if value in absent else order.index(value) for value in keys]
    return np.array(places)[codes], [labels[value] for value in order]


def check_classes(table: Table, name: str, classes: Sequence[object]) -> None:
    """Refuse labels that are not a saved model's ``classes``, or that lack some of those."""
    cells, codes = table.distinct(name)
    keys, titles = [value_key(cell) for cell in cells], [label_text(label) for label in classes]
    known = set(map(value_key, titles))
    for code, value in enumerate(keys):
        if value not in known and value not in MISSING:
            raise ValueError(
                f"{table.where(name, int((codes == code).argmax()))}: {shown(cells[code])} is not "
                f"one of the model's classes ({listed(titles)}). Mend the label or remove the row."
            )
    if absent := [title for title in titles if value_key(title) not in keys]:
        raise ValueError(
            f"{table.path}, column {shown(name)} lacks the model's "
            f"{'classes' if absent[1:] else 'class'} {listed(absent)}. Each class needs some rows."
        )


def _positive_class(found: list[str], pos_label: str | None) -> str | None:
    if pos_label is None:
        return next((pair[1] for pair in KNOWN_PAIRS if set(pair) == set(found)), None)
    for wanted in (value_key(pos_label, fold_case=False), value_key(pos_label)):
        if wanted in found:
            return wanted
    alike = [value for value in found if _TRUTH.get(value, value) == _TRUTH.get(wanted, wanted)]
    return alike[0] if len(alike) == 1 else None
