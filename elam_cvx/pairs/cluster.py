"""Rows in Dask partitions. They stay on the workers; only their sums travel."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import dask
import dask.array as da
import numpy as np

from elam_cvx.pairs.block import Block
from elam_cvx.pairs.rows import Rows, thin_block
from elam_cvx.pairs.streams import Part, StreamRows
from elam_cvx.pairs.summation import merge_all

T = TypeVar("T")

_FAN_IN = 16


class DaskRows(StreamRows):
    """Tasks keep no state, so the scheduler can rebuild whatever a lost worker held."""

    def __init__(self, scores: Any, y: Any, weight: Any, names: Sequence[str]) -> None:
        self.n_models = len(names)
        build = dask.delayed(Part.of)
        pieces = zip(*_aligned(scores, y, weight), strict=True)
        self._parts = _keep(
            [build(*piece, tuple(names), f" of partition {k}") for k, piece in enumerate(pieces)]
        )

    def over_parts(
        self, function: Callable[[Part], T | None], merge: Callable[[T, T], T]
    ) -> T | None:
        apply, join = dask.delayed(function, pure=False), dask.delayed(partial(_join, merge))
        results = [apply(part) for part in self._parts]
        while len(results) > 1:
            results = [join(*results[k : k + _FAN_IN]) for k in range(0, len(results), _FAN_IN)]
        return results[0].compute(optimize_graph=False)

    def thin(self, strides: tuple[int, int]) -> Rows:
        thinned = copy.copy(self)
        pick = dask.delayed(partial(_thin_part, self.positive, strides))
        thinned._parts, thinned.positive = _keep([pick(part) for part in self._parts]), [True]
        return thinned


def _join(merge: Callable[[T, T], T], *results: T | None) -> T | None:
    return merge_all(merge, results)


def _thin_part(positive: Sequence[Any], strides: tuple[int, int], part: Part) -> Part:
    block = thin_block(Block.of(part.scores, part.among(positive), part.weight), strides)
    return Part(block.raw, block.side == 0, block.weight, part.where)


def _keep(parts: list[Any]) -> list[Any]:
    """Hold the parts on a cluster's workers. Without one, they are computed for each pass."""
    client: Any = getattr(dask.base.get_scheduler(), "__self__", None)
    return client.persist(parts) if hasattr(client, "persist") else parts


def _aligned(scores: Any, y: Any, weight: Any) -> list[list[Any]]:
    """Delayed partitions of the scores, labels and weights, with the same rows in each."""
    given = [column for column in (y, weight) if column is not None]
    if not isinstance(scores, da.Array) and all(
        not isinstance(column, da.Array) and getattr(column, "npartitions", 0) == scores.npartitions
        for column in given
    ):
        # Optimising each on its own would merge partitions differently for each.
        pieces = [list(frame.to_delayed(optimize_graph=False)) for frame in (scores, *given)]
    else:
        matrix = _as_array(scores).rechunk({1: -1})
        pieces = [list(matrix.to_delayed().ravel())]
        for name, column in zip(("y", "sample_weight"), given, strict=False):
            array = _as_array(column)
            if array.shape != matrix.shape[:1]:
                raise ValueError(
                    f"scores has {matrix.shape[0]} rows but {name} has shape {array.shape}: "
                    "their lengths must be equal."
                )
            pieces.append(list(array.rechunk((matrix.chunks[0],)).to_delayed()))
    return pieces if weight is not None else [*pieces, [None] * len(pieces[0])]


def _as_array(values: Any) -> da.Array:
    if hasattr(values, "to_dask_array"):
        return values.to_dask_array(lengths=True)
    if not isinstance(values, da.Array):
        return da.from_array(np.asarray(values), chunks=-1)
    return values.copy().compute_chunk_sizes() if np.isnan(values.shape).any() else values
