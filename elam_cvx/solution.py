"""Result types, and the interface between a problem and a user's own solver."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from elam_cvx.text import gap_text, html_paragraphs, html_table

if TYPE_CHECKING:
    import numpy as np

__all__ = ["AUCOptimum", "Attempt", "Batch", "Certificate", "Iterate", "Solution", "Status", "Task"]

_SHOWN_WEIGHTS = 30


class Status(StrEnum):
    """How a solve ended."""

    OPTIMAL = "optimal"  # gap <= tol
    INACCURATE = "inaccurate"  # the solver could get no further
    LIMIT = "limit"  # a budget ran out
    LOCAL = "local"  # the loss is not convex, so nothing is proven


class _StoredAsTuple:
    """Opens the rows in a pickle from version 0.1, which passes three fields to ``__new__``."""

    def __new__(cls, *stored: Any, **_: Any) -> Any:
        row = super().__new__(cls)
        vars(row).update(zip(("seconds", "weights", "objective"), stored, strict=False))
        return row


@dataclass(frozen=True, eq=False)
class Iterate(_StoredAsTuple):
    """One row of a trace; ``pandas.DataFrame(solution.trace)`` makes a table of them.

    Attributes
    ----------
    seconds, weights, objective
    iteration : int
    passes : float
        Over the rows so far; NaN for a solver that reads them itself and does not say.
    pairs_drawn : int
    """

    seconds: float
    weights: np.ndarray
    objective: float
    iteration: int = 0
    passes: float = math.nan
    pairs_drawn: int = 0


class Attempt(NamedTuple):
    """One solver's try, and why it ended."""

    solver: str
    reason: str
    seconds: float


@dataclass(frozen=True, eq=False)
class Certificate:
    """How far some weights are from the optimum.

    Attributes
    ----------
    weights : ndarray of shape (n_models,)
        The weights judged: as given, or their best multiple under ``rescale=True``.
    objective : float
        The objective there, with the penalty.
    lower_bound : float
        No feasible weights have a smaller objective.
    gap : float
        Upper bound on ``objective - optimum``; infinite for infeasible weights.
    feasible : bool
        Whether bounds and constraints hold, to a millionth of the weights' own scale.
    solver_accurate : bool
        True if the bound leans on an inner solver's residuals, and not on arithmetic alone.
    reason : str
        Why the weights are not feasible; empty if they are.
    """

    weights: np.ndarray
    objective: float
    lower_bound: float
    gap: float
    feasible: bool
    solver_accurate: bool = False
    reason: str = ""


@dataclass(frozen=True, eq=False)
class Solution:
    """Feasible weights, and how far to trust them.

    Attributes
    ----------
    certificate : Certificate
        The source of ``weights``, ``objective`` and ``gap``.
    status : Status
    solver : str
        The one that found the weights.
    message : str
        Why it ended, in a sentence.
    n_iter : int
    seconds : float
        The solver's own time, without modelling and judging.
    modelling_seconds : float
        Time spent stating and compiling the CVXPY problem for a conic solver.
    trace : tuple of Iterate
    attempts : tuple of Attempt
    duals : tuple of ndarray
        One dual value for each CVXPY constraint, in the order given.
    chosen_gap : float or None
        With ``max_models``: the gap among blends of the chosen models only.
        ``gap`` covers every choice of models.
    notes : tuple of str
        What may not be as you wanted. Each was also given as a `BlendWarning`.
    names : tuple of str
        Of the models.
    """

    certificate: Certificate
    status: Status
    solver: str
    message: str
    n_iter: int
    seconds: float
    modelling_seconds: float = 0.0
    trace: tuple[Iterate, ...] = field(default=(), repr=False)
    attempts: tuple[Attempt, ...] = field(default=(), repr=False)
    duals: tuple[np.ndarray, ...] = ()
    chosen_gap: float | None = None
    notes: tuple[str, ...] = ()
    names: tuple[str, ...] = field(default=(), repr=False)

    @property
    def weights(self) -> np.ndarray:
        return self.certificate.weights

    @property
    def objective(self) -> float:
        """Recomputed from the weights, so that solvers compare fairly."""
        return self.certificate.objective

    @property
    def gap(self) -> float:
        """Proven bound on ``objective - optimum``."""
        return self.certificate.gap

    def _repr_html_(self) -> str:
        facts = {
            "status": self.status,
            "objective": f"{self.objective:.10g}",
            "gap": gap_text(self.gap),
            "solver": f"{self.solver}, {self.n_iter} iterations, {self.seconds:.3g} s",
        }
        w = self.weights.ravel()
        used = sorted(w.nonzero()[0].tolist(), key=lambda j: -abs(w[j]))
        rows = [(self.names[j] if self.names else j, f"{w[j]:.6g}") for j in used[:_SHOWN_WEIGHTS]]
        caption = f"{len(used):,} of {len(w):,} weights are not 0"
        tables = html_table((), facts.items()) + html_table(("model", "weight"), rows, caption)
        return tables + html_paragraphs([self.message, *self.notes])


