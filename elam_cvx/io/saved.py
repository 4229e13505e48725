"""A fitted blend or stack, reduced to what prediction needs and what should be on record."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from elam_cvx.blend.facts import Fit, record_of

if TYPE_CHECKING:
    from elam_cvx.blend.frozen_classes import Blend
    from elam_cvx.io.stack import BaseModels
    from elam_cvx.stacking.estimator import FitEstimator


@dataclass(frozen=True, eq=False)
class SavedModel:
    """What `load_model` returns. It predicts as the saved estimator did, and cannot be refitted.

    A blend takes scores, of which it reads only the models that it uses. A stack takes what it
    was fitted on; one from ``elam-cvx fit`` takes a data frame with the raw table's columns.

    Attributes
    ----------
    blend_ : FrozenBlend
        With ``names``, ``weights``, ``threshold`` and the like.
    settings : dict
        The estimator's options, described in plain data.
    certificate : dict
        ``objective``, ``lower_bound``, ``gap`` and ``status``, over all pairs of the training rows.
    inputs : list of dict
        The ``name`` and the ``sha256`` of each file that it was fitted on.
    columns : dict
        From a command: which columns held the ``id`` and the ``target``.
    """

    blend_: Blend
    settings: dict[str, Any]
    certificate: dict[str, Any]
    inputs: list[dict[str, Any]] = field(default_factory=list)
    columns: dict[str, str] = field(default_factory=dict)
    base_models: BaseModels | None = field(default=None, repr=False)

    @property
    def classes_(self) -> np.ndarray:
        return self.blend_.classes

    @property
    def weights_(self) -> np.ndarray:
        return self.blend_.weights

    @property
    def normalized_weights_(self) -> np.ndarray:
        return self.blend_.normalized_weights

    @property
    def threshold_(self) -> Any:
        return self.blend_.threshold

    def decision_function(self, X: Any) -> np.ndarray:
        """How far the blended score is past ``threshold_`` toward ``classes_[1]``. Rank by this."""
        return self.blend_.margin(self._score(X))

    def predict_proba(self, X: Any) -> np.ndarray:
        return self.blend_.probabilities(self._score(X))

    def predict(self, X: Any) -> np.ndarray:
        return self.blend_.decide(self._score(X))

    def _score(self, X: Any) -> np.ndarray:
        if self.base_models is not None:
            X = self.base_models.scores(X, self.blend_)
        return self.blend_.blended_score(X)


def freeze(model: SavedModel | Fit | FitEstimator) -> SavedModel:
    if isinstance(model, SavedModel):
        return model
    if not (isinstance(model, Fit) or hasattr(model, "blend_")):
        raise ValueError(
            "model must be a fitted ELAMBlender, ELAMClassifier or ELAMRanker; this "
            f"{type(model).__name__} is not. Fit it first, or take it out of its pipeline."
        )
    fit, base_models = record_of(model), None
    if hasattr(model, "named_estimators_"):
        from elam_cvx.io.stack import BaseModels

        base_models = BaseModels.of(model)
    return SavedModel(fit.blend, fit.settings, fit.proof(), base_models=base_models)
