"""Newton's method on a hinge that is smoothed less and less.

With H(w, width) the smoothed risk, its tangent raised by ``-width * dH/dwidth`` still lies under
the hinge's: it is the mean of ``a (margin - d)`` for some a in [0, 1] at each pair. H is convex in
the width, so a secant to a greater width gives a safe rise. What is left of the gap comes from the
pairs within one width of the kink, and falls with its square as long as there are many of them.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from elam_cvx.feasible.plane import Plane
from elam_cvx.objective.base import Objective
from elam_cvx.solve.job import Ending, Job, Outcome
from elam_cvx.solve.ledger import Ledger
from elam_cvx.solve.methods import newton

_FIRST = 2.0  # margins: at w = 0 every pair is then where the loss curves
_WIDER = 1.25  # of the secant's far end
_NARROWEST = 1e-7  # in margins: the width at which smoothing gives up
_ROUGH, _AT_ONCE = 3e-3, 1e-6  # the gap on a sample, and the least that all rows then aim for
_SHRINKING = (0.1, 0.5)  # the next width, as a share of the last
_FIRST_TOL = 1e-2  # the tol of the first smoothed solve
_SAMPLE_SAFETY = 0.8  # the factor on the width that a sample's gap predicts
_ROUND_SAFETY = 0.7  # the factor on the width that the last round's gap predicts
_SLOW = 0.7  # a round is slow if it leaves this share of the gap or more
_RISE_MARGIN = 1e-9  # the share of a plane's rise that is given up for rounding


def solve(job: Job) -> Outcome:
    subsampled = job.risk.subsampled() if job.start is None else None
    if subsampled is None:
        return _narrow(job, None, _FIRST, _FIRST_TOL)[0]
    # A sample shows where to start, and how the gap falls with the width.
    rough = replace(job, risk=subsampled, tol=_ROUGH, max_iter=30, cutoff=math.inf)
    sampled, width = _narrow(rough, None, _FIRST, _FIRST_TOL)
    if not 0 < sampled.gap < math.inf:
        return _narrow(job, sampled.point.w, width, _FIRST_TOL)[0]
    tol = max(job.tol, _AT_ONCE)
    # A power of two, so that the knots fall on the edges of any bins.
    width = 2.0 ** math.floor(
        math.log2(width * min(1.0, _SAMPLE_SAFETY * math.sqrt(tol / sampled.gap)))
    )
    return _narrow(job, sampled.point.w, width, tol / 4)[0]


def _narrow(job: Job, start: np.ndarray | None, width: float, tol: float) -> tuple[Outcome, float]:
    """Solve at ever smaller widths, and return the outcome with the last width.

    The first solve has this ``width`` and this ``tol``.
    """
    risk, region = job.risk, job.region
    ledger = Ledger(job, "smoothing", max_iter=300, patience=300)
    start, slow_rounds, earlier = job.start if start is None else start, 0, math.inf
    while True:
        smooth = risk.smoothed(width)
        assert smooth is not None
        left = 40 if job.max_iter is None else min(40, job.max_iter - ledger.n_iter)
        inner = newton.solve(
            replace(job, risk=smooth, start=start, tol=tol, max_iter=left, cutoff=math.inf)
        )
        ledger.n_iter += max(inner.n_iter, 1)
        start = inner.point.w
        point = risk.at(start)
        ledger.visit(point, point.value + region.penalty(start))
        plane = inner.proof.plane or Plane.tangent(inner.point)
        ledger.plane(raised(risk, plane, width) if plane.witnesses else plane, inner.proof.minorant)
        if ending := ledger.ending():
            return ledger.close(ending), width
        slow_rounds, earlier = slow_rounds + (not ledger.gap < _SLOW * earlier), ledger.gap
        if inner.ending is Ending.UNCONFINED:
            return ledger.close(inner.ending), width
        if slow_rounds > 1 or width < _NARROWEST:
            return ledger.close(Ending.STALLED), width
        factor = min(
            max(_ROUND_SAFETY * math.sqrt(job.tol / ledger.gap), _SHRINKING[0]), _SHRINKING[1]
        )
        width, tol = factor * width, max(job.tol / 4, min(tol, factor**2 * ledger.gap / 4))


def raised(risk: Objective, plane: Plane, width: float) -> Plane:
    """Return a plane under the hinge ``risk``, from a tangent of its form smoothed by ``width``."""
    wider = risk.smoothed(_WIDER * width)
    assert wider is not None
    beyond = wider.at(plane.at)
    rise = (plane.value - beyond.value - beyond.value_error) / (_WIDER - 1)
    return replace(plane, value=plane.value + max(0.0, rise) * (1 - _RISE_MARGIN), width=width)
