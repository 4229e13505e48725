"""The two estimators, and families of base models. Names load on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from elam_cvx.stacking.blender import ELAMBlender
    from elam_cvx.stacking.classifier import ELAMClassifier
    from elam_cvx.stacking.families import LogisticFamily, nested_models, subset_models

__all__ = ["ELAMBlender", "ELAMClassifier", "LogisticFamily", "nested_models", "subset_models"]

_HOMES = {
    "ELAMBlender": "blender",
    "ELAMClassifier": "classifier",
    "LogisticFamily": "families",
    "nested_models": "families",
    "subset_models": "families",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
