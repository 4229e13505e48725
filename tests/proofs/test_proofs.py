"""The checker is run as a referee would: as a script, without the package."""

import hashlib
import json
import runpy
import subprocess
import sys
import warnings
from pathlib import Path

import cvxpy as cp
import numpy as np
import pytest

from elam_cvx import PairwiseProblem
from elam_cvx.constraints import Lasso, MaxShare, NearShares, Ridge, ShareDistance, Total
from elam_cvx.errors import InfeasibleError
from elam_cvx.io import write_proof
from elam_cvx.losses import Huber, Logistic, PiecewiseQuadratic, SmoothedHinge, Squared
from tests.campaign.cases import draw
from tests.campaign.referee import Referee
from tests.support.commands import run
from tests.support.oracle import CONVEX
from tests.support.samples import make_scores, sparse_features

X, y = make_scores(1, 50, 4)
STRATA, WEIGHT = np.arange(50) % 3, np.arange(50) % 4 * 0.7
FREE = (None, None)
RISING = [[1, -3, 0.1], [1, -2, 1], [0, 0, 0], [-1, 0.5, 0], [0.8, -0.7, 0.2]]
KINDS = {loss: {"loss": loss} for loss in CONVEX} | {
    "margins": {"loss": Squared(2.5)},
    "widths": {"loss": SmoothedHinge(0.7, 0.1)},
    "huber's width": {"loss": Huber(2, 0.3)},
    "pieces": {"loss": PiecewiseQuadratic([0, 1, 2, 3], RISING)},
    "signed": {"bounds": ([-1, -2, 0.5, -3], [2, -0.1, 4, 3])},
    "open above": {"bounds": (0, None)},
    "free": {"bounds": FREE},
    "free exponential": {"bounds": FREE, "loss": "exponential", "scores": X * [1, 1e-6, 1e5, 1]},
    "free in strata": {"bounds": FREE, "strata": STRATA, "sample_weight": WEIGHT},
    "free and held": {"bounds": ([-np.inf, 3, -np.inf, -9], [np.inf, 9, np.inf, -2])},
    "free ridge": {"bounds": FREE, "penalty": Ridge(0.01)},
    "free lasso": {"bounds": FREE, "penalty": Lasso(0.01), "loss": "hinge"},
    "simplex": {"bounds": FREE, "constraints": [lambda w: [w >= 0], Total(1)]},
    "weights": {"sample_weight": WEIGHT},
    "pooled": {"strata": STRATA, "sample_weight": WEIGHT},
    "macro": {"strata": STRATA, "sample_weight": WEIGHT, "aggregate": "macro"},
    "worst": {"strata": STRATA, "aggregate": "worst"},
    "partial": {"max_fpr": 0.63, "sample_weight": WEIGHT},
    "partial at 0": {"max_fpr": 0.04},
    "shares": {"constraints": [MaxShare(0.3), NearShares([1, 1, 1, 1], 0.1)]},
    "distance": {"penalty": [ShareDistance([4, 3, 2, 1], 0.01), Lasso(0.001)]},
    "ties": {"loss": "hinge", "scores": np.round(2 * X) / 2, "C": 1.0},
    "offset": {"scores": X + 1e7},
    "sparse": {"scores": sparse_features(0, 50)[0], "bounds": FREE, "penalty": Lasso(0.01)},
    "everything": {
        "loss": "hinge",
        "max_fpr": 0.5,
        "strata": STRATA,
        "aggregate": "worst",
        "bounds": FREE,
        "constraints": Total(2),
        "penalty": [Ridge(0.01), Lasso(0.01)],
    },
}


def problem_of(kind):
    return PairwiseProblem(**({"scores": X, "y": y} | KINDS[kind]))


def verify(*flags):
    """The exit status, in this process."""
    return runpy.run_path("proof/verify.py")["main"]([*flags, "proof"])


def document():
    return json.loads(Path("proof/proof.json").read_text())


def gap():
    return document()["objective"] - document()["lower_bound"]


@pytest.mark.parametrize("kind", KINDS)
def test_every_covered_kind_is_confirmed(kind):
    problem = problem_of(kind)
    write_proof(problem, "proof")
    assert verify() == verify("--exact") == 0
    assert 0 <= gap() <= 1e-7
    assert document()["objective"] == pytest.approx(problem.objective(document()["weights"]))


