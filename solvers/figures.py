"""What a race reports, and how it measures."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from statistics import median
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


def run_race(name: str) -> list[Figure]:
    return import_module(f"solvers.races.{name}").run()


def median_time(function: Callable[[], T], repeats: int = 3) -> tuple[float, T]:
    """The median of several runs, and the last one's result. A run of over 30 s is not repeated."""
    times: list[float] = []
    while len(times) < repeats and max(times, default=0) < 30:
        began = perf_counter()
        result = function()
        times.append(perf_counter() - began)
    return median(times), result