@dataclass(frozen=True, eq=False)
class AUCOptimum:
    """The weights with the highest empirical AUC that were found.

    No feasible weights exceed ``upper_bound``; ``optimal`` says that ``auc`` reaches it.
    """

    weights: np.ndarray
    auc: float
    upper_bound: float
    optimal: bool
    surrogate_auc: float


class Batch(Protocol):
    """Drawn pairs. Their mean loss is an unbiased estimate of F, at as many points as you wish."""

    def value(self, w: np.ndarray) -> float: ...

    def gradient(self, w: np.ndarray) -> np.ndarray: ...

    def rows(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the scores of each pair's positive, and of its negative.

        Both have the shape (n_pairs, n_models), and are sparse if the scores are. An offset that
        cancels in each pair may have been taken off.

        Examples
        --------
        >>> positives, negatives = task.draw(32).rows()
        >>> slopes = task.loss.derivative((positives - negatives) @ w)
        """


class Task(Protocol):
    """What a user's solver is given.

    A solver is any object with ``solve(task) -> weights``, and optionally a ``name``.
    ``value``, ``gradient`` and ``hessian`` describe the mean loss F, without the penalty.
    """

    n_models: int
    C: float  # the largest size that the bounds allow a weight
    lower: np.ndarray
    upper: np.ndarray
    plain: bool  # no constraints and no penalty: only lower <= w <= upper
    constrained: bool  # whether there are constraints besides those bounds
    start: np.ndarray
    seed: int
    options: Mapping[str, Any]
    tol: float
    max_iter: int | None
    max_passes: float | None
    time_limit: float | None
    n_rows: int

    @property
    def loss(self) -> Any:
        """The ``elam_cvx.losses.Loss``."""

    @property
    def smoothness(self) -> float:
        """An upper bound on the Hessian's largest eigenvalue over the box."""

    def value(self, w: np.ndarray) -> float: ...

    def gradient(self, w: np.ndarray) -> np.ndarray: ...

    def hessian(self, w: np.ndarray) -> np.ndarray: ...

    def draw(self, n_pairs: int) -> Batch:
        """Fresh pairs, drawn from ``seed`` in proportion to their weight."""

    def batch_gradient(self, w: np.ndarray, n_pairs: int) -> np.ndarray:
        """``draw(n_pairs).gradient(w)``."""

    def penalty(self, w: np.ndarray) -> float: ...

    def penalty_gradient(self, w: np.ndarray) -> np.ndarray:
        """Return the penalty's gradient, or at a kink a subgradient; zeros if there is no penalty.

        Examples
        --------
        >>> slope = task.gradient(w) + task.penalty_gradient(w)  # of the whole objective
        """

    def project(self, w: np.ndarray, step: float = 0.0) -> np.ndarray:
        """The feasible u with the least ``|u - w|^2 / 2 + step * penalty(u)``."""

    def classes(self) -> tuple[np.ndarray, np.ndarray]:
        """The positives' and the negatives' scores, if all their pairs count equally."""

    def record(
        self, w: np.ndarray, *, iteration: int | None = None, passes: float | None = None
    ) -> bool:
        """Note an iterate, to be judged after the clock stops.

        Returns True once ``max_iter`` iterates are recorded, or ``max_passes`` or ``time_limit``
        is spent. With no budget: at the optimum, once the weights stop changing, or after 50,000.

        Parameters
        ----------
        iteration : int, optional
            By default, the number of earlier records.
        passes : float, optional
            All the passes that the solver has made over ``classes()`` itself. The task adds those
            that it has counted.
        """
