"""AUC and concordance, with their uncertainty. A tie counts one half."""

from elam_cvx.metrics.intervals import (
    AUCComparison,
    AUCInterval,
    auc_interval,
    compare_auc,
    concordance_interval,
    cv_auc_interval,
)
from elam_cvx.metrics.orders import concordance
from elam_cvx.metrics.partial import partial_auc
from elam_cvx.ranking import auc

__all__ = [
    "AUCComparison",
    "AUCInterval",
    "auc",
    "auc_interval",
    "compare_auc",
    "concordance",
    "concordance_interval",
    "cv_auc_interval",
    "partial_auc",
]
