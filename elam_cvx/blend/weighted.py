"""The part of a fitted blend that turns the models' scores into one: scale, weigh and add."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self

import numpy as np

from elam_cvx import ranking
from elam_cvx.blend.fill import Fill
from elam_cvx.blend.format import encode_fill, encode_transform
from elam_cvx.blend.scales import Transform
from elam_cvx.feasible.box import shares_of
from elam_cvx.validation.columns import (
    as_column,
    as_floats,
    as_numbers,
    as_scores,
    check_finite,
    check_some_score,
    column_keys,
    column_names,
    is_mapping,
    is_sparse,
)


class Predictor(ABC):
    """The base class that derives scikit-learn's three predictions from a blended score."""

    measure = "AUC"  # what the share of pairs in order is called

    @abstractmethod
    def blended_score(self, scores: Any) -> np.ndarray: ...

    @abstractmethod
    def margin(self, blended: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def probabilities(self, blended: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def decide(self, blended: np.ndarray) -> np.ndarray: ...

    def decision_function(self, scores: Any) -> np.ndarray:
        """Return how far each blended score is past the threshold, toward ``classes[1]``.

        Parameters
        ----------
        scores : array, frame or mapping
            The models' scores, by name or in their fitted order.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            The values to rank by.
        """
        return self.margin(self.blended_score(scores))

    def predict_proba(self, scores: Any) -> np.ndarray:
        """Return the calibrated probability of each class.

        Parameters
        ----------
        scores : array, frame or mapping
            The models' scores, by name or in their fitted order.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The columns follow ``classes``.
        """
        return self.probabilities(self.blended_score(scores))

    def predict(self, scores: Any) -> np.ndarray:
        """Return each row's predicted label.

        Parameters
        ----------
        scores : array, frame or mapping
            The models' scores, by name or in their fitted order.

        Returns
        -------
        ndarray of shape (n_samples,)
            The labels. Several labels have a column of 0 and 1 each.
        """
        return self.decide(self.blended_score(scores))


class WeightedSum(Predictor):
    """A blend with one score a row. `FrozenBlend` describes the attributes."""

    names: tuple[str, ...]
    weights: np.ndarray
    scale: str
    transforms: Mapping[str, Transform]
    named: bool
    fill: Fill | None
    reversed: Mapping[str, float] | None

    estimator = "ELAMBlender"  # for messages

    @property
    def column_labels(self) -> list[Any]:
        """The classes that have a column of scores each. Two classes need only one column."""
        return []

    def by_model(self, columns: Mapping[str, np.ndarray], n_rows: int) -> Any:
        """Return the used models' scores in a form that `blended_score` takes."""
        import pandas as pd

        return pd.DataFrame(columns, range(n_rows))

    def columns_in(self, scores: Any) -> dict[str, np.ndarray]:
        """Return the models that ``scores`` has in full. One of weight 0 may have been retired."""
        if is_sparse(as_scores(scores) if hasattr(scores, "sparse") else scores):
            return {}
        names = column_names(scores)
        if names is None or not (self.named or set(self.names) <= set(names)):
            each = zip(self.names, as_scores(scores).T, strict=True)
            return {name: self.oriented(name, x) for name, x in each if not np.isnan(x).any()}
        columns = {}
        for name in self.names:
            with suppress(ValueError):
                column = as_numbers(scores[scores.columns[names.index(name)]], name)
                columns[name] = self.oriented(name, column)
        return columns

    def describe_target(self, multi_class: str) -> list[str]:
        """Return what a summary should add to the loss and the bounds."""
        return []

    @property
    def normalized_weights(self) -> np.ndarray:
        return shares_of(self.weights)

    @property
    def used(self) -> np.ndarray:
        """The positions of the models whose weight is not 0."""
        return np.flatnonzero(self.weights)

    @property
    def used_names(self) -> tuple[str, ...]:
        return tuple(self.names[j] for j in self.used)

    @property
    def needed(self) -> np.ndarray:
        """The positions of the models that a prediction reads. A fill rests on them all."""
        return self.used if self.fill is None else np.arange(len(self.names))

    @property
    def needed_names(self) -> tuple[str, ...]:
        return tuple(self.names[j] for j in self.needed)

    def with_reversed(self, pivots: Mapping[str, float]) -> Self:
        """Return the blend that first subtracts each named column from its given number."""
        return replace(self, reversed=dict(pivots) or None)  # type: ignore[type-var]

    def oriented(self, name: str, column: np.ndarray) -> np.ndarray:
        """Return a model's column, reversed if a high score in it stands for a low rank."""
        pivot = (self.reversed or {}).get(name)
        return column if pivot is None else np.subtract(pivot, column, dtype=float)

    def blended_score(self, scores: Any) -> np.ndarray:
        """Return the weighted sum of the scaled scores, of shape (n_samples,)."""
        given = column_names(scores)
        if given is not None and (
            self.named or is_mapping(scores) or set(self.names) <= set(given)
        ):
            return self.combine(*self._by_name(scores, given))
        matrix = as_scores(scores)
        if matrix.shape[1] != len(self.names):
            raise ValueError(
                f"X has {matrix.shape[1]} features, but {self.estimator} is expecting "
                f"{len(self.names)} features as input: one column a model."
            )
        check_finite(matrix, self.names, gaps=self.fill is not None)
        if not (self.transforms or self.fill or self.reversed):
            return ranking.blend_rows(matrix, self.factors)
        used = (
            matrix[:, self.needed].toarray().T
            if is_sparse(matrix)
            else [matrix[:, j] for j in self.needed]
        )
        return self.combine(used, matrix.shape[0])

    def combine(self, columns: Sequence[np.ndarray], n_rows: int) -> np.ndarray:
        """Return the blended score from the columns of ``needed_names``, as they were given."""
        scaled = []
        for name, given in zip(self.needed_names, columns, strict=True):
            column = self.oriented(name, given)
            scaled.append(self.transforms[name](column) if name in self.transforms else column)
        if self.fill is not None:
            check_some_score(np.all([np.isnan(column) for column in columns], axis=0))
            scaled = self.fill(scaled)
        return ranking.blended(scaled, self.factors[self.needed], n_rows)

    def _by_name(self, scores: Any, given: tuple[str, ...]) -> tuple[list[np.ndarray], int]:
        is_dict = is_mapping(scores)
        keys = column_keys(scores)
        counts, places = Counter(given), {name: j for j, name in enumerate(given)}
        missing = [name for name in self.needed_names if name not in places]
        if missing:
            raise ValueError(f"scores lacks the columns {missing}, which the blend uses.")
        if is_dict and not keys:
            raise ValueError("scores has no columns, so the number of rows is unknown.")
        n_rows = len(scores[keys[0]] if is_dict else scores)
        columns = []
        for name in self.needed_names:
            if counts[name] > 1:
                raise ValueError(f"More than one column of scores is named {name!r}.")
            title = f"Column {name!r} of scores"
            column = as_floats(as_column(scores[keys[places[name]]], title, n_rows), title)
            check_finite(column[:, None], [name], gaps=self.fill is not None)
            columns.append(column)
        return columns, n_rows

    @property
    def factors(self) -> np.ndarray:
        """The numbers that the scaled scores are multiplied by."""
        return self.normalized_weights

    def sum_fields(self) -> dict[str, Any]:
        """Return the fields of ``to_dict`` that describe the sum."""
        return {
            "names": list(self.names),
            "named": self.named,
            "weights": self.weights.tolist(),
            "scale": self.scale,
            "transforms": {name: encode_transform(t) for name, t in self.transforms.items()},
            **({} if self.fill is None else {"fill": encode_fill(self.fill)}),
            **({} if self.reversed is None else {"reversed": dict(self.reversed)}),
        }
