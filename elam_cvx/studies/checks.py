"""Checks of the arguments that the solver and loss studies share."""

from __future__ import annotations

import pickle
from typing import Any

import cloudpickle

from elam_cvx.validation.settings import as_count, as_list, check_distinct


def pair_budgets(n_pairs: Any) -> list[int | None]:
    """Return the checked sizes of subsamples, where None stands for all pairs."""
    budgets = [n if n is None else as_count(n, "n_pairs") for n in as_list(n_pairs, "n_pairs")]
    check_distinct(budgets, "n_pairs")
    return budgets


def check_portable(what: str, value: Any) -> None:
    """Refuse, before any work, an object that cannot reach another process."""
    try:
        cloudpickle.dumps(value)
    except (TypeError, pickle.PicklingError) as error:
        raise ValueError(
            f"{what} cannot be sent to another process: {error}. "
            "Create files, locks and connections inside its methods."
        ) from error
