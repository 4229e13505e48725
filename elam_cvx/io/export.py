"""A binary blend as code that needs nothing of ours: one SQL expression, or a Python function."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from elam_cvx.blend.format import encode_classes
from elam_cvx.blend.frozen import FrozenBlend
from elam_cvx.blend.scales import Logit
from elam_cvx.decisions.calibration import Isotonic, Sigmoid
from elam_cvx.io.saved import SavedModel, freeze
from elam_cvx.validation.settings import as_choice

if TYPE_CHECKING:
    from elam_cvx.stacking import ELAMBlender

    Exportable = ELAMBlender | SavedModel | FrozenBlend

OUTPUTS = ("probability", "score", "label")
_TERMS_A_SUM = 200  # SQLite limits an expression's depth to 1,000
_MOST_EXPONENT = 700.0  # some databases raise an error where EXP overflows or underflows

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
    blend, terms = _binary(model), []
    for name, share in zip(
        blend.used_names, blend.normalized_weights[blend.used].tolist(), strict=True
    ):
        x, transform = f"read({name!a})", blend.transforms.get(name)
        if isinstance(transform, Logit):
            x = _python_logit(x, transform)
        elif transform is not None:
            x = f"between({x}, {_tuple(transform.knots)}, {_tuple(transform.ranks)})"
        terms.append(f"score += {share!r} * {x}")
    curve, probability = blend.calibration, "clip(score)"
    if isinstance(curve, Sigmoid):
        linked = "score" if curve.link is None else _python_logit("score", curve.link)
        z = f"({float(curve.midpoint)!r} - {linked}) / {float(curve.width)!r}"
        probability = f"1.0 / (1.0 + exp(min({z}, {_MOST_EXPONENT})))"
    elif isinstance(curve, Isotonic):
        probability = f"between(score, {_tuple(curve.knots)}, {_tuple(curve.probabilities)})"
    negative, positive = map(ascii, _labels(blend))
    return _PYTHON.format(
        terms="".join(f"    {line}\n" for line in terms),
        probability=probability,
        threshold=float(blend.cut),
        positive=positive,
        negative=negative,
    )


def export_sql(model: Exportable, *, output: str = "probability", table: str | None = None) -> str:
    """One expression in standard SQL, on columns named as the models are. NULL gives NULL.

    Parameters
    ----------
    model : a fitted or loaded blend of two classes
    output : {"probability", "score", "label"}
    table : str, optional
        Qualifies the columns. Give it for SQLite, which takes an unknown quoted name for text.
    """
    blend = _binary(model)
    as_choice(output, "output", OUTPUTS)
    if len({name.lower() for name in blend.used_names}) < len(blend.used):
        raise ValueError(
            "Two models' names differ only in letter case, which SQL may ignore. Rename one."
        )
    prefix, terms = "" if table is None else _quoted(table, '"') + ".", []
    for name, share in zip(blend.used_names, blend.normalized_weights[blend.used], strict=True):
        x, transform = prefix + _quoted(name, '"'), blend.transforms.get(name)
        if isinstance(transform, Logit):
            x = _sql_logit(x, transform)
        elif transform is not None:
            x = _interpolated(x, transform.knots, transform.ranks)
        terms.append(f"{_number(share)} * {x}")
    score = _sum(terms or [_number(0)])
    if output == "score":
        return score
    curve = blend.calibration
    if output == "label":
        negative, positive = map(_literal, _labels(blend))
        cut = _number(blend.cut)
        value = f"CASE WHEN s > {cut} THEN {positive} WHEN s <= {cut} THEN {negative} END"
    elif isinstance(curve, Sigmoid):
        linked = "s" if curve.link is None else _sql_logit("s", curve.link)
        z = f"({_number(curve.midpoint)} - {linked}) / {_number(curve.width)}"
        value = f"1 / (1 + EXP({_clipped(z, -_MOST_EXPONENT, _MOST_EXPONENT)}))"
    elif isinstance(curve, Isotonic):
        value = _interpolated("s", curve.knots, curve.probabilities)
    else:
        value = _clipped("s", 0, 1)
    return f"(SELECT {value} FROM (SELECT {score} AS s) AS blend)"


def _binary(model: Exportable) -> FrozenBlend:
    saved = model if isinstance(model, FrozenBlend) else freeze(model)
    if getattr(saved, "base_models", None) is not None:
        raise ValueError(
            "A stack cannot be exported, since its base models are not formulas of ours. Export a "
            "blend of their scores: model.blend_, or 'fit --oof-out' and then 'blend --save'."
        )
    if not isinstance(blend := getattr(saved, "blend_", saved), FrozenBlend):
        raise ValueError(
            "Only a blend of two classes can be exported, and this one has several classes or"
            " labels."
        )
    return blend


def _labels(blend: FrozenBlend) -> list[Any]:
    """The negative and the positive one."""
    return encode_classes(blend.classes)[:: 1 if blend.pos_place else -1]


def _python_logit(x: str, logit: Logit) -> str:
    return f"logit({x}, {float(logit.low)!r}, {float(logit.high)!r})"


def _sql_logit(x: str, logit: Logit) -> str:
    p, low, high = _clipped(x, 0, 1), _number(logit.low), _number(logit.high)
    return f"(LN({p} + {low}) - LN({_number(1)} - {p} + {high}))"


def _tuple(values: np.ndarray) -> str:
    return repr(tuple(values.tolist()))  # a constant, which Python builds once


def _number(value: float) -> str:
    """With an exponent, which makes it a float; and in brackets, lest two signs start a comment."""
    text = f"{value:.16e}"
    return f"({text})" if text.startswith("-") else text


def _quoted(text: str, mark: str) -> str:
    if "\x00" in text or (not text and mark == '"'):
        raise ValueError(f"SQL cannot spell {text!r}. Rename it.")
    return mark + text.replace(mark, 2 * mark) + mark


def _literal(label: Any) -> str:
    return _quoted(label, "'") if isinstance(label, str) else f"({label!r})".upper()


def _sum(terms: Sequence[str]) -> str:
    while len(terms) > _TERMS_A_SUM:
        terms = [_sum(terms[k : k + _TERMS_A_SUM]) for k in range(0, len(terms), _TERMS_A_SUM)]
    return f"({' + '.join(terms)})"


def _clipped(x: str, low: float, high: float) -> str:
    least, most = _number(low), _number(high)
    return f"CASE WHEN {x} < {least} THEN {least} WHEN {x} > {most} THEN {most} ELSE {x} END"


def _interpolated(x: str, knots: np.ndarray, values: np.ndarray) -> str:
    """Straight lines between the knots, found by a search with 16 branches a level."""

    def search(first: int, last: int) -> str:
        if last == first + 1:
            start, rise = _number(values[first]), _number(values[last] - values[first])
            along = f"({x} - {_number(knots[first])}) / {_number(knots[last] - knots[first])}"
            return start if values[first] == values[last] else f"{start} + {along} * {rise}"
        ends = np.unique(np.linspace(first, last, 17).astype(int)).tolist()
        return f"CASE {branches(ends)} END"

    def branches(ends: list[int]) -> str:
        return " ".join(
            f"WHEN {x} < {_number(knots[b])} THEN {search(a, b)}" for a, b in pairwise(ends)
        )

    low, high = (f"{_number(knots[k])} THEN {_number(values[k])}" for k in (0, -1))
    inside = branches(sorted({0, len(knots) - 1}))
    return f"CASE WHEN {x} <= {low} WHEN {x} >= {high} {inside} END"
