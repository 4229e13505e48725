"""Exceptions and warnings. Bad input is always a ``ValueError`` or one of its subclasses."""

from typing import Any

__all__ = [  # noqa: F822 - ConvergenceWarning comes from __getattr__
    "BlendWarning",
    "ConvergenceWarning",
    "InfeasibleError",
    "SolverError",
    "TooLargeError",
]


class InfeasibleError(ValueError):
    """No weights satisfy the constraints."""


class NoPairsError(ValueError):
    """The labels, weights and strata leave no pair."""


class TooLargeError(ValueError):
    """The work was refused before its memory was spent."""


class SolverError(RuntimeError):
    """A solver ended without usable weights. ``trace`` has what a user's solver recorded."""

    trace: tuple[Any, ...] = ()


class BlendWarning(UserWarning):
    """The result is correct, but may not be what was wanted."""


def __getattr__(name: str) -> Any:
    # scikit-learn's own class, so that users' filters apply; late, because the import is slow.
    if name == "ConvergenceWarning":
        from sklearn.exceptions import ConvergenceWarning

        return ConvergenceWarning
    raise AttributeError(f"module 'elam_cvx.errors' has no attribute {name!r}")
