"""Many logistic regressions on one design, fitted side by side by Newton's method.

A fit is a pair: a member (which columns) and a fold (which rows). Fits that use much the same
columns form a batch, whose margins, gradients and Hessians are one matrix product each.
"""

import warnings
from collections.abc import Iterator

import numpy as np

from elam_cvx import errors

# Each fit minimises its mean log loss + RIDGE / 2 * |standardised coefficients|^2. That moves
# an ordinary fit by about 1e-8, and gives separated or collinear data one finite answer.
RIDGE = 1e-9
_TOLERANCE = 1e-8  # on the Newton decrement over the objective; the last step squares it
_MAX_PASSES = 300
_LINEAR_FROM = 40.0  # log(1 + e^u) is u from here on, and 16 factors of e^40 do not overflow
_CACHED = 2**15  # entries in a block of margins
_LARGEST = 2**23  # entries in a batch's Hessians, and in its products of columns


def fit_members(
    design: np.ndarray,
    y: np.ndarray,
    masks: np.ndarray,
    weights: np.ndarray,
    *,
    scaled: np.ndarray,
    start: np.ndarray | None = None,
) -> np.ndarray:
    """Fit every member on every fold.

    Parameters
    ----------
    design : ndarray of shape (n_rows, n_columns)
        Centred columns of moderate size, the first of them all ones.
    y : bool ndarray of shape (n_rows,)
    masks : bool ndarray of shape (n_members, n_columns)
        The columns of each member, the first always among them.
    weights : ndarray of shape (n_folds, n_rows)
        Row weights in each fold, 0 for a row left out. Both classes must have some weight.
    scaled : bool ndarray of shape (n_columns,)
        Columns whose ridge follows their variance in the fold, so that units do not matter.
    start : ndarray of shape (n_members, n_columns), optional
        Coefficients to start each fold from. Without them, a member starts from the largest
        member of the batch before, if it has all of that one's columns.

    Returns
    -------
    ndarray of shape (n_folds, n_members, n_columns)
    """
    n_folds = len(weights)
    weights = weights / weights.max(axis=1, keepdims=True)
    ridge = np.array([_ridge(design, row, scaled) for row in weights])
    coefficients = np.zeros((n_folds, *masks.shape))
    if start is None:
        coefficients[:, :, 0] = np.log((weights @ y) / (weights @ ~y))[:, None]
    else:
        coefficients[:] = start

    sign = np.where(y, -1.0, 1.0)[:, None]
    unfinished, previous = 0, None
    for members in _batches(masks, n_folds):
        if start is None and previous is not None:
            heirs = [member for member in members if masks[member, masks[previous]].all()]
            coefficients[:, heirs] = coefficients[:, [previous]]
        previous = members[-1]
        columns = np.flatnonzero(masks[members].any(axis=0))
        place = np.ix_(np.arange(n_folds), members, columns)
        fold = np.repeat(np.arange(n_folds), len(members))
        fitted, n_left = _newton(
            _LogLoss(design[:, columns] * sign, weights, len(fold)),
            coefficients[place].reshape(len(fold), -1),
            np.tile(masks[np.ix_(members, columns)], (n_folds, 1)),
            fold,
            ridge[np.ix_(fold, columns)],
        )
        coefficients[place] = fitted.reshape(n_folds, len(members), -1)
        unfinished += n_left
    if unfinished:
        warnings.warn(
            f"{unfinished} of {n_folds * len(masks)} logistic regressions did not converge in "
            f"{_MAX_PASSES} steps. Look for extreme values among the features.",
            errors.ConvergenceWarning,
            stacklevel=2,
        )
    return coefficients


def _ridge(design: np.ndarray, weight: np.ndarray, scaled: np.ndarray) -> np.ndarray:
    """Return one fold's penalty on each squared coefficient, in units of the summed loss."""
    total = weight.sum()
    # Taken from one of the fold's own rows, so that a constant column is exactly 0.
    shifted = design - design[weight.argmax()]
    variance = weight @ shifted**2 / total - (weight @ shifted / total) ** 2
    ridge = RIDGE * total * np.where(scaled, variance, 1.0)
    ridge[scaled & (variance <= 0)] = total
    ridge[0] = 0.0
    return ridge


def _batches(masks: np.ndarray, n_folds: int) -> Iterator[np.ndarray]:
    """Group members so that few columns are carried by fits that do not use them."""
    sizes = masks.sum(axis=1)
    members: list[int] = []
    union = np.zeros(masks.shape[1], dtype=bool)
    for member in np.argsort(sizes, kind="stable").tolist():
        width = np.count_nonzero(union | masks[member])
        if members and (
            width > max(21, sizes[members[0]] + 6) or len(members) * n_folds * width**2 > _LARGEST
        ):
            yield np.array(members)
            members, union = [], np.zeros_like(union)
        members.append(member)
        union |= masks[member]
    yield np.array(members)


