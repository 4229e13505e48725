"""Catch a user's loss that contradicts itself, before a certificate is built on it."""

from __future__ import annotations

import math
from collections.abc import Callable
from numbers import Real

import numpy as np

from elam_cvx.losses.base import Loss
from elam_cvx.losses.builtin import LOSSES
from elam_cvx.losses.function import FunctionLoss

Formula = Callable[[np.ndarray], np.ndarray]


def check_loss(loss: Loss) -> None:
    """Raise ``ValueError`` if the loss's formulas and declarations disagree."""
    built_in = type(loss) in LOSSES.values()
    declared = {"scale": loss.scale, "reach": None if built_in else loss.reach}
    given = {name: value for name, value in declared.items() if value is not None}
    for name, value in (loss.get_params() if built_in else given).items():
        if not (isinstance(value, Real) and 0 < float(value) < math.inf):
            raise ValueError(f"loss {loss.name}: {name} must be a positive number, got {value!r}.")
    if built_in:
        return
    if type(loss).expression is not Loss.expression and loss.convex:
        _check_expression(loss)
    check_formulas(loss, 30 * (loss.scale or 1.0))


def check_formulas(loss: Loss, radius: float) -> None:
    """Probe the derivatives, convexity and minimum on ``|d| <= radius``."""
    half = np.geomspace(1e-3 * min(radius, loss.scale or 1.0), radius, 150)
    # Irregular points, so that none falls on a kink at a round number.
    d = np.sort(np.concatenate([-half, half, np.linspace(-radius, radius, 300)])) * 0.99871
    with np.errstate(all="ignore"):
        values, slopes = _evaluate(loss, "value", d), _evaluate(loss, "derivative", d)
        _check_slope(loss, "derivative", loss.value, loss.derivative, d, 1e-6)
        if loss.smooth and type(loss).second_derivative is not Loss.second_derivative:
            _evaluate(loss, "second_derivative", d)
            _check_slope(
                loss, "second_derivative", loss.derivative, loss.second_derivative, d, 1e-4
            )
        falls = np.diff(slopes) < -1e-9 * (1 + np.abs(slopes[1:]))
    if loss.convex and falls.any():
        raise ValueError(
            f"loss {loss.name} is not convex: its derivative falls near d = "
            f"{d[falls.argmax()]:.4g}. Declare convex = False to get a local solve."
        )
    if values.min() < loss.minimum - 1e-12:
        raise ValueError(
            f"loss {loss.name} declares minimum = {loss.minimum}, but is {values.min():.6g} "
            f"at d = {d[values.argmin()]:.4g}."
        )


def _evaluate(loss: Loss, method: str, d: np.ndarray) -> np.ndarray:
    result = getattr(loss, method)(d)
    if np.shape(result) != d.shape:
        raise ValueError(f"loss {loss.name}: {method}(d) must return an array shaped like d.")
    if np.isnan(result).any():
        raise ValueError(
            f"loss {loss.name}: {method}(d) is NaN at d = {d[np.isnan(result).argmax()]:.4g}."
        )
    return result


def _check_slope(
    loss: Loss, method: str, formula: Formula, slope: Formula, d: np.ndarray, tolerance: float
) -> None:
    """A secant's slope must lie among the derivatives along it; that holds at a kink too."""
    step = 1e-5 * np.maximum(loss.scale or 1.0, np.abs(d))
    left, right = formula(d - step), formula(d + step)
    secant = (right - left) / (2 * step)
    along = np.array([slope(d - step), slope(d), slope(d + step)])
    rounding = 1e-14 * (1 + np.abs(left) + np.abs(right)) / step
    slack = tolerance * np.abs(secant) + rounding
    wrong = (secant < along.min(axis=0) - slack) | (secant > along.max(axis=0) + slack)
    if wrong.any():
        at = np.flatnonzero(wrong)[np.abs(d[wrong]).argmin()]
        raise ValueError(
            f"loss {loss.name}: {method}(d) is wrong. At d = {d[at]:.4g} it gives "
            f"{along[1, at]:.8g}, but finite differences give {secant[at]:.8g}."
        )


def _check_expression(loss: Loss) -> None:
    import cvxpy as cp

    points = np.linspace(-5.1, 5.3, 41) * (loss.scale or 1.0)
    d = cp.Variable(len(points), value=points)
    try:
        expression = loss.expression(d)
    except Exception as error:
        raise ValueError(
            f"loss {loss.name} failed on a CVXPY expression ({error}). Build it from CVXPY's "
            "atoms, or subclass elam_cvx.losses.Loss to use NumPy."
        ) from error
    if not isinstance(expression, cp.Expression) or expression.shape != d.shape:
        raise ValueError(
            f"loss {loss.name} must return a CVXPY expression with one entry for each entry of d, "
            "such as cp.huber(1 - d); the mean over pairs is taken for you."
        )
    if not expression.is_convex():
        raise ValueError(f"loss {loss.name} is not convex by CVXPY's DCP rules.")
    backwards = loss.expression(cp.Constant(points[:0:-1])).value[::-1]
    if not np.allclose(expression.value[1:], backwards, equal_nan=True):
        raise ValueError(f"loss {loss.name} must act on each entry of d on its own.")
    if isinstance(loss, FunctionLoss):
        if expression.is_nonneg():
            loss.minimum = 0.0
    elif not np.allclose(expression.value, _evaluate(loss, "value", points), 1e-9, 1e-12):
        raise ValueError(f"loss {loss.name}: expression(d) and value(d) are different functions.")
