"""Saved models, exports, proofs and data sets. Names load on first use."""

from typing import TYPE_CHECKING

from elam_cvx.lazy import lazy_exports

if TYPE_CHECKING:
    from elam_cvx.io.export.python import export_python
    from elam_cvx.io.export.sql import export_sql
    from elam_cvx.io.models import SavedModel, load_model, save_model
    from elam_cvx.io.proofs import write_proof

__all__ = ["SavedModel", "export_python", "export_sql", "load_model", "save_model", "write_proof"]

__getattr__, __dir__ = lazy_exports(
    __name__,
    dict.fromkeys(__all__, "models")
    | {"write_proof": "proofs", "export_python": "export.python", "export_sql": "export.sql"},
    ["datasets"],
)
