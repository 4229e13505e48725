"""Checks of the arguments that the solver and loss studies share."""

from __future__ import annotations

import math
import numbers
import pickle
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import cloudpickle


def check_count(name: str, value: Any, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or value < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def check_positive(name: str, value: Any) -> float:
    if not isinstance(value, numbers.Real) or not 0 < float(value) < math.inf:
        raise ValueError(f"{name} must be a positive, finite number, not {value!r}.")
    return float(value)


def as_list(name: str, values: Any) -> list[Any]:
    """One value or several, as a list that is not empty."""
    several = isinstance(values, Iterable) and not isinstance(values, str | Mapping)
    listed = list(values) if several else [values]
    if not listed:
        raise ValueError(f"{name} is empty. Give at least one value.")
    return listed


def check_distinct(name: str, values: Iterable[Any], remedy: str = "Give each once.") -> None:
    for value, count in Counter(values).items():
        if count > 1:
            raise ValueError(f"{name} has {value!r} {count} times. {remedy}")


def pair_budgets(n_pairs: Any) -> list[int | None]:
    """Subsample sizes, where None stands for all pairs."""
    budgets = [n if n is None else check_count("n_pairs", n) for n in as_list("n_pairs", n_pairs)]
    check_distinct("n_pairs", budgets)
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
