"""Checks of options. None needs NumPy."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any, TypeVar

T = TypeVar("T")


def as_count(value: Any, name: str, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def as_positive(value: Any, name: str, finite: bool = True) -> float:
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if not (is_number and value > 0 and (math.isfinite(value) or not finite)):
        kind = "finite number" if finite else "number"
        raise ValueError(f"{name} must be a {kind} above 0, not {value!r}.")
    return float(value)


def as_fraction(value: Any, name: str) -> float:
    if not isinstance(value, Real) or not 0.0 < float(value) < 1.0:
        raise ValueError(f"{name} must be a number strictly between 0 and 1, not {value!r}.")
    return float(value)


def as_rate(value: Any, name: str) -> float:
    if as_positive(value, name) > 1:
        raise ValueError(f"{name} is a rate above 0 and at most 1, not {value!r}.")
    return float(value)


def as_choice(value: T, name: str, choices: Sequence[T]) -> T:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
    return value


def as_list(values: Any, name: str) -> list[Any]:
    """Return one value or several as a list, and refuse an empty one."""
    several = isinstance(values, Iterable) and not isinstance(values, str | Mapping)
    listed = list(values) if several else [values]
    if not listed:
        raise ValueError(f"{name} is empty. Give at least one value.")
    return listed


def check_distinct(values: Iterable[Any], name: str, remedy: str = "Give each once.") -> None:
    for value, count in Counter(values).items():
        if count > 1:
            raise ValueError(f"{name} has {value!r} {count} times. {remedy}")
