"""The base models of a saved stack, and the test that they still predict as they did."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import sklearn

from elam_cvx.blend.frozen_classes import Blend
from elam_cvx.plain import to_plain
from elam_cvx.stacking.scoring import used_columns
from elam_cvx.tables.features import MAX_WIDTH, Encoding, encode, missing_in, never_missing, width
from elam_cvx.tables.notes import warn
from elam_cvx.tables.opening import table_of
from elam_cvx.tables.page.table import Table
from elam_cvx.validation.rows import count_rows

_PROBE_ROWS = 12
_SKLEARN = "scikit-learn"
# Where scikit-learn keeps training rows: neighbours and their imputer, support vector machines,
# Gaussian processes, kernel ridge and kernel PCA, label propagation, and Nystroem's landmarks.
_TRAINING_ROWS = {"_fit_X", "support_vectors_", "X_train_", "X_fit_", "X_", "component_indices_"}
# What a family needs to predict, under the names that files give them.
_FAMILY_FIELDS = {
    "classes": "classes_",
    "members": "member_names_",
    "encoding": "encoding_",
    "coefficients": "standard_coef_",
    "n_features": "n_features_in_",
    "features": "feature_names_in_",
}


@dataclass(frozen=True, eq=False)
class BaseModels:
    """The base models of a saved stack, which turn rows into the scores that its blend uses."""

    models: dict[str, Any]  # only those with some weight
    widths: dict[str, int]  # every model's number of score columns, in the blend's order
    pos_label: Any  # the positive label as the models know it; of several classes, their list
    n_features: int | None
    features: list[str] | None
    encoding: Encoding | None = None  # from a raw table to what the models take
    versions: dict[str, str] = field(default_factory=dict)  # of the libraries that made the models
    kinds: dict[str, Any] = field(default_factory=dict)  # see `column_kinds`
    missing: dict[str, float] = field(default_factory=dict)  # each feature's share, in training
    digest: str | None = None  # of the training rows, from `digest_of`

    @classmethod
    def of(cls, stack: Any) -> BaseModels:
        fitted = dict(dict.items(stack.named_estimators_))
        widths = {name: len(getattr(m, "member_names_", [name])) for name, m in fitted.items()}
        owners = np.repeat(list(widths), list(widths.values()))
        names = getattr(stack, "feature_names_in_", None)
        return cls(
            {str(name): fitted[name] for name in owners[stack.blend_.needed]},
            widths,
            stack.blend_.known_labels(),
            getattr(stack, "n_features_in_", None),
            None if names is None else list(names),
            versions={_SKLEARN: sklearn.__version__},
            kinds=getattr(stack, "_kinds", {}),
            missing=getattr(stack, "_missing", {}),
            digest=getattr(stack, "_digest", None),
        )

    def missing_shares(self) -> dict[str, float | None]:
        """Return each input feature's share of missing values in training, or None if unknown."""
        if self.encoding is not None:
            return missing_in(self.encoding)
        return {**dict.fromkeys(self.features or ()), **self.missing}

    def never_missing(self) -> list[str]:
        """Return the features that had a value in every training row."""
        if self.encoding is not None:
            return never_missing(self.encoding)
        return [name for name, share in self.missing.items() if share == 0]

    def matrix(self, X: Any) -> Any:
        """Return ``X`` as the base models take it."""
        if self.encoding is not None:
            return encode(X if isinstance(X, Table) else table_of(X), self.encoding)
        if self.features is not None and isinstance(X, pd.DataFrame):
            if absent := [name for name in self.features if name not in X]:
                raise ValueError(f"X lacks the columns {absent}, which the stack was fitted on.")
            return X[self.features]
        return X

    def scores(self, X: Any, blend: Blend) -> Any:
        """Return the used models' scores on ``X``: a frame, or for several classes a mapping."""
        X = self.matrix(X)
        try:
            columns = self._columns(X, blend)
        except ValueError as error:
            if not (advice := version_advice(self.versions)):
                raise
            raise ValueError(f"{error}. {advice}") from error
        return blend.by_model(dict(zip(blend.needed_names, columns, strict=True)), count_rows(X))

    def about(self, blend: Blend) -> dict[str, Any]:
        """Return the plain data that the manifest keeps about the base models."""
        return {
            _SKLEARN: self.versions[_SKLEARN],
            "versions": self.versions,
            "kinds": to_plain(self.kinds, str),
            "widths": [[name, count] for name, count in self.widths.items()],
            "positive": self.pos_label,
            "n_features": self.n_features,
            "features": self.features,
            "encoding": self.encoding,
            "missing": self.missing_shares(),
            "digest": self.digest,
            "probe": self._make_probe(blend),
        }

    def objects(self) -> dict[str, Any]:
        """Return the objects that skops stores."""
        return {name: _store(model) for name, model in self.models.items()}

    def holding_rows(self) -> list[str]:
        """Return the names of the models that keep training rows, as nearest neighbours do."""
        return [name for name, model in self.models.items() if _holds_rows(model, {})]

    def made_with(self, types: Collection[str]) -> BaseModels:
        """Return a copy that records the versions of the libraries that these types come from."""
        libraries = {name.partition(".")[0] for name in types} - {"sklearn"}
        found = {name: version for name in sorted(libraries) if (version := _version(name))}
        return replace(self, versions=found | self.versions)

    @classmethod
    def from_stored(cls, about: dict[str, Any], objects: dict[str, Any]) -> BaseModels:
        return cls(
            {name: _restore(item) for name, item in objects.items()},
            dict(about["widths"]),
            about["positive"],
            about["n_features"],
            about["features"],
            about["encoding"],
            versions_in(about),
            dict(about.get("kinds", {})),
            dict(about.get("missing", {})),
            about.get("digest"),
        )

    def verified(self, path: str, probe: dict[str, Any] | None, blend: Blend) -> BaseModels:
        """Return the models, after checking their stored answers if the libraries have changed."""
        if not (advice := version_advice(self.versions)):
            return self
        if probe is None:
            warn(f"{path} may predict differently here. {advice}")
            return self
        now = self._try_rows(np.array(probe["rows"]), blend)
        if now is None or not np.allclose(now, probe["scores"], rtol=1e-6, atol=1e-9):
            raise ValueError("they no longer give the scores that were stored")
        return replace(self, versions={n: _version(n) or v for n, v in self.versions.items()})

    def _columns(self, X: Any, blend: Blend) -> list[np.ndarray]:
        models = [(name, self.models.get(name)) for name in self.widths]
        positive = blend.wanted_as(self.pos_label)
        return used_columns(
            models, list(self.widths.values()), blend.needed, X, positive, blend.fill is not None
        )

    def _make_probe(self, blend: Blend) -> dict[str, Any] | None:
        """Return made-up rows with their scores, or None if the models take no rows of numbers."""
        if self.n_features is None or self.n_features > MAX_WIDTH:
            return None
        centre = [
            entry.get("median", 0.5) if k == 0 else 0.5
            for entry in self.encoding or ()
            for k in range(width([entry]))
        ]
        spread = np.random.default_rng(0).uniform(0, 2, (_PROBE_ROWS, self.n_features)).round(2)
        rows = spread * np.array(centre or [1.0])
        scores = self._try_rows(rows, blend)
        return None if scores is None else {"rows": rows.tolist(), "scores": scores}

    def _try_rows(self, rows: np.ndarray, blend: Blend) -> list[list[float]] | None:
        X = rows if self.features is None else pd.DataFrame(rows, columns=self.features)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                return [column.tolist() for column in self._columns(X, blend)]
        except ValueError:
            return None


