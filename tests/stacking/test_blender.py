"""ELAMBlender: its weights, probabilities, decisions and summary."""

import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import rankdata
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics import roc_auc_score

from elam_cvx import ELAMBlender
from elam_cvx.blend import scale_choice
from elam_cvx.constraints import MaxShare, Ridge
from elam_cvx.errors import BlendWarning
from tests.support.oracle import differences, least_risk, risk
from tests.support.samples import score_sample

S, Y = score_sample()
FRAME = pd.DataFrame(S, columns=list("abcd"))


def test_weights_are_optimal_and_the_probability_is_their_mean_score():
    model = ELAMBlender(calibration=None).fit(S, Y)
    pairs = differences(S, Y)
    assert risk(pairs, model.weights_) == pytest.approx(least_risk(pairs), abs=1e-8)
    assert model.certificate_.gap <= 1e-8
    blended = S @ model.weights_ / model.weights_.sum()
    assert model.predict_proba(S)[:, 1] == pytest.approx(blended)
    assert model.decision_function(S) == pytest.approx(blended - 0.5)
    assert model.training_auc_ == pytest.approx(roc_auc_score(Y, blended))
    assert "rows that chose the weights" in model.summary()
    assert "separable" not in model.summary()


def test_one_model_fits_quietly():
    scores = [[0.1], [0.6], [0.4], [0.9]]
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        model = ELAMBlender().fit(scores, [0, 0, 1, 1])
    assert roc_auc_score([0, 0, 1, 1], model.decision_function(scores)) == 0.75


@pytest.mark.parametrize("calibration", ["auto", None, "sigmoid", "isotonic"])
@pytest.mark.parametrize(("weight", "rate"), [(None, 0.5), ([1, 1, 3, 3], 0.75)])
def test_a_model_worse_than_chance_gives_the_base_rate(calibration, weight, rate):
    scores = [[0.9], [0.8], [0.2], [0.1]]
    with pytest.warns(BlendWarning):
        model = ELAMBlender(calibration=calibration).fit(scores, [0, 0, 1, 1], weight)
    assert model.weights_.tolist() == model.normalized_weights_.tolist() == [0.0]
    assert model.predict_proba(scores)[:, 1] == pytest.approx([rate] * 4)
    assert model.predict(scores).tolist() == [rate > 0.5] * 4
    assert np.isfinite(model.decision_function(scores)).all()
    assert "Every weight is 0" in model.summary()


@pytest.mark.filterwarnings("ignore::elam_cvx.errors.BlendWarning")
@pytest.mark.parametrize("C", [10, 1e4])
def test_the_summary_reports_separable_classes(C):
    model = ELAMBlender(C=C).fit(np.column_stack([S[:, 0] / 2 + Y / 2, S[:, 1]]), Y)
    assert model.solution_.status == "optimal"
    assert "separable" in model.summary()


@pytest.mark.filterwarnings("ignore::elam_cvx.errors.BlendWarning")
def test_separability_is_found_when_the_bounded_optimum_misses_it():
    faint = np.column_stack([S[:, 0], 1e-6 * Y])
    points = np.random.default_rng(0).random((300, 2))
    for scores, y in ((faint, Y), (points, points @ [1, 1.2] > 1.1)):
        model = ELAMBlender(C=1, scale="raw").fit(scores, y)
        assert model.training_auc_ < 1
        assert "separable" in model.summary()
    # A positive and a negative in the same place: nearly separable is not separable.
    twin = np.argmin(np.abs(points @ [1, 1.2] - 1.1))
    model = ELAMBlender(C=1, scale="raw").fit(
        np.vstack([points, points[twin]]), np.append(y, not y[twin])
    )
    assert model.training_auc_ > 0.99
    assert "separable" not in model.summary()


