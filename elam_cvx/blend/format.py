"""A `FrozenBlend` as JSON-safe data. Saved files hold this, so a field never changes meaning."""

from __future__ import annotations

import base64
import zlib
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np

from elam_cvx.blend.fill import Fill
from elam_cvx.blend.scales import SCALES, Logit, Rank, Transform
from elam_cvx.decisions.calibration import Calibration, Clipped, Isotonic, Sigmoid
from elam_cvx.decisions.operating_points import Curve, checked_point
from elam_cvx.decisions.pooling import FEWEST_ROWS, MOST_CUTS
from elam_cvx.decisions.thresholds import CostCuts


def encode_transform(transform: Transform) -> dict[str, Any]:
    if isinstance(transform, Logit):
        return {"kind": "logit", "low": transform.low, "high": transform.high}
    return {"kind": "rank", "scores": transform.knots.tolist(), "ranks": transform.ranks.tolist()}


def encode_fill(fill: Fill) -> dict[str, Any]:
    return {name: values.tolist() for name, values in vars(fill).items()}


def encode_curve(curve: Curve) -> dict[str, Any]:
    """Return the fields of a pooled curve: its numbers as little-endian doubles, packed."""
    numbers = np.concatenate([curve.cuts, curve.positives, curve.negatives]).astype("<f8")
    packed = base64.b64encode(zlib.compress(numbers.tobytes())).decode("ascii")
    return {"curve": packed, "fewest_rows": FEWEST_ROWS}


