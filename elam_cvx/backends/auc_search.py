"""The true optimum of the empirical AUC, as a reference for what a surrogate gives up."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from elam_cvx.backends.auc_sweep import sweep
from elam_cvx.backends.job import Job
from elam_cvx.backends.region import FEASIBLE
from elam_cvx.errors import TooLargeError
from elam_cvx.solution import AUCOptimum

MAX_SWEEP_PAIRS = 30_000_000  # about 3 GB


def maximize_auc(
    job: Job, surrogate: Callable[[], np.ndarray], max_models: int | None, max_pairs: int
) -> AUCOptimum:
    pairs, region = job.risk.pairs, job.region
    constrained = bool(job.terms.constraints)
    columns = np.flatnonzero(~pairs.columns.constant)
    by_hand = not constrained and (len(columns) <= 2 or max_models == 1)
    limit = max(max_pairs, MAX_SWEEP_PAIRS) if by_hand else max_pairs
    turning = by_hand and len(columns) == 2 and max_models != 1
    if pairs.n_pairs > limit and (turning or not by_hand):
        raise TooLargeError(
            f"maximize_auc lists every pair, and {pairs.n_pairs:,} exceed its limit of {limit:,}. "
            "Use problem.subsample(n_pairs), or raise max_pairs."
        )
    if constrained and not region.linear:
        raise ValueError("maximize_auc takes linear constraints only, as HiGHS does.")

    best = surrogate().copy()
    best_auc = surrogate_auc = pairs.auc(best)

    def offer(w: np.ndarray) -> float:
        nonlocal best, best_auc
        w = np.minimum(w, region.upper)
        if np.count_nonzero(w) <= (max_models or len(w)) and region.violation(w) <= FEASIBLE / 100:
            auc = pairs.auc(w)
            if auc > best_auc:
                best, best_auc = w, auc
        return best_auc

    offer(np.zeros(len(best)))
    for column in columns:
        offer(region.upper * (np.arange(len(best)) == column))
    upper = best_auc
    if turning or not by_hand:
        listing = pairs.listing("maximize_auc")
        stored = listing.block.stored().astype(float)
        if turning:
            direction, upper = sweep(listing.differences(stored[:, columns]), listing.shares)
            w = np.zeros(len(best))
            w[columns] = direction / direction.max() * region.upper.max()
            offer(w)
        else:
            from elam_cvx.backends.auc_mip import search

            upper = search(job, listing.differences(stored), listing.shares, max_models, offer)
    optimal = best_auc >= upper - 1e-12
    return AUCOptimum(
        best, best_auc, best_auc if optimal else min(1.0, upper), optimal, surrogate_auc
    )