@pytest.mark.filterwarnings("ignore::elam_cvx.errors.BlendWarning")
@pytest.mark.parametrize("scale", ["raw", "logit", "rank", "auto"])
@pytest.mark.parametrize(
    ("scores", "y"),
    [
        (S[:, [0, 0, 1]], Y),
        (np.random.default_rng(0).random((6, 15)), np.arange(6) % 2),
        (S, np.arange(len(Y)) == 3),
        (S * 1e3, Y),
        (S * 1e-6, Y),
        (S + 1e6, Y),
    ],
    ids=["duplicates", "wide", "one positive", "large", "tiny", "offset"],
)
def test_awkward_matrices_are_certified_and_a_constant_column_gets_nothing(scale, scores, y):
    scores = np.column_stack([scores, np.full(len(y), 0.3)])
    model = ELAMBlender(scale=scale).fit(scores, y)
    assert model.solution_.status == "optimal"
    assert model.weights_[-1] == 0
    assert np.isfinite(model.predict_proba(scores)).all()


def test_all_weights_at_the_bound_and_limits_are_reported():
    with pytest.warns(BlendWarning, match="plain average"):
        assert "plain average" in ELAMBlender(C=0.01, scale="raw").fit(S[:, :3], Y).summary()
    with pytest.warns(ConvergenceWarning):
        model = ELAMBlender(max_iter=2, solver="first-order", scale="raw").fit(S, Y)
    pairs = differences(S, Y)
    assert model.solution_.status == "limit"
    assert model.certificate_.gap >= risk(pairs, model.weights_) - least_risk(pairs)
    assert "not proven optimal" in model.summary()


@pytest.mark.parametrize("scale", ["raw", "logit", "rank", "auto"])
@pytest.mark.parametrize("calibration", ["auto", "isotonic"])
def test_integer_weights_repeat_and_remove_rows(scale, calibration):
    count = np.random.default_rng(1).integers(0, 3, len(Y))
    spoiled = np.where(count[:, None] > 0, S, 50.0)
    options = {"scale": scale, "calibration": calibration, "cost": 0.3, "tol": 1e-11}
    weighted = ELAMBlender(**options).fit(spoiled, Y, count)
    repeated = ELAMBlender(**options).fit(S.repeat(count, axis=0), Y.repeat(count))
    assert weighted.predict_proba(S) == pytest.approx(repeated.predict_proba(S), abs=1e-6)
    assert weighted.threshold_ == pytest.approx(repeated.threshold_, abs=1e-6)


def test_with_more_models_than_rows_weights_still_equal_repeats():
    rng = np.random.default_rng(0)
    scores, y, count = rng.random((12, 30)), np.arange(12) % 2, np.arange(12) % 5
    weighted = ELAMBlender().fit(scores[::-1], y[::-1], count[::-1])
    repeated = ELAMBlender().fit(scores.repeat(count, axis=0), y.repeat(count))
    assert np.array_equal(weighted.weights_, repeated.weights_)
    pairs = differences(scores.repeat(count, axis=0), y.repeat(count))
    assert weighted.certificate_.objective == pytest.approx(risk(pairs, weighted.weights_))


def test_a_fit_on_sampled_pairs_is_certified_over_all_pairs():
    model = ELAMBlender(n_pairs=100, random_state=1, scale="raw").fit(S, Y)
    pairs = differences(S, Y)
    excess = risk(pairs, model.weights_) - least_risk(pairs)
    assert model.solution_.gap <= 1e-8 < excess
    assert model.certificate_.gap == pytest.approx(excess, abs=1e-7)
    assert "sample of 100 pairs" in model.summary()
    for seed in (1, 2):
        again = ELAMBlender(n_pairs=100, random_state=seed, scale="raw").fit(S, Y)
        assert np.array_equal(again.weights_, model.weights_) == (seed == 1)


def test_strata_restrict_the_pairs():
    strata = np.array(list("uvw"))[np.arange(len(Y)) % 3]
    model = ELAMBlender(scale="raw").fit(S, Y, strata=strata)
    assert model.solution_.objective == pytest.approx(least_risk(differences(S, Y, strata)))
    assert "within strata" in model.summary()


