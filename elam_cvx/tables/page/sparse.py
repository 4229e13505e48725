"""The table of a LIBSVM file, whose features are a sparse matrix."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from elam_cvx.files.limits import check_size, check_width
from elam_cvx.tables.page.cells import FLOAT_BYTES
from elam_cvx.tables.page.table import Table
from elam_cvx.validation.columns import model_names


@dataclass(frozen=True, eq=False, kw_only=True)
class SparseTable(Table):
    """A table whose features have no names, and are called x0, x1, ... like an array's.

    Attributes
    ----------
    features : sparse matrix
        Its column j holds the index j.
    width : int or None
        The number of features that a model takes, to which `matrix` is cut or padded with zeros.
    """

    features: Any
    width: int | None = None

    @property
    def first_index(self) -> int:
        assert self.schema.first_index is not None
        return self.schema.first_index

    @property
    def feature_names(self) -> tuple[str, ...]:
        return model_names(None, self.width or self.features.shape[1] - self.first_index)

    def take(self, positions: np.ndarray) -> Self:
        return replace(super().take(positions), features=self.features[positions])

    def sliced(self, start: int, stop: int | None = None) -> Self:
        return self.take(np.arange(len(self))[start:stop])

    def with_indices(self, first_index: int, width: int) -> Self:
        """Return the table with ``width`` features, of which the first has ``first_index``."""
        return replace(self, schema=replace(self.schema, first_index=first_index), width=width)

    def matrix(self) -> Any:
        """Return the features, with the first index in the column 0."""
        if self.features.indices.min(initial=1) < self.first_index:
            raise ValueError(
                f"{self.path} has the index 0, but its columns are counted from 1, as in training "
                "or by --first-index. If it counts from 0, give --first-index 0."
            )
        matrix = self.features[:, self.first_index :]
        if self.width is not None:
            matrix.resize((matrix.shape[0], self.width))
        if not matrix.shape[1]:
            raise ValueError(f"{self.path} has labels, but no index:value pairs.")
        return matrix

    def with_dense_features(self) -> Self:
        """Return the table with its features as ordinary columns."""
        matrix = self.matrix()
        check_width(self.path, matrix.shape[1])
        check_size(self.path, FLOAT_BYTES * matrix.shape[0] * matrix.shape[1])
        return self.with_numbers(dict(zip(self.feature_names, matrix.toarray("F").T, strict=True)))