def _holds_rows(item: Any, seen: dict[int, Any]) -> bool:
    if id(item) in seen:
        return False
    seen[id(item)] = item  # kept alive, so that its id is not used again
    if isinstance(item, np.ndarray):
        item = item.tolist() if item.dtype == object else []
    elif hasattr(item, "get_params"):
        item = vars(item)
    if isinstance(item, dict):
        return bool(_TRAINING_ROWS & item.keys()) or any(
            _holds_rows(v, seen) for v in item.values()
        )
    return isinstance(item, list | tuple) and any(_holds_rows(each, seen) for each in item)


def versions_in(about: dict[str, Any]) -> dict[str, str]:
    return {**about.get("versions", {}), _SKLEARN: about[_SKLEARN]}


def _version(library: str) -> str | None:
    """Return the version of a library that is already imported.

    A name in a file is no reason to import one.
    """
    version = getattr(
        sys.modules.get("sklearn" if library == _SKLEARN else library), "__version__", None
    )
    return version if isinstance(version, str) else None


def version_advice(versions: dict[str, str]) -> str:
    """Return advice on which version to install, or "" if these versions are in use."""
    for library, version in versions.items():
        if (now := _version(library)) not in (None, version):
            return (
                f"The stack was saved with {library} {version}, and this is {now}: "
                "install that version, or fit the stack again."
            )
    return ""


def _store(model: Any) -> Any:
    from elam_cvx.stacking.families import LogisticFamily

    if type(model) is not LogisticFamily:
        return model
    return {
        key: getattr(model, name) for key, name in _FAMILY_FIELDS.items() if name in vars(model)
    }


def _restore(item: Any) -> Any:
    if not isinstance(item, dict):
        return item
    from elam_cvx.stacking.families import LogisticFamily

    family = LogisticFamily()
    for key, value in item.items():
        setattr(family, _FAMILY_FIELDS[key], value)
    return family
