"""The fit of a blend with no array as long as the rows.

A sample chooses the scale and is diagnosed. The weights and the gap come from all the rows.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from elam_cvx.blend.binary import fit_scaled
from elam_cvx.blend.facts import Fit
from elam_cvx.blend.options import BlendOptions
from elam_cvx.blend.sample import Sample, rows_a_class
from elam_cvx.blend.scale_choice import Transforms
from elam_cvx.blend.scales import apply_transforms
from elam_cvx.blend.several import fit_contests, stated
from elam_cvx.blend.solving import find_scale
from elam_cvx.data.histogram import binned_tally
from elam_cvx.data.streams import ArrayStream
from elam_cvx.objective.pairs import AllPairs, AveragedPairs
from elam_cvx.problem.inputs import NamedPairs, all_pairs, pairs_of
from elam_cvx.problem.streams import Change, Stream
from elam_cvx.ranking import Tally
from elam_cvx.validation.rows import Rows

_SCALE_ENTRIES = 4_000_000  # of the sample that a scale is learnt on
_SCALE_ROWS = 100_000


def fit_stream(stream: Stream, options: BlendOptions, *, named: bool) -> Fit:
    if len(stream.classes) > 2:
        return _fit_several(stream, options, named)
    data = stream.pairs()
    assert isinstance(data.pairs, AllPairs)
    rows = _sample(data.pairs, data.names, options)
    scale, transforms = find_scale(rows, options, _spanning(rows, [data.pairs]))
    if change := _change(transforms):
        data = stream.pairs(change)
    return fit_scaled(data, None, Sample.of(rows), options, named, scale, transforms)


def fit_mapped(rows: Rows, options: BlendOptions) -> Fit:
    """Fit on a memory map of two classes."""
    data = pairs_of(rows)
    assert isinstance(data.pairs, AllPairs)
    some = _sample(data.pairs, data.names, options)
    scale, transforms = find_scale(some, options, _spanning(some, [data.pairs]))
    if change := _change(transforms):
        source = ArrayStream(rows.X, rows.is_positive, rows.weight).mapped(change)
        data = data._replace(pairs=all_pairs(source.labelled([True]), rows.classes))
    return fit_scaled(data, None, Sample.of(some), options, False, scale, transforms)


def _change(transforms: Transforms) -> Change:
    return partial(apply_transforms, transforms=transforms) if any(transforms) else None


def _strides(counts: Sequence[int] | np.ndarray, width: int, options: BlendOptions) -> list[int]:
    most = rows_a_class(width)
    if not options.stays_raw:
        most = max(most, min(_SCALE_ROWS, _SCALE_ENTRIES // (len(counts) * width)))
    return [max(1, int(count) // most) for count in counts]


def _sample(pairs: AllPairs, names: Sequence[str], options: BlendOptions) -> Rows:
    """Some rows of each class, which weigh what all of it does."""
    first, second = _strides(pairs.census.counts, len(names), options)
    block = pairs.rows.thin((first, second)).gather("A sample")
    weight = block.weighted((pairs.census.masses / block.masses).take(block.side))
    return Rows.of_scores(block.stored(), block.side == 0, weight, names=names)


def _spanning(basis: Rows, parts: Sequence[AllPairs]) -> Rows:
    """With each column's extremes among all rows, at next to no weight."""
    ends = np.concatenate([np.asarray(part.columns.extremes) for part in parts])
    marks = np.append(basis.is_positive, np.zeros(len(ends), bool))
    weight = np.append(basis.full_weight, np.full(len(ends), 1e-30 * basis.full_weight.max()))
    return Rows.of_scores(np.concatenate([basis.X, ends]), marks, weight, names=basis.names)


def _fit_several(stream: Stream, options: BlendOptions, named: bool) -> Fit:
    options.check_several(exclusive=True)
    by_class = stream.contests("ovr")
    counts, masses = (
        [getattr(p.census, name)[0] for p in by_class] for name in ("counts", "masses")
    )
    part = stream.rows.sample(stream.groups, _strides(counts, len(stream.columns), options))
    assert part.weight is not None
    weight = part.weight * (masses / np.bincount(part.y, part.weight))[part.y]
    rows = Rows.of_any_scores(part.scores[:, stream.layout], part.y, weight)
    rows = replace(rows, classes=stream.classes, names=stream.names, named=named)

    entries, pooled, basis = stated(rows, options)
    scale, transforms = find_scale(entries, pooled, _spanning(basis, by_class))
    if change := _change(transforms):
        by_class = stream.contests("ovr", change)
    contests = by_class if options.multi_class == "ovr" else stream.contests("ovo", change)

    def measure(shares: np.ndarray) -> tuple[list[Tally], float]:
        tallies = [binned_tally(pairs.rows, shares) for pairs in by_class]
        each = tallies if contests is by_class else [binned_tally(p.rows, shares) for p in contests]
        return tallies, float(np.mean([tally.auc() for tally in each]))

    data = NamedPairs(AveragedPairs(contests), stream.names, entries.classes)
    fit = fit_contests(data, None, rows, entries, options, scale, transforms, measure)
    return replace(fit, n_rows=int(sum(counts)))