def test_the_checker_needs_only_numpy():
    write_proof(problem_of("everything"), "proof")
    blocked = "for name in ('elam_cvx', 'scipy', 'cvxpy', 'flint'): sys.modules[name] = None"
    code = f"import runpy, sys\n{blocked}\nrunpy.run_path('proof/verify.py', run_name='__main__')"
    done = subprocess.run([sys.executable, "-I", "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert all(word in done.stdout for word in ("objective", "lower bound", "VERIFIED"))
    done = subprocess.run([sys.executable, "-I", "-c", code, "--exact"], capture_output=True)
    assert done.returncode == 1
    assert b"flint" in done.stderr


def test_poor_weights_get_their_true_gap():
    problem = problem_of("shares")
    write_proof(problem, "proof", dict.fromkeys(problem.names, 1.0))
    assert verify() == 0
    assert gap() == pytest.approx(problem.certify(np.ones(4)).gap, abs=1e-8)
    assert gap() > 0.01


def _edit_data(proof, digest):
    data = dict(np.load("proof/data.npz"))
    data["scores"][np.argmax(data["y"]), np.argmax(proof["weights"])] += 0.01
    np.savez("proof/data.npz", **data)
    if digest:
        proof["data_sha256"] = hashlib.sha256(Path("proof/data.npz").read_bytes()).hexdigest()


def _scale(holder, key, factor):
    holder[key] = (np.array(holder[key]) * factor).tolist()


def _largest(proof):
    return max(proof["cuts"], key=lambda cut: cut["multiplier"])


def _negative_cut(proof):
    _largest(proof)["multiplier"] += 1e-13
    proof["cuts"].append(_largest(proof) | {"multiplier": -1e-13})


FORGERIES = {
    "lower bound is below": lambda p: _scale(p, "lower_bound", 1 + 1e-7),
    "objective is above": lambda p: _scale(p, "objective", 1 - 1e-9),
    "not theirs": lambda p: _scale(p, "objective", 1.01),
    "above the claim": lambda p: _scale(p, "weights", 0.99),
    "break a bound or a constraint": lambda p: _scale(p, "weights", [1, 1, 1, 0]),
    "inequality has a negative": lambda p: _scale(p, "multipliers", -1),
    "below the claim": lambda p: _scale(p, "multipliers", 0),
    "cut has a negative": _negative_cut,
    "do not sum to 1": lambda p: _scale(_largest(p), "multiplier", 1.001),
    "bound is below": lambda p: _scale(_largest(p), "point", 2),
    "not the file": lambda p: _edit_data(p, digest=False),
    "claim": lambda p: _edit_data(p, digest=True),
    "is below the": lambda p: (
        p["problem"].update(lower=[-10] * 4, constraints=[]) or p.update(multipliers=[])
    ),
    "finite number": lambda p: p.update(lower_bound=float("nan")),
    "unknown format": lambda p: p.update(version=3),
    "just the keys": lambda p: p.pop("cuts"),
}


@pytest.mark.parametrize("flags", [[], ["--exact"]], ids=["floats", "balls"])
@pytest.mark.parametrize("fault", FORGERIES)
def test_a_forgery_fails(fault, flags, capsys):
    write_proof(PairwiseProblem(X, y, loss="hinge", constraints=MaxShare(0.3)), "proof")
    proof = document()
    FORGERIES[fault](proof)
    Path("proof/proof.json").write_text(json.dumps(proof))
    assert verify(*flags) == 1
    assert fault in capsys.readouterr().err


@pytest.mark.parametrize("kind", ["logistic", "huber", "pieces", "partial", "worst", "distance"])
def test_no_points_or_multipliers_prove_more_than_the_optimum(kind):
    write_proof(problem_of(kind), "proof")
    proof, rng = document(), np.random.default_rng(0)
    proof["lower_bound"] = proof["objective"] + 1e-9
    for size in np.geomspace(1e-8, 1, 12):
        for cut in proof["cuts"]:
            cut["point"] = (cut["point"] + size * rng.normal(size=4)).tolist()
        _scale(proof, "residuals", 1 + size)
        Path("proof/proof.json").write_text(json.dumps(proof))
        assert verify() == 1


@pytest.mark.slow
def test_the_campaigns_problems(request):
    """Against the campaign's referee, wherever a proof is written."""
    gaps = []
    for seed in range(request.config.getoption("--cases")):
        case = draw(seed)
        linear = {
            "max_share",
            "group_share",
            "min_share",
            "near_shares",
            "total",
            "tied",
            "tiny_row",
            "huge_row",
            "open_caps",
        }
        if case.loss in ("sigmoid", "huber", "cubed_hinge") or not linear >= set(case.constraints):
            continue
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            try:
                write_proof(PairwiseProblem(case.matrix, case.y, **case.options()), "proof")
            except ValueError as error:
                assert isinstance(error, InfeasibleError) or "No proof" in str(error)  # noqa: PT017
                continue
            referee, proof = Referee(case), document()
            best = min(map(referee.objective, referee.rivals(np.array(proof["weights"]))))
        assert verify() == 0, f"seed {seed}, {case}"
        assert proof["lower_bound"] <= best + 2e-9 * max(1, best), f"seed {seed}, {case}"
        gaps.append(gap())
    assert len(gaps) >= 30
    assert np.mean(np.array(gaps) <= 1e-7) >= 0.9


@pytest.mark.parametrize(("name", "flags"), [("spambase", []), ("mammographic", ["--exact"])])
@pytest.mark.parametrize("loss", ["logistic", "hinge"])
@pytest.mark.slow
def test_real_scores(scores_folder, name, flags, loss):
    stored = np.load(scores_folder / f"{name}.npz")
    write_proof(PairwiseProblem(stored["scores"], stored["y"], loss=loss), "proof")
    assert verify(*flags) == 0
    assert gap() <= 1e-7


def test_a_stored_proof_of_version_1_passes_todays_checker():
    from elam_cvx.proofs.verify import main

    assert main([str(Path(__file__).parent / "proof-v1")]) == 0


class Changed(Logistic):
    pass


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"loss": "sigmoid"}, "not convex"),
        ({"loss": Changed()}, "only the built-in losses"),
        ({"loss": lambda d: cp.exp(-d)}, "only the built-in losses"),
        ({"max_models": 2}, "max_models"),
        ({"penalty": cp.sum_squares}, "only the penalties"),
        ({"constraints": lambda w: [cp.norm(w) <= 1]}, "only linear constraints"),
        ({"constraints": lambda w: [cp.norm1(w) <= 1]}, "only linear constraints"),
        ({"bounds": FREE, "loss": "squared_hinge"}, "finite bounds, a Ridge or a Lasso"),
    ],
)
def test_anything_else_is_refused_and_nothing_is_written(options, words):
    with pytest.raises(ValueError, match=words):
        write_proof(PairwiseProblem(X, y, **options), "proof")
    assert not Path("proof").exists()


