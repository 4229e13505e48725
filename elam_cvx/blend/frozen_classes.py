"""A fitted blend of several classes or labels: a binary one for each, against the rest."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from elam_cvx.blend.fill import Fill
from elam_cvx.blend.format import encode_classes, parts_of
from elam_cvx.blend.frozen import FrozenBlend, refuse_other_classes
from elam_cvx.blend.frozen_ranking import FrozenRanking
from elam_cvx.blend.options import ONE_THRESHOLD, check_rule
from elam_cvx.blend.weighted import Predictor
from elam_cvx.validation.classes import as_class_scores, check_finite_scores, models_in
from elam_cvx.validation.columns import column_keys, column_names, is_mapping
from elam_cvx.validation.targets import Wanted


class _NoThreshold(ValueError, AttributeError):
    """The error for a missing threshold, which makes ``hasattr(model, "threshold_")`` False."""


@dataclass(frozen=True, eq=False)
class ClassBlends(Predictor):
    """A fitted blend of several classes or labels, with a two-class blend for each.

    It has the methods of `FrozenBlend`. They take scores as an array of shape (n_samples,
    n_classes, n_models), a mapping by model, or a table.

    Attributes
    ----------
    parts : tuple of FrozenBlend
    classes : ndarray
    exclusive : bool
        True for classes, whose probabilities sum to 1; False for labels.
    shared : bool
        Whether all the parts have the same weights.
    """

    parts: tuple[FrozenBlend, ...]
    classes: np.ndarray
    exclusive: bool
    shared: bool = True
    named: bool = True

    @property
    def names(self) -> tuple[str, ...]:
        return self.parts[0].names

    @property
    def weights(self) -> np.ndarray:
        """The weights, of shape (n_models,) if shared, and otherwise (n_labels, n_models)."""
        return self.parts[0].weights if self.shared else np.array([p.weights for p in self.parts])

    @property
    def normalized_weights(self) -> np.ndarray:
        shares = np.array([part.normalized_weights for part in self.parts])
        return shares[0] if self.shared else shares

    @property
    def used(self) -> np.ndarray:
        return np.flatnonzero(np.any([part.weights for part in self.parts], axis=0))

    @property
    def used_names(self) -> tuple[str, ...]:
        return tuple(self.names[j] for j in self.used)

    @property
    def fill(self) -> Fill | None:
        """The fill of the first part. Either every part has one, or none has."""
        return self.parts[0].fill

    @property
    def needed(self) -> np.ndarray:
        return self.used if self.fill is None else self.parts[0].needed

    @property
    def needed_names(self) -> tuple[str, ...]:
        return tuple(self.names[j] for j in self.needed)

    def with_reversed(self, pivots: Mapping[str, float]) -> ClassBlends:
        return replace(self, parts=tuple(part.with_reversed(pivots) for part in self.parts))

    @property
    def scale(self) -> str:
        return ", ".join(dict.fromkeys(part.scale for part in self.parts))

    @property
    def cost(self) -> float | None:
        return self.parts[0].cost

    @property
    def operating_point(self) -> dict[str, float] | None:
        return self.parts[0].operating_point

    @property
    def threshold(self) -> np.ndarray:
        if self.exclusive:
            raise _NoThreshold(ONE_THRESHOLD)
        return np.array([part.threshold for part in self.parts])

    @property
    def wanted(self) -> list[Any]:
        return self.classes.tolist()

    @property
    def has_thresholds(self) -> bool:
        return not self.exclusive

    @property
    def pos_label(self) -> None:
        return None

    @property
    def column_labels(self) -> list[Any]:
        return self.wanted

    def wanted_as(self, known: Any) -> Wanted:
        return list(known)

    def known_labels(self) -> Any:
        return self.wanted

    def labelled(self, classes: Any) -> ClassBlends:
        return replace(self, classes=np.array(classes))

    def coded(self) -> ClassBlends:
        return replace(self, classes=np.arange(len(self.classes)), named=True)

    def stated(self, blended: np.ndarray) -> np.ndarray:
        return self.probabilities(blended)

    def outcomes(self, blended: np.ndarray) -> np.ndarray:
        return self.coded().decide(blended)

    def check_classes(self, classes: np.ndarray, exclusive: bool) -> None:
        if exclusive or len(classes) != len(self.classes):  # labels may have lost their names
            refuse_other_classes(classes, self.classes)

    def by_model(self, columns: Mapping[str, np.ndarray], n_rows: int) -> Any:
        # With no model in use, the rows must still be counted.
        return columns or {"": np.zeros((n_rows, len(self.classes)))}

    def columns_in(self, scores: Any) -> dict[str, np.ndarray]:
        if not is_mapping(scores):
            scores = dict(zip(self.names, np.moveaxis(scores, -1, 0), strict=True))
        whole = [n for n in self.names if n in scores and not np.isnan(np.asarray(scores[n])).any()]
        return {name: self.parts[0].oriented(name, scores[name]) for name in whole}

    def describe_target(self, multi_class: str) -> list[str]:
        how = "against one" if multi_class == "ovo" else "against the rest"
        kind = f"classes, one {how}" if self.exclusive else "labels"
        return [f"mean over {len(self.classes)} {kind}"]

    def with_cost(self, cost: float | None) -> ClassBlends:
        if self.exclusive and cost is not None:
            raise ValueError(ONE_THRESHOLD)
        return replace(self, parts=tuple(part.with_cost(cost) for part in self.parts))

    def with_operating_point(self, point: Mapping[str, float]) -> ClassBlends:
        if self.exclusive:
            raise ValueError(ONE_THRESHOLD)
        parts = []
        for label, part in zip(self.wanted, self.parts, strict=True):
            try:
                parts.append(part.with_operating_point(point))
            except ValueError as error:
                raise ValueError(f"Label {label!r}: {error}") from error
        return replace(self, parts=tuple(parts))

    def blended_score(self, scores: Any) -> np.ndarray:
        """Return each class's blended score, of shape (n_samples, n_classes)."""
        names = self.names
        if not is_mapping(scores) and (titles := column_names(scores)):
            keys = dict(zip(titles, column_keys(scores), strict=True))
            scores = {
                model: np.column_stack([scores[keys[name]] for name in columns])
                for model, columns in models_in(titles, self.wanted).items()
            }
        if is_mapping(scores):
            given, names = {str(name): each for name, each in scores.items()}, self.needed_names
            if missing := [name for name in names if name not in given]:
                raise ValueError(f"scores lacks the models {missing}, which the blend uses.")
            names = names or tuple(given)[:1]  # for the number of rows
            scores = {name: given[name] for name in names}
        array = as_class_scores(scores, self.wanted)
        if array.shape[2] != len(names):
            raise ValueError(f"scores has {array.shape[2]} models, and the blend {len(names)}.")
        check_finite_scores(array, self.wanted, names, self.fill is not None)
        return self.combine([array[..., names.index(n)] for n in self.needed_names], len(array))

    def combine(self, columns: Sequence[np.ndarray], n_rows: int) -> np.ndarray:
        """Return the blended scores from the (n_rows, n_classes) matrices of ``needed_names``."""
        by_name = dict(zip(self.needed_names, columns, strict=True))
        return np.column_stack(
            [
                part.combine([by_name[name][:, k] for name in part.needed_names], n_rows)
                for k, part in enumerate(self.parts)
            ]
        )

    def margin(self, blended: np.ndarray) -> np.ndarray:
        """Return the decision function, in which each column ranks its class.

        Among classes, a row's greatest is the likeliest.
        """
        if not self.exclusive:
            return blended - self.threshold
        return np.column_stack(
            [p.calibration.evidence(s) for p, s in zip(self.parts, blended.T, strict=True)]
        )

    def probabilities(self, blended: np.ndarray) -> np.ndarray:
        each = np.column_stack(
            [p.calibration(s) for p, s in zip(self.parts, blended.T, strict=True)]
        )
        if not self.exclusive:
            return each
        each[~each.any(axis=1)] = 1.0
        return each / each.sum(axis=1, keepdims=True)

    def decide(self, blended: np.ndarray) -> np.ndarray:
        if self.exclusive:
            return self.classes[self.probabilities(blended).argmax(axis=1)]
        return (blended > self.threshold).astype(int)

    def to_dict(self) -> dict[str, Any]:
        """Return the blend as lists, numbers and text, ready for ``json.dumps``.

        Each part after the first has only the fields in which it differs.
        """
        first, *others = (replace(part, named=self.named).to_dict() for part in self.parts)
        return {
            "kind": "classes" if self.exclusive else "labels",
            "classes": encode_classes(self.classes),
            "shared": self.shared,
            "parts": [first, *({k: v for k, v in p.items() if v != first[k]} for p in others)],
        }

    @classmethod
    def from_dict(cls, data: Any) -> ClassBlends:
        described, classes, exclusive = parts_of(data)
        parts = tuple(map(FrozenBlend.from_dict, described))
        shared = data.get("shared") is True and not any("weights" in p for p in data["parts"][1:])
        return cls(parts, classes, exclusive, shared, parts[0].named)


Blend = FrozenBlend | ClassBlends | FrozenRanking


def blend_from_dict(data: Any) -> Blend:
    """Return the blend, of whichever kind, that gave ``data`` from its ``to_dict``."""
    kind = data.get("kind") if isinstance(data, Mapping) else None
    if kind == "ranking":
        return FrozenRanking.from_dict(data)
    return (FrozenBlend if kind is None else ClassBlends).from_dict(data)


def deciding(blend: Blend, cost: float | None, point: Mapping[str, float] | None) -> Blend:
    """Return the blend that decides by ``cost``, at ``point``, or else at probability one half."""
    check_rule(cost, point)
    return blend.with_cost(cost) if point is None else blend.with_operating_point(point)
