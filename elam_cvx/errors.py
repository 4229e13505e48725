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
    """This ``ValueError`` says that no weights satisfy the bounds and the constraints."""


class NoPairsError(ValueError):
    """The labels, weights and strata leave no pair."""


class TooLargeError(ValueError):
    """This ``ValueError`` refuses work that exceeds a size limit, before memory is spent."""


class SolverError(RuntimeError):
    """A solver ended without usable weights.

    Attributes
    ----------
    trace : tuple of Iterate
        The iterates that your own solver recorded before it failed.
    """

    trace: tuple[Any, ...] = ()


class BlendWarning(UserWarning):
    """This warning says that a result is correct, but may not be what you wanted."""


def __getattr__(name: str) -> Any:
    # scikit-learn's own class, so that users' filters apply; late, because the import is slow.
    if name == "ConvergenceWarning":
        from sklearn.exceptions import ConvergenceWarning

        return ConvergenceWarning
    raise AttributeError(f"module 'elam_cvx.errors' has no attribute {name!r}")
