"""Compare solvers, in Python or outside it, against the certified optimum.

Names load on first use, because every run's process imports this package.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from elam_cvx.studies.solver_study.exchange import export_instance, load_instance
    from elam_cvx.studies.solver_study.instances import Instance, make_instance
    from elam_cvx.studies.solver_study.study import compare_solvers
    from elam_cvx.studies.solver_study.summary import summarize_solvers

__all__ = [
    "Instance",
    "compare_solvers",
    "export_instance",
    "load_instance",
    "make_instance",
    "summarize_solvers",
]

_HOMES = {
    "Instance": "instances",
    "compare_solvers": "study",
    "export_instance": "exchange",
    "load_instance": "exchange",
    "make_instance": "instances",
    "summarize_solvers": "summary",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
