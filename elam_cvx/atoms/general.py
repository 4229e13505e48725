"""Any problem with pair risks, compiled with a variable in the place of each risk."""

from __future__ import annotations

import math
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.wraps import nonneg_wrap

from elam_cvx import expressions
from elam_cvx.atoms.affine import affine_map, nodes
from elam_cvx.atoms.atom import PairRiskAtom, replaced
from elam_cvx.atoms.judging import judge
from elam_cvx.feasible.compilation import Compiled
from elam_cvx.feasible.cone_program import Minorant
from elam_cvx.objective.vector import RiskVector
from elam_cvx.solve.epigraph import Approximation, Search
from elam_cvx.solve.job import Budget
from elam_cvx.solve.placed import PlacedRisk, PlacedScalar, PlacedVector


class General:
    """The problem as a minimisation, whose first variables are those of the risks' arguments."""

    def __init__(self, problem: cp.Problem, sign: float) -> None:
        self._problem, self._sign, heights, atoms = problem, sign, [], []

        def height(atom: PairRiskAtom) -> cp.Expression:
            atoms.append(atom)
            heights.append(cp.Variable(atom.shape))
            return nonneg_wrap(heights[-1]) if atom.is_nonneg() else heights[-1]

        objective, constraints = replaced(problem, height)
        inner = [node for node in nodes(objective) if isinstance(node, cp.transforms.indicator)]
        bounded = {v.id for part in [*constraints, *inner] for v in part.variables()}
        self._limited = np.array([t.id in bounded for t in heights])
        self._constraints = [expressions.rewrite(c, expressions.for_compiling) for c in constraints]

        arguments = [atom.args[0] for atom in atoms]
        sources: dict[int, cp.Expression] = {}
        for k, argument in enumerate(arguments):
            if any(variable.is_complex() for variable in argument.variables()):
                arguments[k] = cp.Variable(argument.shape)  # real, so it has a matrix
                sources[arguments[k].id] = argument
        variables = list({v.id: v for a in arguments for v in a.variables()}.values())
        self._sources = [sources.get(v.id, v) for v in variables]
        # CVXPY replaces a variable that has attributes, so a plain copy stands for it.
        own = [cp.Variable(v.shape, name=v.name()) if v.num_attributes else v for v in variables]
        links = [v == s for v, s in zip(own, self._sources, strict=True) if v is not s]
        self._named = [*own, *problem.variables()]
        self._risks = [
            _placed(atom.risk, *affine_map(argument, variables))
            for atom, argument in zip(atoms, arguments, strict=True)
        ]
        floors = zip(heights, (atom.risk.minimum for atom in atoms), strict=True)
        links += [t >= floor for t, floor in floors if floor > -math.inf]
        objective = expressions.rewrite(sign * objective, expressions.for_compiling)
        first = [*own, *heights, cp.Variable(len(atoms))]
        self._compiled = Compiled.of(first, objective, [*self._constraints, *links])

    def solve(self, budget: Budget, warm: bool) -> Approximation:
        """Give the variables their values and the constraints their duals."""
        start = [np.ravel(source.value, order="F") for source in self._sources] if warm else None
        search = Search(self._compiled.program, self._risks, self._limited, budget, self._ceiling)
        found, step = search.run(None if start is None else np.concatenate(start))
        if step is None:
            for variable in self._problem.variables():
                variable.save_value(variable.project(np.zeros(variable.shape)))
            return found
        self._compiled.unpack(step)
        for given, stated in zip(self._problem.constraints, self._constraints, strict=True):
            for own, other in zip(given.dual_variables, stated.dual_variables, strict=True):
                own.save_value(other.value)
        return found._replace(
            open_variable=self._compiled.name_of(search.open_columns, self._named)
        )

    def _ceiling(self, minorant: Minorant) -> float:
        self._compiled.unpack(minorant)
        judged = judge(self._problem, self._sign)
        return math.inf if judged.fault else judged.ceiling


def _placed(risk: Any, matrix: Any, offset: np.ndarray) -> PlacedRisk:
    return (PlacedVector if isinstance(risk, RiskVector) else PlacedScalar)(risk, matrix, offset)
