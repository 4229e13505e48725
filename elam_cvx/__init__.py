"""Blend classifiers for the best AUC: the exact optimum over all pairs, with a proof."""

from typing import TYPE_CHECKING

from elam_cvx.lazy import lazy_exports

if TYPE_CHECKING:
    from elam_cvx.problem import PairLoss, PairwiseProblem
    from elam_cvx.stacking import ELAMBlender, ELAMClassifier, ELAMRanker

__version__ = "0.2.0"
__all__ = ["ELAMBlender", "ELAMClassifier", "ELAMRanker", "PairLoss", "PairwiseProblem"]

_HOMES = {
    **dict.fromkeys(["ELAMBlender", "ELAMClassifier", "ELAMRanker"], "stacking"),
    **dict.fromkeys(["PairLoss", "PairwiseProblem"], "problem"),
}
_MODULES = (
    "atoms",
    "constraints",
    "decisions",
    "errors",
    "io",
    "integrations",
    "labels",
    "losses",
    "metrics",
    "reports",
    "solution",
    "stacking",
    "studies",
)

__getattr__, __dir__ = lazy_exports(__name__, _HOMES, _MODULES)
