"""scikit-learn's forms for several labels and classes, against plain arrays."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.ensemble import StackingClassifier
from sklearn.naive_bayes import GaussianNB

from elam_cvx import ELAMBlender, ELAMClassifier
from elam_cvx.studies import evaluate

RNG = np.random.default_rng(0)
Y = RNG.integers(2, size=(80, 3))
P = 1 / (1 + np.exp(1 - 2 * Y[..., None] + RNG.normal(size=(80, 3, 2))))


def by_label(matrix):
    return [np.column_stack([1 - p, p]) for p in matrix.T]


FORMS = {
    "mapping": (2, lambda p: {"a": by_label(p[..., 0]), "b": by_label(p[..., 1])}),
    "mixed": (2, lambda p: {"a": by_label(p[..., 0]), "b": p[..., 1]}),
    "list of models": (2, lambda p: [by_label(p[..., 0]), by_label(p[..., 1])]),
    "one model": (1, lambda p: by_label(p[..., 0])),
    "list of rows": (2, list),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_list_with_an_array_for_each_label(form):
    n_models, given = FORMS[form]
    plain, fitted = ELAMBlender().fit(P[..., :n_models], Y), ELAMBlender().fit(given(P), Y)
    np.testing.assert_array_equal(fitted.weights_, plain.weights_)
    for n_rows in (1, 2, 3, 80):
        expected = plain.predict_proba(P[:n_rows, :, :n_models])
        np.testing.assert_array_equal(fitted.predict_proba(given(P[:n_rows])), expected)


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_matrix, sparse.dok_array])
def test_a_sparse_y(kind):
    expected = ELAMBlender().fit(P, Y).weights_
    np.testing.assert_array_equal(ELAMBlender().fit(P, kind(Y)).weights_, expected)


@pytest.mark.filterwarnings("ignore::elam_cvx.errors.BlendWarning")
def test_both_in_an_evaluation():
    found = evaluate(ELAMBlender(), FORMS["mapping"][1](P), sparse.csr_array(Y), cv=2)
    assert found["auc"][0] == evaluate(ELAMBlender(), P, Y, cv=2)["auc"][0]


def test_a_label_that_a_model_never_saw_has_one_column():
    with pytest.raises(ValueError, match=r"Model 'a'.*Array 2 has \(80, 1\)"):
        ELAMBlender().fit({"a": [*by_label(P[:, :2, 0]), np.ones((80, 1))]}, Y)


def test_coded_classes_beside_named_columns():
    frame = pd.DataFrame(P[..., 0], columns=["elm", "fir", "oak"])
    with pytest.raises(ValueError, match="'oak', whose names do not match the classes '0'"):
        ELAMBlender().fit({"a": frame}, np.arange(80) % 3)


def test_a_final_estimator_for_three_classes_points_to_the_classifier():
    stack = StackingClassifier([("bayes", GaussianNB())], ELAMBlender(), cv=2)
    with pytest.raises(ValueError, match="use ELAMClassifier"):
        stack.fit(P[..., 0], np.arange(80) % 3)


def test_the_rarer_of_two_classes_is_named():
    with pytest.raises(ValueError, match="The class 'fraud' of y has only 1 row"):
        ELAMClassifier([("bayes", GaussianNB())]).fit(P[..., 0], ["fraud", *["sound"] * 79])
