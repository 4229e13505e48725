"""Thresholds against trying every cut; calibration against scikit-learn."""

import pickle

import numpy as np
import pytest
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression

from elam_cvx.decisions import best_threshold, calibrate

METHODS = ["isotonic", "sigmoid"]


def sample(n, seed=0):
    rng = np.random.default_rng(seed)
    y = (rng.random(n) < 0.3).astype(int)
    return y, y + rng.normal(size=n), rng.integers(0, 4, n)


def test_no_cut_has_a_smaller_error_than_the_threshold():
    rng = np.random.default_rng(0)
    for _ in range(300):
        y = np.append([0, 1], rng.integers(0, 2, rng.integers(0, 20)))
        score = rng.integers(0, rng.integers(1, 9), len(y)) * 10.0 ** rng.integers(-9, 9)
        weight = np.append([1, 2], rng.integers(0, 3, len(y) - 2))
        cost = rng.choice([0.5, rng.uniform(0.01, 0.99)])
        cuts = np.array([best_threshold(y, score, cost, weight), -np.inf, *score])
        called = score > cuts[:, None]
        errors = np.where(y == 1, (1 - cost) * ~called, cost * called) @ weight
        assert np.isfinite(cuts[0])
        assert errors[0] == pytest.approx(errors[1:].min(), abs=1e-12)


@pytest.mark.parametrize(
    "score",
    [
        np.array([0.001, 0.002, 0.003, 0.004, 1]),
        np.array([1e-7, 2e-7, 3e-7, 4e-7, 5e-7], dtype=np.float32),
        1 + np.arange(1, 6) * np.finfo(np.float64).eps,
        1 + np.arange(5, dtype=np.float32) * np.finfo(np.float32).eps,
    ],
)
def test_a_perfect_cut_is_found_however_narrow(score):
    y = [0, 0, 1, 1, 1]
    assert (score > best_threshold(y, score)).tolist() == y


@pytest.mark.parametrize("method", METHODS)
def test_calibration_separates_tiny_float32_scores_and_extends_beyond_them(method):
    score = np.array([1e-7, 2e-7, 3e-7, 4e-7], dtype=np.float32)
    curve = pickle.loads(pickle.dumps(calibrate([0, 0, 1, 1], score, method)))
    assert (curve(score) > 0.5).tolist() == [False, False, True, True]
    assert curve([-np.inf, -1e300, -1, 1, 1e300]).tolist() == [0, 0, 0, 1, 1]


def test_isotonic_is_linear_between_subnormal_scores():
    curve = calibrate([0, 0, 1, 1], [0.0, 4e-320, 4e-320, 1.0])
    assert curve([1e-320, 0.5]) == pytest.approx([0.125, 0.75], abs=1e-3)
    assert curve(1e-320) == pytest.approx(0.125, abs=1e-3)


def test_isotonic_matches_scikit_learn():
    y, score, weight = sample(400)
    score, new = score.round(1), np.linspace(-5, 5, 333)
    oracle = IsotonicRegression(out_of_bounds="clip").fit(score, y, weight)
    assert calibrate(y, score, sample_weight=weight)(new) == pytest.approx(oracle.predict(new))


@pytest.mark.parametrize("n", [300, 60_000])
def test_sigmoid_is_the_logistic_regression_in_any_units(n):
    y, score, weight = sample(n)
    oracle = LogisticRegression(C=1e12, tol=1e-12).fit(score[:, None], y, weight)
    expected = oracle.predict_proba(score[:200, None])[:, 1]
    for moved in (score, 1e-9 * score, 1e6 * score + 1e9):
        curve = calibrate(y, moved, "sigmoid", weight / weight.sum())
        assert curve(moved[:200]) == pytest.approx(expected, abs=1e-6)


def test_a_huge_score_on_the_right_side_does_not_flatten_the_sigmoid():
    y, score, _ = sample(200)
    with_outlier = calibrate(np.append(y, 1), np.append(score, 1e200), "sigmoid")
    assert with_outlier(score) == pytest.approx(calibrate(y, score, "sigmoid")(score), abs=1e-6)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("score", [[7, 7, 7, 7], [4, 3, 2, 1]])
def test_a_useless_score_gets_the_base_rate(method, score):
    y = [1, 0, 0, 0] if score[0] == 7 else [0, 0, 0, 1]
    tolerance = 1e-12 if score[0] == 7 or method == "isotonic" else 1e-5
    assert calibrate(y, score, method)(score) == pytest.approx([0.25] * 4, abs=tolerance)


def test_bad_input_is_named():
    for cost in (0, 1, np.nan, "0.5", None):
        with pytest.raises(ValueError, match="cost"):
            best_threshold([0, 1], [0, 1], cost)
    with pytest.raises(ValueError, match="method"):
        calibrate([0, 1], [0, 1], "platt")
    with pytest.raises(ValueError, match="NaN at position 1"):
        calibrate([0, 1], [0, 1])([0.0, np.nan])
