"""Signs that an optimal blend is not the one that the user wanted, each with its remedy.

A few pairs screen all the columns. Only the suspects are then ranked, on a sample of the rows.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from elam_cvx.blend.options import BlendOptions
from elam_cvx.blend.sample import Sample, rows_a_class, sample_rows
from elam_cvx.blend.weighted import WeightedSum
from elam_cvx.metrics.intervals import influence_of, standard_error_of
from elam_cvx.ranking import Tally
from elam_cvx.text import listed, shown
from elam_cvx.validation.columns import is_sparse
from elam_cvx.validation.rows import Rows

_SUSPECTS = 3
_RANKED_ROWS, _MOST_RANKED = 500, 200  # of each half of the rows, and columns
_PAIRS_A_CLASS, _MOST_CELLS = 300, 100_000
# Each sign must be both large and beyond noise, which is counted in standard errors.
_OUTRANKS, _OUTRANKS_ERRORS = 0.02, 1.5  # as a share of the blend's 1 - AUC
_REVERSED, _REVERSED_ERRORS = 0.4, 4.0
_ODDS_OFF, _ODDS_ERRORS = 1.4, 4.0
REVERSING = "To turn a column round, name it with --reverse, or in Python let bounds= go below 0."


class Reversed(NamedTuple):
    """A finding that some models look reversed.

    Its text names the two classes, unless its fit turns out to be that of one of several labels.
    """

    who: str

    def text(self, negative: Any, positive: Any) -> str:
        return (
            f"{self.who}: high scores should stand for the positive class, which is {positive!r}. "
            f"If all stand for {negative!r}, set pos_label={negative!r} (--positive). "
            f"{REVERSING}"
        )

    def without_labels(self) -> str:
        """Return the text for several classes or labels, where there is no ``pos_label``."""
        return f"{self.who}: a high score should stand for its class. {REVERSING}"


def describe_complements(complements: dict[int, int], names: Sequence[str], pinned: bool) -> str:
    (worse, better), more = next(iter(complements.items())), len(complements) - 1
    found = (
        f"{shown(names[worse])} is 1 minus {shown(names[better])}, so it scores the negative class"
    )
    found += f"; and {more:,} more like it. They" if more else ". It"
    if pinned:
        return (
            f"{found} got no weight, and the gap covers blends of the other columns. Pass only the "
            "positive class's columns; with bounds= every column may have weight."
        )
    return f"{found} would have got no weight, but the constraints need it. Remove it."


def outranked(sample: Sample, blend: WeightedSum, options: BlendOptions) -> Iterator[str]:
    other_aim = options.is_partial or options.aggregate != "pooled"
    if options.constraints or options.penalty or other_aim or not len(blend.used):
        return
    box, rows = options.box(blend.names), sample.rows
    may_be_alone = (box.upper > 0) & (np.count_nonzero(box.origin) == (box.origin != 0))
    own, own_influence = sample.measure(blend.combine(list(rows.X.T[blend.needed]), len(rows)))
    order = np.argsort(-sample.rough_aucs, kind="stable")
    suspects = order[(may_be_alone & (sample.rough_aucs > own - 0.05))[order]][:_SUSPECTS]
    for value, influence, j in sorted(
        ((*sample.measure(rows.X[:, j]), j) for j in suspects), key=lambda found: -found[0]
    ):
        noise = _OUTRANKS_ERRORS * standard_error_of(influence - own_influence, rows)
        if value - own > max(_OUTRANKS * (1 - own), noise):
            yield (
                f"The model {shown(blend.names[j])} alone ranks the training rows better than the "
                f"blend does (AUC {value:.3f} against {own:.3f}). {_better_scale(options)}"
            )
            return


def _better_scale(options: BlendOptions) -> str:
    """Return the advice for a blend that one of its models outranks."""
    if options.chooses_scale:
        wider = "a greater C" if options.bounds is None else "wider bounds"
        return f"No scale mends that: try {wider}, or that model alone."
    if options.calibration is None:
        return 'Try calibration="auto" (--calibration auto), so that the scale need not be raw.'
    return 'Try scale="auto" (--scale auto), which chooses among raw scores, log-odds and ranks.'


def opposed_features(rows: Rows, unsigned: np.ndarray) -> Iterator[str]:
    """Report sparse columns that speak for the negative class, but may not have such a weight."""
    if not unsigned.any():
        return
    some = sample_rows(rows, rows_a_class(4 * _SUSPECTS))
    shares = some.full_weight / np.bincount(some.is_positive, some.weight)[some.is_positive * 1]
    signs = some.X.sign()  # so that no column wins by its units
    lead = np.where(some.is_positive, shares, -shares) @ signs
    suspects = np.argsort(np.where(unsigned, lead, np.inf))[: 4 * _SUSPECTS]
    names = tuple(rows.names[j] for j in suspects)
    dense = Sample(replace(some, X=some.X[:, suspects].toarray(), names=names))
    if who := reversed_columns(dense, unsigned[suspects]):
        yield (
            f"{who}, and its weight cannot be negative. If the columns are features, free the "
            "weights with bounds=(-inf, inf) and a Ridge penalty (--bounds -inf inf --ridge 1e-4)."
        )


def opposed_columns(rows: Rows, unsigned: np.ndarray) -> Iterator[str]:
    """Report the columns of a ranking that run against its labels, but may not count negatively."""
    if not unsigned.any() or is_sparse(rows.X) or len(rows.names) > _MOST_RANKED:
        return
    some, found = sample_rows(rows, _RANKED_ROWS), {}
    for j in np.flatnonzero(unsigned) if some.has_both_classes(np.arange(len(some))) else ():
        value, influence = influence_of(some, some.X[:, j])
        noise = _REVERSED_ERRORS * max(standard_error_of(influence, some), (9 * len(some)) ** -0.5)
        if value < min(_REVERSED, 0.5 - noise):
            found[rows.names[j]] = value
    if found:
        yield (
            f"{listed(found, 5)} rank the rows in reverse (concordance down to "
            f"{min(found.values()):.3f}), and no weight can be negative. A high score should stand "
            f"for a high grade or an early event. {REVERSING}"
        )


def reversed_columns(sample: Sample, judged: np.ndarray) -> str:
    """Name the ``judged`` columns that rank clearly worse than chance, if there are any."""
    rows, rough = sample.rows, sample.rough_aucs
    suspect = (rough < _REVERSED + 0.03) & judged
    found: dict[str, float] = {}
    order = np.flatnonzero(suspect)[np.argsort(rough[suspect], kind="stable")]
    for j in order[: 4 * _SUSPECTS]:
        value, influence = sample.measure(rows.X[:, j])
        # With few rows an AUC near 0 has no spread of its own, so chance's is the floor.
        by_chance = math.sqrt(len(rows) / (12 * rows.is_positive.sum() * (~rows.is_positive).sum()))
        noise = _REVERSED_ERRORS * max(standard_error_of(influence, rows), by_chance)
        if value < min(_REVERSED, 0.5 - noise):
            found[rows.names[j]] = value
    if not found:
        return ""
    if len(found) == 1:
        who = f"The model {listed(found)} looks reversed (AUC {min(found.values()):.3f})"
    elif (rough < 0.5).all():
        who = f"Every model looks reversed (AUC down to {min(found.values()):.3f})"
    else:
        who = f"Each of {listed(found, 5)} looks reversed (AUC down to {min(found.values()):.3f})"
    return who


def wrong_columns(rows: Rows, unsigned: np.ndarray) -> Iterator[str]:
    """Models that would rank far better reversed, or with their columns in another order."""
    from scipy.optimize import linear_sum_assignment

    rng = np.random.default_rng(0)
    n_classes = len(rows.classes)
    if n_classes**2 * len(rows.names) > _MOST_CELLS:
        return
    aucs, n_rows = np.empty((n_classes, *rows.X.shape[1:])), len(rows)
    for k, label in enumerate(rows.by_label()):
        sides = [np.flatnonzero(s & label.counted) for s in (label.is_positive, ~label.is_positive)]
        ones, zeros = (rows.X[rng.choice(side, _PAIRS_A_CLASS)] for side in sides)
        aucs[k], n_rows = (
            (1 + np.sign(ones - zeros).mean(axis=0)) / 2,
            min(n_rows, *map(len, sides)),
        )
    noise = _REVERSED_ERRORS / math.sqrt(4 * min(n_rows, _PAIRS_A_CLASS))
    for j, name in enumerate(rows.names):
        order = linear_sum_assignment(aucs[..., j], maximize=True)[1]
        moved = np.flatnonzero(order != np.arange(n_classes))
        own, best = aucs[..., j].diagonal(), aucs[np.arange(n_classes), order, j]
        low = own < min(_REVERSED, 0.5 - noise)
        # A column in the wrong place ranks its own class worse than it would rank the right one.
        if low.any() and np.where(low, 1 - own, own).sum() > best.sum():
            whose = listed(map(str, rows.classes[low]))
            who = f"The model {shown(name)} looks reversed for {whose} (AUC {own.min():.2f})"
            if unsigned[j]:
                yield Reversed(who).without_labels()
        elif len(moved) and (best - own)[moved].mean() > max(0.2, noise):
            yield (
                f"The columns of the model {shown(name)} look out of order: the classes in their "
                f"sorted order are ranked best by its columns {order.tolist()}, counted from 0. "
                "Reorder them, or name them after their classes."
            )


def off_the_base_rate(tally: Tally, n_rows: float) -> Iterator[str]:
    sides = tally.positives, tally.negatives
    mass = sum(side.sum() for side in sides)
    rate = float(tally.positives.sum() / mass)
    mean = float(np.clip(sum(np.einsum("i,i", tally.values, side) for side in sides) / mass, 0, 1))
    odds = sorted([mean * (1 - rate), rate * (1 - mean)])
    noise = _ODDS_ERRORS * math.sqrt(max(p * (1 - p) for p in (mean, rate)) / n_rows)
    if odds[1] > _ODDS_OFF * odds[0] and abs(mean - rate) > noise:
        yield (
            f"The mean probability is {100 * mean:.3g}%, but {100 * rate:.3g}% of the rows are "
            'positive. If the probabilities matter, set calibration="sigmoid" (--calibration '
            "sigmoid); the ranking stays as it is."
        )
