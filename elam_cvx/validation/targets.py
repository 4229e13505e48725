"""The kinds of target: two classes, several classes, several labels, or an order.

Code that works on rows asks their target what it needs, and never which kind it is.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import Any, ClassVar, NamedTuple

import numpy as np

from elam_cvx.validation.columns import check_masses
from elam_cvx.validation.mask_labels import own_labels


class PositiveClass(NamedTuple):
    """The positive class's label, and its ``place`` among the two in sorted order."""

    label: Any
    place: int


Wanted = PositiveClass | list[Any]  # whose scores a base model is asked for: one class's, or all


@dataclass(frozen=True, eq=False)
class Subproblems:
    """The two-class subproblems of a target, which are one-vs-rest or one-vs-one.

    An entry is a row in one of them. Each has its row, the column that scores it, and its
    subproblem's number. With two classes the entries are just the rows, and ``columns`` is None.
    """

    positions: np.ndarray
    columns: np.ndarray | None
    numbers: np.ndarray

    def flat(self, array: np.ndarray) -> np.ndarray:
        """Return the entries' values, from an array with axes for the rows and the classes."""
        if self.columns is None:
            return array
        merged = array.reshape(-1, *array.shape[2:])
        return merged.take(self.positions * array.shape[1] + self.columns, axis=0)

    def described(self, classes: np.ndarray) -> dict[str, np.ndarray]:
        """Return the columns that tell a row's entries apart."""
        if self.columns is None:
            return {}
        return {"contest": self.numbers, "class": classes[self.columns]}


@dataclass(frozen=True, eq=False)
class TwoClasses:
    """A target of two classes.

    ``classes`` has the negative and the positive label, and ``is_positive`` marks the rows.
    """

    classes: np.ndarray
    is_positive: np.ndarray
    known: np.ndarray | None = None  # as in `Rows`

    every_class: ClassVar[str] = "both classes"

    @property
    def kinds(self) -> np.ndarray:
        """A code for each row, by which folds and samples are stratified."""
        return self.is_positive.view(np.uint8)

    @property
    def outcomes(self) -> tuple[np.ndarray, int]:
        """The right decision for each row as a code, and the number of codes."""
        return self.is_positive.astype(int), 2

    @property
    def wanted(self) -> Wanted:
        return PositiveClass(self.classes[1], int(self.classes[1] > self.classes[0]))

    @property
    def positive_rate(self) -> float | None:
        """The share of positive rows, for a target that has one positive class."""
        return float(self.is_positive.mean())

    def scheme(self, multi_class: str) -> str | None:
        """Return ``multi_class`` if it decides this target's subproblems, or else None."""
        return None

    def subproblems(self, multi_class: str = "ovr") -> Subproblems:
        n_rows = len(self.is_positive)
        return Subproblems(np.arange(n_rows), None, np.zeros(n_rows, int))

    def check_weights(self, weight: np.ndarray) -> None:
        sides = (self.is_positive, ~self.is_positive)
        check_masses(self.classes, [weight.any(where=side) for side in sides])

    def count_positives(self, positions: np.ndarray) -> int | None:
        return int(self.is_positive[positions].sum())

    def name_kind(self, kind: int) -> str:
        """Return words for the rows that have this code in `kinds`, to start a sentence with."""
        side, label = ("negative", "positive")[kind], own_labels(self.classes)[kind]
        return f"The {side} class of y" if isinstance(label, bool) else f"The class {label!r} of y"

    def name_lack(self, has_pairs: np.ndarray) -> str:
        """Return words for what some rows have, given `Rows.has_pairs` of them."""
        return "only one class"

    def describe(self, names: Sequence[str]) -> str:
        """Return words to follow the number of rows. ``names`` are the classes' own."""
        named = "" if names[1] in ("1", "True") else f" ({names[1]!r})"
        return f", of which {self.is_positive.sum():,} are positive{named}"


class Labels(TwoClasses):
    """A target of several labels, for each of which ``is_positive`` has a column."""

    every_class, noun = "every class", "labels"
    positive_rate = None

    @property
    def kinds(self) -> np.ndarray:
        return self.is_positive[:, self.is_positive.sum(axis=0).argmin()] * 1  # the rarest label

    @property
    def wanted(self) -> Wanted:
        return list(self.classes.tolist())

    def subproblems(self, multi_class: str = "ovr") -> Subproblems:
        n_rows, n_classes = self.is_positive.shape
        each = np.arange(n_classes).repeat(n_rows)
        kept = slice(None) if self.known is None else self.known.T.ravel()
        return Subproblems(np.tile(np.arange(n_rows), n_classes)[kept], each[kept], each[kept])

    def check_weights(self, weight: np.ndarray) -> None:
        is_negative = ~self.is_positive if self.known is None else self.known ^ self.is_positive
        has_pairs = (weight @ self.is_positive > 0) & (weight @ is_negative > 0)
        if not has_pairs.all():
            label = self.classes.tolist()[has_pairs.argmin()]
            raise ValueError(
                f"sample_weight is zero for all rows of, or all outside, the class {label!r}."
            )

    def count_positives(self, positions: np.ndarray) -> int | None:
        return None

    def name_kind(self, kind: int) -> str:
        label = self.classes.tolist()[self.is_positive.sum(axis=0).argmin()]
        return f"The value {kind} of the label {label!r}"

    def name_lack(self, has_pairs: np.ndarray) -> str:
        return f"no pairs for the class {self.classes.tolist()[has_pairs.argmin()]!r}"

    def describe(self, names: Sequence[str]) -> str:
        return f" and {len(names)} {self.noun}"


class Classes(Labels):
    """A target of several classes, which are labels of which each row has exactly one."""

    noun = "classes"

    @property
    def kinds(self) -> np.ndarray:
        return self.is_positive.argmax(axis=1)

    @property
    def outcomes(self) -> tuple[np.ndarray, int]:
        return self.kinds, len(self.classes)

    def scheme(self, multi_class: str) -> str | None:
        return multi_class

    def subproblems(self, multi_class: str = "ovr") -> Subproblems:
        """Return the one-vs-rest or the one-vs-one subproblems.

        In the latter, the ordered pair (a, b) has those classes' rows, scored by column a.
        """
        if multi_class != "ovo":
            return super().subproblems()
        marks, pairs = self.is_positive, list(permutations(range(len(self.classes)), 2))
        members = [np.flatnonzero(marks[:, a] | marks[:, b]) for a, b in pairs]
        sizes = [len(each) for each in members]
        columns = np.repeat([a for a, _ in pairs], sizes)
        return Subproblems(np.concatenate(members), columns, np.repeat(range(len(pairs)), sizes))

    def name_kind(self, kind: int) -> str:
        return f"The class {self.classes.tolist()[kind]!r} of y"


class Ordered(TwoClasses):
    """A target of grades, survival times or preferences.

    ``is_positive`` is only `Order.upper_half`.
    """

    every_class = "a pair"
    positive_rate = None

    def check_weights(self, weight: np.ndarray) -> None:
        """Accept any weights, since which pairs are left shows only when they are formed."""

    def count_positives(self, positions: np.ndarray) -> int | None:
        return None

    def name_kind(self, kind: int) -> str:
        return f"The {'upper' if kind else 'lower'} part of y"

    def name_lack(self, has_pairs: np.ndarray) -> str:
        return "no pair"

    def describe(self, names: Sequence[str]) -> str:
        return ""


Target = TwoClasses  # the others extend it
