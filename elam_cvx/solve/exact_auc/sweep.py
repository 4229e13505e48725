"""The highest AUC of two models, by turning the weights through a quarter circle."""

from __future__ import annotations

import numpy as np

from elam_cvx.summation import running_sum

# Crossings closer than this, relative to their size, are one crossing blurred by rounding.
_SAME = 1e-12
_SAME_AUC = 1e-14  # intervals whose AUCs differ by no more are equally good


def sweep(differences: np.ndarray, masses: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the best direction ``(1, ratio)`` with both weights above 0, and its AUC.

    A pair changes sides at one ratio at most. At a crossing the AUC is the mean of its two
    neighbours', so only the open intervals between crossings need a look.
    """
    first, second = differences.T
    at_start = (masses * (1 + np.sign(np.where(first != 0, first, second)))).sum() / 2
    turns = np.sign(first) * np.sign(second) < 0
    if not turns.any():
        return np.ones(2), float(at_start)
    with np.errstate(over="ignore"):
        ratios = np.clip(-first[turns] / second[turns], 1e-300, 1e300)
    order = np.argsort(ratios)
    changes = (masses * np.sign(second))[turns][order]
    edges = np.concatenate([[ratios.min() / 4], ratios[order], [ratios.max() * 4]])
    aucs = at_start + np.concatenate([[0.0], running_sum(changes, None)])
    widths = np.diff(np.log(edges))
    aucs[widths <= _SAME] = -1.0
    best = np.argmax(np.where(aucs >= aucs.max() - _SAME_AUC, widths, -1.0))  # the widest of equals
    return np.array([1.0, np.sqrt(edges[best]) * np.sqrt(edges[best + 1])]), float(aucs[best])
