"""Blend binary classifiers for the best AUC: the exact optimum over all pairs, with a proof.

Names load on first use, because importing CVXPY and scikit-learn takes seconds.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from elam_cvx.problem import PairwiseProblem
    from elam_cvx.stacking import ELAMBlender, ELAMClassifier

__version__ = "0.1.0"
__all__ = ["ELAMBlender", "ELAMClassifier", "PairwiseProblem"]

_HOMES = {"ELAMBlender": "stacking", "ELAMClassifier": "stacking", "PairwiseProblem": "problem"}
_MODULES = (
    "constraints",
    "decisions",
    "errors",
    "io",
    "losses",
    "metrics",
    "reports",
    "solution",
    "stacking",
    "studies",
)


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"elam_cvx.{_HOMES[name]}"), name)
    if name in _MODULES:
        return import_module(f"elam_cvx.{name}")
    raise AttributeError(f"module 'elam_cvx' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*__all__, *_MODULES, "__version__"])
