"""Which models can be exported, and what both exports read from them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from elam_cvx.blend.format import encode_classes
from elam_cvx.blend.frozen import FrozenBlend
from elam_cvx.blend.frozen_ranking import FrozenRanking
from elam_cvx.io.saved import SavedModel, freeze

if TYPE_CHECKING:
    from elam_cvx.stacking import ELAMBlender, ELAMRanker

    Exportable = ELAMBlender | ELAMRanker | SavedModel | FrozenBlend | FrozenRanking

MOST_EXPONENT = 700.0  # Python and some databases raise an error where exp is out of range


def one_formula(model: Exportable) -> FrozenBlend | FrozenRanking:
    """Return the model's blend, and refuse any model that is more than one formula."""
    saved = model if isinstance(model, FrozenBlend | FrozenRanking) else freeze(model)
    if getattr(saved, "base_models", None) is not None:
        raise ValueError(
            "A stack cannot be exported, since its base models are not formulas of ours. Export a "
            "blend of their scores: model.blend_, or 'fit --oof-out' and then 'blend --save'."
        )
    if not isinstance(blend := getattr(saved, "blend_", saved), FrozenBlend | FrozenRanking):
        raise ValueError(
            "Only a ranking or a blend of two classes can be exported, and this one has several "
            "classes or labels."
        )
    return blend


def class_labels(blend: FrozenBlend) -> list[Any]:
    """Return the negative class's label, and then the positive one's."""
    return encode_classes(blend.classes)[:: 1 if blend.pos_place else -1]
