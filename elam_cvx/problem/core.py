"""A problem on checked pairs: how it is solved, and how weights are judged against it."""

from __future__ import annotations

import copy
import math
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from time import perf_counter
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from elam_cvx import defaults, errors
from elam_cvx.files.limits import check_memory
from elam_cvx.losses import Loss
from elam_cvx.losses.checks import check_loss, loss_state
from elam_cvx.objective.base import Objective, Point
from elam_cvx.objective.metered import Work
from elam_cvx.objective.pairs import ListedPairs, Pairs
from elam_cvx.objective.strata import StratifiedPairs
from elam_cvx.objective.sums.choice import Summation
from elam_cvx.problem import own_solver
from elam_cvx.problem.inputs import NamedPairs
from elam_cvx.problem.options import ProblemOptions, check_budget, check_solver
from elam_cvx.problem.paths import next_start
from elam_cvx.problem.verdict import conclude, describe_contradiction, warn_if_unproven
from elam_cvx.solution import AUCOptimum, Certificate, Solution
from elam_cvx.solve.job import Job, Outcome
from elam_cvx.solve.ledger import shortfall
from elam_cvx.solve.methods import conic
from elam_cvx.solve.policy import Backend, choose
from elam_cvx.solve.reference import Driver
from elam_cvx.threads import serial_blas
from elam_cvx.validation.columns import as_vector
from elam_cvx.validation.settings import as_count, as_list, as_positive

if TYPE_CHECKING:
    import cvxpy as cp

_HESSIAN_BYTES = 32  # for each entry, with the temporaries that it is summed from
_BYTES_A_PAIR = 100  # while a subsample is drawn


