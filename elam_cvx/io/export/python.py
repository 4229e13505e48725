"""A ranking or a blend of two classes as a function in plain Python."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from elam_cvx.blend.frozen import FrozenBlend
from elam_cvx.blend.scales import Logit
from elam_cvx.blend.weighted import WeightedSum
from elam_cvx.decisions.calibration import Isotonic, Sigmoid
from elam_cvx.io.export.exportable import MOST_EXPONENT, class_labels, one_formula

if TYPE_CHECKING:
    from elam_cvx.io.export.exportable import Exportable

_PYTHON = '''\
def predict(row):
    """Return a blend's results for a mapping from its models' names to their scores."""
    from bisect import bisect_right
    from math import exp, isinf, isnan, log

    def clip(x, low=0.0, high=1.0):
        return min(max(x, low), high)

    def logit(p, low, high):
        return log(clip(p) + low) - log(1.0 - clip(p) + high)

    def between(x, knots, values):
        k = bisect_right(knots, x)
        if k in (0, len(knots)):
            return values[-1 if k else 0]
        along = (x - knots[k - 1]) / (knots[k] - knots[k - 1])
        return values[k - 1] + along * (values[k] - values[k - 1])

    def scaled(name, scale):
        x = float("nan" if row[name] is None else row[name])
        if isinf(x) or (isnan(x) and not {fills}):
            raise ValueError(f"{{name!r}} is missing or infinite.")
        return None if isnan(x) else scale(x)

    cells = [
{cells}    ]
{filling}    score = 0.0
    for factor, x in zip({factors}, cells):
        score += factor * x
{results}'''
_FILLING = """\
    lines = {lines}
    known = [(x - centre) * gain for x, (centre, gain, _, _) in zip(cells, lines) if x is not None]
    if not known:
        return dict.fromkeys({keys})
    mean = sum(known) / len(known)
    cells = [a + b * mean if x is None else x for x, (_, _, a, b) in zip(cells, lines)]
"""
_DECISIONS = """\
    probability = {probability}
    label = {positive} if score > {threshold!r} else {negative}
    return {{"score": score, "probability": probability, "label": label}}
"""


def export_python(model: Exportable) -> str:
    """Return the source of a function ``predict(row)``, which needs only Python itself.

    That function takes a mapping from the models' names to their scores. It returns a dict of the
    score, the probability and the label; for a ranker, of the score alone. If the blend fills in
    missing scores and the row has none at all, the dict's values are None.

    Parameters
    ----------
    model : ELAMBlender, ELAMRanker, SavedModel or FrozenBlend
        A fitted ranker, or a fitted blend of two classes.

    Returns
    -------
    str
        The source code. Its function raises ``ValueError`` for an infinite score, and for a missing
        one that the blend does not fill in.

    Examples
    --------
    >>> from elam_cvx import ELAMBlender
    >>> from elam_cvx.io import export_python
    >>> blender = ELAMBlender().fit({"a": [0.9, 0.3, 0.6, 0.2]}, [1, 1, 0, 0])
    >>> exec(export_python(blender), code := {})
    >>> code["predict"]({"a": 0.8})["label"]
    1
    """
    blend, filling = one_formula(model), ""
    results, keys = '    return {"score": score}\n', ["score"]
    if isinstance(blend, FrozenBlend):
        results, keys = _decisions(blend), ["score", "probability", "label"]
    if (fill := blend.fill) is not None:
        lines = np.column_stack([fill.centres, fill.gains, fill.intercepts, fill.slopes])
        filling = _FILLING.format(lines=tuple(map(tuple, lines.tolist())), keys=keys)
    cells = (f"scaled({name!a}, lambda x: {_scale(blend, name)})" for name in blend.needed_names)
    return _PYTHON.format(
        fills=fill is not None,
        cells="".join(f"        {cell},\n" for cell in cells),
        filling=filling,
        factors=_tuple(blend.factors[blend.needed]),
        results=results,
    )


def _scale(blend: WeightedSum, name: str) -> str:
    pivot, transform = (blend.reversed or {}).get(name), blend.transforms.get(name)
    x = "x" if pivot is None else f"{float(pivot)!r} - x"
    if isinstance(transform, Logit):
        return _logit(x, transform)
    if transform is not None:
        return f"between({x}, {_tuple(transform.knots)}, {_tuple(transform.ranks)})"
    return x


def _decisions(blend: FrozenBlend) -> str:
    curve, probability = blend.calibration, "clip(score)"
    if isinstance(curve, Sigmoid):
        linked = "score" if curve.link is None else _logit("score", curve.link)
        z = f"({float(curve.midpoint)!r} - {linked}) / {float(curve.width)!r}"
        probability = f"1.0 / (1.0 + exp(min({z}, {MOST_EXPONENT})))"
    elif isinstance(curve, Isotonic):
        probability = f"between(score, {_tuple(curve.knots)}, {_tuple(curve.probabilities)})"
    negative, positive = map(ascii, class_labels(blend))
    return _DECISIONS.format(
        probability=probability, threshold=float(blend.cut), positive=positive, negative=negative
    )


def _logit(x: str, logit: Logit) -> str:
    return f"logit({x}, {float(logit.low)!r}, {float(logit.high)!r})"


def _tuple(values: np.ndarray) -> str:
    return repr(tuple(values.tolist()))  # a constant, which Python builds once
