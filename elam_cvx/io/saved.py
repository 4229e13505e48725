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
    """A model that `load_model` has read, which predicts as the saved estimator did.

    It cannot be refitted. A blend takes scores, of which it reads only the models that it uses. A
    stack takes what it was fitted on, and one from ``elam-cvx fit`` takes a data frame with the raw
    table's columns.

    Attributes
    ----------
    blend_ : FrozenBlend
        The predictor as plain data, with ``names``, ``weights``, ``threshold`` and the like.
    settings : dict
        The estimator's options, described in plain data.
    certificate : dict
        The ``objective``, ``lower_bound``, ``gap`` and ``status`` over all the training pairs.
    inputs : list of dict
        The ``name`` and the ``sha256`` of each file that the model was fitted on.
    columns : dict
        The columns that a command's flags named, under keys such as ``id`` and ``target``. It may
        also have a LIBSVM file's ``first_index``, the ``class_column`` of arrays, and the
        ``n_columns`` of a table without a header.
    """

    blend_: Blend
    settings: dict[str, Any]
    certificate: dict[str, Any]
    inputs: list[dict[str, Any]] = field(default_factory=list)
    columns: dict[str, str] = field(default_factory=dict)
    base_models: BaseModels | None = field(default=None, repr=False)

    @property
    def classes_(self) -> np.ndarray:
        """The labels, in the order of the columns of `predict_proba`."""
        return self.blend_.classes

    @property
    def weights_(self) -> np.ndarray:
        """The weight of each model."""
        return self.blend_.weights

    @property
    def normalized_weights_(self) -> np.ndarray:
        """The weights, scaled so that their sizes sum to 1, unless all are 0."""
        return self.blend_.normalized_weights

    @property
    def threshold_(self) -> Any:
        """The blended score above which `predict` gives the positive class."""
        return self.blend_.threshold

    def decision_function(self, X: Any) -> np.ndarray:
        """Return how far each blended score is past ``threshold_``, toward ``classes_[1]``.

        Parameters
        ----------
        X : array, frame or mapping
            A blend's scores or a stack's features, for new rows.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            The values to rank by. A ranker gives its score.
        """
        return self.blend_.margin(self._score(X))

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the calibrated probability of each class, which a ranker does not have.

        Parameters
        ----------
        X : array, frame or mapping
            A blend's scores or a stack's features, for new rows.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The columns follow ``classes_``.
        """
        return self.blend_.probabilities(self._score(X))

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's predicted label, or a ranker's score.

        Parameters
        ----------
        X : array, frame or mapping
            A blend's scores or a stack's features, for new rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            The predictions. Several labels have a column of 0 and 1 each.
        """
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