def test_constraints_penalty_and_max_models_reach_the_problem():
    capped = ELAMBlender(constraints=MaxShare(0.1, "a"), penalty=Ridge(1e-3), scale="raw").fit(
        FRAME, Y
    )
    assert capped.normalized_weights_[0] == pytest.approx(0.1, abs=1e-6)
    assert capped.solution_.objective > risk(differences(S, Y), capped.weights_) + 1e-4

    single = ELAMBlender(max_models=1, scale="raw").fit(S, Y)
    best = min(least_risk(differences(S[:, [j]], Y)) for j in range(4))
    assert single.solution_.objective == pytest.approx(best, abs=1e-8)
    assert "every choice of at most 1" in single.summary()
    assert "chosen models only" in single.summary()


@pytest.mark.parametrize("calibration", ["auto", "sigmoid", "isotonic"])
@pytest.mark.parametrize("scale", ["raw", "logit", "rank"])
def test_labels_probabilities_and_decision_function_agree(calibration, scale):
    model = ELAMBlender(calibration=calibration, scale=scale).fit(S, np.array(["no", "yes"])[Y])
    new = np.random.default_rng(2).uniform(-0.5, 1.5, (500, 4))
    probability, decision = model.predict_proba(new)[:, 1], model.decision_function(new)
    assert np.array_equal(model.predict(new) == "yes", probability > 0.5)
    assert np.array_equal(decision > 0, probability > 0.5)
    assert (np.diff(probability[np.argsort(decision)]) >= 0).all()
    assert len(np.unique(model.decision_function(S))) == len(S)


def test_the_cost_changes_without_a_refit_and_keeps_the_ranking():
    model = ELAMBlender(calibration="isotonic", scale="raw").fit(S, Y)
    called = S @ model.weights_ > np.append(S @ model.weights_, -1)[:, None]
    for cost in (0.001, 0.2, 0.5, 0.9, 0.999):
        model.set_params(cost=cost)
        rules = np.vstack([model.predict(S) == 1, called])
        errors = np.where(Y == 1, (1 - cost) * ~rules, cost * rules).sum(axis=1)
        assert errors[0] == pytest.approx(errors[1:].min())
        assert roc_auc_score(Y, model.decision_function(S)) == pytest.approx(model.training_auc_)
    with pytest.raises(ValueError, match="cost"):
        model.set_params(cost=2).predict(S)


def test_rank_scale_blends_the_training_ranks_row_by_row():
    model = ELAMBlender(scale="rank").fit(S, Y)
    ranks = (rankdata(S, axis=0) - 0.5) / len(S)
    assert model.solution_.objective == pytest.approx(least_risk(differences(ranks, Y)))
    assert model.decision_function(S[5:6])[0] == model.decision_function(S)[5]


def test_logit_scale_takes_certain_scores_and_leaves_margins_alone():
    scores = np.column_stack([S[:, 0], S[:, 1].round(), 8 * S[:, 2] - 4])
    model = ELAMBlender(scale="logit").fit(scores, Y)
    scaled = scores.copy()
    scaled[:, :2] = np.log((scores[:, :2] + 0.002 * 0.4) / (1 - scores[:, :2] + 0.002 * 0.6))
    assert model.solution_.objective == pytest.approx(least_risk(differences(scaled, Y)))


@pytest.mark.parametrize("whole_up_to", [50_000, 2_000])
@pytest.mark.parametrize("truth", ["raw", "logit", "rank"])
def test_auto_finds_the_scale_on_which_the_truth_is_linear(truth, whole_up_to, monkeypatch):
    monkeypatch.setattr(scale_choice, "_WHOLE_UP_TO", whole_up_to)
    monkeypatch.setattr(scale_choice, "_ROWS_A_CLASS", 800)
    rng = np.random.default_rng(0)
    margins = rng.normal(size=(3000, 2)) * 3
    signal = margins if truth == "logit" else 8 * expit(margins) - 4
    if truth == "rank":
        signal = rng.uniform(-4, 4, (3000, 2))
    y = rng.random(3000) < expit(signal.sum(axis=1))
    scores = np.exp(3 * signal) if truth == "rank" else expit(margins)
    model = ELAMBlender(scale="auto").fit(scores, y)
    assert model.scale_ == truth
    assert np.array_equal(model.weights_, ELAMBlender(scale=truth).fit(scores, y).weights_)


