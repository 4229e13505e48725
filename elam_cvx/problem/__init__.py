"""``PairwiseProblem``: checks the input, and ties pair sums, constraints and solvers together."""

from elam_cvx.problem.pairwise import PairwiseProblem
from elam_cvx.problem.settings import check_settings

__all__ = ["PairwiseProblem", "check_settings"]
