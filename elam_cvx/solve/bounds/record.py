"""The bound that one plane under the risk gives, and the record of what it rests on."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from elam_cvx.feasible.box import Box
from elam_cvx.feasible.cone_program import Minorant
from elam_cvx.feasible.plane import Plane
from elam_cvx.feasible.region import FAR
from elam_cvx.summation import ROUNDOFF, rounding


@dataclass(frozen=True, eq=False)
class Bound:
    """No feasible weights have an objective below ``value``.

    Attributes
    ----------
    value : float
    plane : Plane or None
        The plane under the risk. Without one, the bound is the least value of the loss.
    minorant : Minorant or None
        The function under the penalty, with the constraints' multipliers.
    scaling : float
        The share of ``plane`` that is used. The rest is the flat plane at the loss's least value.
    contradiction : float
        If above 0, feasible weights fell this far below the bound, and so it was withdrawn.
    """

    value: float
    plane: Plane | None = None
    minorant: Minorant | None = None
    scaling: float = 1.0
    contradiction: float = 0.0

    def at_most(self, value: float) -> Bound:
        return replace(self, value=min(self.value, value))

    def withdrawn(self, contradiction: float) -> Bound:
        return replace(self, value=-math.inf, contradiction=contradiction)


def bound_from(
    plane: Plane, minorant: Minorant | None, box: Box, unit: np.ndarray, minimum: float
) -> Bound:
    """Return the best bound over ``box`` from a plane under a risk that is at least ``minimum``.

    Under a lasso, dual scaling may mix the plane with the flat one at that minimum. A ridge's
    curvature needs none.
    """
    plain = Bound(plane_bound(plane, minorant, box), plane, minorant)
    has_lasso_alone = minorant is not None and minorant.lasso and minorant.curvature is None
    if minorant is None or not has_lasso_alone or minimum == -math.inf:
        return plain
    far = np.array([-box.lower, box.upper]) > FAR * unit
    steepest = (np.array([plane.slope, -plane.slope]) + plane.error).max(where=far, initial=0.0)
    scaling = float(minorant.lasso / max(minorant.lasso, steepest * (1 + 4 * rounding(1))))
    if scaling == 1:
        return plain
    value = minimum + scaling * (plane.value - minimum)
    value -= rounding(1) * (abs(minimum) + abs(plane.value))
    error = scaling * (plane.error + 2 * ROUNDOFF * np.abs(plane.slope))
    scaled = plane_bound(Plane(plane.at, value, scaling * plane.slope, error), minorant, box)
    return Bound(scaled, plane, minorant, scaling) if scaled > plain.value else plain


def tilt_away(far_below: np.ndarray, far_above: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Return what to subtract from a gradient, so that the plane at the optimum rises outward.

    No tilt can rise toward both ends of a weight, so one whose ends are both far gets none.
    """
    return (1.0 * far_above - far_below) * size


def plane_bound(plane: Plane, minorant: Minorant | None, box: Box) -> float:
    """Return the least of the plane plus the minorant over the box, less what rounding may add."""
    value, slope, error, curvature = plane.value, plane.slope, plane.error, None
    size = abs(value)
    if minorant is not None:
        shift, curvature = plane.at - minorant.at, minorant.curvature
        bent = 0.0 if curvature is None else curvature * shift
        terms = (minorant.slope + bent / 2) * shift - minorant.error * np.abs(shift)
        value += minorant.level + terms.sum()
        size += abs(minorant.level) + np.abs(terms).sum()
        slope = slope + minorant.slope + bent
        error = error + minorant.error + rounding(1) * np.abs(bent)
    with np.errstate(invalid="ignore", over="ignore"):
        if minorant is None or not minorant.lasso:
            drops = box.least(plane.at, slope, error, curvature)
        else:  # on each side of 0 the lasso is linear
            lasso, error = minorant.lasso, error + rounding(1) * minorant.lasso
            signs = (np.where(box.origin > 0, 1.0, -1.0), np.where(box.origin < 0, -1.0, 1.0))
            sides = [
                half.least(plane.at, slope + lasso * sign, error, curvature)
                + lasso * sign * plane.at
                for half, sign in zip(box.halves(), signs, strict=True)
            ]
            drops = np.minimum(*sides)
            size += lasso * np.abs(plane.at).sum()
        bound = value + drops.sum() - rounding(len(box)) * (size + np.abs(drops).sum())
    return -math.inf if math.isnan(bound) else float(bound)
