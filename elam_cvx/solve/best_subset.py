"""The best blend of at most k models: a search with swaps, then branch and bound."""

from __future__ import annotations

import heapq
import itertools
import math
from collections.abc import Callable
from dataclasses import replace
from time import perf_counter

import numpy as np

from elam_cvx.errors import InfeasibleError, SolverError
from elam_cvx.solution import Iterate
from elam_cvx.solve.job import Ending, Job, Outcome
from elam_cvx.solve.ledger import shortfall

# Without a time limit the budget is a count, so that the result is the same on every machine.
DEFAULT_SOLVES = 5_000
_SWAP_CANDIDATES = 4  # models that are tried in the place of each one that is dropped

Models = frozenset[int]


class _OutOfBudget(Exception):
    pass


class _Search:
    """The state of one search for the best few models.

    ``backend`` must give every outcome a lower bound. The trace has the best blends so far, and no
    weights of a relaxation. Since modelling and solving alternate, its seconds include both.
    """

    def __init__(self, job: Job, backend: Callable[[Job], Outcome], limit: int) -> None:
        self.job, self.limit, self._backend = job, limit, backend
        self.required: Models = frozenset(np.flatnonzero(job.region.box.origin).tolist())
        self.everything: Models = self.required.union(job.region.box.free.tolist())
        self.best: Outcome | None = None
        self.root: Outcome | None = None
        self.contradiction = 0.0
        self.trace: list[Iterate] = []
        self.n_iter, self._began, self.modelling_seconds = 0, perf_counter(), 0.0
        self.floor = math.inf  # the least bound among the closed branches
        self.open: list[tuple[float, int, Models, Models, np.ndarray]] = []
        self._solved: dict[Models, tuple[np.ndarray, float, np.ndarray] | None] = {}

    @property
    def cutoff(self) -> float:
        return (
            math.inf
            if self.best is None
            else self.best.ceiling - self.job.allowed(self.best.ceiling) / 2
        )

    def iterate(self, outcome: Outcome) -> Iterate:
        """Return a row of the trace, with all the work so far."""
        seconds, work = perf_counter() - self._began, self.job.work
        counts = (self.n_iter, work.passes or math.nan, work.pairs_drawn)
        return Iterate(seconds, outcome.point.w, outcome.objective, *counts)

    def _run(self, job: Job) -> Outcome:
        """Solve one subproblem. Judging an outside solver's answer is off the clock."""
        called = perf_counter()
        try:
            outcome = self._backend(job)
        except SolverError:
            job.region.project(job.region.box.origin)  # raises if nothing is feasible
            raise
        self._began += perf_counter() - called - outcome.seconds - outcome.modelling_seconds
        self.modelling_seconds += outcome.modelling_seconds
        self.n_iter += outcome.n_iter
        return outcome

    def relax(
        self, models: Models, start: np.ndarray | None, prune: bool = True
    ) -> tuple[np.ndarray, float, np.ndarray] | None:
        """Return the weights, lower bound and reduced gradient with only these models.

        The result is None if they are infeasible.
        """
        if models in self._solved:
            return self._solved[models]
        job = self.job
        spent = job.deadline == math.inf and len(self._solved) >= DEFAULT_SOLVES
        # Even with no time at all, the models together and the heaviest few get a look.
        if (spent or job.spent()) and len(self._solved) >= 2:
            raise _OutOfBudget
        allowed = np.zeros(len(job.region.box), dtype=bool)
        allowed[list(models | self.required)] = True
        narrowed = replace(
            job,
            region=job.region.only(allowed),
            start=start,
            tol=job.tol / 4,
            rtol=job.rtol / 4,
            cutoff=self.cutoff if prune else math.inf,
        )
        try:
            outcome = self._run(narrowed)
            if not (outcome.point.w.any() or narrowed.region.has_blend()):
                raise InfeasibleError
        except InfeasibleError:
            self._solved[models] = None
            return None
        except SolverError:
            if start is None:
                raise
            # Nothing is known of these models, so their branch keeps the bound that it came with.
            self._solved[models] = (start * allowed, -math.inf, np.zeros(len(allowed)))
            return self._solved[models]
        if self.root is None:
            self.root = outcome
        self.contradiction = max(
            self.contradiction,
            outcome.proof.contradiction,
            shortfall(job, outcome.point, outcome.objective, self.root),
        )
        w, reduced = outcome.point.w, outcome.point.gradient
        if np.count_nonzero(w) <= self.limit and (
            self.best is None or outcome.objective < self.best.objective
        ):
            self.best = outcome
            self.trace.append(self.iterate(outcome))
        if (minorant := outcome.proof.minorant) is not None:
            reduced = reduced + minorant.slope
        self._solved[models] = (w, outcome.lower_bound, reduced)
        return self._solved[models]

    def importance(self, w: np.ndarray) -> np.ndarray:
        sizes = np.abs(w) * np.maximum(self.job.risk.columns.spread, 1e-100)
        return np.where(self.job.region.box.origin, np.inf, sizes)

    def swap(self, w: np.ndarray) -> None:
        """Start from the heaviest models; drop one and try the best entrants, while that helps."""
        heaviest = np.argsort(-self.importance(w), kind="stable")[: self.limit]
        self.relax(frozenset(heaviest.tolist()) & self.everything, w)
        spread, before = np.maximum(self.job.risk.columns.spread, 1e-100), None
        while self.best is not None and self.best is not before:
            before, w = self.best, self.best.point.w
            chosen = frozenset(np.flatnonzero(w).tolist())
            bases = (
                [chosen]
                if len(chosen) < self.limit
                else [chosen - {m} for m in sorted(chosen - self.required)]
            )
            for base in bases:
                solved = self.relax(base, w, prune=False) if base else None
                reduced = before.point.gradient if solved is None else solved[2]
                descent = (
                    np.where(self.job.region.box.lower < 0, -np.abs(reduced), reduced) / spread
                )
                entrants = sorted(self.everything - chosen, key=descent.__getitem__)
                for model in entrants[:_SWAP_CANDIDATES]:
                    self.relax(base | {model}, w)

    def branch(self) -> None:
        """Branch depth first until a blend is found, and then by the lowest bound.

        A node counts ``taken`` as used and may use any of ``allowed``.
        """
        order = itertools.count(1)
        while self.open:
            place = 0
            if self.best is None:
                place = min(range(len(self.open)), key=lambda k: self.open[k][1])
            inherited, _, taken, allowed, start = self.open[place]
            solved = None if inherited >= self.cutoff else self.relax(allowed, start)
            if place == 0:
                heapq.heappop(self.open)
            else:
                del self.open[place]
                heapq.heapify(self.open)
            if solved is None:
                self.floor = min(self.floor, inherited if inherited >= self.cutoff else math.inf)
                continue
            w, bound = solved[0], max(inherited, solved[1])
            closed = len(allowed) if solved[1] == -math.inf else np.count_nonzero(w)
            if bound >= self.cutoff or closed <= self.limit:
                self.floor = min(self.floor, bound)
                continue
            importance = self.importance(w)
            model = max(sorted(allowed - taken), key=lambda m: importance[m])
            more = taken | {model}
            with_it = (more, more if len(more) == self.limit else allowed)
            for child in ((taken, allowed - {model}), with_it):
                heapq.heappush(self.open, (bound, -next(order), *child, w))


