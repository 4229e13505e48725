"""Catch a user's loss that contradicts itself, before a certificate is built on it."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from elam_cvx.losses.base import Loss
from elam_cvx.losses.builtin import LOSSES
from elam_cvx.losses.function import FunctionLoss
from elam_cvx.losses.piecewise import PiecewiseQuadratic
from elam_cvx.validation.settings import as_positive

Formula = Callable[[np.ndarray], np.ndarray]

_PROBED = 30  # multiples of its scale, over which every loss is probed at once
_MARKS = np.outer([-1, 1], np.geomspace(1e-6, 1e6, 100)).ravel()


def is_built_in(loss: Loss) -> bool:
    """Tell whether the loss is exactly a built-in one, since a subclass may differ."""
    return type(loss) in (*LOSSES.values(), PiecewiseQuadratic)


def loss_state(loss: Loss) -> tuple[object, ...]:
    """Return a value that changes when an attribute or a ``cp.Parameter`` changes the loss."""
    declared = (loss.convex, loss.smooth, loss.minimum, loss.scale, loss.reach)
    if is_built_in(loss):
        return (*declared, repr(loss))
    with np.errstate(all="ignore"):
        return (*declared, np.asarray(loss.value(_MARKS * (loss.scale or 1.0))).tobytes())


def check_loss(loss: Loss) -> None:
    """Raise ``ValueError`` if the loss's formulas and declarations disagree."""
    if type(loss) is PiecewiseQuadratic:
        loss.pieces()
        return
    built_in = is_built_in(loss)
    declared = {"scale": loss.scale, "reach": None if built_in else loss.reach}
    given = {name: value for name, value in declared.items() if value is not None}
    for name, value in (loss.get_params() if built_in else given).items():
        as_positive(value, f"loss {loss.name}: {name}")
    if built_in:
        return
    if type(loss).expression is not Loss.expression and loss.convex:
        _check_expression(loss)
    check_formulas(loss, _PROBED * (loss.scale or 1.0))


def check_never_rises(loss: Loss) -> None:
    """Refuse a loss that rises, since positives then differ in their worst negatives."""
    d = np.append(_MARKS, np.geomspace(1e6, 1e15, 20)) * (loss.scale or 1.0)
    if isinstance(loss, PiecewiseQuadratic):
        knots = loss.pieces().knots
        d = np.concatenate([d, knots, np.nextafter(knots, -math.inf), knots[-1] + np.abs(d)])
    with np.errstate(all="ignore"):
        rising = d[loss.derivative(d) > 1e-15]
    if len(rising):
        raise ValueError(
            f"max_fpr needs a loss that never rises, and the {loss.name} loss rises near "
            f"d = {rising.min():.3g}: the highest-scoring negatives would not be the costliest. "
            "Use the logistic, exponential or a hinge loss."
        )


def check_formulas(loss: Loss, radius: float) -> None:
    """Probe the derivatives, convexity and minimum on ``|d| <= radius``."""
    half = np.geomspace(1e-3 * min(radius, loss.scale or 1.0), radius, 150)
    # Irregular points; and 0, which is every pair's difference where a solve starts.
    d = np.unique([*-half, 0.0, *half, *np.linspace(-radius, radius, 300)]) * 0.99871
    with np.errstate(all="ignore"):
        _evaluate(loss, "value", d)
        slopes = _evaluate(loss, "derivative", d)
        check_derivative(loss, d)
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
    check_minimum(loss, d)


def check_range(loss: Loss, used: float, possible: float) -> None:
    """Probe the formulas up to ``|d| = used``, and the minimum up to ``|d| = possible``."""
    probed = _PROBED * (loss.scale or 1.0)
    if used > probed:
        check_formulas(loss, used)
    if possible > probed:
        check_minimum(loss, np.outer([-1, 1], np.geomspace(probed, possible, 100)).ravel())


def check_minimum(loss: Loss, d: np.ndarray) -> None:
    with np.errstate(all="ignore"):
        values = loss.value(d)
    # A formula may cancel to a little below 0 where d is large.
    if (below := values < loss.minimum - 1e-12 - 1e-14 * np.abs(d)).any():
        raise ValueError(
            f"loss {loss.name} declares minimum = {loss.minimum}, but is "
            f"{values[below.argmax()]:.6g} at d = {d[below.argmax()]:.4g}."
        )


def check_derivative(loss: Loss, d: np.ndarray) -> None:
    with np.errstate(all="ignore"):
        _check_slope(loss, "derivative", loss.value, loss.derivative, np.ravel(d), 1e-6)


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
    """Check that a derivative or a subgradient lies between the secants on its two sides."""
    step = 1e-5 * np.maximum(loss.scale or 1.0, np.abs(d))
    left, here, right, given = formula(d - step), formula(d), formula(d + step), slope(d)
    secants = np.array([here - left, right - here]) / step
    secant = secants.mean(axis=0)
    rounding = 1e-14 * (1 + np.abs(d) + np.abs(left) + np.abs(right)) / step
    slack = tolerance * np.abs(secant) + rounding
    wrong = (given < secants.min(axis=0) - slack) | (given > secants.max(axis=0) + slack)
    if wrong.any():
        at = np.flatnonzero(wrong)[np.abs(d[wrong]).argmin()]
        raise ValueError(
            f"loss {loss.name}: {method}(d) is wrong. At d = {d[at]:.4g} it gives "
            f"{given[at]:.8g}, but finite differences give {secant[at]:.8g}."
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
    if any(variable is not d for variable in expression.variables()):
        raise ValueError(f"loss {loss.name} must depend on d alone, not on variables of its own.")
    if any(parameter.value is None for parameter in expression.parameters()):
        raise ValueError(f"loss {loss.name}: a cp.Parameter in it has no value.")
    if not expression.is_convex():
        raise ValueError(f"loss {loss.name} is not convex by CVXPY's DCP rules.")
    backwards = loss.expression(cp.Constant(points[:0:-1])).value[::-1]
    if not np.allclose(expression.value[1:], backwards, equal_nan=True):
        raise ValueError(f"loss {loss.name} must act on each entry of d on its own.")
    if isinstance(loss, FunctionLoss):
        loss.minimum = 0.0 if expression.is_nonneg() else -math.inf
    elif not np.allclose(expression.value, _evaluate(loss, "value", points), 1e-9, 1e-12):
        raise ValueError(f"loss {loss.name}: expression(d) and value(d) are different functions.")
