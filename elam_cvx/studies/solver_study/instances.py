"""The problems that solvers are compared on."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import expit

from elam_cvx import defaults
from elam_cvx.validation.settings import (
    as_count,
    as_fraction,
)

if TYPE_CHECKING:
    from elam_cvx.problem import PairwiseProblem

GENERATED = "generated"  # the family of the instances from `make_instance`


@dataclass(frozen=True, eq=False)
class Instance:
    """A named `PairwiseProblem`, not yet built, so that every run builds it afresh.

    Attributes
    ----------
    scores : array, DataFrame or sparse matrix of shape (n_rows, n_models)
    y : array of shape (n_rows,), Graded, Survival or Preferences
    name : str
    loss, C, sample_weight, names, strata, constraints, penalty, bounds, max_fpr, aggregate, \
pos_label
        As in `PairwiseProblem`. The loss must be convex.
    test_scores, y_test : optional
        Other rows, on which every iterate's AUC is measured.
    recipe : mapping
        The arguments of `make_instance`, if it made this one.
    family : str, optional
        A name shared by instances that differ only in size, such as samples of one table. Scaling
        plots join those. Generated instances are a family already.
    """

    scores: Any = field(repr=False)
    y: Any = field(repr=False)
    _: KW_ONLY
    name: str = "scores"
    loss: Any = defaults.LOSS
    C: float = defaults.C
    sample_weight: Any = field(default=None, repr=False)
    names: Sequence[str] | None = field(default=None, repr=False)
    strata: Any = field(default=None, repr=False)
    constraints: Any = None
    penalty: Any = None
    bounds: Any = None
    max_fpr: float | None = None
    aggregate: str = defaults.AGGREGATE
    pos_label: Any = None
    test_scores: Any = field(default=None, repr=False)
    y_test: Any = field(default=None, repr=False)
    recipe: Mapping[str, float] = field(default_factory=dict, repr=False)
    family: str | None = None

    def problem(self) -> PairwiseProblem:
        """Check the data and build the problem."""
        from elam_cvx.problem import PairwiseProblem

        own = ("name", "recipe", "family", "test_scores", "y_test")
        return PairwiseProblem(**{k: v for k, v in vars(self).items() if k not in own})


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

    Model j's logit is ``skill_j * (y - 1/2) + noise_j``, with skills drawn from 0.8 to 1.6
    and standard normal noise.

    Parameters
    ----------
    n_rows, n_models : int
    positive_rate : float in (0, 1)
        The share of positives, to the nearest row; each class gets at least one.
    collinearity : float in [0, 1]
        The correlation between two models' noise.
    random_state : int
    **options
        ``name``, ``loss``, ``C``, ``constraints`` and so on, as in `Instance`.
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
