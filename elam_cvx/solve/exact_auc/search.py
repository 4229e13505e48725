"""The true optimum of the empirical AUC, as a reference for what a surrogate gives up."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from itertools import product
from time import perf_counter

import numpy as np

from elam_cvx import errors
from elam_cvx.errors import TooLargeError
from elam_cvx.feasible.region import FEASIBLE
from elam_cvx.objective.pairs import Pairs
from elam_cvx.solution import AUCOptimum
from elam_cvx.solve.exact_auc.sweep import sweep
from elam_cvx.solve.job import Job
from elam_cvx.solve.rescale import feasible_multiples

MAX_SWEEP_PAIRS = 30_000_000  # about 3 GB
_CONTRADICTION = 1e-9  # an AUC so far above the upper bound refutes it
_SAME_AUC = 1e-12  # an AUC this near the upper bound is optimal


def maximize_auc(
    pairs: Pairs,
    job: Job,
    surrogate: Callable[[], np.ndarray],
    max_models: int | None,
    max_pairs: int,
) -> AUCOptimum:
    region = job.region
    box = region.box
    constrained = region.constrained or box.origin.any()
    columns = np.flatnonzero(~pairs.columns.constant & (box.radius > 0))
    signs = {
        j: [s for s in (1.0, -1.0) if box.upper[j] * s > 0 or box.lower[j] * s > 0] for j in columns
    }
    by_hand = not constrained and (len(columns) <= 2 or max_models == 1)
    limit = max(max_pairs, MAX_SWEEP_PAIRS) if by_hand else max_pairs
    turning = by_hand and len(columns) == 2 and max_models != 1
    if pairs.n_pairs > limit and (turning or not by_hand):
        raise TooLargeError(
            f"maximize_auc lists every pair, and {pairs.n_pairs:,} exceed its limit of {limit:,}. "
            "Use problem.subsample(n_pairs), or raise max_pairs."
        )
    if constrained and not region.constraint_program.is_linear:
        raise ValueError("maximize_auc takes linear constraints only, as HiGHS does.")

    best = surrogate().copy()
    best_auc = surrogate_auc = pairs.auc(best)

    def offer(w: np.ndarray) -> float:
        """Take a direction, if it ranks better and a multiple of it is feasible."""
        nonlocal best, best_auc
        if np.count_nonzero(w) > (max_models or len(w)) or pairs.auc(w) <= best_auc:
            return best_auc
        if w.any():
            w = w / np.abs(w).max()
            low, high = feasible_multiples(region, w) or (np.nan, np.nan)
            w = box.clip(w * (high if region.bounds.is_finite else min(high, max(low, 1.0))))
        feasible = np.isfinite(w).all() and (
            not constrained or region.is_feasible(w, tolerance=FEASIBLE / 100)
        )
        if feasible and (auc := pairs.auc(w)) > best_auc:
            best, best_auc = w, auc
        return best_auc

    offer(box.origin)
    for column in columns:
        if by_hand or perf_counter() < job.deadline:
            for sign in signs[column]:
                offer(sign * (np.arange(len(best)) == column))
    upper = best_auc
    if turning or not by_hand:
        listing = pairs.listing("maximize_auc")
        stored = listing.block.stored()
        stored = (stored.toarray() if listing.block.is_sparse else stored).astype(float)
        if turning:
            differences, upper = listing.differences(stored[:, columns]), 0.0
            for quadrant in product(*signs.values()):
                direction, reached = sweep(differences * quadrant, listing.masses)
                w, upper = np.zeros(len(best)), max(upper, reached)
                w[columns] = direction * quadrant
                offer(w)
        else:
            from elam_cvx.solve.exact_auc.mip import search

            upper = search(job, listing.differences(stored), listing.masses, max_models, offer)
        # Neither search covers w = 0, and the sweep leaves out each model alone.
        if np.count_nonzero(best) <= turning:
            upper = max(upper, best_auc)
    if best_auc > upper + _CONTRADICTION:
        warnings.warn(
            f"Contradiction: weights reach an AUC of {best_auc:.6f}, above the bound of "
            f"{upper:.6f} that was found, so nothing is proven. Scores that tie only up to "
            "rounding, or that differ hugely in size, can cause this.",
            errors.ConvergenceWarning,
            stacklevel=3,
        )
        return AUCOptimum(best, best_auc, 1.0, False, surrogate_auc)
    optimal = best_auc >= upper - _SAME_AUC
    return AUCOptimum(
        best, best_auc, best_auc if optimal else min(1.0, upper), optimal, surrogate_auc
    )
