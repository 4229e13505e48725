"""Surrogates for the 0-1 loss on a pair."""

import copy
from typing import Any

from elam_cvx.losses.base import Loss
from elam_cvx.losses.builtin import (
    LOSSES,
    Exponential,
    Logistic,
    Sigmoid,
    Squared,
)
from elam_cvx.losses.function import FunctionLoss
from elam_cvx.losses.piecewise import Hinge, Huber, PiecewiseQuadratic, SmoothedHinge, SquaredHinge

__all__ = [
    "Exponential",
    "Hinge",
    "Huber",
    "Logistic",
    "Loss",
    "PiecewiseQuadratic",
    "Sigmoid",
    "SmoothedHinge",
    "Squared",
    "SquaredHinge",
]


def resolve_loss(loss: Any) -> Loss:
    """Return a private copy of the loss that a name, an object or a function stands for."""
    if isinstance(loss, Loss):
        return copy.deepcopy(loss)
    if isinstance(loss, str):
        kind = LOSSES.get(loss.lower().replace("-", "_"))
        if kind is None:
            raise ValueError(f"Unknown loss {loss!r}. Choose from: {', '.join(LOSSES)}.")
        return kind()
    if isinstance(loss, type):
        raise ValueError(f"loss must be an instance, not a class: write {loss.__name__}().")
    if callable(loss):
        return FunctionLoss(loss)
    raise ValueError(
        "loss must be a name, an instance of a subclass of elam_cvx.losses.Loss, or a function "
        f"of a CVXPY expression; got {loss!r}."
    )
