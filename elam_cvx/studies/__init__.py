"""Evaluation, solver comparison, loss ablation and the paper's experiments, as tidy tables."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from elam_cvx.studies.evaluation import evaluate
    from elam_cvx.studies.loss_study import compare_losses
    from elam_cvx.studies.paper import reproduce_paper
    from elam_cvx.studies.solver_study import compare_solvers

__all__ = ["compare_losses", "compare_solvers", "evaluate", "reproduce_paper"]

# No module may share a function's name: importing it would hide the function.
_HOMES = {
    "compare_losses": "loss_study",
    "compare_solvers": "solver_study",
    "evaluate": "evaluation",
    "reproduce_paper": "paper",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
