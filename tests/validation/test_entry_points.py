"""Every entry point refuses the same input in the same words."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from elam_cvx import ELAMBlender, ELAMClassifier, PairwiseProblem
from elam_cvx.decisions import best_threshold
from elam_cvx.metrics import auc, auc_interval
from elam_cvx.reports import plot_roc
from elam_cvx.studies import compare_losses, evaluate
from elam_cvx.studies.baselines import greedy_weights
from elam_cvx.studies.loss_study import Dataset
from elam_cvx.studies.solver_study import Instance
from tests.support.samples import alternating_scores

S, Y = alternating_scores(n=40)
ENTRY_POINTS = {
    "problem": lambda s, y, w: PairwiseProblem(s, y, sample_weight=w),
    "blender": lambda s, y, w: ELAMBlender().fit(s, y, w),
    "auc": lambda s, y, w: auc(y, s[:, 0], w),
    "interval": lambda s, y, w: auc_interval(y, s[:, 0], w),
    "threshold": lambda s, y, w: best_threshold(y, s[:, 0], 0.5, w),
    "plot": lambda s, y, w: plot_roc(y, s[:, 0], sample_weight=w),
    "baseline": greedy_weights,
    "evaluate": lambda s, y, w: evaluate(ELAMBlender(), s, y, sample_weight=w),
    "losses": lambda s, y, w: compare_losses(Dataset(s, y, sample_weight=w)),
    "solvers": lambda s, y, w: Instance(s, y, sample_weight=w).problem(),
}
THIRD = np.arange(40) == 3
BAD_SCORES = {
    "masked cell in row 3": np.ma.masked_array(S, np.outer(THIRD, [1, 0, 0])),
    "not dates or durations": (1e3 * S).astype("datetime64[D]"),
    "Complex data not supported": S + 1j,
}
BAD_ROWS = {
    "y has a masked cell in row 3": (np.ma.masked_array(Y, THIRD), None),
    "y has a missing value.*row 3": (pd.to_datetime(pd.Series(Y)).mask(THIRD), None),
    "y must have two classes, but has 3": (np.arange(40) % 3, None),
    "Complex data not supported: sample_weight": (Y, np.ones(40) + 1j),
    "sample_weight has a masked cell in row 3": (Y, np.ma.masked_array(np.ones(40), THIRD)),
    "sample_weight is negative in row 3": (Y, 1.0 - 2 * THIRD),
}


@pytest.mark.parametrize("entry", ENTRY_POINTS)
@pytest.mark.parametrize("message", BAD_SCORES)
def test_bad_scores(entry, message):
    with pytest.raises(ValueError, match=message):
        ENTRY_POINTS[entry](BAD_SCORES[message], Y, None)


@pytest.mark.parametrize("entry", [*ENTRY_POINTS, "stack"])
@pytest.mark.parametrize("message", BAD_ROWS)
def test_bad_labels_and_weights(entry, message):
    if entry == "stack" and "two classes" in message:
        message, rows = "continuous values", (np.arange(40) / 3, None)  # it takes several classes
    else:
        rows = BAD_ROWS[message]
    stack = ELAMClassifier([("linear", LogisticRegression())])
    with pytest.raises(ValueError, match=message):
        ENTRY_POINTS.get(entry, stack.fit)(S, *rows)


@pytest.mark.parametrize("message", BAD_SCORES)
def test_bad_scores_at_prediction(message):
    with pytest.raises(ValueError, match=message):
        ELAMBlender().fit(S, Y).predict(BAD_SCORES[message])


def test_a_stack_refuses_masked_features():
    stack, masked = (
        ELAMClassifier([("linear", LogisticRegression())]),
        np.ma.masked_equal(S, S[3, 0]),
    )
    with pytest.raises(ValueError, match="X has a masked cell in row 3"):
        stack.fit(masked, np.arange(40) % 2)
    with pytest.raises(ValueError, match="X has a masked cell in row 3"):
        stack.fit(S, np.arange(40) % 2).predict(masked)
