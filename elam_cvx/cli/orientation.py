"""``--reverse``: columns in which a high score stands for the negative class."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from elam_cvx.tables.infer.scores import infer_pivot
from elam_cvx.tables.spelling import match_name
from elam_cvx.validation.columns import column_names


def pivots_of(scores: Any, given: Sequence[str]) -> dict[str, float]:
    """Return what each named column is subtracted from."""
    if not given:
        return {}
    if (names := column_names(scores)) is None:
        raise ValueError("--reverse needs named columns. Features get free weights without it.")
    models = [match_name(name, names, "--reverse") for name in given]
    return {name: infer_pivot(np.asarray(scores[name])) for name in models}


def reverse_columns(scores: Any, pivots: Mapping[str, float]) -> None:
    """Subtract each of these columns from its number in ``pivots``, in place."""
    for name, pivot in pivots.items():
        scores[name] = pivot - scores[name]
