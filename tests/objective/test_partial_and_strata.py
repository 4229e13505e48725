"""``max_fpr`` and ``aggregate``."""

import numpy as np
import pytest
from sklearn.naive_bayes import GaussianNB

from elam_cvx import ELAMBlender, ELAMClassifier, PairwiseProblem
from elam_cvx.constraints import Total
from elam_cvx.errors import BlendWarning
from elam_cvx.losses import Logistic
from elam_cvx.objective.risk import PairRisk
from elam_cvx.problem.inputs import pairs_of
from elam_cvx.validation.rows import Rows
from tests.support.oracle import assert_solves, conic_value, listed_optimum, pair_auc
from tests.support.samples import make_scores, table_sample

X, y = make_scores(3, 45, 3)
X = X + 0.15 * y[:, None]
STRATA = np.minimum(np.arange(45) % 5, 2)
WEIGHT = np.random.default_rng(0).integers(4, size=45) * 0.3
KINDS = {
    "partial": {"max_fpr": 0.37},
    "weighted partial": {"max_fpr": 0.5, "sample_weight": WEIGHT},
    "partial in strata": {"max_fpr": 0.6, "strata": STRATA},
    "macro": {"aggregate": "macro", "strata": STRATA, "sample_weight": WEIGHT},
    "worst": {"aggregate": "worst", "strata": STRATA, "sample_weight": WEIGHT},
    "macro partial": {"aggregate": "macro", "strata": STRATA, "max_fpr": 0.6},
    "worst partial": {"aggregate": "worst", "strata": STRATA, "max_fpr": 0.6},
}


@pytest.mark.parametrize("ties", [False, True])
@pytest.mark.parametrize("loss", ["logistic", "hinge", "squared_hinge"])
@pytest.mark.parametrize("kind", KINDS)
def test_the_optimum_is_that_of_the_definition(kind, loss, ties):
    scores = np.round(3 * X) / 3 if ties else X
    problem = PairwiseProblem(scores, y, loss=loss, **KINDS[kind])
    solution = problem.solve()
    assert_solves(solution, listed_optimum(scores, y, loss=loss, **KINDS[kind]))
    assert_solves(solution, conic_value(problem.to_cvxpy()[0]))


@pytest.mark.parametrize("kind", ["partial", "worst", "macro"])
def test_a_conic_solver_and_the_blender(kind):
    optimum, rows = listed_optimum(X, y, **KINDS[kind]), ("sample_weight", "strata")
    assert_solves(PairwiseProblem(X, y, **KINDS[kind]).solve("clarabel", tol=1e-7), optimum)
    blender = ELAMBlender(**{k: v for k, v in KINDS[kind].items() if k not in rows}, scale="raw")
    assert_solves(blender.fit(X, y, *map(KINDS[kind].get, rows)).solution_, optimum)


def test_a_stack_takes_its_folds_as_strata():
    features, labels = table_sample()
    options = {"pairs": "within-fold", "aggregate": "worst", "cv": 3}
    stack = ELAMClassifier([("bayes", GaussianNB())], **options, scale="raw").fit(features, labels)
    scores, folds = np.asarray(stack.oof_scores_), stack.oof_folds_
    assert_solves(stack.solution_, listed_optimum(scores, labels, strata=folds, aggregate="worst"))


def test_the_auc_over_strata():
    w = np.array([1, 2, 0.5])
    aucs = [pair_auc(y[k == STRATA], X[k == STRATA] @ w) for k in range(3)]
    for aggregate, expected in (("macro", np.mean(aucs)), ("worst", min(aucs))):
        problem = PairwiseProblem(X, y, strata=STRATA, aggregate=aggregate)
        assert problem.auc(w) == pytest.approx(expected)


def test_an_optimum_at_0_names_the_remedies():
    scores, labels = make_scores(0, 200, 3)
    with pytest.warns(BlendWarning, match="Total.*raise max_fpr"):
        solution = PairwiseProblem(scores, labels, max_fpr=0.02).solve()
    assert (solution.status, solution.objective) == ("optimal", pytest.approx(np.log(2)))
    assert not PairwiseProblem(scores, labels, max_fpr=0.02, constraints=Total(1)).solve().notes


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"max_fpr": 0.3, "loss": "squared"}, "never rises"),
        ({"max_fpr": 0.3, "loss": "huber"}, "never rises"),
        ({"max_fpr": 0}, "max_fpr must be"),
        ({"max_fpr": 5}, "at most 1"),
        ({"max_fpr": 0.3, "solver": "newton"}, "max_fpr gives kinks"),
        ({"max_fpr": 0.3, "n_pairs": 50}, "n_pairs needs a mean"),
        ({"aggregate": "worst"}, "there are none"),
        ({"aggregate": "mean"}, "aggregate must be one of"),
    ],
)
def test_refusals(options, words):
    with pytest.raises(ValueError, match=words):
        ELAMBlender(**options).fit(X, y)


@pytest.mark.parametrize("offset", [0.0, 1e6])
def test_large_strata_are_centred_only_for_cause_and_lose_nothing(offset):
    rng = np.random.default_rng(0)
    y, strata = np.arange(120_000) % 2, np.arange(120_000) // 40_000
    scores = y[:, None] * 0.3 + rng.integers(-64, 64, (120_000, 10)) / 64
    problem = PairwiseProblem(scores + offset * strata[:, None], y, strata=strata, loss="squared")
    solution = problem.solve()
    by_class = (scores @ solution.weights).reshape(3, -1, 2)
    mean, variance = by_class.mean(axis=1), by_class.var(axis=1).sum(axis=1)
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(
        np.mean((1 - np.diff(mean)[:, 0]) ** 2 + variance), abs=1e-9
    )


def test_a_sample_of_strata_evens_out_the_classes_and_keeps_the_risk():
    rng = np.random.default_rng(0)
    strata = np.r_[np.zeros(6_000, int), 1 + np.arange(120_000) // 100]  # each half the pairs
    labels = rng.random(len(strata)) < np.where(strata == 0, 0.1, 0.5)
    scores = (rng.normal(size=len(strata)) + np.where(strata == 0, 3, -1) * labels)[:, None]
    pairs = pairs_of(Rows.of_scores(scores, labels, strata=strata)).pairs
    risk, w = PairRisk(pairs, Logistic()), np.ones(1)
    assert risk.subsampled().at(w).value == pytest.approx(risk.at(w).value, rel=0.08)
    sample = pairs.subsampled.gather("A test")
    positives, negatives = sample.group_sums(None)[-1]
    assert 0.6 < positives / negatives < 1.6