class _LogLoss:
    """The sums of ``log(1 + exp(signed @ beta))`` over each fold's rows, and their derivatives."""

    def __init__(self, signed: np.ndarray, weights: np.ndarray, n_fits: int) -> None:
        n_rows, width = signed.shape
        self.columns = np.ascontiguousarray(signed.T)
        self.weights = weights
        self.totals = weights.sum(axis=1)
        self.unweighted = bool(((weights == 0) | (weights == 1)).all())
        self.sixteens = np.arange(0, n_rows, 16)
        lower = np.tril_indices(width)
        self.unpack = np.empty((width, width), dtype=np.intp)
        self.unpack[lower] = self.unpack.T[lower] = np.arange(len(lower[0]))
        # With the products of every two columns at hand, all Hessians are one matrix product.
        self.products = None
        self.few = max(4, width // 3)  # so few fits do not repay the reading of them
        if n_fits > self.few and n_rows * len(lower[0]) <= _LARGEST:
            self.products = np.empty((len(lower[0]), n_rows))
            for j, first in enumerate(self.unpack[:, 0]):
                out = self.products[first : first + j + 1]
                np.multiply(self.columns[: j + 1], self.columns[j], out=out)

    def __call__(
        self, beta: np.ndarray, fold: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        n_fits, width = beta.shape
        value, gradient = np.empty(n_fits), np.empty_like(beta)
        hessian = np.empty((n_fits, width, width))
        # Large products are slow to read, so more fits share each reading.
        size = max(1, _CACHED // self.columns.shape[1], 0 if self.products is None else 2 * width)
        for first in range(0, n_fits, size):
            block = slice(first, first + size)
            value[block], slope, curvature = self._rows(beta[block], self.weights[fold[block]])
            gradient[block] = slope @ self.columns.T
            if self.products is not None and len(slope) > self.few:
                hessian[block] = (curvature @ self.products.T)[:, self.unpack]
            else:
                for fit, row in enumerate(curvature, first):
                    root = self.columns * np.sqrt(row)
                    hessian[fit] = root @ root.T
        return value, gradient, hessian

    def _rows(
        self, beta: np.ndarray, weight: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        odds = beta @ self.columns
        value = np.zeros(len(beta))
        if odds.max() > _LINEAR_FROM or odds.min() < -_LINEAR_FROM:
            value += np.einsum("ij,ij->i", np.maximum(odds - _LINEAR_FROM, 0.0), weight)
            # Below, too: subnormal numbers would slow the matrix products a hundredfold.
            np.clip(odds, -2 * _LINEAR_FROM, _LINEAR_FROM, out=odds)
        np.exp(odds, out=odds)
        if self.unweighted:
            odds *= weight
            total = odds + 1.0
            # A logarithm costs ten multiplications, so take one for every sixteen rows.
            value += np.log(np.multiply.reduceat(total, self.sixteens, axis=1)).sum(axis=1)
        else:
            total = odds + 1.0
            value += np.einsum("ij,ij->i", np.log(total), weight)
            odds *= weight
        slope = np.divide(odds, total, out=odds)
        return value, slope, np.divide(slope, total, out=total)


def _newton(
    loss: _LogLoss, start: np.ndarray, masks: np.ndarray, fold: np.ndarray, ridge: np.ndarray
) -> tuple[np.ndarray, int]:
    """Take damped Newton steps, and return the coefficients and the number of unfinished fits."""
    beta, step = start.copy(), np.zeros_like(start)
    objective = np.full(len(beta), np.inf)
    descent = np.zeros(len(beta))  # minus the objective's slope along the step
    rounding = 1e-13 * loss.totals[fold]
    done = np.zeros(len(beta), dtype=bool)
    diagonal = np.arange(beta.shape[1])
    for _ in range(_MAX_PASSES):
        active = np.flatnonzero(~done)
        if not active.size:
            break
        trial = beta[active] + step[active]
        value, gradient, hessian = loss(trial, fold[active])
        value += 0.5 * (ridge[active] * trial**2).sum(axis=1)
        rise = value - objective[active]
        good = rise <= rounding[active] - 1e-4 * descent[active]
        if not good.all():
            # Step back to the least point of the parabola through what is known.
            bad = active[~good]
            shrink = np.clip(0.5 * descent[bad] / (rise[~good] + descent[bad]), 0.05, 0.5)
            step[bad] *= shrink[:, None]
            descent[bad] *= shrink
            active, trial, value = active[good], trial[good], value[good]
            gradient, hessian = gradient[good], hessian[good]

        used = masks[active]
        gradient = (gradient + ridge[active] * trial) * used
        hessian *= used[:, :, None] & used[:, None, :]
        # The relative term keeps a Hessian regular when rounding swallows the ridge.
        hessian[:, diagonal, diagonal] *= 1 + 1e-14
        hessian[:, diagonal, diagonal] += ridge[active] + ~used
        direction = -np.linalg.solve(hessian, gradient[:, :, None])[:, :, 0]
        beta[active], objective[active], step[active] = trial, value, direction
        descent[active] = -(gradient * direction).sum(axis=1)
        done[active] = descent[active] <= _TOLERANCE * value
    beta[done] += step[done]
    return beta, int(np.count_nonzero(~done))