def test_other_refusals():
    problem = PairwiseProblem(X, y)
    with pytest.raises(ValueError, match=r"not feasible.*lower bound"):
        write_proof(problem, "proof", [-1, 1, 1, 1])
    with pytest.raises(ValueError, match="subsample"):
        write_proof(problem.subsample(50), "proof")
    Path("data.npz").write_text("mine")
    with pytest.raises(ValueError, match="would be lost"):
        write_proof(problem, ".")


def test_the_commands(oof):
    rows = "oof.csv --target y --id id --max-share 0.7 --proof proof"
    blend = run(f"blend {rows} --scale auto --json").json
    assert verify() == 0
    assert document()["weights"] == list(blend["weights"].values())
    assert document()["lower_bound"] == pytest.approx(blend["objective"], abs=1e-7)

    Path("w.json").write_text(json.dumps(blend["shares"]))
    check = f"check {rows} --scale {blend['scale']} --weights w.json"
    assert "weights rescaled" in run(check).out
    assert (verify(), gap() < 1e-6) == (0, True)
    assert run(check, "--as-given").status == 1
    assert (verify(), gap() > 1e-3) == (0, True)
    run(f"blend {rows} --max-models 2 --save b.json").assert_refused("No proof", "max_models")
    assert not Path("b.json").exists()
    free = "blend oof.csv --target y --id id --bounds -inf inf --loss squared"
    run(f"{free} --proof p --save b.json").assert_refused("No proof")
    assert not Path("b.json").exists()


@pytest.mark.parametrize("offset", [1e5, 1e7])
def test_strata_with_offsets_of_their_own(offset):
    write_proof(PairwiseProblem(X + np.outer(STRATA, [offset, 0, 0, 0]), y, strata=STRATA), "proof")
    assert verify() == verify("--exact") == 0


