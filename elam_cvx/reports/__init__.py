"""Plots and self-contained HTML pages from finished results."""

from typing import TYPE_CHECKING

from elam_cvx.lazy import lazy_exports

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

__getattr__, __dir__ = lazy_exports(
    __name__, dict.fromkeys(__all__, "plots") | {"write_report": "blend_report"}
)
