"""The fit of a blend, from any kind of scores."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from elam_cvx.blend.binary import fit_binary
from elam_cvx.blend.facts import Fit, describe
from elam_cvx.blend.options import BlendOptions
from elam_cvx.blend.several import fit_several
from elam_cvx.blend.streamed import fit_mapped, fit_stream
from elam_cvx.problem.streams import is_stream, open_stream
from elam_cvx.validation.rows import Rows

STREAMED_ROWS = 5_000_000


def fit_blend(
    scores: Any, y: Any, options: BlendOptions, sample_weight: Any = None, strata: Any = None
) -> Fit:
    """From a user's scores, as `ELAMBlender.fit` takes them."""
    options.check()
    if is_stream(scores):
        named = not hasattr(scores, "dtype")  # tables have names, and arrays do not
        stream = open_stream(scores, y, sample_weight, strata, options.pos_label, several=True)
        return _finish(fit_stream(stream, options, named=named), options)
    rows = Rows.of_any_scores(scores, y, sample_weight, strata=strata, pos_label=options.pos_label)
    huge = isinstance(scores, np.memmap) and len(rows) > STREAMED_ROWS and not rows.several
    if huge and strata is None and options.n_pairs is None:
        return _finish(fit_mapped(rows, options), options)
    return _finish(_fit(rows, options), options)


def fit_rows(rows: Rows, options: BlendOptions) -> Fit:
    """From checked rows of scores, and checked options."""
    return _finish(_fit(rows, options), options)


def _fit(rows: Rows, options: BlendOptions) -> Fit:
    seeded = replace(options, random_state=options.seed())
    return (fit_several if rows.several else fit_binary)(rows, seeded)


def _finish(fit: Fit, options: BlendOptions) -> Fit:
    fit = replace(fit, settings=describe(vars(options)))
    return fit.deciding(options.cost, options.operating_point).warn()
