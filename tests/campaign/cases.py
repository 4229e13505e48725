"""Random problems: awkward data, any loss, any terms and any solver, all from one seed."""

from dataclasses import dataclass, field

import cvxpy as cp
import numpy as np
from scipy import sparse
from scipy.optimize import minimize

from elam_cvx.losses import Loss, PiecewiseQuadratic
from tests.campaign.terms import CONSTRAINTS, NEED_NO_SIGN, PENALTIES
from tests.support.orders import KINDS, draw_order


class Huber(Loss):
    def value(self, d):
        return np.where(np.abs(1 - d) < 1, (1 - d) ** 2, 2 * np.abs(1 - d) - 1)

    def derivative(self, d):
        return -2 * np.clip(1 - d, -1, 1)

    def expression(self, d):
        return cp.huber(1 - d)


def cubed_hinge(d):
    return cp.power(cp.pos(1 - d), 3)


class QuasiNewton:
    """A user's solver, for the box alone."""

    def solve(self, task):
        unit = 1 / np.sqrt(task.hessian(task.start).diagonal().clip(1e-24))
        found = minimize(
            lambda v: (task.value(unit * v), unit * task.gradient(unit * v)),
            task.start / unit,
            jac=True,
            method="L-BFGS-B",
            bounds=np.transpose([task.project(task.lower), task.project(task.upper)] / unit),
            options={"ftol": 1e-16, "gtol": 1e-12},
        )
        return task.project(unit * found.x)


LOSSES = {name: name for name in
          ("logistic", "exponential", "squared", "hinge", "squared_hinge", "sigmoid")}  # fmt: skip
LOSSES |= {"huber": Huber(), "cubed_hinge": cubed_hinge, "smoothed_hinge": "smoothed_hinge"}
LOSSES["three_pieces"] = PiecewiseQuadratic([0, 1], [[1, -3, 0], [1, -2, 1], [0, 0, 0]])
KINKED = ("hinge", "cubed_hinge", "three_pieces")  # or not known to be smooth
OURS = ["auto", "newton", "first-order", "cutting-plane", "atoms"]
CONIC = [name for name in ("clarabel", "ecos") if name.upper() in cp.installed_solvers()]
TRAITS = ["heavy tails", "probabilities", "ties", "twins", "constant", "offset", "one unit",
          "mixed units", "sparse"]  # fmt: skip
BOUNDS = ["signed", "free", "open above", "uneven"]
NO_ECOS = {"power_cone", "semidefinite"}


@dataclass
class Case:
    scores: np.ndarray
    y: np.ndarray
    loss: str
    C: float
    anchor: np.ndarray  # feasible weights, but for max_models
    solver: object = "auto"
    sample_weight: np.ndarray | None = None
    strata: np.ndarray | None = None
    max_models: int | None = None
    bounds: tuple | None = None
    max_fpr: float | None = None
    aggregate: str = "pooled"
    constraints: dict = field(default_factory=dict)
    penalties: dict = field(default_factory=dict)
    traits: list = field(default_factory=list)
    order: object = None  # in place of y, with the matrix of its pairs' weights
    outranks: np.ndarray | None = None

    @property
    def labels(self):
        return self.y if self.order is None else self.order

    @property
    def box(self):
        return self.bounds or (0 * self.anchor, np.full(len(self.anchor), self.C))

    @property
    def has_kinks(self):
        return self.loss in KINKED or bool(self.max_fpr) or self.aggregate == "worst"

    @property
    def matrix(self):
        return sparse.csr_array(self.scores) if "sparse" in self.traits else self.scores

    def risk_options(self):
        names = ("sample_weight", "strata", "max_fpr", "aggregate")
        return {"loss": LOSSES[self.loss], **{name: getattr(self, name) for name in names}}

    def in_cvxpy(self, risk, w):
        """The whole problem, around a risk of the expression ``w``."""

        def stated(term):
            names, given = [f"x{j}" for j in range(w.size)], term.given
            if callable(given):
                return given(w)
            return (given.build_signed if self.box[0].min() < 0 else given.build)(w, names)

        (lower, upper), (low, high) = self.box, map(np.flatnonzero, np.isfinite(self.box))
        limits = [w[j] >= lower[j] for j in low] + [w[j] <= upper[j] for j in high]
        limits += [limit for term in self.constraints.values() for limit in stated(term)]
        return cp.Problem(cp.Minimize(risk + sum(map(stated, self.penalties.values()))), limits)

    def options(self):
        return {
            **self.risk_options(),
            "C": self.C,
            "bounds": self.bounds,
            "max_models": self.max_models,
            "constraints": [term.given for term in self.constraints.values()],
            "penalty": [term.given for term in self.penalties.values()],
        }

    @property
    def solver_name(self):
        return self.solver if isinstance(self.solver, str) else "own"

    def __str__(self):
        limit = [f"max_models={self.max_models}"] * bool(self.max_models)
        words = [*self.traits, *self.constraints, *self.penalties, *limit]
        return f"{self.loss} by {self.solver_name}, C={self.C:g}: {', '.join(words)}"


