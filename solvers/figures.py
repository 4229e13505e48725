"""What a race reports, and how it measures."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter
from typing import TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Figure:
    """``measured`` is a ratio to a rival in the same run, unless ``work`` names a unit."""

    work: str
    measured: float
    target: float
    at_most: bool
    detail: str

    @property
    def met(self) -> bool:
        return self.measured <= self.target if self.at_most else self.measured >= self.target


def best_time(function: Callable[[], T], repeats: int = 3) -> tuple[float, T]:
    """The shortest of several runs, and the last one's result."""
    best = math.inf
    for _ in range(repeats):
        began = perf_counter()
        result = function()
        best = min(best, perf_counter() - began)
    return best, result
