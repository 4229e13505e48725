"""Grades, survival times and preferences give what their listed pairs give."""

import hashlib
import json
import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_svmlight_file
from sklearn.linear_model import LogisticRegression

from elam_cvx import ELAMBlender, ELAMClassifier, PairLoss, PairwiseProblem, atoms
from elam_cvx.constraints import Ridge
from elam_cvx.io import write_proof
from elam_cvx.labels import Graded, Preferences, Survival
from elam_cvx.metrics import auc, auc_interval, concordance, concordance_interval
from elam_cvx.proofs import verify
from tests.support.oracle import FORMULAS
from tests.support.orders import KINDS, Listed, draw_order

FREE = {"bounds": (None, None), "penalty": Ridge(1e-3)}


def case(kind, n=60, extras=True, seed=0):
    rng = np.random.default_rng(seed)
    X = np.round(rng.normal(size=(n, 3)), 1)
    y, outranks = draw_order(kind, X @ [1.0, -0.5, 0.2], rng)
    more = {"sample_weight": rng.integers(4, size=n) / 2, "strata": rng.integers(3, size=n)}
    return X, y, outranks, more if extras else {}


@pytest.mark.parametrize("extras", [False, True])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("n", [40, 900])
def test_every_loss_and_its_derivatives(kind, n, extras):
    X, y, outranks, more = case(kind, n, extras)
    listed, w = Listed(outranks, **more), np.sqrt([0.7, 0.2, 0.03])
    s, differences = X @ w, X[listed.i] - X[listed.j]
    for loss in FORMULAS:
        value, slopes, curvatures = (listed.terms(loss, order, s) for order in range(3))
        f, problem = PairLoss(y, loss, **more), PairwiseProblem(X, y, loss=loss, **more)
        assert f.value(s) == pytest.approx(value.sum(), rel=1e-12)
        assert f.gradient(s) == pytest.approx(listed.by_row(slopes, -1), abs=1e-13)
        assert f.hessian_diagonal(s) == pytest.approx(listed.by_row(curvatures), abs=1e-13)
        assert problem.objective(w) == pytest.approx(value.sum(), rel=1e-12)
        assert problem.gradient(w) == pytest.approx(slopes @ differences, abs=1e-11)
        hessian = differences.T * curvatures @ differences
        assert problem.hessian(w) == pytest.approx(hessian, abs=1e-10)
    assert kind == "preferences" or problem.n_pairs == len(listed.i)
    share = np.average(listed.credits(np.round(s)), weights=listed.shares)
    assert concordance(y, np.round(s), **more) == pytest.approx(share, abs=1e-13)
    assert problem.auc([1, 0, 0]) == pytest.approx(listed.shares @ listed.credits(X[:, 0]))


@pytest.mark.parametrize("size", [30, 3_000])
@pytest.mark.parametrize("scale", [1e-3, 1.0, 40.0, 1e4])
@pytest.mark.parametrize("max_fpr", [None, 0.25])
def test_the_loss_of_two_classes(size, scale, max_fpr):
    rng = np.random.default_rng(1)
    y, weight = np.arange(size) % 3 == 0, 1.0 + np.arange(size) % 2
    s = scale * (rng.normal(size=size) + y)
    kept, zeros = weight.copy(), np.flatnonzero(~y)[np.argsort(-s[~y])]
    room = (max_fpr or 1) * weight[zeros].sum() - np.cumsum(weight[zeros]) + weight[zeros]
    kept[zeros] = np.clip(room, 0, weight[zeros])
    listed, f = Listed(np.outer(y, ~y), kept), PairLoss(y, sample_weight=weight, max_fpr=max_fpr)
    assert f.value(s) == pytest.approx(listed.terms("logistic", 0, s).sum(), rel=1e-11)
    slopes = listed.by_row(listed.terms("logistic", 1, s), -1)
    assert pickle.loads(pickle.dumps(f)).gradient(s) == pytest.approx(slopes, abs=1e-13)


def test_a_tiny_loss_keeps_its_digits():
    assert PairLoss([1, 0]).value([50.0, 0.0]) == pytest.approx(np.exp(-50), rel=1e-12)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("aggregate", ["pooled", "macro", "worst"])
def test_the_optimum_and_its_proof(kind, aggregate):
    X, y, outranks, more = case(kind)
    X = X + 1e6 * more["strata"][:, None]  # offsets cancel within each stratum
    listed, w = (
        Listed(outranks, **more, aggregate=aggregate.replace("worst", "macro")),
        cp.Variable(3),
    )
    terms = cp.multiply(listed.shares, cp.square(cp.pos(1 - (X[listed.i] - X[listed.j]) @ w)))
    each = [3 * cp.sum(terms[listed.strata == k]) for k in range(3)]
    risk = cp.maximum(*each) if aggregate == "worst" else cp.sum(terms)
    optimum = cp.Problem(cp.Minimize(risk + 1e-3 * cp.sum_squares(w))).solve(cp.CLARABEL)
    problem = PairwiseProblem(X, y, loss="squared_hinge", aggregate=aggregate, **FREE, **more)
    solution = problem.solve()
    assert (solution.status, solution.objective) == ("optimal", pytest.approx(optimum, abs=1e-7))
    assert problem.to_cvxpy()[0].solve(cp.CLARABEL) == pytest.approx(optimum, abs=1e-7)
    assert problem.certify(w.value).gap < 1e-6
    folder = write_proof(problem, "proof")
    assert verify.check(folder, exact=aggregate == "macro", say=len) < 1e-6
    assert "y" not in np.load(folder / "data.npz")


