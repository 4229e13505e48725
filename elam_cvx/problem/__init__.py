"""``PairwiseProblem``: ties rows, an objective, a region and a solver together."""

from elam_cvx.problem.pair_loss import PairLoss
from elam_cvx.problem.pairwise import PairwiseProblem

__all__ = ["PairLoss", "PairwiseProblem"]
