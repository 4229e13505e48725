"""Compare solvers, in Python or outside it, against the certified optimum.

Names load on first use, because every run's process imports this package.
"""

from typing import TYPE_CHECKING

from elam_cvx.lazy import lazy_exports

if TYPE_CHECKING:
    from elam_cvx.studies.solver_study.exchange import export_instance, load_instance
    from elam_cvx.studies.solver_study.instances import Instance, make_instance
    from elam_cvx.studies.solver_study.rivals import LBFGSB
    from elam_cvx.studies.solver_study.study import compare_solvers
    from elam_cvx.studies.solver_study.summary import summarize_solvers

__all__ = [
    "LBFGSB",
    "Instance",
    "compare_solvers",
    "export_instance",
    "load_instance",
    "make_instance",
    "summarize_solvers",
]

_HOMES = {
    "Instance": "instances",
    "LBFGSB": "rivals",
    "compare_solvers": "study",
    "export_instance": "exchange",
    "load_instance": "exchange",
    "make_instance": "instances",
    "summarize_solvers": "summary",
}

__getattr__, __dir__ = lazy_exports(__name__, _HOMES)
