"""No claim of the atoms is false. ``pytest --cases 5000`` tries more.

Each case of the campaign is made harder, and is stated in one of three ways: plainly, on an affine
argument, or by a vector of risks.
"""

import warnings
from collections import Counter

import cvxpy as cp
import numpy as np
import pytest
from joblib import Parallel, delayed

from elam_cvx import atoms
from elam_cvx.errors import InfeasibleError, SolverError
from elam_cvx.solution import Certificate
from tests.campaign.cases import draw
from tests.campaign.referee import Referee

FORMS = ("plain", "affine", "vector")
HARDSHIPS = ("none", "none", "far optimum", "tiny margin", "near twins", "loose tolerance")
TIME_LIMIT = 5.0
LEAST_OPTIMAL = 0.98  # of the cases that bounds, a ridge or a lasso confine


def harder(seed):
    case, rng = draw(seed), np.random.default_rng([1, seed])
    hardship, y, scores = rng.choice(HARDSHIPS), case.y, case.scores
    case.max_models, case.loss = None, case.loss.replace("sigmoid", "logistic")
    signal = (2 * y - 1) / case.anchor[0]
    if hardship == "far optimum":
        scores[:, 0] = 10.0 ** rng.integers(-9, -3) * signal
    elif hardship == "tiny margin":
        scores[:, 0] = np.where(rng.random(len(y)) < 0.3, 10.0 ** rng.integers(-9, -3), 1) * signal
    elif hardship == "near twins":
        scores[:, 0] = scores[:, 1] + 10.0 ** rng.integers(-11, -5) * signal
    case.traits.append(str(hardship))
    return case, 1e-4 if hardship == "loose tolerance" else 1e-8


def by_a_vector(case, w, by):
    """The case's risk, from the risks of its rows or of its strata."""
    weight = np.ones(len(case.y)) if case.sample_weight is None else case.sample_weight
    strata = np.zeros(len(case.y), int) if case.strata is None else case.strata
    masses = np.prod([np.bincount(strata, weight * (case.y == k)) for k in (0, 1)], axis=0)
    rows = np.flatnonzero((weight > 0) & (masses[strata] > 0))
    by = "stratum" if case.strata is not None else "positive" if case.max_fpr else by
    options = case.risk_options() | {"sample_weight": weight[rows], "strata": strata[rows]}
    aggregate = options.pop("aggregate")
    risks = atoms.pair_risks(case.matrix[rows], case.y[rows], w, by=by, **options)
    if aggregate == "worst":
        return cp.max(risks)
    shares = weight[rows][case.y[rows] == (by == "positive")]
    if by == "stratum":
        shares = masses[masses > 0] ** (aggregate == "pooled")
    return shares / shares.sum() @ risks


def rivals_of(case, referee, w):
    """The referee's own finds, and far points that it checks but would not find."""
    far = [w * 10.0**k for k in range(1, 10)]
    far += [w + 10.0**k * way for k in range(13) for way in np.eye(1, len(w))]
    far += [w + 10.0**k * np.r_[1, -1, [0] * (len(w) - 2)] for k in range(13)]
    far = [np.clip(u, *case.box) for u in far]
    return referee.rivals(w) + [u for u in far if referee.violation(u) <= 1e-12]


def play(seed):
    """The case's form, whether it is confined, how it ended, and what is wrong with that."""
    (case, tol), form = harder(seed), FORMS[seed % len(FORMS)]
    confined = bool(np.isfinite(case.box).all() or {"ridge", "lasso"} & set(case.penalties))
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        ending, faults = _play(case, form, tol, ("positive", "negative")[seed % 2])
    return (form, confined, ending), [f"seed {seed}, {form}, {case}: {f}" for f in faults]


def _play(case, form, tol, by):
    w, referee = cp.Variable(len(case.anchor)), Referee(case)
    if form == "vector":
        risk = by_a_vector(case, w, by)
    else:
        argument = w if form == "plain" else (w + w) / 2
        risk = atoms.pair_risk(case.matrix, case.y, argument, **case.risk_options())
    try:
        result = atoms.solve(case.in_cvxpy(risk, w), tol=tol, time_limit=TIME_LIMIT)
    except InfeasibleError:
        return "infeasible", ["it is feasible"] * bool(referee.rivals(case.anchor))
    except (SolverError, ValueError) as error:
        return "failed", [] if isinstance(error, SolverError) or "overflows" in str(error) else [
            repr(error)
        ]
    if result.gap == np.inf:
        return str(result.status), []  # it claims nothing, not even feasibility
    weights = np.clip(w.value, *case.box)
    weights *= np.abs(weights / case.anchor).max() > 1e-9  # what stands for 0 has no direction
    found = Certificate(weights, result.objective, result.lower_bound, result.gap, True)
    faults = referee.faults(found, rivals_of(case, referee, weights))
    faults += ["the status"] * ((result.status == "optimal") != (result.gap <= tol))
    return str(result.status), faults + ["a contradiction"] * ("Contradiction" in result.message)


@pytest.mark.slow
def test_the_campaign(request):
    n_cases = request.config.getoption("--cases")
    results = Parallel(n_jobs=-1 if n_cases > 1_000 else 1)(
        map(delayed(play), range(n_cases // 2 if n_cases <= 1_000 else n_cases))
    )
    print(*sorted(Counter(kind for kind, _ in results).items()), sep="\n")
    assert [fault for _, faults in results for fault in faults] == []
    ended = [ending for (_, confined, ending), _ in results if confined and ending != "infeasible"]
    share = ended.count("optimal") / len(ended)
    print(f"{share:.2%} of {len(ended):,} confined cases optimal")
    noise = 2.5 * np.sqrt(LEAST_OPTIMAL * (1 - LEAST_OPTIMAL) / len(ended)) * (n_cases < 5_000)
    assert share >= LEAST_OPTIMAL - noise
