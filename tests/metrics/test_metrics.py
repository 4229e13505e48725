"""AUC and its uncertainty, against tables of all pairs and against simulation."""

from statistics import NormalDist

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from sklearn.metrics import roc_auc_score

from elam_cvx.metrics import auc, auc_interval, compare_auc, cv_auc_interval, partial_auc
from tests.support.oracle import pair_wins


def wins(y, score):
    return (np.sign(score[y == 1, None] - score[None, y == 0]) + 1) / 2


def delong_variance(table):
    rows, columns = table.shape
    return table.mean(axis=1).var(ddof=1) / rows + table.mean(axis=0).var(ddof=1) / columns


def tied_sample(seed, n=60):
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(n) % 3 == 0).astype(int)
    return y, np.round(y + rng.normal(size=n)), rng


@pytest.mark.parametrize("seed", range(5))
def test_weighted_auc_is_the_weighted_share_of_ordered_pairs(seed):
    y, score, rng = tied_sample(seed)
    weight = rng.integers(0, 4, len(y)) * rng.random(len(y))
    expected = np.average(wins(y, score), weights=np.outer(weight[y == 1], weight[y == 0]))
    assert auc(y, score) == pytest.approx(wins(y, score).mean(), abs=1e-14)
    assert auc(y, score, weight) == pytest.approx(expected, abs=1e-14)
    assert auc_interval(y, score, weight).auc == pytest.approx(expected, abs=1e-14)


@pytest.mark.parametrize(
    "shaped",
    [
        lambda score: score,
        np.sort,
        np.round,
        np.zeros_like,
        lambda score: score.clip(1),  # most rows tie at the least score
        lambda score: score.clip(None, -1),
        lambda score: score.astype(np.float32),
    ],
)
@pytest.mark.parametrize("rate", [0.0001, 0.5])
def test_auc_of_many_rows_matches_scikit_learn(shaped, rate):
    rng = np.random.default_rng(0)
    y = rng.permutation(30_000) < rate * 30_000
    score = shaped(y + rng.normal(size=len(y)))
    assert auc(y, score) == pytest.approx(roc_auc_score(y, score), abs=1e-14)


def test_the_greater_label_is_positive_and_rows_go_by_position():
    y = pd.Series(["yes", "no", "yes", "no"], index=[3, 2, 1, 0])
    assert auc(y, pd.Series([0.9, 0.6, 0.4, 0.1])) == 0.75


@pytest.mark.parametrize("seed", range(3))
def test_interval_and_paired_test_use_delongs_variance(seed):
    y, a, rng = tied_sample(seed)
    b = a + rng.normal(size=len(y))
    error = np.sqrt(delong_variance(wins(y, a)))
    interval = auc_interval(y, a, level=0.9)
    assert interval.standard_error == pytest.approx(error)
    assert interval.low == pytest.approx(interval.auc - norm.ppf(0.95) * error)

    table = wins(y, a) - wins(y, b)
    test = compare_auc(y, a, b)
    assert test.difference == pytest.approx(table.mean())
    assert test.p_value == pytest.approx(
        2 * norm.sf(abs(table.mean()) / delong_variance(table) ** 0.5)
    )


@pytest.mark.parametrize("share", [0.5, 0.1])
def test_intervals_on_1000_rows_cover_93_to_97_percent(share):
    rng, truth = np.random.default_rng(0), norm.cdf(1 / np.sqrt(2))
    covered = []
    for _ in range(1000):
        y = rng.random(1000) < share
        interval = auc_interval(y, y + rng.normal(size=1000))
        covered.append(interval.low <= truth <= interval.high)
    assert 0.93 <= np.mean(covered) <= 0.97


def test_cross_validated_auc_ignores_shifts_between_folds():
    y = np.tile([0, 0, 1], 40)
    folds = np.repeat(list("abcd"), 30)
    score = y + np.random.default_rng(0).normal(size=120) + np.repeat([0, 9, -9, 3], 30)
    tables = [wins(y[folds == k], score[folds == k]) for k in "abcd"]
    result = cv_auc_interval(y, score, folds)
    assert result.auc == pytest.approx(np.mean([table.mean() for table in tables]))
    assert result.standard_error == pytest.approx(np.sqrt(sum(map(delong_variance, tables))) / 4)


