"""Grades, survival times and preferences, each of which is passed as ``y``.

A pair is two rows of which the first should score higher. Every loss, bound, penalty and proof then
applies as it does to a positive and a negative.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from elam_cvx.validation import columns
from elam_cvx.validation.settings import as_count

__all__ = ["Graded", "Preferences", "Survival"]


class Split(NamedTuple):
    """Some of an order's pairs, stated as two classes within strata.

    Each entry has its row, its side, and its stratum's code. A pair weighs the product of its
    rows' sample weights and of its entries' ``factors``, if there are any.
    """

    rows: np.ndarray
    is_positive: np.ndarray
    codes: np.ndarray
    factors: np.ndarray | None = None

    def weights(self, by_row: np.ndarray | None) -> np.ndarray | None:
        """Return each entry's weight, given the rows' sample weights."""
        if by_row is None:
            return self.factors
        return by_row[self.rows] if self.factors is None else by_row[self.rows] * self.factors


class Order(ABC):
    """The base class of the three kinds of label.

    Indexing one selects rows, so scikit-learn can split it.
    """

    noun: ClassVar[str]
    fields: ClassVar[tuple[str, ...]]  # the constructor's arguments, which are also attributes
    counts_rows: ClassVar[bool] = True  # False if there may be more rows than the labels show

    @abstractmethod
    def __len__(self) -> int: ...

    @property
    def shape(self) -> tuple[int]:
        return (len(self),)

    def __getitem__(self, key: Any) -> Self:
        positions = np.arange(len(self))[key]
        if positions.ndim != 1:
            raise TypeError(f"{type(self).__name__} is indexed by a slice, positions or a mask.")
        return self._take(positions)

    def _take(self, positions: np.ndarray) -> Self:
        return type(self)(*(getattr(self, name)[positions] for name in self.fields))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self):,} rows)"

    def on_rows(self, n_rows: int) -> Self:
        """Return the same order, having checked that it is one of so many rows."""
        if len(self) != n_rows:
            raise ValueError(
                f"y has length {len(self)}, but there are {n_rows} rows: "
                "their lengths must be equal."
            )
        return self

    @abstractmethod
    def arrays(self) -> dict[str, np.ndarray]:
        """Return the constructor's arguments, under the names that stored files have for them."""

    @abstractmethod
    def splits(self, strata: np.ndarray | None) -> Iterator[Split]:
        """Yield splits that hold each pair within ``strata``, which are codes, exactly once."""

    @abstractmethod
    def upper_half(self) -> np.ndarray:
        """Return a mask of about half the rows, by which folds and samples are balanced."""

    @abstractmethod
    def lack(self) -> str:
        """Return the reason why these labels make no pair, or "" if they do make one."""