@pytest.mark.parametrize("kind", KINDS)
def test_a_subsample_is_unbiased_and_sparse_rows_agree(kind):
    X, y, _, more = case(kind, 2_000)
    problem, w = PairwiseProblem(X, y, **more), [1.0, -0.5, 0.0]
    n_pairs = min(problem.n_pairs - 1, 20_000)
    draws = [problem.subsample(n_pairs, random_state=k).objective(w) for k in range(20)]
    assert abs(np.mean(draws) - problem.objective(w)) < 4 * np.std(draws) / np.sqrt(20)
    other = PairwiseProblem(sparse.csr_array(X), y, **more)
    assert other.hessian(w) == pytest.approx(problem.hessian(w), abs=1e-12)


@pytest.mark.parametrize("kind", ["survival", "preferences"])
@pytest.mark.parametrize("by", ["positive", "negative", "stratum"])
def test_vectors_of_risks(kind, by):
    X, y, outranks, more = case(kind, 30)
    listed, w = Listed(outranks, **more), cp.Variable(3)
    keys = {"positive": listed.i, "negative": listed.j, "stratum": listed.strata}[by]
    means = (np.unique(keys)[:, None] == keys) * listed.shares
    own = means / means.sum(axis=1, keepdims=True) @ cp.logistic((X[listed.j] - X[listed.i]) @ w)
    risks, ridge = atoms.pair_risks(X, y, w, by=by, **more), 0.01 * cp.sum_squares(w)
    optimum = cp.Problem(cp.Minimize(cp.max(own) + ridge)).solve(cp.CLARABEL)
    assert risks.value == pytest.approx(own.value, abs=1e-12)
    result = atoms.solve(cp.Problem(cp.Minimize(cp.max(risks) + ridge)))
    assert (result.status, result.objective) == ("optimal", pytest.approx(optimum, abs=1e-6))


@pytest.mark.parametrize("kind", KINDS)
def test_the_standard_error(kind):
    X, y, outranks, more = case(kind)
    listed, s = Listed(outranks, more["sample_weight"]), X[:, 0]
    share = listed.shares @ listed.credits(s)
    error = np.linalg.norm(listed.by_row(listed.shares * (listed.credits(s) - share)))
    found = concordance_interval(y, s, more["sample_weight"], level=0.9)
    assert found.standard_error == pytest.approx(error)
    assert found.high - found.auc == pytest.approx(1.6448536 * error)


def test_the_interval_of_many_queries_covers_their_mean():
    rng, found = np.random.default_rng(0), []
    for _ in range(150):
        merit, query = rng.normal(size=300), np.arange(300) // 6
        score = merit * rng.uniform(0, 2, 50)[query] + rng.normal(size=300)
        found.append(concordance_interval(np.round(merit), score, strata=query))
    values, _, _, errors = np.transpose(found)
    assert errors.mean() == pytest.approx(values.std(), rel=0.15)


def test_two_classes_give_the_auc():
    y, s = np.arange(50) % 3 == 0, np.arange(50) % 7
    assert concordance(y, s) == auc(y, s) == pytest.approx(concordance(Graded(y), s))
    assert concordance_interval(y, s) == auc_interval(y, s)


def test_labels_as_people_hold_them():
    stars = pd.Series(["low", "top", "mid"], dtype=pd.CategoricalDtype(["low", "mid", "top"], True))
    assert concordance(stars, [0, 2, 1]) == concordance(Graded(stars), [0, 2, 1]) == 1
    for fields in ([("status", "?"), ("days", "f8")], [("days", "f8"), ("status", "?")]):
        records = np.zeros(3, fields)
        records["status"], records["days"] = [True, False, True], [1, 2, 3]
        assert concordance(records, [2, 1, 3]) == 0.5
    assert PairLoss(Preferences([0], [1])).gradient([0, 0, 5]) == pytest.approx([-0.5, 0.5, 0])