def _decode_curve(blend: _Fields) -> Curve | None:
    if "curve" not in blend.data:
        return None
    try:
        packed = base64.b64decode(blend.get("curve"))
        numbers = np.frombuffer(zlib.decompressobj().decompress(packed, 25 * MOST_CUTS), "<f8")
    except (TypeError, ValueError, zlib.error):
        numbers = np.zeros(0)
    cuts, masses = np.split(numbers, [len(numbers) // 3 + 1])
    valid = len(numbers) % 3 == 1 and np.isfinite(numbers).all() and (np.diff(cuts) < 0).all()
    masses = masses.reshape(2, -1) if valid else np.zeros((2, 0))
    valid = valid and (masses >= 0).all() and masses.any(axis=0).all() and masses.any(axis=1).all()
    blend.require(valid, "curve", "the packed cuts and weights of a fit")
    ones, zeros = masses
    if "fewest_rows" not in blend.data:  # before version 4, a part could be a single row
        return Curve(cuts, ones, zeros)
    return Curve(cuts, ones, zeros, np.full(len(ones), blend.number("fewest_rows")))


def encode_calibration(calibration: Calibration) -> dict[str, Any]:
    data: dict[str, Any] = {"method": calibration.method}
    if isinstance(calibration, Sigmoid):
        data |= {"midpoint": calibration.midpoint, "width": calibration.width}
        if calibration.link is not None:
            data["link"] = encode_transform(calibration.link)
    elif isinstance(calibration, Isotonic):
        data |= {
            "scores": calibration.knots.tolist(),
            "probabilities": calibration.probabilities.tolist(),
            "midpoint": calibration.half,
        }
    return data


class _Fields:
    """One object of the data, whose fields are read with a check."""

    def __init__(self, data: Any, path: str) -> None:
        if not isinstance(data, Mapping):
            raise ValueError(f"{path} must be an object with named fields.")
        self.data, self.path = data, path

    def require(self, holds: Any, key: str, expected: str) -> None:
        if not holds:
            raise ValueError(f"{self.path}[{key!r}] must be {expected}.")

    def get(self, key: str) -> Any:
        if key not in self.data:
            raise ValueError(f"{self.path} lacks the field {key!r}.")
        return self.data[key]

    def child(self, key: str) -> _Fields:
        return _Fields(self.get(key), f"{self.path}[{key!r}]")

    def choice(self, key: str, options: tuple[str, ...]) -> str:
        self.require(self.get(key) in options, key, f"one of {list(options)}")
        return self.get(key)

    def number(self, key: str, *, above_zero: bool = False) -> float:
        self.require(_is_number(self.get(key)), key, "a finite number")
        self.require(not above_zero or self.get(key) > 0, key, "positive")
        return float(self.get(key))

    def numbers(self, key: str, length: int | None = None) -> np.ndarray:
        values = self.get(key)
        valid = isinstance(values, list) and values and all(map(_is_number, values))
        self.require(valid, key, "a list of finite numbers")
        self.require(length in (None, len(values)), key, f"of length {length}")
        return np.array(values, dtype=np.float64)

    def rising(self, key: str, length: int | None = None, *, unit: bool = False) -> np.ndarray:
        values = self.numbers(key, length)
        self.require((values[1:] >= values[:-1]).all(), key, "in increasing order")
        self.require(not unit or (values[0] >= 0 and values[-1] <= 1), key, "between 0 and 1")
        return values


def _is_number(value: Any) -> bool:
    largest = float(np.finfo(np.float64).max)
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) <= largest


def parts_of(data: Any) -> tuple[list[Any], np.ndarray, bool]:
    """Return each class's stored blend, the classes, and whether those exclude each other."""
    blend = _Fields(data, "blend")
    parts = blend.get("parts")
    valid = isinstance(parts, list) and len(parts) > 1 and all(isinstance(p, dict) for p in parts)
    blend.require(valid and not any("names" in p for p in parts[1:]), "parts", "a list of blends")
    exclusive = blend.choice("kind", ("classes", "labels")) == "classes"
    return [parts[0] | part for part in parts], _decode_classes(blend, len(parts)), exclusive


def encode_classes(classes: np.ndarray) -> list[Any]:
    labels = [c.item() if isinstance(c, np.generic) else c for c in classes]
    if not all(isinstance(label, str | int | float) for label in labels):
        raise ValueError(f"Only labels that are text or numbers can be saved, not {labels}.")
    return labels


def sum_arguments(data: Any) -> dict[str, Any]:
    """Return the attributes of a `WeightedSum`."""
    blend = _Fields(data, "blend")
    names = blend.get("names")
    valid = isinstance(names, list) and names and all(isinstance(name, str) for name in names)
    blend.require(valid and len(set(names)) == len(names), "names", "a list of distinct names")
    blend.require(isinstance(blend.get("named"), bool), "named", "true or false")
    weights = blend.numbers("weights", len(names))
    blend.require(_is_number(sum(np.abs(weights).tolist())), "weights", "of a finite total size")

    scale, table = blend.choice("scale", SCALES), blend.child("transforms")
    transforms = {name: _decode_transform(table.child(name), scale) for name in table.data}
    fill, pivots = None, None
    if "fill" in blend.data:
        fill = Fill(*(blend.child("fill").numbers(f.name, len(names)) for f in fields(Fill)))
    if "reversed" in blend.data:
        pivots = {
            name: blend.child("reversed").number(name) for name in blend.child("reversed").data
        }
        blend.require(set(pivots) <= set(names), "reversed", "keyed by the models' names")
    used = {name for name, weight in zip(names, weights, strict=True) if weight or fill}
    valid = set(transforms) <= set(names) and (scale != "rank" or used <= set(transforms))
    blend.require(valid, "transforms", "keyed by the names of the models in use")
    return {
        "names": tuple(names),
        "named": blend.get("named"),
        "weights": weights,
        "scale": scale,
        "transforms": transforms,
        "fill": fill,
        "reversed": pivots,
    }


def blend_arguments(data: Any) -> dict[str, Any]:
    """Return the arguments of `FrozenBlend`."""
    blend, common = _Fields(data, "blend"), sum_arguments(data)
    costs = blend.child("cost_cuts").rising("costs", unit=True)
    cuts = CostCuts(costs, blend.child("cost_cuts").rising("thresholds", len(costs) + 1))
    calibration = _decode_calibration(blend.child("calibration"))
    valid = common["weights"].min() >= 0 or calibration.method != "none"
    blend.require(valid, "weights", "at least 0 where the blended score is the probability")
    cost = None if blend.get("cost") is None else blend.number("cost")
    blend.require(cost is None or 0 < cost < 1, "cost", "between 0 and 1, or null")
    curve, point = _decode_curve(blend), blend.data.get("operating_point")
    point = None if point is None else checked_point(point)
    blend.require(point is None or cost is None, "operating_point", "absent if there is a cost")
    # It is a NumPy number, since a Python float is rounded when compared with float32 scores.
    own = (
        None
        if blend.data.get("own_threshold") is None
        else np.float64(blend.number("own_threshold"))
    )
    threshold: float
    if own is not None:
        blend.require(cost or point, "own_threshold", "null without a cost or an operating point")
        threshold = own
    elif point is not None:
        blend.require(curve, "operating_point", "with a curve")
        assert curve is not None
        threshold = curve.at(point)
    else:
        threshold = calibration.crossing() if cost is None else cuts.at(cost)
    blend.require(
        blend.number("threshold") == threshold,
        "threshold",
        f"{float(threshold)!r}, which follows from the cost and the calibration",
    )
    first = blend.data.get("positive_first", False)
    blend.require(isinstance(first, bool), "positive_first", "true or false")
    return {
        **common,
        "classes": _decode_classes(blend)[:: -1 if first else 1].copy(),
        "pos_place": int(not first),
        "calibration": calibration,
        "cuts": cuts,
        "cost": cost,
        "curve": curve,
        "operating_point": point,
        "own_threshold": own,
    }


def _decode_classes(blend: _Fields, count: int = 2) -> np.ndarray:
    labels = blend.get("classes")
    valid = isinstance(labels, list) and len(labels) == count
    valid = valid and (
        all(isinstance(label, str) for label in labels)
        or all(isinstance(label, bool) or _is_number(label) for label in labels)
    )
    expected = f"{'two' if count == 2 else count} different labels, all text or all numbers"
    blend.require(valid and len(set(labels)) == count, "classes", expected)
    return np.array(labels)


def _decode_transform(about: _Fields, scale: str) -> Transform:
    about.require(
        scale != "raw" and about.get("kind") == scale, "kind", "the blend's scale, if not raw"
    )
    if scale == "logit":
        return _decode_logit(about)
    knots = about.rising("scores")
    return Rank(knots, about.rising("ranks", len(knots), unit=True))


def _decode_logit(about: _Fields) -> Logit:
    return Logit(about.number("low", above_zero=True), about.number("high", above_zero=True))


def _decode_calibration(about: _Fields) -> Calibration:
    method = about.choice("method", ("none", "sigmoid", "isotonic"))
    if method == "none":
        return Clipped()
    if method == "sigmoid":
        link = _decode_logit(about.child("link")) if "link" in about.data else None
        return Sigmoid(about.number("midpoint"), about.number("width", above_zero=True), link)
    knots = about.rising("scores")
    probabilities = about.rising("probabilities", len(knots), unit=True)
    return Isotonic(knots, probabilities, about.number("midpoint"))