def test_frames_are_aligned_by_name_and_unused_columns_are_not_needed():
    model = ELAMBlender().fit(FRAME, Y)
    assert model.weights_[3] == 0
    expected = model.decision_function(S)
    for frame in (FRAME[list("dcba")], FRAME[list("cab")].assign(id="text")):
        assert np.array_equal(model.decision_function(frame), expected)
    with pytest.raises(ValueError, match=r"lacks the columns \['a'\]"):
        model.predict(FRAME.drop(columns="a"))
    with pytest.raises(ValueError, match="NaN in row 0, column 'b'"):
        model.predict(FRAME.assign(b=np.nan))
    numbered = ELAMBlender().fit(pd.DataFrame(S), Y)
    assert numbered.decision_function(pd.DataFrame(S)[[3, 2, 1, 0]]) == pytest.approx(expected)


def test_a_float32_matrix_is_not_copied():
    rng = np.random.default_rng(0)
    y = rng.random(100_000) < 0.5
    scores = rng.random((len(y), 100), dtype=np.float32) + np.float32(0.02) * y[:, None]
    ELAMBlender(scale="raw").fit(S, Y)  # late imports are not the fit's memory
    tracemalloc.start()
    ELAMBlender(scale="raw").fit(scores, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < scores.nbytes


@pytest.mark.parametrize(
    ("options", "changes", "message"),
    [
        ({}, {"scores": FRAME.assign(c=np.where(np.arange(120) == 7, np.inf, 0))}, "row 7.*'c'"),
        ({}, {"scores": FRAME.astype("Float64").assign(b=pd.NA)}, "NaN in row 0, column 'b'"),
        ({}, {"scores": FRAME.assign(b="high")}, "'b' of scores must hold real numbers"),
        ({}, {"scores": FRAME[["a", "a"]]}, "'a' 2 times"),
        ({}, {"y": np.zeros(120)}, "one class"),
        ({}, {"y": np.arange(120) % 3}, "3 classes"),
        ({}, {"y": Y[1:]}, "y has length 119"),
        ({}, {"strata": Y[1:]}, "strata has length 119"),
        ({"calibration": None}, {"scores": FRAME.assign(c=2.0)}, "'c' has others"),
        ({"calibration": None, "scale": "rank"}, {}, "scale='raw'"),
        ({"calibration": "platt"}, {}, "calibration"),
        ({"scale": "log"}, {}, "scale"),
        ({"C": 0}, {}, "C must"),
        ({"cost": 1}, {}, "cost"),
        ({"n_pairs": 0.5}, {}, "n_pairs"),
        ({"loss": "nope"}, {}, "nope"),
        ({"solver": "nope"}, {}, "nope"),
        ({"random_state": "x"}, {}, "random_state"),
    ],
)
def test_bad_input_is_named_and_leaves_no_stale_fit(options, changes, message):
    model = ELAMBlender().fit(S, Y).set_params(**options)
    with pytest.raises(ValueError, match=message):
        model.fit(**{"scores": FRAME, "y": Y, **changes})
    with pytest.raises(NotFittedError):
        model.predict(S)


@pytest.mark.parametrize(("pos_label", "named"), [(None, "ok"), ("fraud", "fraud")])
def test_the_summary_names_the_positive_label(pos_label, named):
    labels = np.where(np.arange(40) % 4, "ok", "fraud")
    scores = (labels == named)[:, None] + np.random.default_rng(0).normal(size=(40, 2))
    summary = ELAMBlender(pos_label=pos_label).fit(scores, labels).summary()
    assert f"positive      '{named}'" in summary