def draw(seed):
    rng = np.random.default_rng(seed)
    scores, y, units, traits = _draw_data(rng)
    n, m = scores.shape
    C = float(rng.choice([10.0, 10.0, 10.0, 2.0, 1e3, 1e9]) / units.min())
    anchor = rng.uniform(0.3, 1.5, m) / units
    case = Case(scores, y, str(rng.choice(list(LOSSES))), C, anchor, traits=traits)
    if rng.random() < 0.3:
        case.sample_weight = rng.exponential(size=n) * (rng.random(n) < 0.9)
        case.sample_weight[:2] = 1.0
        traits.append("weights")
    if rng.random() < 0.25:
        case.strata = np.r_[0, 0, rng.integers(3, size=n - 2)]
        traits.append("strata")
        case.aggregate = str(rng.choice(["pooled", "macro", "worst"]))
        traits.append(case.aggregate)
    if case.loss not in ("squared", "huber") and rng.random() < 0.12:
        case.max_fpr = float(rng.choice([0.3, 0.5, 0.83]))
        traits.append("max_fpr")
    if rng.random() < 0.35:
        _draw_bounds(case, rng)
    scale = units if rng.random() < 0.5 else np.ones(m)
    for kinds, chosen, counts in (
        (CONSTRAINTS, case.constraints, [0, 1, 1, 1, 2]),
        (PENALTIES, case.penalties, [0, 0, 0, 1, 1, 2]),
    ):
        usable = [kind for kind in kinds if case.box[0].min() >= 0 or kind not in NEED_NO_SIGN]
        for kind in rng.choice(usable, rng.choice(counts), replace=False):
            chosen[kind.__name__] = kind(anchor, scale)
    if "free" in traits and rng.random() < 0.7:
        kind = rng.choice(PENALTIES[:2])
        case.penalties[kind.__name__] = kind(anchor, scale)
    if case.loss not in ("sigmoid", "cubed_hinge") and rng.random() < 0.06:
        case.max_models = int(rng.integers(1, m))
    solvers = _solvers(case)
    case.solver = solvers[rng.integers(len(solvers))]
    return case


def with_order(case, seed):
    """The same case on grades, survival times or preferences that follow its classes."""
    rng = np.random.default_rng([seed, 1])
    kind, weight = str(rng.choice(KINDS)), case.sample_weight
    same = True if case.strata is None else case.strata[:, None] == case.strata
    while (
        case.order is None
        or not (case.outranks * same * (1 if weight is None else np.outer(weight, weight))).any()
    ):
        case.order, case.outranks = draw_order(kind, 2.0 * case.y, rng)
    case.max_fpr, case.traits = None, [*case.traits, kind]
    return case


def _draw_bounds(case, rng):
    kind, m = str(rng.choice(BOUNDS)), len(case.anchor)
    lower, upper = {
        "signed": ([-case.C], [case.C]),
        "free": ([-np.inf], [np.inf]),
        "open above": ([0], [np.inf]),
        "uneven": ([-np.inf, -2, -0.1, 0, 0.5], [1, 4, np.inf]),
    }[kind]
    unit = case.anchor if kind == "uneven" else 1.0
    case.bounds = (rng.choice(lower, m) * unit, rng.choice(upper, m) * unit)
    case.scores *= np.where(case.bounds[0] < 0, rng.choice([-1, 1], m), 1)
    case.traits.append(kind)


def _draw_data(rng):
    n, m = int(rng.integers(12, 45)), int(rng.integers(3, 7))
    y = np.r_[0, 1, rng.random(n - 2) < rng.uniform(0.15, 0.85)].astype(int)
    traits = [name for name in TRAITS if rng.random() < 0.2]
    noise = rng.standard_t(2, (n, m)) if "heavy tails" in traits else rng.normal(size=(n, m))
    scores = rng.uniform(-0.2, 1.3, m) * y[:, None] + 0.5 * rng.normal(size=(n, 1)) + noise
    if "probabilities" in traits:
        scores = (1 + np.tanh(scores / 2)) / 2
    if "ties" in traits:
        scores = np.round(3 * scores) / 2
    if "twins" in traits:
        scores[:, 1] = scores[:, 0]
    if "constant" in traits:
        scores[:, -1] = 0.5
    if "offset" in traits:
        scores += 1e4
    if "sparse" in traits and "offset" not in traits:
        scores *= rng.random((n, m)) < 0.6
    units = np.ones(m)
    if "one unit" in traits:
        units *= 10.0 ** rng.integers(-6, 7)
    if "mixed units" in traits:
        units *= 10.0 ** rng.integers(-2, 4, m)
    return scores * units, y, units, traits


def _solvers(case):
    """Those that the manual says take this problem."""
    if case.loss == "sigmoid":
        return OURS[: 1 if case.has_kinks else 3]
    smooth = not case.has_kinks
    solvers = OURS[:4] if smooth else ["auto", "cutting-plane"]
    solvers = solvers + ["atoms"] * (not case.max_models)
    conic = [name for name in CONIC if name != "ecos" or not NO_ECOS & set(case.constraints)]
    plain = smooth and not (case.constraints or case.penalties)
    return [*solvers, *conic, *[QuasiNewton()] * 6 * plain]  # such cases are rare
