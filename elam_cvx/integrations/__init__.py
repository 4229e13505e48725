"""Thin adapters from `PairLoss` to other libraries: ``torch``, and ``boosting``."""

from elam_cvx.lazy import lazy_exports

__getattr__, __dir__ = lazy_exports(__name__, {}, ("boosting", "torch"))