def test_weights_that_only_certify_tolerates_are_moved_onto_the_constraint():
    problem = PairwiseProblem(X, y, constraints=Total(1))
    write_proof(problem, "proof", [0.25, 0.25, 0.25, 0.2500001])
    assert sum(document()["weights"]) == pytest.approx(1, abs=1e-9)
    assert verify("--exact") == 0


def _constrained(*rows):
    listed = [{"columns": c, "factors": f, "limit": b, "equality": False} for c, f, b in rows]
    return lambda p: p.update(
        problem=p["problem"] | {"constraints": listed}, multipliers=[0.0] * len(rows)
    )


@pytest.mark.parametrize("flags", [(), ("--exact",)])
@pytest.mark.parametrize(
    "edit",
    [
        lambda p: p["problem"].update(lower=[-(2**63)] * 4),
        lambda p: p.update(note="an unknown key"),
        _constrained(([0, 1, 2, 3], [1.0] * 4, 0.0), ([0, 2], [-1.7e308] * 2, 0.0)),
        _constrained(([0, 0, 1, 2, 3], [2.0**40, -(2.0**40), 1.0, 1.0, 1.0], 0.0)),
        _constrained(([0, 1, 2, 3], [5e-324] * 4, 0.0)),
    ],
)
def test_edits_that_abuse_the_arithmetic_fail(edit, flags):
    write_proof(PairwiseProblem(X, y), "proof")
    edit(proof := document())
    Path("proof/proof.json").write_text(json.dumps(proof))
    assert verify(*flags) == 1


@pytest.mark.parametrize("flags", [(), ("--exact",)])
def test_huge_multipliers_that_cancel_prove_nothing(flags):
    problem = PairwiseProblem(X, y, constraints=lambda w: [w[0] + w[2] <= 2, w[0] + w[2] >= 2])
    write_proof(problem, "proof", [0, 9, 2, 9])
    proof = document() | {"multipliers": [2.0**60, 2.0**60]}
    Path("proof/proof.json").write_text(json.dumps(proof | {"lower_bound": proof["objective"]}))
    assert verify(*flags) == 1


def test_the_installed_checker_shows_the_problem_and_runs_no_script():
    write_proof(problem_of("everything"), "proof")
    Path("proof/verify.py").write_text("raise SystemExit(0)")
    result = run("verify proof --exact")
    assert result.status == 0
    for words in ("hinge", "50 rows", "[-inf, inf]", "ridge 0.01", "+1 w3 = 2", "VERIFIED"):
        assert words in result.out
    assert document()["data_sha256"] in result.out
    Path("proof/proof.json").write_text(json.dumps(document() | {"lower_bound": 9}))
    assert (run("verify proof").status, run("verify proof --json").json["verified"]) == (1, False)
    run("verify nowhere").assert_refused("proof.json")
    assert run("verify", Path(__file__).parents[1] / "release/7ed1256/proof").status == 0


@pytest.mark.parametrize("shrink", [0.0, 0.5, 0.9, 0.999])
@pytest.mark.parametrize("loss", ["logistic", "exponential"])
def test_the_bound_by_growth_holds_at_any_point_that_the_checker_accepts(loss, shrink):
    """The basis is honest for each point, so only the condition on the slope can refuse it."""
    problem = PairwiseProblem(X, y, loss=loss, bounds=FREE)
    write_proof(problem, "proof")
    proof = document()
    w = shrink * np.array(proof["weights"])
    basis = np.linalg.inv(np.linalg.cholesky(problem.hessian(w)))
    proof["cuts"][0]["point"], proof["basis"] = w.tolist(), basis.tolist()
    naive = problem.objective(w) - np.sum((basis @ problem.gradient(w)) ** 2)
    assert shrink < 0.9 or naive < proof["objective"]
    for claim, holds in [(naive - 1e-9, shrink >= 0.9), (proof["objective"] + 1e-9, False)]:
        Path("proof/proof.json").write_text(json.dumps(proof | {"lower_bound": claim}))
        assert verify() == verify("--exact") == (0 if holds else 1)


def test_the_printed_gap_is_rounded_up(capsys):
    write_proof(problem_of("logistic"), "proof")
    proof = document()
    proof["lower_bound"] = proof["objective"] - 0.053706
    Path("proof/proof.json").write_text(json.dumps(proof))
    assert verify() == 0
    assert "within 0.0538 of" in capsys.readouterr().out
