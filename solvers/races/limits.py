"""How closely the slowest searches keep to ``time_limit``."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from contextlib import suppress

import cvxpy as cp

from elam_cvx import PairwiseProblem
from elam_cvx.constraints import Total
from elam_cvx.errors import SolverError
from solvers.figures import Figure, median_time
from solvers.instances import generated

LIMIT = 1.0


def run() -> list[Figure]:
    spread = [Total(5), lambda w: [cp.norm(w) <= 2]]
    searches: dict[str, Callable[..., object]] = {
        "max_models with no feasible choice": PairwiseProblem(
            *generated(300, 20), max_models=4, constraints=spread
        ).solve,
        "maximize_auc": PairwiseProblem(
            *generated(100, 40), loss="hinge", max_models=8
        ).maximize_auc,
        "the hinge on 1,200 models": PairwiseProblem(*generated(300, 1_200), loss="hinge").solve,
    }
    return [_overrun(name, search) for name, search in searches.items()]


def _overrun(name: str, search: Callable[..., object]) -> Figure:
    def limited() -> None:
        with warnings.catch_warnings(), suppress(SolverError):  # it may find no weights in time
            warnings.simplefilter("ignore")
            search(time_limit=LIMIT)

    return Figure(
        f"{name}: time against time_limit=1", median_time(limited)[0] / LIMIT, 2, True, ""
    )
