"""Whatever is done to an honest proof, the checker accepts it only if its claim is still true.

``pytest tests/proofs/test_mutations.py -s --mutations 20000`` tries more. The oracle reads the
files at face value, in exact rationals where it can, and hunts for weights under the bound.
"""

import copy
import hashlib
import json
import math
from collections import Counter
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import minimize

from elam_cvx import PairwiseProblem
from elam_cvx.constraints import Lasso, MaxShare, Ridge, ShareDistance, Total
from elam_cvx.io import write_proof
from elam_cvx.losses import PiecewiseQuadratic
from elam_cvx.proofs import verify

RNG = np.random.default_rng(0)
Y, STRATA = np.arange(12) % 2, np.arange(12) // 6
X = Y[:, None] * [1, -0.7, 0.3] + RNG.normal(size=(12, 3))
PIECES = PiecewiseQuadratic([0, 1], [[1, -2, 0], [1, -2, 1], [0, 0, 0]])
HONEST = [
    {},
    {"loss": "exponential", "bounds": (None, None), "penalty": Ridge(0.05)},
    {"loss": "squared", "constraints": lambda w: [w[0] + w[2] <= 1, w[0] + w[2] >= 1]},
    {"loss": "hinge", "strata": STRATA, "aggregate": "worst", "constraints": Total(1)},
    {"loss": "huber", "penalty": ShareDistance([2, 1, 1], 0.1), "constraints": MaxShare(0.6)},
    {"loss": PIECES, "max_fpr": 0.7, "sample_weight": 1.0 + np.arange(12) % 3},
    {"scores": sparse.csr_array(X * (X > 0)), "bounds": (None, None), "penalty": Lasso(0.02)},
    {"loss": "smoothed_hinge", "strata": STRATA, "aggregate": "macro", "bounds": (-1, 2)},
    {"scores": X[::-1] + X[:, ::-1], "bounds": (None, None)},
]
ODD = [None, True, "1", [], {}, [1.0], 0, -1, 2**60 + 127, -(2**63), math.nan, math.inf, 1.7e308]
FACTORS = [-1, 0, 0.5, 2, 1 + 1e-7, 1 - 1e-7, 1e-170, 1e-18, 1e18, 1e153]


def places(node):
    """Every (container, key) in a JSON value."""
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


def scaled(value, factor):
    if isinstance(value, list):
        return [scaled(each, factor) for each in value]
    return value * factor if type(value) in (int, float) else value


def mutate(proof, data, rng):
    """Change one field's type, size, sign, magnitude or order, or take it away."""
    in_data, kind = rng.random() < 0.25, rng.integers(7)
    found = list(places(proof))
    holder, key = (data, rng.choice(list(data))) if in_data else found[rng.integers(len(found))]
    value, factor = holder[key], FACTORS[rng.integers(len(FACTORS))]
    if kind == 0:
        del holder[key]
    elif in_data:
        one = np.arange(value.size).reshape(value.shape) == rng.integers(max(value.size, 1))
        holder[key] = [
            value.astype(rng.choice(["f4", "i8", "u1", "c16", "?"])),
            value[:-1] if rng.random() < 0.5 else np.concatenate([value, value]),
            value[::-1],
            value * factor,
            np.where(one, value * factor, value),
            np.where(one, rng.choice([np.nan, np.inf, -1, 1e300]), value),
        ][kind - 1]
    elif kind == 1:
        holder[key] = copy.deepcopy(ODD[rng.integers(len(ODD))])
    elif kind == 2 and isinstance(value, list):
        holder[key] = [value[:1], value[:-1], value + copy.deepcopy(value[:1])][rng.integers(3)]
    elif kind == 3 and isinstance(value, list):
        holder[key] = value[::-1]
    else:
        holder[key] = scaled(value, factor)


