"""Turn ``constraints=`` and ``penalty=`` into CVXPY objects, or say what is wrong with them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any

from elam_cvx.constraints import Term
from elam_cvx.feasible.region import Statement

if TYPE_CHECKING:
    import cvxpy as cp


@dataclass(frozen=True)
class Terms:
    """The user's constraints and penalties, not yet tied to a variable."""

    names: tuple[str, ...]
    constraints: tuple[Any, ...]
    penalties: tuple[Any, ...]
    signed: bool = False  # whether a weight may be below 0

    @classmethod
    def of(
        cls, names: Sequence[str], constraints: Any, penalty: Any, signed: bool = False
    ) -> Terms:
        def listed(given: Any) -> tuple[Any, ...]:
            if given is None:
                return ()
            return tuple(given) if isinstance(given, list | tuple) else (given,)

        return cls(tuple(names), listed(constraints), listed(penalty), signed)

    def __bool__(self) -> bool:
        return bool(self.constraints or self.penalties)

    def state(self) -> Statement:
        """Call each term on a new variable."""
        import cvxpy as cp

        w, constraints = cp.Variable(len(self.names), name="w"), []
        for position, term in enumerate(self.constraints):
            label = _label("constraints", position, self.constraints)
            constraints += _checked_constraints(self._call(term, w, label), label)
        penalty = cp.Constant(0.0)
        for position, term in enumerate(self.penalties):
            label = _label("penalty", position, self.penalties)
            penalty = penalty + _checked_penalty(self._call(term, w, label), w, label)
        return Statement(w, constraints, penalty)

    def _call(self, term: Any, w: cp.Variable, label: str) -> Any:
        if isinstance(term, Term):
            return (term.build_signed if self.signed else term.build)(w, self.names)
        if isinstance(term, type) or not callable(term):
            raise ValueError(
                f"{label} must be a function of the CVXPY variable w, such as lambda w: ..., or "
                f"an instance from elam_cvx.constraints; got {term!r}."
            )
        try:
            return term(w)
        except Exception as error:
            raise ValueError(
                f"{label} failed on a CVXPY variable of {w.size} weights: "
                f"{type(error).__name__}: {' '.join(str(error).split())}"
            ) from error


def _label(argument: str, position: int, terms: tuple[Any, ...]) -> str:
    return argument if len(terms) == 1 else f"{argument}[{position}]"


def _refuse_risks(part: Any, label: str) -> None:
    if any(atom.__name__.startswith("PairRisk") for atom in part.atoms()):
        raise ValueError(
            f"{label} holds a pair_risk. State the whole problem in CVXPY, and solve it with "
            "elam_cvx.atoms.solve."
        )


def _checked_constraints(result: Any, label: str) -> list[cp.Constraint]:
    import cvxpy as cp

    constraints = list(result) if isinstance(result, list | tuple) else [result]
    for constraint in constraints:
        if not isinstance(constraint, cp.Constraint):
            raise ValueError(
                f"{label} must return a list of CVXPY constraints, such as [w[0] <= w[1]]; it gave "
                f"{type(constraint).__name__}. An expression to minimise belongs in penalty=."
            )
        _refuse_risks(constraint, label)
        if not constraint.is_dcp():
            raise ValueError(f"{label}: {constraint} is not convex by CVXPY's DCP rules.")
        discrete = any(
            variable.attributes["boolean"] or variable.attributes["integer"]
            for variable in constraint.variables()
        )
        if discrete or isinstance(constraint, cp.constraints.FiniteSet):
            raise ValueError(
                f"{label} uses integer or boolean variables, so the problem is not convex. "
                "To limit the number of models, use max_models."
            )
    return constraints


def _checked_penalty(result: Any, w: cp.Variable, label: str) -> cp.Expression:
    import cvxpy as cp

    if isinstance(result, Real) and not isinstance(result, bool):
        return cp.Constant(float(result))
    if not isinstance(result, cp.Expression):
        raise ValueError(
            f"{label} must return a scalar CVXPY expression, such as cp.sum_squares(w); it gave "
            f"{type(result).__name__}. Constraints belong in constraints=."
        )
    _refuse_risks(result, label)
    if result.size != 1:
        raise ValueError(f"{label} must return a scalar expression; its shape is {result.shape}.")
    if not result.is_convex():
        raise ValueError(f"{label}: {result} is not convex by CVXPY's DCP rules.")
    if any(variable is not w for variable in result.variables()):
        raise ValueError(f"{label} must depend on w alone, and not on variables of its own.")
    return cp.sum(result) if result.shape else result