class Levels(Order):
    """An order in which a row outranks every row of a lower level, if it may outrank at all."""

    @abstractmethod
    def levels(self) -> tuple[np.ndarray, np.ndarray | None]:
        """Return each row's level, from 0 up, and which rows may outrank. None means all."""

    def splits(self, strata: np.ndarray | None) -> Iterator[Split]:
        """Yield one split for each bit of the levels.

        Two levels first differ in exactly one bit, where the higher has a 1. So the rows that agree
        on the bits above it form a stratum, whose positives have a 1 there and negatives a 0.
        """
        if not len(self):
            return
        levels, may_outrank = self.levels()
        n_levels, own = np.array([levels.max() + 1]), np.zeros(1, dtype=np.intp)
        if strata is not None:  # number the levels within each stratum, which takes fewer bits
            own = strata.astype(np.intp)
            keys, levels = np.unique(own * n_levels[0] + levels, return_inverse=True)
            n_levels = np.bincount(keys // n_levels[0])
            levels -= (np.cumsum(n_levels) - n_levels)[own]
        levels, every_row = levels.astype(np.int32), np.arange(len(self), dtype=np.int32)
        for bit in range(int(n_levels.max() - 1).bit_length()):
            n_codes = ((n_levels - 1) >> (bit + 1)) + 1
            codes = (np.cumsum(n_codes) - n_codes).astype(np.int32)[own] + (levels >> (bit + 1))
            is_upper = (levels & (1 << bit)) > 0
            kept = slice(None) if may_outrank is None else np.flatnonzero(may_outrank | ~is_upper)
            yield Split(every_row[kept], is_upper[kept], codes[kept])

    def upper_half(self) -> np.ndarray:
        levels = self.levels()[0]
        below = np.cumsum(np.bincount(levels, minlength=1))
        return levels > np.abs(below - len(levels) / 2).argmin()


class Graded(Levels):
    """Grades, ratings or any other numbers: a row with a greater value should score higher.

    Rows with equal values make no pair. Only the order of the values counts.

    Parameters
    ----------
    values : array-like of shape (n_samples,)
        Finite numbers, or an ordered pandas categorical.

    Examples
    --------
    >>> from elam_cvx import PairwiseProblem
    >>> from elam_cvx.labels import Graded
    >>> PairwiseProblem([[0.9], [0.4], [0.5], [0.1]], Graded([2, 1, 1, 0])).n_pairs
    5
    """

    noun, fields = "grades", ("values",)

    def __init__(self, values: ArrayLike) -> None:
        if getattr(getattr(values, "dtype", None), "ordered", False):
            codes = np.asarray(getattr(values, "cat", values).codes)  # type: ignore[union-attr]
            values = np.where(codes < 0, np.nan, codes)
        self.values = _private(columns.as_numbers(values, "Graded: values"))

    def __len__(self) -> int:
        return len(self.values)

    def arrays(self) -> dict[str, np.ndarray]:
        return {"grade": self.values}

    def levels(self) -> tuple[np.ndarray, None]:
        return np.unique(self.values, return_inverse=True)[1], None

    def lack(self) -> str:
        return "" if (self.values != self.values[:1]).any() else "all the grades are equal"


class Survival(Levels):
    """Right-censored times: a row whose event came earlier should score higher.

    A row with an event outranks every row that was still followed after that time, and every row
    that was censored at that time. Two events at one time make no pair. These are the pairs of
    Harrell's concordance, so the score is a risk.

    Parameters
    ----------
    time : array-like of shape (n_samples,)
        Numbers of at least 0: when the event happened, or when the row was last seen.
    event : array-like of shape (n_samples,)
        1 or True for an event, and 0 or False for a censored row.

    Examples
    --------
    >>> from elam_cvx.labels import Survival
    >>> from elam_cvx.metrics import concordance
    >>> concordance(Survival(time=[2, 5, 5, 9], event=[1, 1, 0, 0]), [0.9, 0.3, 0.5, 0.1])
    0.8
    """

    noun, fields = "survival times", ("time", "event")

    def __init__(self, time: ArrayLike, event: ArrayLike) -> None:
        self.time = _private(columns.as_numbers(time, "Survival: time"))
        codes = columns.as_numbers(event, "Survival: event", len(self.time))
        if (negative := self.time < 0).any():
            row = int(negative.argmax())
            raise ValueError(f"Survival: time is negative in row {row}: {self.time[row]:g}.")
        if (other := (codes != 0) & (codes != 1)).any():
            row = int(other.argmax())
            raise ValueError(
                f"Survival: event is {codes[row]:g} in row {row}. It must be 1 for an event and 0 "
                "for a censored row. With other codes, pass such as `status == 2`."
            )
        self.event = _private(codes == 1)

    def __len__(self) -> int:
        return len(self.time)

    def arrays(self) -> dict[str, np.ndarray]:
        return {"time": self.time, "event": self.event.astype(np.int8)}

    def levels(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's level, which counts the distinct event times that do not outrank it."""
        order, levels = np.argsort(self.time), np.empty(len(self), dtype=np.intp)
        time, event = self.time[order], self.event[order]
        moments = np.unique(time[event])
        levels[order] = len(moments) - moments.searchsorted(time, "right") + event
        return levels, self.event

    def lack(self) -> str:
        if not self.event.any():
            return "there is no event"
        return "" if np.ptp(self.levels()[0]) else "no row was followed beyond the first event"


class Preferences(Order):
    """A list of pairs: the row ``winners[k]`` should score higher than the row ``losers[k]``.

    The list may repeat or contradict itself. With ``strata``, a pair across two strata is left out.

    Parameters
    ----------
    winners, losers : array-like of shape (n_pairs,)
        Row numbers, counted from 0.
    weight : array-like of shape (n_pairs,), optional
        Each pair's weight, which multiplies its rows' sample weights.
    n_rows : int, optional
        The number of rows. Only scikit-learn's splitters need it, if the last row is in no pair.

    Examples
    --------
    >>> from elam_cvx.labels import Preferences
    >>> from elam_cvx.metrics import concordance
    >>> concordance(Preferences([0, 0, 2], [1, 2, 1], weight=[1, 1, 2]), [0.9, 0.5, 0.2])
    0.5
    """

    noun, fields = "preferences", ("winners", "losers", "weight")
    counts_rows = False

    def __init__(
        self,
        winners: ArrayLike,
        losers: ArrayLike,
        weight: ArrayLike | None = None,
        *,
        n_rows: int | None = None,
    ) -> None:
        self.winners, self.losers = _row_numbers(winners, "winners"), _row_numbers(losers, "losers")
        given = np.ones(len(self.winners)) if weight is None else weight
        self.weight = _private(columns.as_numbers(given, "Preferences: weight"))
        if len({len(getattr(self, name)) for name in self.fields}) > 1:
            lengths = ", ".join(f"{name} {len(getattr(self, name))}" for name in self.fields)
            raise ValueError(f"Preferences needs one entry a pair, but the lengths are: {lengths}.")
        if (same := self.winners == self.losers).any():
            pair = int(same.argmax())
            raise ValueError(
                f"Preferences: pair {pair} prefers row {self.winners[pair]} to itself."
            )
        if (negative := self.weight < 0).any():
            raise ValueError(f"Preferences: weight is negative for pair {negative.argmax()}.")
        last = np.maximum(self.winners, self.losers)
        self._n_rows = int(last.max(initial=-1)) + 1
        if n_rows is not None:
            if as_count(n_rows, "n_rows", least=0) < self._n_rows:
                raise ValueError(
                    f"Preferences: pair {last.argmax()} names row {last.max()}, which is out of "
                    f"range: there are {n_rows} rows, counted from 0."
                )
            self._n_rows = int(n_rows)

    def __len__(self) -> int:
        return self._n_rows

    def __repr__(self) -> str:
        return f"Preferences({len(self.weight):,} pairs)"

    def on_rows(self, n_rows: int) -> Self:
        if n_rows == len(self):
            return self
        return type(self)(self.winners, self.losers, self.weight, n_rows=n_rows)

    def arrays(self) -> dict[str, np.ndarray]:
        kept = np.argsort(self.winners, kind="stable")
        kept = kept[self.weight[kept] > 0]
        ends = {"winners": self.winners[kept], "losers": self.losers[kept]}
        return ends | {"pair_weight": self.weight[kept] / self.weight.max()}

    def _take(self, positions: np.ndarray) -> Self:
        """Keep the pairs whose two rows are both chosen."""
        from scipy import sparse

        table = sparse.csr_array((self.weight, (self.winners, self.losers)), (len(self),) * 2)
        kept = table[positions][:, positions].tocoo()
        return type(self)(kept.row, kept.col, kept.data, n_rows=len(positions))

    def splits(self, strata: np.ndarray | None) -> Iterator[Split]:
        """Yield one split, in which each pair is a stratum."""
        counts = self.weight > 0
        if strata is not None:
            counts &= strata[self.winners] == strata[self.losers]
        if not counts.any():
            return
        rows = np.column_stack([self.winners[counts], self.losers[counts]]).ravel()
        places, weight, factors = np.arange(len(rows)), self.weight[counts], None
        if np.ptp(weight):
            factors = np.ones(len(rows))
            factors[::2] = weight / weight.max()
        yield Split(rows, places % 2 == 0, places // 2, factors)

    def upper_half(self) -> np.ndarray:
        return np.arange(len(self)) % 2 == 1

    def lack(self) -> str:
        return "" if self.weight.any() else "no preference has a weight above 0"


def as_ranked(y: Any) -> Any:
    """Return the `Order` that plain labels stand for, or else two classes as they are.

    More than two numbers are grades. A record array has an event and a time, as in scikit-survival.
    """
    if isinstance(y, Order):
        return y
    if getattr(getattr(y, "dtype", None), "ordered", False):
        return Graded(y)
    labels = columns.as_array(y, "y")
    if (names := labels.dtype.names) is not None:
        flags = [name for name in names if labels.dtype[name].kind == "b"] or [names[0]]
        if len(names) != 2:
            raise ValueError(f"y must have the two fields event and time, not {list(names)}.")
        return Survival(labels[names[names[0] == flags[0]]], labels[flags[0]])
    if (labels := columns.as_labels(labels, "y")).dtype == bool:
        return labels
    found = columns.distinct_labels(labels, most=3)
    return labels if len(found) < 3 or isinstance(found[0], str) else Graded(labels)


def _private(array: np.ndarray) -> np.ndarray:
    copy = array.copy()
    copy.flags.writeable = False
    return copy


def _row_numbers(values: ArrayLike, name: str) -> np.ndarray:
    if columns.as_array(values, name).dtype == bool:
        raise ValueError(f"Preferences: {name} must hold row numbers, and not a mask.")
    numbers = columns.as_numbers(values, f"Preferences: {name}")
    if (bad := (numbers < 0) | (numbers % 1 != 0) | (numbers >= 2**31)).any():
        raise ValueError(
            f"Preferences: {name} has {numbers[bad.argmax()]:g} for pair {bad.argmax()}, which is "
            "out of range. Rows are whole numbers, counted from 0."
        )
    return _private(numbers.astype(np.int32))