def solve(job: Job, backend: Callable[[Job], Outcome], limit: int) -> Outcome:
    search = _Search(job, backend, limit)
    root = search.relax(search.everything, job.start)
    ending = Ending.STALLED
    if root is not None:
        allowed = search.required if len(search.required) == limit else search.everything
        search.open.append((root[1], 0, search.required, allowed, root[0]))
        try:
            if search.best is None:
                search.swap(root[0])
            search.branch()
        except _OutOfBudget:
            ending = job.spent() or Ending.NODES
    best = search.best
    if best is None:
        blend = f"blend of at most max_models={limit} models"
        if not search.open and search.floor == math.inf:
            raise InfeasibleError(f"The constraints contradict max_models: no {blend} meets them.")
        remedy = "Raise max_passes" if ending is Ending.PASSES else "Set a longer time_limit"
        raise SolverError(
            f"The search {ending.value} before it found a {blend} that meets the constraints. "
            f"There may be none. {remedy}, raise max_models, or loosen them."
        )
    if ending is Ending.STALLED:
        ending = job.spent() or best.ending
    bound = best.proof.at_most(min([search.floor, *(node[0] for node in search.open)]))
    last = search.iterate(best)  # the proof may take far longer than the finding
    return replace(
        best,
        bound=bound.withdrawn(search.contradiction) if search.contradiction else bound,
        chosen_bound=-math.inf if search.contradiction else best.lower_bound,
        ending=ending,
        n_iter=search.n_iter,
        seconds=last.seconds - search.modelling_seconds,
        modelling_seconds=search.modelling_seconds,
        trace=(*search.trace, last),
    )
