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
    """A status says how a solve ended. Each member equals its name in lower case, as a string.

    Attributes
    ----------
    OPTIMAL
        The gap is within the tolerance.
    INACCURATE
        The solver could get no further, and the gap is above the tolerance.
    LIMIT
        A budget ran out before the gap was within the tolerance.
    LOCAL
        The loss is not convex, so nothing is proven.
    """

    OPTIMAL = "optimal"
    INACCURATE = "inaccurate"
    LIMIT = "limit"
    LOCAL = "local"


class _StoredAsTuple:
    """This base opens a trace that version 0.1 pickled, with three fields for ``__new__``."""

    def __new__(cls, *stored: Any, **_: Any) -> Any:
        row = super().__new__(cls)
        vars(row).update(zip(("seconds", "weights", "objective"), stored, strict=False))
        return row


@dataclass(frozen=True, eq=False)
class Iterate(_StoredAsTuple):
    """An iterate is one row of a solver's trace.

    ``pandas.DataFrame(solution.trace)`` makes a table of them.

    Attributes
    ----------
    seconds : float
        The solver's time so far.
    weights : ndarray of shape (n_models,)
        The weights at this step.
    objective : float
        The objective at those weights, with the penalty.
    iteration : int
        The number of the step.
    passes : float
        The passes over the rows so far. It is NaN for a solver that reads the rows itself and does
        not report its passes.
    pairs_drawn : int
        The pairs that the solver has drawn so far.
    """

    seconds: float
    weights: np.ndarray
    objective: float
    iteration: int = 0
    passes: float = math.nan
    pairs_drawn: int = 0


class Attempt(NamedTuple):
    """An attempt records one run of a solver within a solve.

    Attributes
    ----------
    solver : str
        The solver's name.
    reason : str
        Why the run ended.
    seconds : float
        The time that the run took.
    """

    solver: str
    reason: str
    seconds: float


@dataclass(frozen=True, eq=False)
class Certificate:
    """A certificate bounds how far some weights are from the optimum.

    Attributes
    ----------
    weights : ndarray of shape (n_models,)
        The weights that were judged, as given or as their best multiple under ``rescale=True``.
    objective : float
        The objective there, with the penalty.
    lower_bound : float
        No feasible weights have a smaller objective.
    gap : float
        A proven bound on ``objective - optimum``. It is infinite for infeasible weights.
    feasible : bool
        Whether bounds and constraints hold, to a millionth of the weights' own scale.
    solver_accurate : bool
        Whether the bound assumes a range for a variable. Only a stored result of 0.1.0 may.
    reason : str
        Why the weights are not feasible. It is empty if they are.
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
    """A solution holds feasible weights, and says how far to trust them.

    Attributes
    ----------
    weights : ndarray of shape (n_models,)
        The weights that were found.
    objective : float
        The mean loss plus the penalty at those weights.
    gap : float
        A proven bound on ``objective - optimum``.
    certificate : Certificate
        The source of ``weights``, ``objective`` and ``gap``, which also has the lower bound.
    status : Status
        How the solve ended: ``"optimal"``, ``"inaccurate"``, ``"limit"`` or ``"local"``.
    solver : str
        The name of the solver that found the weights.
    message : str
        Why the solve ended, in a sentence.
    n_iter : int
        The number of the solver's iterations.
    seconds : float
        The solver's own time, without modelling and judging.
    modelling_seconds : float
        The time spent stating and compiling the CVXPY problem for a conic solver.
    trace : tuple of Iterate
        The solver's iterates.
    attempts : tuple of Attempt
        The runs of solvers that were made, each with the reason why it ended.
    duals : tuple of ndarray
        One dual value for each CVXPY constraint, in the order given.
    chosen_gap : float or None
        With ``max_models``, the gap among blends of the chosen models only. ``gap`` covers every
        choice of models.
    notes : tuple of str
        Remarks on what may not be as you wanted. Each was also given as a `BlendWarning`.
    names : tuple of str
        The models' names, in the order of the weights.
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
        """The objective is recomputed from the weights, so that solvers compare fairly."""
        return self.certificate.objective

    @property
    def gap(self) -> float:
        """The gap is a proven bound on ``objective - optimum``."""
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
    """This result holds the weights with the highest empirical AUC that a search found.

    Attributes
    ----------
    weights : ndarray of shape (n_models,)
        The best feasible weights that were found.
    auc : float
        Their AUC.
    upper_bound : float
        No feasible weights have a greater AUC.
    optimal : bool
        Whether ``auc`` reaches ``upper_bound``.
    surrogate_auc : float
        The AUC of the weights that minimise the problem's objective, for comparison.
    """

    weights: np.ndarray
    auc: float
    upper_bound: float
    optimal: bool
    surrogate_auc: float


