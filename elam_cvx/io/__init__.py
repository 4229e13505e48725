"""Users' tables, data sets and saved models. Names load on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from elam_cvx.io.models import SavedModel, load_model, save_model

__all__ = ["SavedModel", "load_model", "save_model"]


def __getattr__(name: str) -> Any:
    if name in __all__:
        return getattr(import_module("elam_cvx.io.models"), name)
    if name == "datasets":
        return import_module("elam_cvx.io.datasets")
    raise AttributeError(f"module 'elam_cvx.io' has no attribute {name!r}")
