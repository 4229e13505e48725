"""No certificate is false, on problems that nobody chose. ``pytest --cases 20000`` tries more."""

import warnings
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import cvxpy as cp
import numpy as np
import pytest
from joblib import Parallel, delayed

from elam_cvx import PairwiseProblem, atoms
from elam_cvx.errors import InfeasibleError, SolverError
from elam_cvx.objective.risk import PairRisk
from elam_cvx.objective.sums import choice
from elam_cvx.solution import Certificate
from elam_cvx.solve.methods import newton
from tests.campaign.cases import BOUNDS, CONIC, LOSSES, OURS, draw, with_order
from tests.campaign.referee import Referee
from tests.campaign.sizes import as_if_large
from tests.campaign.terms import CONSTRAINTS, PENALTIES

TIME_LIMIT = 20.0  # a case that needs longer counts as not optimal
# The least share of the convex, feasible cases that each group of solvers must prove optimal.
LEAST_OPTIMAL = {
    "from 0 up": 0.995,
    "signed": 0.985,
    "orders": 0.985,
    "atoms": 0.97,
    "outside": 0.985,
    "as if large": 0.985,
    "all": 0.99,
}
LARGE_EVERY = 4  # one case in so many runs with the size thresholds lowered
ORDERED_EVERY = 5  # and one in so many has grades, survival times or preferences


def seeds(n_cases):
    """A short run starts where no case takes long, and every kind comes up."""
    first = 7_600 if n_cases <= 1_000 else 0
    return range(first, first + n_cases)


def play(seed, tamper=lambda certificate: certificate, ordered=False):
    """How the case ended, and everything that is wrong with that."""
    with warnings.catch_warnings(record=True) as caught, np.errstate(all="ignore"):
        warnings.simplefilter("always")
        case = with_order(draw(seed), seed) if ordered else draw(seed)
        ending, faults = _play(case, Referee(case), tamper)
    faults += [str(w.message) for w in caught if str(w.message).startswith("Contradiction")]
    return case, ending, [f"seed {seed}, {case}: {fault}" for fault in faults]


def _by_atoms(case):
    w = cp.Variable(len(case.anchor))
    risk = atoms.pair_risk(case.matrix, case.labels, w, **case.risk_options())
    result = atoms.solve(case.in_cvxpy(risk, w), time_limit=TIME_LIMIT)
    weights = np.clip(w.value, *case.box)  # as in CVXPY, a bound holds to the solver's tolerance
    weights *= np.abs(weights / case.anchor).max() > 1e-9  # and what stands for 0 has no direction
    found = Certificate(weights, result.objective, result.lower_bound, result.gap, True)
    return SimpleNamespace(**vars(result), weights=weights, certificate=found)


def _play(case, referee, tamper):
    try:
        problem = PairwiseProblem(case.matrix, case.labels, **case.options())
        if case.solver == "atoms":
            solution = _by_atoms(case)
        else:
            solution = problem.solve(case.solver, time_limit=TIME_LIMIT)
    except InfeasibleError:
        blends = [w for w in referee.rivals(case.anchor) if abs(w / case.anchor).max() > 1e-3]
        return "infeasible", ["it is feasible"] * bool(blends)
    except SolverError as error:
        # An outside solver may fail. So may a search whose every choice of models just misses.
        excused = case.solver in CONIC or (case.max_models and not referee.rivals(case.anchor))
        return "failed", [] if excused else [str(error)]
    except Exception as error:
        return "failed", [repr(error)]
    if case.solver == "atoms" and solution.gap == np.inf:
        return str(solution.status), []  # it claims nothing, not even feasibility
    rivals = referee.rivals(solution.weights)
    faults = referee.faults(tamper(solution.certificate), rivals)
    if (solution.status == "optimal") != (solution.gap <= 1e-8):
        faults.append(f"the status is {solution.status} at a gap of {solution.gap}")
    # The atoms' tolerance is absolute, as in CVXPY, where that of certify shrinks with the weights.
    tiny = case.solver == "atoms" and np.abs(solution.weights / case.anchor).max() < 1e-4
    if not (tiny or problem.certify(solution.weights).feasible):
        faults.append("certify refuses the solution")
    for w in rivals[:1]:
        judged = problem.certify(w)
        faults += [f"in certify, {fault}" for fault in referee.faults(judged, rivals)]
        faults += ["certify refuses feasible weights"] * (not judged.feasible)
    is_open = not np.isfinite(case.box).all() and not {"ridge", "lasso"} & set(case.penalties)
    unconfined = is_open and "nothing confines" in solution.message
    return "unconfined" if unconfined else str(solution.status), faults


