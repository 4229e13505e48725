"""The atom, and its form with the pairs listed."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

import cvxpy as cp
import numpy as np
import pandas as pd
from cvxpy.atoms.atom import Atom
from scipy import sparse

from elam_cvx import defaults
from elam_cvx.atoms.affine import is_opaque, nodes
from elam_cvx.expressions import rewrite
from elam_cvx.files.limits import check_memory
from elam_cvx.objective.base import Objective
from elam_cvx.objective.risk import PairRisk
from elam_cvx.objective.vector import BY, RiskVector
from elam_cvx.problem.pairwise import PairwiseProblem
from elam_cvx.solve.methods.conic import check_pairs
from elam_cvx.validation.settings import as_choice

_BYTES = 300  # for each entry of a Jacobian, with the inner solver's copies and factors


def pair_risk(
    scores: Any,
    y: Any,
    w: Any,
    *,
    loss: Any = defaults.LOSS,
    sample_weight: Any = None,
    strata: Any = None,
    max_fpr: float | None = None,
    aggregate: str = defaults.AGGREGATE,
) -> cp.Expression:
    """Return the mean loss over positive-negative pairs, as a convex scalar CVXPY expression.

    With ``s = scores @ w``, this is the mean of ``loss(s[i] - s[j])`` over all pairs of a positive
    row i and a negative row j. Solve a problem that has it with `solve` or
    ``problem.solve(method="elam")``, or list its pairs with `expand`.

    Parameters
    ----------
    scores : array, frame or SciPy sparse matrix of shape (n_samples, n_models)
        The rows' scores or features. They must be fixed numbers, and not a CVXPY parameter.
    y : array of shape (n_samples,), Graded, Survival or Preferences
        The rows' labels. Of two classes, the greater label is the positive one.
    w : CVXPY expression of shape (n_models,)
        The weights, which may be any real affine expression.
    loss : str, elam_cvx.losses.Loss or function of a CVXPY expression
        The cost of a pair, which must be convex.
    sample_weight : array of shape (n_samples,), optional
        The rows' weights. A pair weighs the product of its two rows' weights.
    strata : array of shape (n_samples,), optional
        Each row's stratum. Rows are paired only within a stratum.
    max_fpr : float in (0, 1], optional
        Only this share of the negatives' weight counts, the highest-scoring.
    aggregate : {"pooled", "macro", "worst"}
        How strata are combined: by the mean over all their pairs, the mean of their risks, or the
        greatest risk.

    Returns
    -------
    cvxpy.Expression
        The risk, which has ``value`` and ``grad`` like any other expression.

    Examples
    --------
    >>> import cvxpy as cp
    >>> from elam_cvx.atoms import pair_risk
    >>> w = cp.Variable(1, value=[1.0])
    >>> risk = pair_risk([[2.0], [0.5], [0.0]], [1, 1, 0], w, loss="hinge")
    >>> print(risk.is_convex(), round(float(risk.value), 6))
    True 0.25
    """
    options = {"loss": loss, "max_fpr": max_fpr, "aggregate": aggregate}
    return PairRiskAtom(
        *_checked(w, scores=scores, y=y, sample_weight=sample_weight, strata=strata, **options)
    )


def pair_risks(
    scores: Any,
    y: Any,
    w: Any,
    *,
    by: str,
    loss: Any = defaults.LOSS,
    sample_weight: Any = None,
    strata: Any = None,
    max_fpr: float | None = None,
) -> cp.Expression:
    """Return one risk for each positive, negative or stratum, as a convex vector expression.

    A row's risk is its mean loss against the other class, within its stratum. A row or a stratum
    that would have an entry, but is in no pair, is refused. With grades, survival times or
    preferences, the positives are the rows that outrank some row, and the negatives those that
    some row outranks. A row may be both.

    Parameters
    ----------
    by : {"positive", "negative", "stratum"}
        The entries go in the order of the rows, or of the strata's sorted labels.
    max_fpr : float, optional
        Only this top share of the negatives counts. It cannot be used by negative.
    scores, y, w, loss, sample_weight, strata
        The data, the weights and the loss, which `pair_risk` describes.

    Returns
    -------
    cvxpy.Expression
        The vector of risks. It is refused if its Jacobian would not fit in memory.

    Examples
    --------
    >>> from elam_cvx.atoms import pair_risks
    >>> pair_risks([[2.0], [0.5], [0.0]], [1, 1, 0], [1.0], by="positive", loss="hinge").value
    array([0. , 0.5])
    """
    as_choice(by, "by", BY)
    if by == "stratum" and strata is None:
        raise ValueError("by='stratum' needs strata.")
    options = {"loss": loss, "max_fpr": max_fpr, "sample_weight": sample_weight, "strata": strata}
    argument, problem = _checked(w, scores=scores, y=y, **options)
    if by == "negative" and problem.options.is_partial:
        raise ValueError(
            "max_fpr chooses among the negatives, so it cannot give each a convex risk. Use "
            "cp.cvar(pair_risks(..., by='negative'), 1 - max_fpr), or by='positive'."
        )
    labels = None if by != "stratum" else pd.factorize(np.ravel(strata), sort=True)[0]
    if labels is not None:
        size = int(labels.max() + 1)
    elif problem.pairs.ordered:  # the lowest rows outrank none, and so have no entry
        entries = problem.pairs.as_given("A vector of risks")
        size = len(np.unique(entries.rows[entries.sides[by == "negative"]]))
    else:
        size = int(np.sum(np.ravel(y) == problem.classes[int(by == "positive")]))
    what = f"The Jacobian of {size:,} risks in {problem.n_models:,} weights"
    check_memory(what, _BYTES * size * problem.n_models)
    assert isinstance(problem.risk, PairRisk)
    vector = RiskVector(problem.risk, by, labels)
    if vector.size < size:
        raise ValueError(
            f"{size - vector.size:,} of the {size:,} entries by {by} would have no pair, for a "
            "weight of 0 or a stratum with one class. Leave those rows out."
        )
    return PairRisksAtom(argument, problem, vector)


def _checked(w: Any, **given: Any) -> tuple[cp.Expression, PairwiseProblem]:
    """Return the argument as a vector expression, and the problem that holds the checked data."""
    for name in ("scores", "y", "sample_weight", "strata"):
        if isinstance(given[name], cp.Expression) or _has_expressions(given[name]):
            raise ValueError(
                f"{name} must be fixed numbers, and not a CVXPY parameter or expression. Pass its "
                ".value, and build the risk again when that changes."
            )
    problem = PairwiseProblem(**given)
    if not problem.loss.convex:
        raise ValueError(f"pair_risk needs a convex loss, unlike {problem.loss.name}.")
    argument = (
        w
        if isinstance(w, cp.Expression)
        else cp.hstack(list(w))
        if _has_expressions(w)
        else cp.Constant(w)
    )
    if argument.size != problem.n_models or max(argument.shape, default=1) != argument.size:
        raise ValueError(
            f"w must have one entry for each of the {problem.n_models} columns of scores, but its "
            f"shape is {argument.shape}."
        )
    if argument.is_complex():
        raise ValueError("w must be real.")
    if argument.ndim != 1:
        argument = cp.reshape(argument, (problem.n_models,), order="F")
    return argument, problem


def _has_expressions(w: Any) -> bool:
    is_listed = isinstance(w, list | tuple) or (isinstance(w, np.ndarray) and w.dtype == object)
    return is_listed and any(isinstance(entry, cp.Expression) for entry in w)


class PairRiskAtom(Atom):
    """This CVXPY atom is one pair risk. Its methods are those that CVXPY asks of an atom."""

    def __init__(self, w: cp.Expression, problem: PairwiseProblem) -> None:
        self.problem = problem
        super().__init__(w)

    @property
    def risk(self) -> Objective | RiskVector:
        return self.problem.risk

    def evaluate(self, w: Any) -> tuple[Any, Any]:
        """Return the value at ``w``, and a bound on its error."""
        point = self.problem.risk.at(np.array(w, dtype=float).ravel())
        return point.value, point.value_error

    def get_data(self) -> list[Any]:
        return [self.problem]

    def name(self) -> str:
        return f"pair_risk({self.args[0].name()})"

    def shape_from_args(self) -> tuple[int, ...]:
        return ()

    def sign_from_args(self) -> tuple[bool, bool]:
        return self.problem.loss.minimum >= 0, False

    def is_atom_convex(self) -> bool:
        return True

    def is_atom_concave(self) -> bool:
        return False

    def is_incr(self, idx: int) -> bool:
        return False

    def is_decr(self, idx: int) -> bool:
        return False

    def numeric(self, values: list[Any]) -> Any:
        return self.problem.risk.at(np.array(values[0], dtype=float).ravel()).value

    def _grad(self, values: list[Any]) -> list[Any]:
        return [sparse.csc_array(self.problem.gradient(np.ravel(values[0]))[:, None])]

    def _supports_diffengine(self) -> bool:
        return False  # so that CVXPY 1.10, too, reaches the message below

    def graph_implementation(self, *arguments: Any, **options: Any) -> NoReturn:
        raise cp.SolverError(
            "A conic solver cannot take a pair_risk as it is. Call problem.solve(method='elam') or "
            "elam_cvx.atoms.solve(problem), which take time linear in the rows; or list its pairs "
            "with elam_cvx.atoms.expand(problem), and solve that."
        )


class PairRisksAtom(PairRiskAtom):
    def __init__(self, w: cp.Expression, problem: PairwiseProblem, vector: RiskVector) -> None:
        self._vector = vector
        super().__init__(w, problem)

    @property
    def risk(self) -> RiskVector:
        self.problem.pairs.check_unchanged()
        return self._vector

    def evaluate(self, w: Any) -> tuple[Any, Any]:
        point = self.risk.at(np.array(w, dtype=float).ravel())
        return point.values, point.errors

    def get_data(self) -> list[Any]:
        return [self.problem, self._vector]

    def name(self) -> str:
        return f"pair_risks({self.args[0].name()})"

    def shape_from_args(self) -> tuple[int, ...]:
        return (self._vector.size,)

    def numeric(self, values: list[Any]) -> Any:
        return self.evaluate(values[0])[0]

    def _grad(self, values: list[Any]) -> list[Any]:
        return [sparse.csc_array(self.risk.at(np.array(values[0], dtype=float).ravel()).jacobian.T)]


def risks_in(node: Any) -> list[PairRiskAtom]:
    """Return the risks of some variable in an expression or a constraint."""
    return [n for n in nodes(node) if isinstance(n, PairRiskAtom) and n.variables()]


def check_problem(problem: cp.Problem) -> None:
    """Refuse a problem that is not convex, or that has a risk inside a nested problem."""
    if not isinstance(problem, cp.Problem):
        raise ValueError(f"problem must be a cvxpy.Problem, not {type(problem).__name__}.")
    parts = [problem.objective, *problem.constraints]
    if not problem.is_dcp():
        raise cp.error.DCPError(
            f"Problem does not follow DCP rules: {next(p for p in parts if not p.is_dcp())!s:.200} "
            "is not DCP. A pair_risk is convex in an affine argument, so it can be minimised, or "
            "bounded from above."
        )
    if any(is_opaque(node) and risks_in(node) for part in parts for node in nodes(part)):
        raise ValueError(
            "A pair_risk cannot stand inside cp.perspective or partial_optimize, which compile "
            "their argument themselves. For the second, add its variables to the outer problem."
        )


def replaced(
    problem: cp.Problem, stand_in: Callable[[PairRiskAtom], cp.Expression]
) -> tuple[cp.Expression, list[cp.Constraint]]:
    """Return the objective's expression and the constraints, with a stand-in for each risk.

    A risk of parameters alone becomes its present value.
    """
    seen: dict[int, cp.Expression] = {}

    def change(node: Any) -> Any:
        if not isinstance(node, PairRiskAtom):
            return node
        if id(node) not in seen:
            if node.is_constant() and node.value is None:
                raise ValueError("A cp.Parameter in the problem has no value.")
            seen[id(node)] = cp.Constant(node.value) if node.is_constant() else stand_in(node)
        return seen[id(node)]

    objective = rewrite(problem.objective.expr, change)
    return objective, [rewrite(constraint, change) for constraint in problem.constraints]


def expand(problem: cp.Problem, *, max_pairs: int = 5_000_000) -> cp.Problem:
    """Return a problem with its risks' pairs listed, so that any conic solver can take it.

    Parameters
    ----------
    problem : cvxpy.Problem
        A DCP problem with pair risks. It may have integer variables.
    max_pairs : int
        The most pairs that one risk may have. More raise `TooLargeError`.

    Returns
    -------
    cvxpy.Problem
        An equivalent problem on the same variables. Its constraints are the given ones in their
        order, and then those that define the rows' scores.

    Examples
    --------
    >>> import cvxpy as cp
    >>> from elam_cvx.atoms import expand, pair_risk
    >>> w = cp.Variable(1)
    >>> risk = pair_risk([[1.0], [0.0]], [1, 0], w, loss="squared")
    >>> listed = expand(cp.Problem(cp.Minimize(risk + cp.sum_squares(w))))
    >>> round(float(listed.solve(cp.CLARABEL)), 4)
    0.5
    """
    check_problem(problem)
    links: list[cp.Constraint] = []

    def listed(atom: PairRiskAtom) -> cp.Expression:
        check_pairs(atom.risk.n_pairs, max_pairs, "expand()")
        expression, more = atom.risk.expression(atom.args[0])
        links.extend(more)
        return cp.pos(expression) if atom.is_nonneg() > expression.is_nonneg() else expression

    objective, constraints = replaced(problem, listed)
    return cp.Problem(type(problem.objective)(objective), constraints + links)