class Batch(Protocol):
    """A batch is a set of pairs that `Task.draw` has drawn.

    Their mean loss is an unbiased estimate of the mean loss over all pairs. It can be evaluated at
    several points, as SVRG needs.
    """

    def value(self, w: np.ndarray) -> float:
        """Return the mean loss over the batch at the weights ``w``."""

    def gradient(self, w: np.ndarray) -> np.ndarray:
        """Return the gradient in ``w`` of the mean loss over the batch."""

    def rows(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the scores of each pair's positive, and of its negative.

        Both have the shape (n_pairs, n_models), and are sparse if the scores are. An offset that
        cancels in each pair may have been taken off. The pairs' differences at the weights ``w``
        are ``(positives - negatives) @ w``.
        """


class Task(Protocol):
    """A task is what your own solver is given: the problem, a start and a budget.

    A solver is any object with ``solve(task) -> weights``, and optionally a ``name``. The methods
    ``value``, ``gradient`` and ``hessian`` describe the mean loss over all pairs, without the
    penalty. The task counts the work that they do.

    Attributes
    ----------
    n_rows, n_models : int
        The numbers of rows and of weights.
    lower, upper : ndarray of shape (n_models,)
        The bounds on the weights, which may be infinite.
    C : float
        The largest size that the bounds allow a weight.
    plain : bool
        Whether the problem has only its bounds, with no constraint and no penalty.
    constrained : bool
        Whether there are constraints besides the bounds, of which ``max_models`` is one.
    max_models : int or None
        The most weights that may differ from 0 in the answer.
    start : ndarray of shape (n_models,)
        The weights to start from. They are feasible, but may use more than ``max_models`` models.
    seed : int
        The ``random_state`` of the solve.
    options : mapping
        The ``solver_options`` of the solve.
    tol : float
        The gap that counts as optimal.
    max_iter, max_passes, time_limit : number or None
        The budget, which `record` watches for you.

    Examples
    --------
    >>> from elam_cvx import PairwiseProblem
    >>> class Descent:
    ...     def solve(self, task):
    ...         w, step = task.start, 1 / task.smoothness
    ...         while not task.record(w):
    ...             w = task.project(w - step * task.gradient(w), step)
    ...         return w
    >>> scores = [[0.9, 0.6], [0.2, 0.8], [0.7, 0.3], [0.8, 0.4], [0.1, 0.7], [0.3, 0.2]]
    >>> y = [1, 1, 1, 0, 0, 0]
    >>> print(PairwiseProblem(scores, y, loss="squared").solve(Descent(), max_iter=100).status)
    optimal
    """

    n_models: int
    C: float
    lower: np.ndarray
    upper: np.ndarray
    plain: bool
    constrained: bool
    max_models: int | None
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
        """This is the problem's loss, an ``elam_cvx.losses.Loss``."""

    @property
    def smoothness(self) -> float:
        """This number bounds the Hessian's largest eigenvalue within the weights' bounds."""

    def value(self, w: np.ndarray) -> float:
        """Return the mean loss over all pairs at the weights ``w``, without the penalty."""

    def gradient(self, w: np.ndarray) -> np.ndarray:
        """Return the gradient of the mean loss in ``w``, or at a kink a subgradient."""

    def hessian(self, w: np.ndarray) -> np.ndarray:
        """Return the Hessian of the mean loss in ``w``, of shape (n_models, n_models)."""

    def draw(self, n_pairs: int) -> Batch:
        """Return ``n_pairs`` fresh pairs, drawn from ``seed`` in proportion to their weight.

        Pairs stay within strata. ``max_fpr`` and ``aggregate="worst"`` refuse this, since drawn
        pairs give no unbiased gradient there.
        """

    def batch_gradient(self, w: np.ndarray, n_pairs: int) -> np.ndarray:
        """Return the gradient on fresh pairs, which is ``draw(n_pairs).gradient(w)``."""

    def penalty(self, w: np.ndarray) -> float:
        """Return the penalty at the weights ``w``, or 0 if there is none."""

    def penalty_gradient(self, w: np.ndarray) -> np.ndarray:
        """Return the penalty's gradient, or at a kink a subgradient.

        It is all zeros if there is no penalty. The gradient of the whole objective is
        ``task.gradient(w) + task.penalty_gradient(w)``. Beyond a ridge and a lasso within bounds,
        it comes from CVXPY, which is slower and has none for a few atoms.
        """

    def project(self, w: np.ndarray, step: float = 0.0) -> np.ndarray:
        """Return the feasible u with the least ``|u - w|^2 / 2 + step * penalty(u)``.

        With ``step=0`` this is the projection of ``w``, and otherwise its proximal point. Under
        both ``max_models`` and a term other than a ridge or a lasso, it is only the least on the
        models with the largest weights, and `InfeasibleError` says if those have none.
        """

    def classes(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the positives' scores and the negatives', for a solver that sums pairs itself.

        The scores may be centred. Sample weights, strata and subsamples are refused, since their
        pairs do not count equally.
        """

    def record(
        self, w: np.ndarray, *, iteration: int | None = None, passes: float | None = None
    ) -> bool:
        """Note an iterate, to be judged after the clock stops, and tell whether to stop.

        Parameters
        ----------
        w : ndarray of shape (n_models,)
            The current weights.
        iteration : int, optional
            The number of this step. By default it is one more than the last record's, from 0.
        passes : float, optional
            All the passes that the solver has made over ``classes()`` itself. The task adds those
            that it has counted.

        Returns
        -------
        bool
            True once ``max_iter`` iterates are recorded, or ``max_passes`` or ``time_limit`` is
            spent. With no budget, the task checks every 1,000 records, and returns True at the
            optimum, once the weights stop changing, or after 50,000 records.
        """
