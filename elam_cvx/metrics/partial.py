"""The area under the first part of the ROC curve."""

from numpy.typing import ArrayLike

from elam_cvx.validation.columns import as_numbers
from elam_cvx.validation.rows import Rows
from elam_cvx.validation.settings import as_rate


def partial_auc(
    y: ArrayLike, score: ArrayLike, *, max_fpr: float, sample_weight: ArrayLike | None = None
) -> float:
    """Return the area under the ROC curve up to the false-positive rate ``max_fpr``.

    The area is standardised so that chance has 0.5 and a perfect ranking 1. This is scikit-learn's
    ``roc_auc_score(..., max_fpr=)``, with this package's checks of the input.

    Parameters
    ----------
    y : array-like of shape (n_samples,)
        Two distinct labels, of which the greater is the positive class.
    score : array-like of shape (n_samples,)
        Finite numbers of any size, where greater means more likely to be positive.
    max_fpr : float in (0, 1]
        The false-positive rate at which the area ends.
    sample_weight : array-like of shape (n_samples,), optional
        The weight of each row.

    Returns
    -------
    float
        The standardised partial AUC.

    Examples
    --------
    >>> from elam_cvx.metrics import partial_auc
    >>> round(partial_auc([0, 1, 0, 1], [0.1, 0.4, 0.5, 0.8], max_fpr=0.5), 3)
    0.667
    """
    from sklearn.metrics import roc_auc_score

    rows, rate = Rows.of(None, y, sample_weight), as_rate(max_fpr, "max_fpr")
    values = as_numbers(score, "score", len(rows))
    return float(roc_auc_score(rows.is_positive, values, sample_weight=rows.weight, max_fpr=rate))
