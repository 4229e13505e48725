"""From checked rows to the pairs among them, without a copy of large scores."""

from __future__ import annotations

import math
import mmap
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from elam_cvx.data.block import Block
from elam_cvx.data.comparisons import MODERATE, Comparisons
from elam_cvx.data.source import ArraySource, RowSource
from elam_cvx.data.survey import survey
from elam_cvx.objective.ordered import OrderedPairs
from elam_cvx.objective.pairs import AllPairs, Pairs
from elam_cvx.objective.strata import StratifiedPairs
from elam_cvx.validation.columns import check_masses, is_sparse
from elam_cvx.validation.rows import Rows

_COPIED_ENTRIES = 1_000_000
_LEAST_MASS = 1e-270  # of all the pairs. A sum that is divided by less has lost digits.


class NamedPairs(NamedTuple):
    pairs: Pairs
    names: tuple[str, ...]
    classes: np.ndarray


def pairs_of(rows: Rows) -> NamedPairs:
    """Return the pairs of two classes or of an order, within strata if the rows have any."""
    if rows.order is not None:
        source, surveyed = _surveyed(rows, keeps_weights=False)
        first, weight = source.blocks[0], None if rows.weight is None else rows.weight.copy()
        own = replace(rows, X=source.raw, weight=weight, groups=None, strata=rows.stratum_codes())
        pairs = OrderedPairs.among(own, first.centre, surveyed.columns, source)
        return NamedPairs(pairs, rows.names, rows.classes[:0])
    return compared(rows, None if rows.strata is None else Comparisons.of_rows(rows))


def compared(rows: Rows, comparisons: Comparisons | None) -> NamedPairs:
    """Return these comparisons among the rows, or else all pairs of their two classes."""
    source, surveyed = _surveyed(rows, keeps_weights=comparisons is None)
    if comparisons is None:
        return NamedPairs(surveyed, rows.names, rows.classes)
    block = Block.indexed(source.raw, comparisons, source.blocks[0].centre)
    return NamedPairs(StratifiedPairs.of(block, surveyed.columns, source), rows.names, rows.classes)


def _surveyed(rows: Rows, keeps_weights: bool) -> tuple[ArraySource, AllPairs]:
    """Measure the columns. NaN and infinity are refused here, since this pass shows them."""
    raw, weight = rows.X, rows.weight
    # A small matrix is copied, so that nothing done to the caller's can spoil a proof.
    owned = raw.size <= _COPIED_ENTRIES
    if weight is not None:
        if not weight.all():  # the survey will never see these rows
            rows.finite()
        if not keeps_weights:  # the comparisons have them, so the survey needs only the zeros
            weight = None if weight.all() else np.sign(weight)
        elif not 1 / MODERATE < weight.max() < MODERATE:
            weight = weight / weight.max()
        elif owned or not _is_mapped(weight):
            weight = weight.copy()
    if owned:
        raw = raw.copy() if is_sparse(raw) else np.array(raw, order="C")
    is_positive = rows.is_positive
    if rows.order is not None:  # any two classes with some weight serve the survey
        if len(counted := np.flatnonzero(rows.counted)) < 2:
            raise rows.no_pairs()
        is_positive = np.arange(len(rows)) == counted[0]
    surveyed = all_pairs(ArraySource(raw, is_positive, weight, owned), rows.classes)
    if not np.isfinite(surveyed.columns.size).all():
        rows.finite()
    check_magnitude(surveyed, rows.names)
    assert isinstance(surveyed.rows, ArraySource)
    return surveyed.rows, surveyed


def _is_mapped(array: object) -> bool:
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(array, mmap.mmap)


def all_pairs(source: RowSource, classes: np.ndarray) -> AllPairs:
    """Survey the rows, and rescale weights whose products could leave float64's range."""
    rows, census, columns = survey(source)
    check_masses(classes, census.masses.tolist())
    if not 1 / MODERATE < (largest := census.masses.max()) < MODERATE and largest < math.inf:
        exponent = np.clip(-math.frexp(largest)[1], -1000, 1000)
        rows, census, columns = survey(source.with_weights_times(2.0**exponent))
    if not _LEAST_MASS < math.prod(census.masses.tolist()) < math.inf:
        raise ValueError("sample_weight spans too wide a range for float64; rescale it.")
    return AllPairs(rows, census, columns)


def check_magnitude(pairs: Pairs, names: Sequence[str]) -> None:
    sizes = pairs.columns.size
    if not sizes.max() < 1e150:
        raise ValueError(
            f"scores: column {names[int(sizes.argmax())]!r} holds values of size "
            f"{sizes.max():.1e}, whose squares overflow float64. Clip or rescale it."
        )
