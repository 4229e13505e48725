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
    """A problem holds checked pairs and options. `PairwiseProblem` builds one from users' data.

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
        """These are the lower and the upper bound of each weight."""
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
        """This is the number of pairs whose weight is above 0."""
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
        """The risk is the mean loss, as the solvers see it."""
        self._refresh()
        return self._risk

    @property
    def pairs(self) -> Pairs:
        """These are the pairs before ``aggregate`` weights them."""
        return self._given

    @property
    def options(self) -> ProblemOptions:
        """These are the options that the problem was built with."""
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
        """Return the objective at the weights ``w``, which is the mean loss plus the penalty.

        Parameters
        ----------
        w : array of shape (n_models,), or mapping from names to weights
            The weights. A model that a mapping leaves out gets 0.

        Returns
        -------
        float
            The objective. The bounds and the constraints are not checked.

        Examples
        --------
        >>> from elam_cvx import PairwiseProblem
        >>> scores = [[0.9, 0.6], [0.2, 0.8], [0.7, 0.3], [0.8, 0.4], [0.1, 0.7], [0.3, 0.2]]
        >>> y = [1, 1, 1, 0, 0, 0]
        >>> problem = PairwiseProblem(scores, y)
        >>> round(float(problem.objective([1.0, 1.0])), 4)
        0.5568
        """
        point = self._at(w)
        return point.value + self._region.penalty(point.w)

    def gradient(self, w: Any) -> np.ndarray:
        """Return the gradient of the mean loss in ``w``, without the penalty.

        Parameters
        ----------
        w : array of shape (n_models,), or mapping from names to weights
            The weights. A model that a mapping leaves out gets 0.

        Returns
        -------
        ndarray of shape (n_models,)
            The gradient, or at a kink a subgradient.

        Examples
        --------
        >>> from elam_cvx import PairwiseProblem
        >>> scores = [[0.9, 0.6], [0.2, 0.8], [0.7, 0.3], [0.8, 0.4], [0.1, 0.7], [0.3, 0.2]]
        >>> y = [1, 1, 1, 0, 0, 0]
        >>> problem = PairwiseProblem(scores, y)
        >>> problem.gradient([0.0, 0.0]).round(3).tolist()
        [-0.1, -0.067]
        """
        return self._at(w).gradient

    def hessian(self, w: Any) -> np.ndarray:
        """Return the Hessian of the mean loss in ``w``, without the penalty.

        Parameters
        ----------
        w : array of shape (n_models,), or mapping from names to weights
            The weights. A model that a mapping leaves out gets 0.

        Returns
        -------
        ndarray of shape (n_models, n_models)
            The Hessian. One that is too large for the memory is refused.

        Examples
        --------
        >>> from elam_cvx import PairwiseProblem
        >>> scores = [[0.9, 0.6], [0.2, 0.8], [0.7, 0.3], [0.8, 0.4], [0.1, 0.7], [0.3, 0.2]]
        >>> y = [1, 1, 1, 0, 0, 0]
        >>> problem = PairwiseProblem(scores, y)
        >>> problem.hessian([0.0, 0.0]).round(3).tolist()
        [[0.053, -0.008], [-0.008, 0.026]]
        """
        check_memory(f"The Hessian of {self.n_models:,} models", _HESSIAN_BYTES * self.n_models**2)
        return self._at(w).hessian(exact=True)

    def auc(self, w: Any) -> float:
        """Return the AUC of the blend with the weights ``w``, where a tie counts one half.

        Strata are combined as ``aggregate`` says. The AUC covers all the negatives, whatever
        ``max_fpr`` is.

        Parameters
        ----------
        w : array of shape (n_models,), or mapping from names to weights
            The weights. A model that a mapping leaves out gets 0.

        Returns
        -------
        float
            The weighted share of the problem's pairs that are in the right order.

        Examples
        --------
        >>> from elam_cvx import PairwiseProblem
        >>> scores = [[0.9, 0.6], [0.2, 0.8], [0.7, 0.3], [0.8, 0.4], [0.1, 0.7], [0.3, 0.2]]
        >>> y = [1, 1, 1, 0, 0, 0]
        >>> problem = PairwiseProblem(scores, y)
        >>> round(float(problem.auc([1.0, 0.0])), 3)
        0.667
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
        """Find the optimal weights, with a proven bound on their distance from the optimum.

        Parameters
        ----------
        solver : str or object
            ``"auto"``, ``"newton"``, ``"first-order"``, ``"cutting-plane"``, any solver that CVXPY
            has installed, or an object with ``solve(task)``. Only ``"auto"`` falls back on another
            solver.
        tol : float
            The absolute gap that counts as optimal.
        rtol : float
            A gap within this share of the objective's size counts as optimal too.
        max_iter, max_passes, time_limit : number, optional
            Budgets in iterations, in passes over the rows, and in seconds. They are checked between
            steps. When one runs out, the status is ``"limit"``.
        initial_weights : array of shape (n_models,), optional
            The start, which is projected onto the feasible set. Conic solvers choose their own.
        solver_options : mapping, optional
            Options for a CVXPY solver or for your own.
        max_pairs : int
            The most pairs that a conic solver is given.
        random_state : int
            The seed of your own solver.
        retry : bool
            If False, a named solver runs exactly once, and never on a restated problem. With
            ``max_models`` it runs once on each subproblem of the search. Your own solver then gets
            the whole problem and ``task.max_models``, and otherwise it too gets the subproblems.

        Returns
        -------
        Solution
            Feasible weights with their objective, gap and status. If the status is ``"limit"`` or
            ``"inaccurate"``, a `ConvergenceWarning` says so too.

        Examples
        --------
        >>> from elam_cvx import PairwiseProblem
        >>> scores = [[0.9, 0.6], [0.2, 0.8], [0.7, 0.3], [0.8, 0.4], [0.1, 0.7], [0.3, 0.2]]
        >>> y = [1, 1, 1, 0, 0, 0]
        >>> problem = PairwiseProblem(scores, y)
        >>> solution = problem.solve("newton", tol=1e-10)
        >>> print(solution.status, solution.weights.round(1).tolist())
        optimal [4.9, 7.2]
        """
        check_budget(tol, max_iter, time_limit, rtol)
        as_positive(max_pairs, "max_pairs", finite=False)
        passes = math.inf if max_passes is None else as_positive(max_passes, "max_passes")
        if isinstance(solver, str) and solver.upper() in conic.WELL_KNOWN:
            # Before CVXPY's slow import.
            conic.check_pairs(self.n_pairs, max_pairs, f"solver={solver.lower()!r}")
        check_solver(solver, self.loss, self._options.kinks)
        backend: Backend
        takes_limit = not (retry or isinstance(solver, str))
        if isinstance(solver, str):
            backend = choose(solver, self.loss)
        else:
            backend = partial(
                own_solver.solve,
                solver=solver,
                pairs=self._pairs,
                loss=self.loss,
                kinks=self._options.kinks,
                max_models=self._options.limit(self.n_models) if takes_limit else None,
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
            outcome = self._driver.run(job, backend, takes_limit)
        solution = conclude(job, outcome, self._options, self.names)
        self._warn(solution)
        return solution

    def solve_path(
        self, *, penalty: Iterable[Any] | None = None, C: Iterable[float] | None = None, **how: Any
    ) -> list[Solution]:
        """Return one certified solution for each penalty or for each ``C``.

        Each solve starts from the last ones' weights, and this problem does not change.

        Parameters
        ----------
        penalty, C : list
            Give one of the two. Each entry in turn takes the place of the problem's own value.
            ``C`` cannot be varied if the problem has ``bounds``.
        **how
            Arguments for `solve`. A budget holds for each solve.

        Returns
        -------
        list of Solution
            The solutions, in the order given.

        Examples
        --------
        >>> from elam_cvx import PairwiseProblem
        >>> scores = [[0.9, 0.6], [0.2, 0.8], [0.7, 0.3], [0.8, 0.4], [0.1, 0.7], [0.3, 0.2]]
        >>> y = [1, 1, 1, 0, 0, 0]
        >>> problem = PairwiseProblem(scores, y)
        >>> [round(float(each.weights.max()), 1) for each in problem.solve_path(C=[6, 10])]
        [6.0, 7.2]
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
        """Return a copy with the same risk, in the region that the changed options give."""
        other = copy.copy(self)
        other._options = replace(self._options, **changes)
        as_positive(other._options.C, "C")
        other._region = other._options.region(self.names, self._pairs.columns)
        other._forget()
        return other

    def certify(self, w: Any, *, rescale: bool = False) -> Certificate:
        """Return a proven bound on how far any weights are from the optimum.

        The first call solves the problem, and later ones are cheap.

        Parameters
        ----------
        w : array of shape (n_models,), or mapping from names to weights
            The weights. A model that a mapping leaves out gets 0.
        rescale : bool
            Judge the best feasible multiple of ``w``, as suits weights that sum to 1.

        Returns
        -------
        Certificate
            The objective at the weights, a lower bound on the optimum, and the gap. The gap is
            infinite if the weights are not feasible or the loss is not convex.

        Examples
        --------
        >>> from elam_cvx import PairwiseProblem
        >>> scores = [[0.9, 0.6], [0.2, 0.8], [0.7, 0.3], [0.8, 0.4], [0.1, 0.7], [0.3, 0.2]]
        >>> y = [1, 1, 1, 0, 0, 0]
        >>> problem = PairwiseProblem(scores, y)
        >>> round(float(problem.certify([0.5, 0.5], rescale=True).gap), 4)
        0.0289
        >>> print(problem.certify([-1.0, 1.0]).feasible)
        False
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
        return Certificate(weights, objective, bound, gap, feasible, reason=reason)

    def subsample(self, n_pairs: int, *, random_state: Any = 0) -> Self:
        """Return the problem on pairs drawn with replacement, in proportion to their weight.

        Its objective is an unbiased estimate of this one's. ``max_fpr`` and ``aggregate="worst"``
        refuse a subsample, since their objective is no mean over fixed pairs.

        Parameters
        ----------
        n_pairs : int
            The number of pairs to draw.
        random_state : int, Generator, RandomState or None
            The seed of the draw.

        Returns
        -------
        PairwiseProblem
            A new problem, or this one if ``n_pairs`` covers all its pairs.

        Examples
        --------
        >>> from elam_cvx import PairwiseProblem
        >>> scores = [[0.9, 0.6], [0.2, 0.8], [0.7, 0.3], [0.8, 0.4], [0.1, 0.7], [0.3, 0.2]]
        >>> y = [1, 1, 1, 0, 0, 0]
        >>> problem = PairwiseProblem(scores, y)
        >>> problem.n_pairs, problem.subsample(5).n_pairs
        (9, 5)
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
        """Return the problem as CVXPY states it, with every pair listed.

        Parameters
        ----------
        max_pairs : int
            A problem with more pairs raises `TooLargeError`.

        Returns
        -------
        problem : cvxpy.Problem
            A fresh problem, whose value is this one's objective.
        w : cvxpy.Variable
            Its variable for the weights.

        Examples
        --------
        >>> from elam_cvx import PairwiseProblem
        >>> scores = [[0.9, 0.6], [0.2, 0.8], [0.7, 0.3], [0.8, 0.4], [0.1, 0.7], [0.3, 0.2]]
        >>> y = [1, 1, 1, 0, 0, 0]
        >>> problem = PairwiseProblem(scores, y)
        >>> stated, w = problem.to_cvxpy()
        >>> round(float(stated.solve(solver="CLARABEL")), 4)
        0.3761
        """
        conic.check_pairs(self.n_pairs, max_pairs, "to_cvxpy()")
        from elam_cvx.problem.definition import define

        self._refresh()
        return define(self._risk, self._region, self._options.limit(self.n_models))

    def maximize_auc(
        self, *, time_limit: float | None = 60.0, max_pairs: int = 20_000
    ) -> AUCOptimum:
        """Search for the feasible weights with the highest empirical AUC itself.

        The penalty plays no part, and constraints must be linear. Two models without constraints
        take an exact sweep. Otherwise a mixed-integer programme runs, which usually proves its
        answer up to about 1,000 pairs.

        Parameters
        ----------
        time_limit : float or None
            The seconds allowed. When they run out, the best weights so far are returned.
        max_pairs : int
            The most pairs that the mixed-integer programme takes. More raise `TooLargeError`.

        Returns
        -------
        AUCOptimum
            The best weights found, their AUC, and an upper bound on any feasible weights' AUC.

        Examples
        --------
        >>> from elam_cvx import PairwiseProblem
        >>> scores = [[0.9, 0.6], [0.2, 0.8], [0.7, 0.3], [0.8, 0.4], [0.1, 0.7], [0.3, 0.2]]
        >>> y = [1, 1, 1, 0, 0, 0]
        >>> problem = PairwiseProblem(scores, y)
        >>> best = problem.maximize_auc()
        >>> print(round(best.auc, 3), best.optimal)
        0.778 True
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