@pytest.mark.slow
def test_the_campaign(request):
    n_cases = request.config.getoption("--cases")
    jobs = Parallel(n_jobs=-1 if n_cases > 1_000 else 1)
    results = jobs(delayed(_tally)(seed) for seed in seeds(n_cases))
    endings = Counter(kind for kind, _ in results)
    print(*(f"{' '.join(kind):50} {n}" for kind, n in sorted(endings.items())), sep="\n")
    assert [fault for _, faults in results for fault in faults] == []
    provable = [kind for kind, _ in results if kind[2] not in ("local", "infeasible")]
    missed = []
    for group, least in LEAST_OPTIMAL.items():
        ended = [ending for own, _, ending in provable if group in (own, "all" * (own != "atoms"))]
        share = ended.count("optimal") / len(ended)
        print(f"{group}: {share:.2%} of {len(ended):,} optimal")
        noise = 2.5 * np.sqrt(least * (1 - least) / len(ended)) * (n_cases < 20_000)
        missed += [group] * bool(share < least - noise)
    assert missed == []


@pytest.mark.slow
def test_lowered_thresholds_reach_the_samples_the_bins_and_conjugate_gradients(monkeypatch):
    reached = set()

    def watch(owner, name):
        function = getattr(owner, name)

        def watched(*arguments, **options):
            result = function(*arguments, **options)
            reached.update([name] * (result is not None))
            return result

        monkeypatch.setattr(owner, name, watched)

    watch(PairRisk, "subsampled")
    watch(choice, "binned_sum")
    watch(newton, "conjugate_step")
    with as_if_large():
        for seed in seeds(60):
            assert play(seed)[2] == []
            if len(reached) == 3:
                break
    assert reached == {"subsampled", "binned_sum", "conjugate_step"}


@pytest.mark.parametrize("seed", [46, 182, 596, 1235, 1873, 2776, 3441, 6104])
@pytest.mark.slow
def test_cases_that_a_longer_campaign_found(seed):
    assert play(seed)[2] == []


@pytest.mark.parametrize("seed", [11262, 16300, 31931, 44635])
def test_constant_columns_and_many_cuts_in_odd_units(seed):
    assert play(seed)[1:] == ("optimal", [])


@pytest.mark.parametrize("seed", [437, 451, 463, 554, 1115, 1470])
def test_auxiliary_variables_with_wide_ranges(seed):
    (_, _, ending), faults = _tally(seed)
    assert (ending, faults) == ("optimal", [])


def _tally(seed):
    is_large = seed % LARGE_EVERY == 0 and draw(seed).solver in OURS
    with as_if_large(is_large):
        case, ending, faults = play(seed, ordered=seed % ORDERED_EVERY == 0)
    group = "signed" if case.box[0].min() < 0 else "from 0 up"
    group = group if case.order is None else "orders"
    group = "as if large" if is_large else group if case.solver in OURS else "outside"
    group = "atoms" if case.solver == "atoms" else group
    return (group, case.solver_name, ending), faults


def test_the_usual_cases_cover_every_kind(request):
    cases = [draw(seed) for seed in seeds(request.config.getoption("--cases"))]
    kinds = {kind.__name__ for kind in (*CONSTRAINTS, *PENALTIES)}
    assert {name for case in cases for name in (*case.constraints, *case.penalties)} == kinds
    traits = {trait for case in cases for trait in case.traits}
    assert traits >= {*BOUNDS, "sparse", "max_fpr", "macro", "worst"}
    assert {case.loss for case in cases} == set(LOSSES)
    assert {case.solver_name for case in cases} == {*OURS, *CONIC, "own"}


@pytest.mark.slow
def test_an_error_of_1e_7_in_a_bound_is_caught():
    def raised(certificate):
        error = 1e-7 * max(1, certificate.objective)
        return replace(certificate, lower_bound=certificate.lower_bound + error)

    plays = [play(seed, raised) for seed in seeds(30)]
    caught = ["beat the bound" in str(faults) for _, ending, faults in plays if ending == "optimal"]
    assert len(caught) >= 18
    assert caught.count(False) <= 1  # the referee's own search may fall short