def test_neither_copies_in_a_group_nor_large_weights_narrow_an_interval():
    y, score, _ = tied_sample(0)
    plain = auc_interval(y, score)
    copies = auc_interval(np.tile(y, 5), np.tile(score, 5), groups=np.tile(np.arange(60), 5))
    assert copies.standard_error == pytest.approx(plain.standard_error)
    assert copies.low < plain.low < plain.high < copies.high
    assert auc_interval(y, score, np.full(60, 1000.0)) == pytest.approx(plain)


def test_degenerate_samples_claim_nothing():
    assert auc_interval([0, 0, 1], [1, 2, 3])[:3] == (1.0, 0.0, 1.0)
    y, score, _ = tied_sample(1)
    assert compare_auc(y, score, 2 * score).p_value == 1.0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: auc([1, 1], [1, 2]), "one class"),
        (lambda: auc([0, 1, 2], [1, 2, 3]), "3 classes"),
        (lambda: auc(["a", None], [1, 2]), "y has a missing value.*row 1"),
        (lambda: auc([0, 1], [1, np.nan]), "score has NaN.*row 1"),
        (lambda: auc([0, 1], [1, 2, 3]), "score has length 3"),
        (lambda: auc([0, 1], [1, 2], [1, -1]), "sample_weight is negative in row 1"),
        (lambda: auc([0, 1], [1, 2], [1, 0]), "zero for every positive"),
        (lambda: auc_interval([0, 1], [1, 2], level=95), "level"),
        (lambda: cv_auc_interval([0, 1, 1], [1, 2, 3], [0, 0, 7]), "Fold 7"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("grouped", [False, True])
def test_the_published_interval_over_folds(grouped):
    rng = np.random.default_rng(0)
    y, unit = rng.random(300) < 0.2, np.arange(300) // (1 + 2 * grouped)
    fold, score, variances = np.minimum(unit % 7, 4), 1.5 * y + rng.normal(size=300), []
    for inside in (fold == k for k in range(5)):
        wins, terms = pair_wins(y[inside], score[inside]), np.zeros(300)
        terms[inside & y] = (wins.mean(axis=1) - wins.mean()) / y.mean()
        terms[inside & ~y] = (wins.mean(axis=0) - wins.mean()) / (1 - y.mean())
        by_unit = np.bincount(unit, terms)[np.unique(unit[inside])] / (1 + 2 * grouped)
        variances.append(np.mean(by_unit**2))
    groups = unit if grouped else None
    published = cv_auc_interval(y, score, fold, groups=groups, small_sample=False)
    assert published.standard_error == pytest.approx(np.sqrt(np.mean(variances) / (unit[-1] + 1)))
    assert published.auc == cv_auc_interval(y, score, fold).auc


def test_partial_auc():
    y, score = np.arange(40) % 2, np.random.default_rng(0).normal(size=40)
    area = pair_wins(y, score)[:, np.argsort(-score[y == 0])[:5]].mean() * 0.25
    standardised = (1 + (area - 0.25**2 / 2) / (0.25 - 0.25**2 / 2)) / 2
    assert partial_auc(y, score, max_fpr=0.25) == pytest.approx(standardised)
    with pytest.raises(ValueError, match="max_fpr"):
        partial_auc(y, score, max_fpr=1.5)


@pytest.mark.parametrize("n_groups", [3, 10])
def test_intervals_over_few_groups_cover(n_groups):
    """A site's classes lie N(1, 0.5) apart, so over all sites the AUC is that of N(1, 2.25)."""
    rng, truth = np.random.default_rng(0), NormalDist().cdf(1 / 1.5)
    site, hits = np.repeat(np.arange(n_groups), 100), np.zeros(2)
    for _ in range(400):
        y = rng.random(len(site)) < 0.3
        score = y * rng.normal(1, 0.5, n_groups)[site] + rng.normal(size=len(site))
        found = auc_interval(y, score, groups=site), cv_auc_interval(y, score, site, groups=site)
        hits += [each.low <= truth <= each.high for each in found]
    assert (hits >= 0.92 * 400).all()