@pytest.mark.parametrize(
    ("name", "n_pairs", "logistic", "share", "squared_hinge"),
    [
        ("veterans", 8_804, 0.510069805, 0.7489, 0.683011541),
        ("gbsg2", 133_072, 0.584138649, 0.6960, 0.806210888),
        ("flchain", 13_415_406, 0.437001954, 0.7993, 0.573408384),
        ("letor", 14_361, 0.383615978, 0.8364, 0.476351318),
    ],
)
def test_known_optima(name, n_pairs, logistic, share, squared_hinge, libsvm_folder):
    """These were found on the listed pairs."""
    if name == "letor":
        X, grades, strata = load_svmlight_file(str(libsvm_folder / "letor.txt.gz"), query_id=True)
        y = Graded(grades)
    else:
        data = np.load(libsvm_folder.parent / "survival" / f"{name}.npz")
        X, y, strata = data["X"], Survival(data["time"], data["event"]), None
    for loss, optimum in {"squared_hinge": squared_hinge, "logistic": logistic}.items():
        problem = PairwiseProblem(X, y, loss=loss, strata=strata, **FREE)
        solution = problem.solve(tol=1e-10)
        assert (problem.n_pairs, solution.status) == (n_pairs, "optimal")
        assert solution.objective == pytest.approx(optimum, abs=1.5e-9)
    assert concordance(y, X @ solution.weights, strata=strata) == pytest.approx(share, abs=6e-5)


THREE, TIMES = np.eye(3), Survival([1, 2, 3], [1, 0, 1])


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: PairwiseProblem(THREE, Graded([2, 2, 2])), "all the grades are equal"),
        (lambda: PairLoss(Survival([1, 2], [0, 0])), "no event"),
        (lambda: concordance(Survival([1, 2], [0, 1]), [0, 1]), "beyond the first event"),
        (lambda: Survival([1, -2], [1, 0]), "time is negative in row 1"),
        (lambda: Survival([1, None], [1, 0]), "time has NaN or infinity in row 1"),
        (lambda: Survival([1, 2], [1, 2]), "event is 2 in row 1"),
        (lambda: Survival([1, 2], [1]), "length 1"),
        (lambda: Preferences([0, 1], [1, 1]), "prefers row 1 to itself"),
        (lambda: Preferences([0], [-1]), "out of range"),
        (lambda: Preferences([0], [1], [-1]), "weight is negative"),
        (lambda: PairwiseProblem(THREE, Preferences([0], [3])), "row 3, which is out of range"),
        (lambda: PairwiseProblem(THREE, TIMES, strata=[0, 1, 2]), "strata, no pair"),
        (lambda: PairwiseProblem(THREE, TIMES, sample_weight=[0, 1, 1]), "sample_weight, no pair"),
        (lambda: PairwiseProblem(THREE, TIMES, sample_weight=[0, 0, 0]), "sample_weight, no pair"),
        (lambda: PairwiseProblem(THREE, TIMES, max_fpr=0.5), "no class of negatives"),
        (lambda: PairLoss(TIMES, max_fpr=0.5), "no class of negatives"),
        (lambda: PairwiseProblem(THREE, TIMES, aggregate="macro"), "there are none"),
        (lambda: PairwiseProblem(THREE, TIMES, pos_label=1), "pos_label is for two classes"),
        (lambda: PairwiseProblem("rows.parquet", TIMES), "streamed"),
        (lambda: PairwiseProblem(THREE, [0, 1, 2]), "Graded"),
        (lambda: ELAMBlender().fit(THREE, TIMES), "calibration or thresholds. ELAMRanker"),
        (lambda: ELAMClassifier([("lr", LogisticRegression())]).fit(THREE, TIMES), "ELAMRanker"),
        (lambda: auc(TIMES, [1, 2, 3]), "concordance"),
        (lambda: PairLoss(TIMES).value([0, np.inf, 1]), "NaN or infinity in row 1"),
        (lambda: PairLoss(TIMES).gradient([0, 1]), "length 2"),
    ],
)
def test_bad_input(build, words):
    with pytest.raises(ValueError, match=words):
        build()


@pytest.mark.parametrize(
    ("kind", "name", "change"),
    [
        ("grades", "grade", np.negative),
        ("survival", "event", lambda event: 1 - event),
        ("survival", "event", lambda event: 2 * event),
        ("preferences", "losers", lambda rows: np.roll(rows, 1)),
        ("preferences", "losers", lambda rows: rows - 1),
        ("preferences", "winners", np.flip),
        ("preferences", "pair_weight", np.negative),
    ],
)
def test_a_proof_fails_on_other_labels(kind, name, change):
    X, y, _, _ = case(kind)
    folder = write_proof(PairwiseProblem(X, y, **FREE), "proof")
    data, proof = (
        dict(np.load(folder / "data.npz")),
        json.loads((folder / "proof.json").read_text()),
    )
    np.savez(folder / "data.npz", **data | {name: change(data[name])})
    proof["data_sha256"] = hashlib.sha256((folder / "data.npz").read_bytes()).hexdigest()
    (folder / "proof.json").write_text(json.dumps(proof))
    with pytest.raises(ValueError, match=r"claim|wrong|index|in order"):
        verify.check(folder, say=len)
