"""The estimators, and families of base models. Names load on first use."""

from typing import TYPE_CHECKING

from elam_cvx.lazy import lazy_exports

if TYPE_CHECKING:
    from elam_cvx.stacking.blender import ELAMBlender
    from elam_cvx.stacking.classifier import ELAMClassifier
    from elam_cvx.stacking.families import LogisticFamily, nested_models, subset_models
    from elam_cvx.stacking.ranker import ELAMRanker

__all__ = [
    "ELAMBlender",
    "ELAMClassifier",
    "ELAMRanker",
    "LogisticFamily",
    "nested_models",
    "subset_models",
]

_HOMES = {
    "ELAMBlender": "blender",
    "ELAMClassifier": "classifier",
    "ELAMRanker": "ranker",
    "LogisticFamily": "families",
    "nested_models": "families",
    "subset_models": "families",
}

__getattr__, __dir__ = lazy_exports(__name__, _HOMES)
