"""Pair risks as CVXPY expressions, and the two ways to solve a problem that has some.

Importing this package also registers ``problem.solve(method="elam")``.
"""

from elam_cvx.atoms.atom import expand, pair_risk, pair_risks
from elam_cvx.atoms.solving import Result, certify, solve

__all__ = ["Result", "certify", "expand", "pair_risk", "pair_risks", "solve"]
