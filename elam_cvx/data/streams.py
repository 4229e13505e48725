"""Rows that arrive in parts and are never all in this process."""

from __future__ import annotations

import copy
import operator
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self, TypeVar

import numpy as np

from elam_cvx.data.block import most_rows, split
from elam_cvx.data.source import RowSource
from elam_cvx.summation import merge_all
from elam_cvx.threads import in_threads
from elam_cvx.validation import columns

T = TypeVar("T")

MOST_LABELS = 101


@dataclass(frozen=True, eq=False)
class Part:
    """A run of rows as they were read. ``where`` places them in a message."""

    scores: np.ndarray
    y: np.ndarray
    weight: np.ndarray | None
    where: str

    @classmethod
    def of(cls, scores: Any, y: Any, weight: Any, names: Sequence[str], where: str) -> Part:
        matrix = columns.as_scores(scores, names)
        weight = None if weight is None else columns.as_weights(weight, len(matrix), where)
        return cls(matrix, columns.as_column(y, "y", len(matrix), where), weight, where)

    def among(self, labels: Sequence[Any]) -> np.ndarray:
        return np.logical_or.reduce([self.y == label for label in labels])


class StreamSource(RowSource):
    """A source whose rows arrive in parts. Until it is `labelled`, it can only list its labels."""

    pos_labels: Sequence[Any] = ()
    centre: np.ndarray | None = None
    _changes: tuple[Callable[[Part], Part], ...] = ()

    @abstractmethod
    def over_stored(
        self, function: Callable[[Part], T | None], merge: Callable[[T, T], T]
    ) -> T | None:
        """Merge ``function(part)`` over all parts as they are stored, passing over None."""

    def over_parts(
        self, function: Callable[[Part], T | None], merge: Callable[[T, T], T]
    ) -> T | None:
        return self.over_stored(partial(_changed, self._changes, function), merge)

    def _with(self, change: Callable[[Part], Part]) -> Self:
        copied = copy.copy(self)
        copied._changes, copied.centre = (*self._changes, change), None
        return copied

    def mapped(self, function: Callable[[np.ndarray], np.ndarray]) -> Self:
        """Return the same rows, whose scores go through ``function`` as they are read."""
        return self._with(partial(_map_scores, function))

    def with_weights_times(self, factor: float) -> Self:
        return self._with(partial(_scale_weights, factor))

    def selecting(self, columns: Sequence[int]) -> Self:
        copied = self.mapped(operator.itemgetter((slice(None), list(columns))))
        copied.n_models = len(columns)
        return copied

    def having(self, labels: Sequence[Any]) -> Self:
        """Return only the rows that have these labels."""
        return self._with(partial(_rows_among, labels))

    def fold(self, function: Callable[..., T], merge: Callable[[T, T], T], *args: Any) -> T:
        task = partial(_fold_part, self.pos_labels, self.centre, function, merge, args)
        result = self.over_parts(task, merge)
        if result is None:
            raise ValueError("sample_weight is zero for every row.")
        return result

    def labelled(self, pos_labels: Sequence[Any]) -> Self:
        """Return the same rows, with these spellings of the positive label."""
        copied = copy.copy(self)
        copied.pos_labels = pos_labels
        return copied

    def centred(self, centre: np.ndarray) -> RowSource:
        copied = copy.copy(self)
        copied.centre = centre
        return copied

    def labels(self) -> list[Any]:
        """Return the distinct labels, or the first of very many."""
        if not (found := self.selecting(()).over_parts(_labels_of, _merge_labels)):
            raise ValueError("scores has no rows.")
        return found

    def check_finite(self, names: Sequence[str]) -> None:
        self.over_parts(partial(_check_part, names), max)

    def sample(self, groups: Sequence[Sequence[Any]], strides: Sequence[int]) -> Part:
        """Return every so-many-th row of each group of labels, labelled by the group's number."""
        parts = self.over_parts(partial(_sample_part, groups, strides), list.__add__) or []
        scores, y, weight = (np.concatenate(each) for each in zip(*parts, strict=True))
        return Part(scores, y, weight, "")


class ArrayStream(StreamSource):
    """The rows of a memory map, whose scores can then be transformed without a copy of them all."""

    def __init__(self, scores: np.ndarray, y: np.ndarray, weight: np.ndarray | None) -> None:
        self.n_models, self._arrays = scores.shape[1], (scores, y, weight)

    def over_stored(
        self, function: Callable[[Part], T | None], merge: Callable[[T, T], T]
    ) -> T | None:
        (scores, y, weight), step = self._arrays, most_rows(self.n_models or 1)

        def over_run(start: int) -> T | None:
            run, where = slice(start, start + step), f" after the first {start:,}"
            return function(
                Part(scores[run], y[run], None if weight is None else weight[run], where)
            )

        with in_threads(over_run, range(0, len(y), step)) as results:
            return merge_all(merge, results)


def _changed(
    changes: Sequence[Callable[[Part], Part]], function: Callable[[Part], T], part: Part
) -> T:
    for change in changes:
        part = change(part)
    return function(part)


def _map_scores(function: Callable[[np.ndarray], np.ndarray], part: Part) -> Part:
    return replace(part, scores=function(part.scores))


def _scale_weights(factor: float, part: Part) -> Part:
    assert part.weight is not None
    return replace(part, weight=part.weight * factor)


def _rows_among(labels: Sequence[Any], part: Part) -> Part:
    rows = part.among(labels)
    weight = None if part.weight is None else part.weight[rows]
    return Part(part.scores[rows], part.y[rows], weight, part.where)


def _sample_part(
    groups: Sequence[Sequence[Any]], strides: Sequence[int], part: Part
) -> list[tuple[np.ndarray, ...]]:
    weight = np.ones(len(part.y)) if part.weight is None else part.weight
    each = zip(groups, strides, strict=True)
    chosen = [
        np.flatnonzero(part.among(labels) & (weight > 0))[::stride] for labels, stride in each
    ]
    return [
        (part.scores[rows], np.full(len(rows), k), weight[rows]) for k, rows in enumerate(chosen)
    ]


def _fold_part(
    pos_labels: Sequence[Any],
    centre: np.ndarray | None,
    function: Callable[..., T],
    merge: Callable[[T, T], T],
    args: tuple[Any, ...],
    part: Part,
) -> T | None:
    blocks = split(part.scores, part.among(pos_labels), part.weight, 1, centre=centre)
    return merge_all(merge, (function(block, *args) for block in blocks))


def _check_part(names: Sequence[str], part: Part) -> None:
    columns.check_finite(part.scores, names, part.where)


def _labels_of(part: Part) -> list[Any]:
    return columns.distinct_labels(columns.as_labels(part.y, "y", where=part.where), MOST_LABELS)


def _merge_labels(first: list[Any], second: list[Any]) -> list[Any]:
    return (first + [label for label in second if label not in first])[:MOST_LABELS]
