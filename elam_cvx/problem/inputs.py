"""From checked rows to the pairs among them, without a copy of large scores."""

from __future__ import annotations

import math
import mmap
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from elam_cvx.data.source import ArraySource, RowSource
from elam_cvx.data.survey import survey
from elam_cvx.objective.pairs import AllPairs, Pairs
from elam_cvx.objective.strata import StratifiedPairs
from elam_cvx.validation.columns import check_masses, is_sparse
from elam_cvx.validation.rows import Rows

_COPIED_ENTRIES = 1_000_000


class NamedPairs(NamedTuple):
    pairs: Pairs
    names: tuple[str, ...]
    classes: np.ndarray


def pairs_of(rows: Rows) -> NamedPairs:
    """Also refuses NaN and infinity, which the survey's pass shows at no cost."""
    raw, weight = rows.X, rows.weight
    # A small matrix is copied, so that nothing done to the caller's can spoil a proof.
    owned = raw.size <= _COPIED_ENTRIES
    if weight is not None:
        if not 1e-50 < weight.max() < 1e50:  # a product of two must stay in range
            weight = weight / weight.max()
        elif owned or not _is_mapped(weight):
            weight = weight.copy()
        if not weight.all():  # the survey will never see these rows
            rows.finite()
    if owned:
        raw = raw.copy() if is_sparse(raw) else np.array(raw, order="C")
    source = ArraySource(raw, rows.is_positive, weight, owned)
    pairs: Pairs = all_pairs(source, rows.classes)
    if not np.isfinite(pairs.columns.size).all():
        rows.finite()
    check_magnitude(pairs, rows.names)
    if rows.strata is not None:
        import pandas as pd

        block, codes = pairs.gather("strata"), pd.factorize(rows.strata, size_hint=1_000)[0]
        codes = codes.astype(np.min_scalar_type(codes.max()))
        codes = codes if block.keep is None else codes[block.keep]
        pairs = StratifiedPairs.of(block, codes, pairs.columns)
    return NamedPairs(pairs, rows.names, rows.classes)


def _is_mapped(array: object) -> bool:
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(array, mmap.mmap)


def all_pairs(source: RowSource, classes: np.ndarray) -> AllPairs:
    source, census, columns = survey(source)
    check_masses(classes, census.masses.tolist())
    if not 0 < math.prod(census.masses.tolist()) < math.inf:
        raise ValueError("sample_weight spans too wide a range for float64; rescale it.")
    return AllPairs(source, census, columns)


def check_magnitude(pairs: Pairs, names: Sequence[str]) -> None:
    sizes = pairs.columns.size
    if not sizes.max() < 1e150:
        raise ValueError(
            f"scores: column {names[int(sizes.argmax())]!r} holds values of size "
            f"{sizes.max():.1e}, whose squares overflow float64. Clip or rescale it."
        )
