"""A blend of two classes as a Python function that imports only the standard library."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from elam_cvx.blend.scales import Logit
from elam_cvx.decisions.calibration import Isotonic, Sigmoid
from elam_cvx.io.export.exportable import MOST_EXPONENT, binary_blend, class_labels

if TYPE_CHECKING:
    from elam_cvx.io.export.exportable import Exportable

_PYTHON = '''\
def predict(row):
    """A blend's score, probability and label, for a mapping from its models' names to scores."""
    from bisect import bisect_right
    from math import exp, isfinite, log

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

    def read(name):
        if row[name] is None or not isfinite(x := float(row[name])):
            raise ValueError(f"{{name!r}} is missing or infinite.")
        return x

    score = 0.0
{terms}    probability = {probability}
    label = {positive} if score > {threshold!r} else {negative}
    return {{"score": score, "probability": probability, "label": label}}
'''


def export_python(model: Exportable) -> str:
    """The source of ``predict(row)``, which gives a dict of score, probability and label.

    ``model`` is a fitted or loaded blend of two classes. The function needs only Python itself.
    """
    blend, terms = binary_blend(model), []
    for name, share in zip(
        blend.used_names, blend.normalized_weights[blend.used].tolist(), strict=True
    ):
        x, transform = f"read({name!a})", blend.transforms.get(name)
        if isinstance(transform, Logit):
            x = _logit(x, transform)
        elif transform is not None:
            x = f"between({x}, {_tuple(transform.knots)}, {_tuple(transform.ranks)})"
        terms.append(f"score += {share!r} * {x}")
    curve, probability = blend.calibration, "clip(score)"
    if isinstance(curve, Sigmoid):
        linked = "score" if curve.link is None else _logit("score", curve.link)
        z = f"({float(curve.midpoint)!r} - {linked}) / {float(curve.width)!r}"
        probability = f"1.0 / (1.0 + exp(min({z}, {MOST_EXPONENT})))"
    elif isinstance(curve, Isotonic):
        probability = f"between(score, {_tuple(curve.knots)}, {_tuple(curve.probabilities)})"
    negative, positive = map(ascii, class_labels(blend))
    return _PYTHON.format(
        terms="".join(f"    {line}\n" for line in terms),
        probability=probability,
        threshold=float(blend.cut),
        positive=positive,
        negative=negative,
    )


def _logit(x: str, logit: Logit) -> str:
    return f"logit({x}, {float(logit.low)!r}, {float(logit.high)!r})"


def _tuple(values: np.ndarray) -> str:
    return repr(tuple(values.tolist()))  # a constant, which Python builds once
