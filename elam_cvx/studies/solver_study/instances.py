"""The problems that solvers are compared on."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np
from scipy.special import expit

from elam_cvx import defaults
from elam_cvx.blend.kinds import kind_of
from elam_cvx.blend.options import MULTI_CLASS, BlendOptions
from elam_cvx.problem import PairwiseProblem
from elam_cvx.problem.core import Problem
from elam_cvx.problem.options import OptionFields, ProblemOptions
from elam_cvx.validation.classes import has_class_axis
from elam_cvx.validation.columns import model_names
from elam_cvx.validation.rows import Rows
from elam_cvx.validation.settings import as_choice, as_count, as_fraction

GENERATED = "generated"  # the family of the instances from `make_instance`


@dataclass(frozen=True, eq=False)
class Instance(OptionFields):
    """An instance is a named `PairwiseProblem` that every run of a study builds afresh.

    Parameters
    ----------
    scores : array, DataFrame or sparse matrix of shape (n_rows, n_models)
        The models' scores, or features. For several classes or labels, they are an array of shape
        (n_rows, n_classes, n_models), or a mapping from models to matrices.
    y : array of shape (n_rows,), Graded, Survival or Preferences
        The labels. Several labels have a column each.
    name : str
        The instance's name in tables and plots.
    loss, C, bounds, constraints, penalty, max_models, max_fpr, aggregate : optional
        The options of `PairwiseProblem`. The loss must be convex.
    multi_class : {"ovr", "ovo"}
        The subproblems of several classes, as in `ELAMBlender`.
    sample_weight, names, strata, pos_label : optional
        The description of the data, as in `PairwiseProblem`.
    test_scores, y_test : optional
        Other rows, on which every iterate's AUC is measured.
    recipe : mapping
        The arguments of `make_instance`, if it made this instance.
    family : str, optional
        A name shared by instances that differ only in size, such as samples of one table. Scaling
        plots join those. Generated instances are a family already.

    Examples
    --------
    >>> from elam_cvx.studies.solver_study import Instance
    >>> scores = [[0.9, 0.6], [0.2, 0.8], [0.8, 0.4], [0.1, 0.7]]
    >>> Instance(scores, [1, 1, 0, 0], name="mine", loss="hinge").problem()
    PairwiseProblem(2 models, 4 pairs, loss='hinge', C=10)
    """

    scores: Any = field(repr=False)
    y: Any = field(repr=False)
    _: KW_ONLY
    name: str = "scores"
    multi_class: str = defaults.MULTI_CLASS
    sample_weight: Any = field(default=None, repr=False)
    names: Sequence[str] | None = field(default=None, repr=False)
    strata: Any = field(default=None, repr=False)
    test_scores: Any = field(default=None, repr=False)
    y_test: Any = field(default=None, repr=False)
    recipe: Mapping[str, float] = field(default_factory=dict, repr=False)
    family: str | None = None

    def problem(self) -> Problem:
        """Check the data and build the problem.

        It is a `PairwiseProblem`. For scores by class it is the problem that `ELAMBlender` solves
        on the raw scale, which has the same methods.
        """
        as_choice(self.multi_class, "multi_class", MULTI_CLASS)
        if not has_class_axis(self.scores):
            data = {name: getattr(self, name) for name in ("sample_weight", "names", "strata")}
            return PairwiseProblem(self.scores, self.y, **data, **vars(ProblemOptions.of(self)))
        rows, options = rows_of(self), BlendOptions.of(self)
        kind_of(rows).check(options)
        return kind_of(rows).problem(rows, options)


def rows_of(instance: Instance, gaps: bool = False) -> Rows:
    """Return the instance's checked rows. With ``gaps``, some of their scores may be missing."""
    about = {"strata": instance.strata, "pos_label": instance.pos_label}
    rows = Rows.of_any_scores(instance.scores, instance.y, instance.sample_weight, gaps, **about)
    if instance.names is None:
        return rows
    return rows.with_scores(rows.X, model_names(instance.names, len(rows.names)))


def make_instance(
    n_rows: int = 200,
    n_models: int = 10,
    *,
    positive_rate: float = 0.5,
    collinearity: float = 0.5,
    random_state: int = 0,
    **options: Any,
) -> Instance:
    """Generate the probabilities of models that differ in skill and share part of their errors.

    Model j's logit is ``skill_j * (y - 1/2) + noise_j``, with skills drawn from 0.8 to 1.6 and
    standard normal noise.

    Parameters
    ----------
    n_rows, n_models : int
        The shape of the matrix of scores.
    positive_rate : float in (0, 1)
        The share of positives, to the nearest row. Each class gets at least one row.
    collinearity : float in [0, 1]
        The correlation between two models' noise.
    random_state : int
        The seed of the skills, the labels and the noise.
    **options
        Other arguments of `Instance`, such as ``name``, ``loss``, ``C`` and ``constraints``.

    Returns
    -------
    Instance
        By default it is named after these arguments.

    Examples
    --------
    >>> from elam_cvx.studies.solver_study import make_instance
    >>> instance = make_instance(n_rows=100, n_models=3, positive_rate=0.2)
    >>> instance.name, instance.problem().n_pairs
    ('n100-m3-p0.2-c0.5-s0', 1600)
    """
    as_count(n_rows, "n_rows", least=2)
    as_count(n_models, "n_models")
    as_count(random_state, "random_state", least=0)
    as_fraction(positive_rate, "positive_rate")
    if not 0 <= collinearity <= 1:
        raise ValueError(f"collinearity must be from 0 to 1, not {collinearity!r}.")
    rng = np.random.default_rng(random_state)
    # Drawn first, so that instances which differ only in rows have the same models.
    skill = rng.uniform(0.8, 1.6, n_models)
    n_positives = min(max(round(positive_rate * n_rows), 1), n_rows - 1)
    y = (rng.permutation(n_rows) < n_positives).astype(int)
    logits = np.sqrt(1 - collinearity) * rng.standard_normal((n_rows, n_models))
    logits += np.sqrt(collinearity) * rng.standard_normal((n_rows, 1))
    logits += np.outer(y - 0.5, skill)
    name = f"n{n_rows}-m{n_models}-p{positive_rate:g}-c{collinearity:g}-s{random_state}"
    recipe = {
        "positive_rate": float(positive_rate),
        "collinearity": float(collinearity),
        "random_state": int(random_state),
    }
    settings: dict[str, Any] = {"name": name, "recipe": recipe, **options}
    return Instance(expit(logits, out=logits), y, **settings)