class Oracle:
    def __init__(self, proof, data):
        self.proof, self.problem = proof, proof["problem"]
        n, self.y = len(proof["weights"]), data["y"]
        self.X, self.weight = data.get("scores"), [Fraction(float(v)) for v in data["weight"]]
        if self.X is None:
            self.X = np.zeros((len(self.y), n))
            self.X[data["rows"].astype(int), data["columns"].astype(int)] = data["values"]
        self.X = np.array([[Fraction(float(v)) for v in row] for row in self.X])
        self.strata = [np.flatnonzero(data["strata"] == k) for k in np.unique(data["strata"])]
        self.bounds = list(zip(self.problem["lower"], self.problem["upper"], strict=True))

    def loss(self, d):
        about = self.problem["loss"]
        z, width = Fraction(about.get("margin", 1)) - d, Fraction(about.get("width", 1))
        if about["name"] in ("logistic", "exponential"):
            d = float(min(max(d, -1e300), 1e300))
            return Fraction(
                np.logaddexp(0, -d) if about["name"] == "logistic" else math.exp(min(-d, 700))
            )
        if about["name"] == "piecewise_quadratic":
            return Fraction(about["constant"]) + sum(self.term(d, *t) for t in about["terms"])
        return {
            "squared": z * z,
            "hinge": max(z, 0),
            "huber": z * z if abs(z) <= width else 2 * width * abs(z) - width**2,
            "smoothed_hinge": max(z, 0) ** 2 / (2 * width) if z <= width else z - width / 2,
        }[about["name"]]

    @staticmethod
    def term(d, margin, low, high, width):
        z, width = Fraction(margin) - d, Fraction(width)
        tries = [Fraction(end) for end in (low, high) if end is not None]
        if width and (low is None or low <= z / width) and (high is None or z / width <= high):
            tries.append(z / width)
        return max(a * z - width * a * a / 2 for a in tries)

    def objective(self, w):
        w, problem, weight = np.array([Fraction(v) for v in w]), self.problem, self.weight
        s, risks, masses, rate = self.X @ w, [], [], Fraction(problem["max_fpr"] or 1)
        for rows in self.strata:
            ones, zeros = rows[self.y[rows] == 1], rows[self.y[rows] == 0]
            P, N = sum(weight[i] for i in ones), sum(weight[j] for j in zeros)
            costs = [(sum(weight[i] * self.loss(s[i] - s[j]) for i in ones), j) for j in zeros]
            left, total = rate * N, 0
            for cost, j in sorted(costs, reverse=True):
                total, left = total + cost * min(left, weight[j]), max(left - weight[j], 0)
            risks.append(total / (P * N * rate))
            masses.append(P * N if problem["aggregate"] == "pooled" else 1)
        value = np.dot(risks, masses) / sum(masses)
        value = max(risks) if problem["aggregate"] == "worst" else value
        value += Fraction(problem["ridge"]) * (w @ w) + Fraction(problem["lasso"]) * sum(abs(w))
        for term in problem["share_distances"]:
            offsets = w - np.array([Fraction(v) for v in term["shares"]]) * sum(w)
            value += Fraction(term["strength"]) * (offsets @ offsets)
        return float(min(value, np.finfo(float).max))

    def slacks(self, w):
        """What each bound and constraint has to spare, in units of its largest factor."""
        ends = zip(w, self.bounds, strict=True)
        found = [
            s * (v - e) for v, p in ends for s, e in zip((1, -1), p, strict=True) if e is not None
        ]
        for row in self.problem["constraints"]:
            unit = max(map(abs, row["factors"]))
            used = sum(
                a / unit * w[int(j)] for a, j in zip(row["factors"], row["columns"], strict=True)
            )
            found += [row["limit"] / unit - used] + [used - row["limit"] / unit] * row["equality"]
        return np.array([*found, 1.0])

    def faults(self, optimum, search):
        w, claimed = self.proof["weights"], self.proof["objective"]
        slack, rivals = 1e-9 * (1 + abs(claimed)), [w, optimum, [0.0] * len(w)]
        if search:
            limits = {"type": "ineq", "fun": self.slacks}
            how = {"method": "SLSQP", "constraints": limits, "options": {"maxiter": 6}}
            rivals.append(np.nan_to_num(minimize(self.objective, optimum, **how).x))
        best = [self.objective(u) for u in rivals if self.slacks(u).min() >= -1e-11]
        return (
            ["infeasible"] * bool(self.slacks(w).min() < -1e-8 * max(map(abs, w)))
            + ["objective"] * (self.objective(w) > claimed + slack)
            + ["bound"] * (min(best, default=math.inf) < self.proof["lower_bound"] - slack)
        )


def accepts(proof, data, exact, said):
    np.savez("proof/data.npz", **data)
    if isinstance(proof.get("data_sha256"), str):
        proof["data_sha256"] = hashlib.sha256(Path("proof/data.npz").read_bytes()).hexdigest()
    Path("proof/proof.json").write_text(json.dumps(proof))
    try:
        verify.check(Path("proof"), exact, said.append)
    except (ValueError, FloatingPointError):
        return False
    return True


def claim_all(proof, data, exact):
    """As a forger would, claim whatever the checker itself computes."""
    for key, start in (("objective", "objective "), ("lower_bound", "lower bound ")):
        accepts(proof, data, exact, said := [])
        for value in (float(line[13:].split()[0]) for line in said if line.startswith(start)):
            proof[key] = value + (1e-12 if key == "objective" else -1e-12) * (1 + abs(value))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", range(len(HONEST)))
def test_no_mutation_gets_a_false_claim_accepted(kind, request):
    write_proof(PairwiseProblem(**({"scores": X, "y": Y} | HONEST[kind])), "proof")
    honest, arrays = (
        json.loads(Path("proof/proof.json").read_text()),
        dict(np.load("proof/data.npz")),
    )
    assert Oracle(honest, arrays).faults(honest["weights"], search=True) == []
    raised = honest | {"lower_bound": honest["lower_bound"] + 1e-6}
    assert Oracle(raised, arrays).faults(honest["weights"], search=False) == ["bound"]
    verdicts = Counter()
    for seed in range(request.config.getoption("--mutations") // len(HONEST)):
        rng, proof, data = np.random.default_rng([kind, seed]), copy.deepcopy(honest), dict(arrays)
        for _ in range(1 + (rng.random() < 0.3)):
            mutate(proof, data, rng)
        for exact in (False, True):
            forged = copy.deepcopy(proof)
            if seed % 3:
                claim_all(forged, data, exact)
            verdicts[accepted := accepts(forged, data, exact, [])] += 1
            if accepted:
                other_problem = forged["problem"] != honest["problem"] or any(
                    data[name] is not arrays[name] for name in data
                )
                faults = Oracle(forged, data).faults(honest["weights"], other_problem)
                assert faults == [], (seed, exact, forged)
    print(dict(verdicts))
    assert verdicts[True] > 0
    assert verdicts[False] > 0
