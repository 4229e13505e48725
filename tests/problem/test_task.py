"""The penalty's gradient and a batch's rows, as a user's solver gets them."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

from elam_cvx import PairwiseProblem
from elam_cvx.constraints import Lasso, MaxShare, Ridge, ShareDistance
from tests.support.samples import make_scores

X, Y = make_scores(0, 40, 3)
W = np.array([0.5, 2.0, 1.25])


def task_of(scores=X, **options):
    class Keep:
        def solve(self, task):
            self.task = task
            return task.start

    solver = Keep()
    with pytest.warns(UserWarning, match="with a gap|Every weight is 0"):
        PairwiseProblem(scores, Y, **options).solve(solver)
    return solver.task


@pytest.mark.parametrize(
    ("options", "w"),
    [
        ({}, W),
        ({"constraints": MaxShare(0.6)}, W),
        ({"penalty": [Ridge(0.01), Lasso(0.02)], "bounds": (-5, 5)}, W * [1, -1, 1]),
        ({"penalty": Lasso(0.02)}, W * [1, 0, 1]),
        ({"penalty": [Ridge(0.01), Lasso(0.02)], "constraints": MaxShare(0.6)}, W),
        ({"penalty": ShareDistance([1, 1, 2], 0.1)}, W),
        ({"penalty": lambda w: 0.01 * (cp.norm(w - 1) + cp.log_sum_exp(w) + cp.norm1(w))}, W),
    ],
)
def test_the_penalty_s_gradient_matches_forward_differences(options, w):
    task = task_of(**options)
    slopes = [(task.penalty(w + step) - task.penalty(w)) / 1e-7 for step in 1e-7 * np.eye(3)]
    np.testing.assert_allclose(task.penalty_gradient(w), slopes, atol=1e-6)


def test_a_penalty_without_a_gradient_names_the_other_way():
    with pytest.raises(ValueError, match="proximal"):
        task_of(penalty=lambda w: -0.01 * cp.sum(cp.log(w))).penalty_gradient(W * [1, 0, 1])


@pytest.mark.parametrize("kind", [np.array, sparse.csr_array])
def test_a_batch_s_rows_are_its_pairs(kind):
    strata = np.arange(40) // 20
    task = task_of(kind(X), strata=strata, sample_weight=1 + np.arange(40) % 3)
    batch = task.draw(50)
    above, below = (sparse.csr_array(side).toarray() for side in batch.rows())
    assert task.passes == 100 / 40
    pairs = [X[(strata == k) & (Y == 1)][:, None] - X[(strata == k) & (Y == 0)] for k in (0, 1)]
    possible = np.concatenate([each.reshape(-1, 3) for each in pairs])
    assert all(np.isclose(possible, row).all(axis=1).any() for row in above - below)
    assert np.logaddexp(0, (below - above) @ W).mean() == pytest.approx(batch.value(W))
