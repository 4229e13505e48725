"""Weights from elsewhere, as JSON."""

import json
import math
from collections.abc import Sequence
from typing import Any

from elam_cvx.files.content import parse_json, read_bytes
from elam_cvx.tables.notes import warn
from elam_cvx.tables.spelling import match_name, parse_number
from elam_cvx.text import listed, shown

_REMEDY = 'Write weights as {"model": 0.7, "other": 0.3}.'


def read_weights(path: str, names: Sequence[str]) -> list[float]:
    """Return one weight for each of ``names``, from an object by name or a list in their order.

    Either may stand under the key ``weights``, as in a saved blend and in ``blend --json``.
    """
    return weights_in(read_document(path), path, names)


def read_document(path: str) -> Any:
    """Return the JSON value in a file of weights."""
    return parse_json(path, read_bytes(path), _REMEDY)


def weights_in(found: Any, path: str, names: Sequence[str]) -> list[float]:
    """Return one weight for each of ``names``, from the JSON value that ``path`` held."""
    if isinstance(found, dict) and isinstance(found.get("weights"), dict | list):
        found = found["weights"]
    if isinstance(found, list):
        if len(found) != len(names):
            raise ValueError(
                f"{path} lists {len(found)} weights for {len(names)} models ({listed(names)}). "
                + _REMEDY
            )
        found = dict(zip(names, found, strict=True))
    if not isinstance(found, dict) or not found:
        raise ValueError(f"{path} holds no weights. {_REMEDY}")
    weights: dict[str, float] = {}
    exact = set(names)
    for given, value in found.items():
        name = given if given in exact else match_name(given, names, path)
        if name in weights:
            raise ValueError(f"{path} gives {shown(name)} two weights. Keep one.")
        number = parse_number(str(value), ".")
        if number is None or not math.isfinite(number):
            raise ValueError(
                f"{path}: the weight of {shown(given)} is {shown(json.dumps(value))}. "
                "Give a finite number."
            )
        weights[name] = number
    if absent := [name for name in names if name not in weights]:
        warn(f"{path} gives no weight to {listed(absent)}: taken as 0.")
    return [weights.get(name, 0.0) for name in names]