class Problem:
    """Checked pairs with the options of a problem. `PairwiseProblem` builds one from users' data.

    Fits and studies, which have checked their rows already, use it directly.
    """

    def __init__(self, data: NamedPairs, options: ProblemOptions) -> None:
        loss = options.checked_loss()
        self._names, self._classes, self._given = data.names, data.classes, data.pairs
        self._options, self._n_rows = ProblemOptions.of(options, loss=loss), data.pairs.n_rows
        self._region = options.region(data.names, data.pairs.columns)
        self._use(options.weighted(data.pairs), Summation.of(loss))

    def _use(self, pairs: Pairs, summation: Summation) -> None:
        self._pairs, self._summation = pairs, summation
        self._risk = self._options.objective(pairs, summation)
        self._fingerprint = loss_state(summation.loss)
        self._forget()

    def _forget(self) -> None:
        self._driver = Driver(self._options.limit(self.n_models))

    def __repr__(self) -> str:
        return (
            f"PairwiseProblem({self.n_models} models, {self.n_pairs:,} pairs, "
            f"loss={self.loss.name!r}, C={self.C:g})"
        )

    @property
    def names(self) -> tuple[str, ...]:
        return self._names

    @property
    def classes(self) -> np.ndarray:
        return self._classes.copy()

    @property
    def loss(self) -> Loss:
        return self._summation.loss

    @property
    def C(self) -> float:
        return float(self._options.C)

    @property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """The lower and the upper bound of each weight."""
        return self._region.bounds.lower.copy(), self._region.bounds.upper.copy()

    @property
    def max_fpr(self) -> float | None:
        return self._options.max_fpr

    @property
    def aggregate(self) -> str:
        return self._options.aggregate

    @property
    def max_models(self) -> int | None:
        return self._options.max_models

    @property
    def n_models(self) -> int:
        return len(self.names)

    @property
    def n_pairs(self) -> int:
        """How many pairs have a weight above 0."""
        return self._pairs.n_pairs

    def _refresh(self) -> None:
        """Follow a changed loss or ``cp.Parameter``, and forget the optimum that rested on it."""
        self._pairs.check_unchanged()
        if loss_state(self.loss) != self._fingerprint:
            self._options.checked_loss()
            check_loss(self.loss)
            self._use(self._pairs, Summation.of(self.loss))
        if (region := self._region.current()) is not self._region:
            self._region = region
            self._forget()

    def _at(self, w: Any) -> Point:
        self._refresh()
        return self._risk.at(as_vector(w, "w", self.names))

    @property
    def risk(self) -> Objective:
        """The mean loss, as the solvers see it."""
        self._refresh()
        return self._risk

    @property
    def pairs(self) -> Pairs:
        """The pairs, before ``aggregate`` weights them."""
        return self._given

    @property
    def options(self) -> ProblemOptions:
        """The options that the problem was built with."""
        return replace(self._options, loss=self.loss)

    def job(self, tol: float = defaults.TOL, deadline: float = math.inf, **budget: Any) -> Job:
        """Return what a solver is given: the risk, the region with its ranges, and a budget."""
        self._refresh()
        region = self._driver.confined(self._risk, self._region, deadline)
        return Job(self._risk, region, tol, deadline=deadline, **budget)

    def reference(self, job: Job) -> Outcome:
        """Return the polished optimum that `certify` judges by, with the record of its bound."""
        with serial_blas():
            return self._driver.reference(job)

    def _warn(self, solution: Solution) -> None:
        warn_if_unproven(solution)

    def objective(self, w: Any) -> float:
        """The mean loss plus the penalty."""
        point = self._at(w)
        return point.value + self._region.penalty(point.w)

    def gradient(self, w: Any) -> np.ndarray:
        """Return the gradient of the mean loss in ``w``, without the penalty.

        It has the shape (n_models,). At a kink it is a subgradient.
        """
        return self._at(w).gradient

    def hessian(self, w: Any) -> np.ndarray:
        """Return the Hessian of the mean loss in ``w``, without the penalty.

        It has the shape (n_models, n_models). One that would crowd the memory is refused.
        """
        check_memory(f"The Hessian of {self.n_models:,} models", _HESSIAN_BYTES * self.n_models**2)
        return self._at(w).hessian(exact=True)

    def auc(self, w: Any) -> float:
        """The blend's AUC, over strata as ``aggregate`` says; a tie counts one half.

        It covers all the negatives, whatever ``max_fpr`` is.
        """
        weights, pairs = as_vector(w, "w", self.names), self._pairs
        if self.aggregate == "worst" and isinstance(pairs, StratifiedPairs):
            return pairs.least_auc(weights)
        return pairs.auc(weights)

    def solve(
        self,
        solver: Any = defaults.SOLVER,
        *,
        tol: float = defaults.TOL,
        max_iter: int | None = None,
        time_limit: float | None = None,
        initial_weights: Any = None,
        solver_options: Mapping[str, Any] | None = None,
        max_pairs: int = 200_000,
        random_state: int = 0,
        max_passes: float | None = None,
        rtol: float = 0.0,
        retry: bool = True,
    ) -> Solution:
        """Find the optimum, with a bound on the distance to it.

        Parameters
        ----------
        solver : str or object
            ``"auto"``, ``"newton"``, ``"first-order"``, ``"cutting-plane"``, any solver that CVXPY
            has installed, or an object with ``solve(task)``. Only ``"auto"`` falls back.
        tol : float
            The absolute gap that counts as optimal.
        rtol : float
            A gap within this share of the objective's size counts as optimal too.
        max_iter, max_passes, time_limit : optional
            When one runs out, the status is ``"limit"``. They are checked between steps.
        initial_weights : array of shape (n_models,), optional
            Projected onto the feasible set. Conic solvers choose their own start.
        solver_options : mapping, optional
            Passed to a CVXPY solver or to the user's own.
        max_pairs : int
            The most pairs that a conic solver is given.
        random_state : int
            The seed of a user's own solver.
        retry : bool
            If False, a named solver runs exactly once, and never on a restated problem.
        """
        check_budget(tol, max_iter, time_limit, rtol)
        as_positive(max_pairs, "max_pairs", finite=False)
        passes = math.inf if max_passes is None else as_positive(max_passes, "max_passes")
        if max_passes is not None and self._options.limit(self.n_models):
            raise ValueError("max_passes cannot stop the search of max_models. Use time_limit.")
        if isinstance(solver, str) and solver.upper() in conic.WELL_KNOWN:
            # Before CVXPY's slow import.
            conic.check_pairs(self.n_pairs, max_pairs, f"solver={solver.lower()!r}")
        check_solver(solver, self.loss, self._options.kinks)
        backend: Backend
        if isinstance(solver, str):
            backend = choose(solver, self.loss)
        else:
            backend = partial(
                own_solver.solve,
                solver=solver,
                pairs=self._pairs,
                loss=self.loss,
                kinks=self._options.kinks,
            )
        start = initial_weights
        job = self.job(
            tol,
            start=None if start is None else as_vector(start, "initial_weights", self.names),
            max_iter=max_iter,
            deadline=math.inf if time_limit is None else perf_counter() + time_limit,
            options=dict(solver_options or {}),
            seed=random_state,
            rtol=rtol,
            retry=retry,
            max_pairs=max_pairs,
            max_passes=passes,
            work=Work(self._n_rows),
        )
        with serial_blas(isinstance(solver, str)):
            outcome = self._driver.run(job, backend)
        solution = conclude(job, outcome, self._options, self.names)
        self._warn(solution)
        return solution

    def solve_path(
        self, *, penalty: Iterable[Any] | None = None, C: Iterable[float] | None = None, **how: Any
    ) -> list[Solution]:
        """One certified solution for each penalty or for each ``C``, in the order given.

        Each solve starts from the last ones' weights, and this problem does not change.

        Parameters
        ----------
        penalty, C : list
            One of the two. An entry takes the place of the problem's own.
        **how
            For `solve`. A budget holds for each solve.
        """
        if (penalty is None) == (C is None):
            raise ValueError("solve_path takes a list as penalty= or as C=, and not both.")
        if C is not None and self._options.bounds is not None:
            raise ValueError("solve_path(C=...) varies the bounds 0 and C, but bounds= is given.")
        name, values = ("penalty", penalty) if C is None else ("C", C)
        self._refresh()
        listed, solutions = as_list(values, name), list[Solution]()
        for problem in [self._with(**{name: value}) for value in listed]:
            if solutions:
                how["initial_weights"] = next_start(listed, [s.weights for s in solutions])
            solutions.append(problem.solve(**how))
        return solutions

    def _with(self, **changes: Any) -> Self:
        """The same objective in another region."""
        other = copy.copy(self)
        other._options = replace(self._options, **changes)
        as_positive(other._options.C, "C")
        other._region = other._options.region(self.names, self._pairs.columns)
        other._forget()
        return other

    def certify(self, w: Any, *, rescale: bool = False) -> Certificate:
        """Judge anyone's weights. The first call solves the problem; later ones are cheap.

        Parameters
        ----------
        w : array of shape (n_models,), or mapping from names to weights
        rescale : bool
            Judge the best feasible multiple of ``w``, as suits weights that sum to 1.
        """
        weights, job = as_vector(w, "w", self.names), self.job()
        region = job.region
        with serial_blas():
            if rescale:
                from elam_cvx.solve.rescale import best_multiple

                weights = best_multiple(self._risk, region, weights)
            point = self._risk.at(weights)
            feasible = region.is_feasible(weights, self.max_models)
            penalty = region.penalty(weights)
            if feasible and penalty == math.inf:  # on the edge of its domain, or just beyond
                penalty = region.penalty(region.project(weights))
            objective = point.value + penalty
            reason = "" if feasible else region.fault(weights, self.names, self.max_models)
            if not self._risk.convex:
                return Certificate(weights, objective, -math.inf, math.inf, feasible, reason=reason)
            reference = self._driver.reference(job)
            bound, gap = reference.lower_bound, math.inf
            below = reference.proof.contradiction
            if feasible and math.isfinite(objective):
                below = below or shortfall(job, point, objective, reference)
                gap = max(0.0, objective + point.value_error - bound)
        if below:
            self._driver.withdraw(below)
            warnings.warn(describe_contradiction(below), errors.ConvergenceWarning, stacklevel=2)
            bound, gap = -math.inf, math.inf
        solver_accurate = reference.proof.solver_accurate
        return Certificate(weights, objective, bound, gap, feasible, solver_accurate, reason)

    def subsample(self, n_pairs: int, *, random_state: Any = 0) -> Self:
        """The problem on ``n_pairs`` pairs, drawn with replacement in proportion to their weight.

        Its objective is an unbiased estimate of this one's. If ``n_pairs`` covers all pairs, the
        result is this problem.
        """
        if as_count(n_pairs, "n_pairs") >= self.n_pairs:
            return self
        self._options.check_is_mean("A subsample of the pairs")
        check_memory(f"A subsample of {n_pairs:,} pairs", _BYTES_A_PAIR * n_pairs)
        if isinstance(random_state, np.random.RandomState):
            random_state = random_state.randint(2**31)
        self._refresh()
        pairs = self._pairs
        listing = pairs.sampler()(int(n_pairs), np.random.default_rng(random_state))
        sample = copy.copy(self)
        sample._given = ListedPairs(listing, pairs.columns)
        sample._use(sample._given, self._summation)
        return sample

    def to_cvxpy(self, *, max_pairs: int = 5_000_000) -> tuple[cp.Problem, cp.Variable]:
        """The definition: a fresh ``cp.Problem`` whose value is the objective, and its ``w``."""
        conic.check_pairs(self.n_pairs, max_pairs, "to_cvxpy()")
        from elam_cvx.problem.definition import define

        self._refresh()
        return define(self._risk, self._region, self._options.limit(self.n_models))

    def maximize_auc(
        self, *, time_limit: float | None = 60.0, max_pairs: int = 20_000
    ) -> AUCOptimum:
        """The feasible weights with the highest empirical AUC itself; the penalty plays no part.

        Two models without constraints take an exact sweep. Otherwise a mixed-integer programme
        runs on at most ``max_pairs`` pairs, and usually proves its answer up to about 1,000.
        """
        from elam_cvx.solve.exact_auc.search import maximize_auc

        check_budget(time_limit=time_limit)
        self._options.check_is_mean("maximize_auc")
        job = self.job(deadline=math.inf if time_limit is None else perf_counter() + time_limit)
        half = replace(job, deadline=(perf_counter() + job.deadline) / 2)  # for the surrogate
        return maximize_auc(
            self._pairs,
            job,
            lambda: self._driver.run(half, choose("auto", self.loss)).point.w,
            self.max_models,
            max_pairs,
        )
