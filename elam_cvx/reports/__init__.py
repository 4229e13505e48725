"""Plots and self-contained HTML pages from finished results."""

from typing import TYPE_CHECKING

from elam_cvx.lazy import lazy_exports

if TYPE_CHECKING:
    from elam_cvx.reports.blend_report import write_report
    from elam_cvx.reports.convergence import plot_convergence
    from elam_cvx.reports.latex import latex_table
    from elam_cvx.reports.loss_plots import plot_losses
    from elam_cvx.reports.plots import (
        plot_comparison,
        plot_cost,
        plot_reliability,
        plot_roc,
        plot_weights,
    )
    from elam_cvx.reports.scaling import plot_scaling
    from elam_cvx.reports.solver_plots import plot_profiles

__all__ = [
    "latex_table",
    "plot_comparison",
    "plot_convergence",
    "plot_cost",
    "plot_losses",
    "plot_profiles",
    "plot_reliability",
    "plot_roc",
    "plot_scaling",
    "plot_weights",
    "write_report",
]

_HOMES = {
    "latex_table": "latex",
    "plot_convergence": "convergence",
    "plot_losses": "loss_plots",
    "plot_profiles": "solver_plots",
    "plot_scaling": "scaling",
    "write_report": "blend_report",
}

__getattr__, __dir__ = lazy_exports(__name__, dict.fromkeys(__all__, "plots") | _HOMES)
