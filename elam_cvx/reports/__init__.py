"""Plots and self-contained HTML pages from finished results."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from elam_cvx.reports.blend_report import write_report
    from elam_cvx.reports.plots import (
        plot_comparison,
        plot_cost,
        plot_reliability,
        plot_roc,
        plot_weights,
    )

__all__ = [
    "plot_comparison",
    "plot_cost",
    "plot_reliability",
    "plot_roc",
    "plot_weights",
    "write_report",
]


def __getattr__(name: str) -> Any:
    if name in __all__:
        home = "blend_report" if name == "write_report" else "plots"
        return getattr(import_module(f"{__name__}.{home}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
