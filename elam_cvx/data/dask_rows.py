"""Rows in Dask partitions. They stay on the workers; only their sums and one sample travel."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import dask
import dask.array as da
import numpy as np
import pandas as pd
from dask.core import get_dependencies

from elam_cvx.data.source import changed
from elam_cvx.data.streams import Part, StreamSource
from elam_cvx.summation import merge_all
from elam_cvx.validation.columns import as_array

T = TypeVar("T")

_FAN_IN = 16
# A frame's tasks that gather rows from several partitions, in an order that Dask does not promise.
_SHUFFLE = re.compile("(disk|task|simple|p2p)shuffle|hashjoinp2p|(shuffle|hash-join)-transfer")


class DaskSource(StreamSource):
    """A source of rows in Dask partitions.

    Tasks keep no state, so the scheduler can rebuild whatever a lost worker held.

    Dask cannot say whether its sources have changed. So each part carries a checksum, and every
    pass must arrive at the same total as the first.

    ``y`` and ``weight`` are collections, arrays, or names of the frame's last columns.
    """

    def __init__(self, scores: Any, y: Any, weight: Any, names: Sequence[str]) -> None:
        self.n_models = len(names)
        apart = {"y": y, "sample_weight": weight}
        named = {role: column for role, column in apart.items() if isinstance(column, str)}
        apart = {role: c for role, c in apart.items() if c is not None and role not in named}
        build = dask.delayed(partial(_part, tuple(names), named, list(apart)))
        pieces = zip(*_aligned(scores, apart), strict=True)
        self._parts = _keep([build(k, *piece) for k, piece in enumerate(pieces)])
        self._checksums: set[int] = set()  # shared with the copies that select or transform

    def over_stored(
        self, function: Callable[[Part], T | None], merge: Callable[[T, T], T]
    ) -> T | None:
        apply = dask.delayed(partial(_apply, function), pure=False)
        join = dask.delayed(partial(_join, merge))
        results = [apply(part) for part in self._parts]
        while len(results) > 1:
            results = [join(*results[k : k + _FAN_IN]) for k in range(0, len(results), _FAN_IN)]
        result, checksum = results[0].compute(optimize_graph=False)
        self._checksums.add(checksum % 2**64)
        if len(self._checksums) > 1:
            raise changed()
        return result


def _part(
    names: Sequence[str], named: dict[str, str], apart: list[str], k: int, scores: Any, *others: Any
) -> tuple[Part, int]:
    roles = dict(zip(apart, others, strict=True)) | {role: scores[c] for role, c in named.items()}
    scores = scores.iloc[:, : len(names)] if named else scores
    part = Part.of(scores, roles["y"], roles.get("sample_weight"), names, f" of partition {k}")
    return part, _checksum(part)


def _checksum(part: Part) -> int:
    """Return a sum of the rows' bits, which does not depend on their order."""
    bits = part.scores.view(f"u{part.scores.itemsize}")
    labels = pd.util.hash_array(part.y) if len(part.y) else np.zeros(0, np.uint64)
    if part.weight is not None:
        labels += part.weight.view(np.uint64)
    salts = 2 * np.arange(bits.shape[1], dtype=np.uint64) + np.uint64(1)
    return int(bits.sum(axis=0, dtype=np.uint64) @ salts) + int(labels @ (bits[:, 0] | 1))


def _apply(function: Callable[[Part], T | None], stored: tuple[Part, int]) -> tuple[T | None, int]:
    return function(stored[0]), stored[1]


def _join(merge: Callable[[T, T], T], *results: tuple[T | None, int]) -> tuple[T | None, int]:
    found, checksums = zip(*results, strict=True)
    return merge_all(merge, found), sum(checksums)


def _keep(parts: list[Any]) -> list[Any]:
    """Hold the parts on a cluster's workers. Without one, they are computed for each pass."""
    client: Any = getattr(dask.base.get_scheduler(), "__self__", None)
    return client.persist(parts, optimize_graph=False) if hasattr(client, "persist") else parts


def _aligned(scores: Any, others: dict[str, Any]) -> list[list[Any]]:
    """Return delayed partitions of the scores and of each other column, with the same rows."""
    if isinstance(scores, da.Array):
        matrix = _as_dask(scores, "scores").rechunk({1: -1})
        pieces, lengths = [_partitions(matrix)], matrix.chunks[0]
    else:
        # Alone, a frame may be optimised, which spares reading columns that are not used.
        alone = not any(map(dask.is_dask_collection, others.values()))
        pieces, lengths = [_partitions(scores, optimize=alone)], None
    for name, column in others.items():
        is_series = hasattr(column, "to_dask_array")
        if lengths is not None or not is_series or column.npartitions != scores.npartitions:
            if lengths is None:
                lengths = tuple(
                    dask.compute(*map(dask.delayed(len), pieces[0]), optimize_graph=False)
                )
            array = _as_dask(column, name)
            if array.shape != (sum(lengths),):
                raise ValueError(
                    f"scores has {sum(lengths)} rows but {name} has shape {array.shape}: "
                    "their lengths must be equal."
                )
            column = array.rechunk((lengths,))
        pieces.append(_partitions(column))
        if _shuffles(pieces[-1]) != _shuffles(pieces[0]):
            raise ValueError(
                f"scores and {name} do not share one run of a merge, sort or shuffle, and Dask may "
                "order its rows differently each time, so they cannot be matched by position. "
                f"Keep {name} as a column of the frame and pass its name, or persist() the frame "
                "before you take columns from it."
            )
    return pieces


def refuse_shuffled(collection: Any) -> None:
    """Raise ValueError if the rows may come in another order each time that they are computed."""
    if _shuffles(_partitions(collection)):
        raise ValueError(
            "X comes from a merge, sort or shuffle, and Dask may order its rows differently each "
            "time, so the predictions could not be matched to them. Call persist() on the frame "
            "first; or add them as a column, with map_partitions."
        )


def _partitions(collection: Any, optimize: bool = False) -> list[Any]:
    """Return a collection's delayed partitions, by default without optimising its graph.

    Optimising related collections apart would give each a merge of its own.
    """
    delayed = collection.to_delayed(optimize_graph=optimize)
    return list(delayed.ravel() if isinstance(collection, da.Array) else delayed)


def _shuffles(partitions: list[Any]) -> set[str]:
    """Return the names of the steps that leave the order of these rows to chance."""
    graph = dict(partitions[0].__dask_graph__())

    def name(key: Any) -> str:
        return str(key[0] if isinstance(key, tuple) else key)

    def computes(key: Any) -> bool:
        """Tell whether a task really computes its step.

        What was persisted keeps its step's name, but is data, or an alias of that data.
        """
        kind = name(key).rpartition("-")[0]
        return any(not name(other).startswith(kind) for other in get_dependencies(graph, key))

    return {name(key) for key in graph if _SHUFFLE.search(name(key)) and computes(key)}


def _as_dask(values: Any, name: str) -> da.Array:
    if hasattr(values, "to_dask_array"):
        parts = _partitions(values)
        lengths = dask.compute(*map(dask.delayed(len), parts), optimize_graph=False)
        convert, meta = dask.delayed(np.asarray), np.asarray(values._meta)
        shaped = zip(map(convert, parts), lengths, strict=True)
        return da.concatenate([da.from_delayed(part, (n,), meta=meta) for part, n in shaped])
    if not isinstance(values, da.Array):
        return da.from_array(np.array(as_array(values, name)), chunks=-1)
    return values.copy().compute_chunk_sizes() if np.isnan(values.shape).any() else values
