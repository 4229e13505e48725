"""What an evaluation says to do, in plain words."""

from __future__ import annotations

import numpy as np
import pandas as pd

from elam_cvx.blend.frozen import FrozenBlend
from elam_cvx.blend.frozen_classes import Blend
from elam_cvx.studies.evaluation.table import LOSES, WINS

_FEW_CAUGHT = 0.2


def recommend(table: pd.DataFrame, blend: Blend, has_warnings: bool) -> str:
    advice = (
        _choice(table)
        if len(blend.used)
        else "Do not use this blend: it gives every row the same score."
    )
    if (
        isinstance(blend, FrozenBlend)
        and len(blend.used)
        and not (blend.cost or blend.operating_point)
    ):
        missed, caught = np.array(table.attrs["confusion"])[1]
        if caught < _FEW_CAUGHT * (caught + missed):
            advice += (
                f" Its default threshold catches only {caught / (caught + missed):.1%} of the "
                "positives, so choose an operating point (--fpr, --recall, --precision or --rate) "
                "before you use its labels."
            )
    return f"{advice} Read the warnings below first." if has_warnings else advice


def _choice(table: pd.DataFrame) -> str:
    rivals = table.iloc[1:].sort_values("difference", kind="stable")
    if table.attrs["in_sample"]:
        return (
            "Judge this blend on other rows before you use it: these are the ones that chose its"
            " weights."
        )
    if rivals.empty:
        return "There is no rival to compare this blend with."
    if (losses := rivals[rivals["verdict"] == LOSES]["method"]).size:
        return f"Do not use this blend as it is: {losses.iloc[0]} ranks clearly better."
    unbeaten = rivals[rivals["verdict"] != WINS]
    if (champion := unbeaten[unbeaten["kind"] == "champion"]["method"]).size:
        return f"Keep {champion.iloc[0]}: the blend is not clearly better."
    if (single := unbeaten[unbeaten["kind"] == "model"]["method"]).size:
        return (
            f"No rival is clearly better than the blend, but nor is it clearly better than "
            f"{single.iloc[0]} alone. If running one model is simpler, use that."
        )
    if (rivals["kind"] == "model").any():
        return "Use the blend: it clearly beats every single model, and no rival is clearly better."
    return "Use the blend: no rival is clearly better."
