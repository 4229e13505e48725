"""The root of a rising function of one number.

SciPy has such methods, but importing them takes a fifth of the time of a small ``blend`` command.
"""

from __future__ import annotations

from collections.abc import Callable

_CLOSE = 1e-13  # a step below this share of 1 + |x| ends the search
_MOST_STEPS = 2_200  # enough to halve any bracket down to neighbouring floats


def rising_root(
    function: Callable[[float], tuple[float, float]], low: float, high: float, start: float
) -> float:
    """Return where ``function``, which gives a value and its derivative, crosses 0 in a bracket.

    Newton's step is taken if it stays inside and is at most half the last one. Otherwise the
    bracket is halved, so that no outlier can lead the search astray.
    """
    x, last = min(max(start, low), high), high - low
    for _ in range(_MOST_STEPS):
        value, slope = function(x)
        if value == 0:
            break
        low, high = (x, high) if value < 0 else (low, x)
        step = -value / slope if abs(value) <= slope * last / 2 else None
        if step is None or not low <= x + step <= high:
            step = low / 2 + high / 2 - x
        x, last = x + step, abs(step)
        if last <= _CLOSE * (1 + abs(x)):
            break
    return x
