"""Compare losses and their settings by held-out AUC, on the same splits."""

from elam_cvx.studies.loss_study.datasets import Dataset
from elam_cvx.studies.loss_study.study import compare_losses
from elam_cvx.studies.loss_study.summary import rank_losses, summarize_losses

__all__ = ["Dataset", "compare_losses", "rank_losses", "summarize_losses"]
