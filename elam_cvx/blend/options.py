"""The options of a blend. A new one goes here, in the estimators, and in a flag."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from elam_cvx import defaults
from elam_cvx.blend.scales import SCALES
from elam_cvx.data.block import Columns
from elam_cvx.decisions.operating_points import checked_point
from elam_cvx.problem.options import ProblemOptions, check_budget, check_solver
from elam_cvx.validation.settings import as_choice, as_count, as_fraction

MULTI_CLASS = ("ovr", "ovo")
ONE_THRESHOLD = (
    "Among several classes the likeliest is predicted, so there is no threshold for a cost or an "
    "operating point to set. For one class against the rest, use decisions.threshold_at."
)


def check_rule(cost: Any, operating_point: Any) -> None:
    if cost is not None:
        as_fraction(cost, "cost")
    if operating_point is not None:
        checked_point(operating_point)
    if cost is not None and operating_point is not None:
        raise ValueError("cost and operating_point both set the threshold. Set one to None.")


@dataclass(frozen=True, kw_only=True)
class BlendOptions(ProblemOptions):
    """The options of a blend, which `ELAMBlender` describes."""

    scale: str = defaults.SCALE
    solver: Any = defaults.SOLVER
    tol: float = defaults.TOL
    max_iter: int | None = None
    time_limit: float | None = None
    n_pairs: int | None = None
    calibration: str | None = defaults.CALIBRATION
    cost: float | None = None
    random_state: Any = None
    operating_point: Any = None
    multi_class: str = defaults.MULTI_CLASS
    multi_label: str = defaults.MULTI_LABEL
    missing: str = defaults.MISSING

    def check(self, names: Sequence[str] | None = None) -> None:
        """Check what needs no scores, and the constraints too if ``names`` are given."""
        as_choice(self.scale, "scale", (*SCALES, "auto"))
        as_choice(self.calibration, "calibration", ("auto", "sigmoid", "isotonic", None))
        if self.calibration is None and self.scale not in ("raw", "auto"):
            raise ValueError(
                "calibration=None takes the blended score as the probability, which needs "
                f"scale='raw', not {self.scale!r}. Use calibration='auto'."
            )
        as_choice(self.multi_class, "multi_class", MULTI_CLASS)
        as_choice(self.multi_label, "multi_label", ("shared", "separate"))
        as_choice(self.missing, "missing", ("error", "fill"))
        check_rule(self.cost, self.operating_point)
        if self.n_pairs is not None:
            as_count(self.n_pairs, "n_pairs")
            self.check_is_mean("n_pairs")
        seed = self.random_state
        is_generator = isinstance(seed, np.random.RandomState) or seed is np.random
        if not (
            seed is None or is_generator or (isinstance(seed, Integral) and 0 <= int(seed) < 2**32)
        ):
            raise ValueError(
                "random_state must be None, a RandomState or a whole number from 0 to 2**32 - 1, "
                f"not {seed!r}."
            )
        check_solver(self.solver, self.checked_loss(), self.kinks)
        check_budget(self.tol, self.max_iter, self.time_limit)
        if names is not None:
            self.check_signs(names)
            self.region(names, Columns.ordinary(len(names)))

    @property
    def fills(self) -> bool:
        return self.missing == "fill"

    @property
    def chooses_scale(self) -> bool:
        """Tell whether the fit chooses the scale. Without a calibration, "auto" leaves it raw."""
        return self.scale == "auto" and self.calibration is not None

    @property
    def stays_raw(self) -> bool:
        """Tell whether it is known before the fit that the scores are blended as they are."""
        return self.scale in ("raw", "auto") and not self.chooses_scale

    def check_signs(self, names: Sequence[str]) -> None:
        if self.calibration is None and self.box(names).is_signed:
            raise ValueError(
                "calibration=None takes the blended score as the probability, which needs weights "
                "of at least 0, but bounds allows negative ones. Use calibration='auto'."
            )

    def without(self, names: Sequence[str]) -> BlendOptions:
        """Return the options with these models held at 0. The bounds must be the default ones."""
        return replace(self, bounds=(0.0, dict.fromkeys(names, 0.0))) if names else self

    def seed(self) -> int:
        """Return an integer seed. If ``random_state`` is a generator, each call draws a new one."""
        if self.random_state is None or isinstance(self.random_state, Integral):
            return int(self.random_state or 0)
        return int(self.random_state.randint(2**31 - 1))
