"""From held-out scores to the table of AUCs and differences, and its verdict in words."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from elam_cvx.blend.options import BlendOptions
from elam_cvx.metrics.intervals import (
    degrees_of_freedom,
    mean_over_folds,
    quantile,
    standard_error_of,
)
from elam_cvx.validation.rows import Rows
from elam_cvx.validation.targets import Subproblems

BLEND, LOGISTIC = "blend", "logistic stacker"
BEST_MODEL = "best single model"
WINS, LOSES = "blend wins", "blend loses"
AHEAD, BEHIND, TIE = "blend ahead, within noise", "blend behind, within noise", "tie"
_ROUNDING = 1e-12


def entry_columns(layout: Subproblems, classes: np.ndarray, fold: int) -> dict[str, np.ndarray]:
    """Return the columns that say which row, fold and subproblem each prediction is for."""
    folds = np.full(len(layout.positions), fold)
    return {"row": layout.positions, "fold": folds} | layout.described(classes)


def judged_rows(predictions: pd.DataFrame, rows: Rows) -> tuple[Rows, list[np.ndarray]]:
    """Return each prediction as a two-class row, and the positions of each fold's subproblems."""
    positions, changes = predictions["row"].to_numpy(), np.diff(predictions["fold"]) != 0
    tested = replace(rows, X=None).take(positions)
    if "contest" in predictions:
        changes |= np.diff(predictions["contest"]) != 0
        columns = pd.Index(rows.classes).get_indexer(predictions["class"])
        marks = tested.is_positive[np.arange(len(positions)), columns]
        tested = replace(tested, y=marks, is_positive=marks, classes=np.array([False, True]))
    if rows.independent_units() is None and np.bincount(positions).max() > 1:
        tested = replace(tested, groups=positions)
    return tested, np.split(np.arange(len(positions)), np.flatnonzero(changes) + 1)


def comparison_table(
    predictions: pd.DataFrame, kinds: Mapping[str, str], rows: Rows, level: float
) -> pd.DataFrame:
    """Return one row for each method in ``kinds``, whose scores are the columns of ``predictions``.

    An AUC is the mean over folds. Its error adds up each prediction's influence on it, first
    within a group or, as folds may repeat, within a row.
    """
    tested, members = judged_rows(predictions, rows)
    # A row that is predicted twice is one observation, as in DeLong's test, and no group.
    freedom = degrees_of_freedom(replace(tested, groups=None) if rows.groups is None else tested)
    errors = quantile(level, freedom)

    def measure(method: str) -> tuple[float, np.ndarray]:
        return mean_over_folds(tested, predictions[method].to_numpy(float), members)

    def half_width(influence: np.ndarray) -> float:
        return errors * standard_error_of(influence, tested, len(members))

    blend_auc, blend_influence = measure(BLEND)
    records = []
    for method, kind in kinds.items():
        auc, influence = (blend_auc, blend_influence) if method == BLEND else measure(method)
        own = half_width(influence)
        record = {"method": method, "kind": kind, "auc": auc}
        record |= {"auc_low": max(auc - own, 0.0), "auc_high": min(auc + own, 1.0)}
        if method == BLEND:
            difference = paired = np.nan
        else:
            difference = blend_auc - auc if abs(blend_auc - auc) > _ROUNDING else 0.0
            paired = half_width(blend_influence - influence)
        records.append(
            record
            | {
                "difference": difference,
                "difference_low": np.maximum(difference - paired, -1.0),
                "difference_high": np.minimum(difference + paired, 1.0),
                "verdict": "" if method == BLEND else _verdict(difference, paired),
            }
        )
    table = pd.DataFrame(records)
    place = table["kind"].map({"blend": 0, "champion": 1, "baseline": 2, "model": 3})
    return table.iloc[np.lexsort((-table["auc"], place))].reset_index(drop=True)


def verdict_in_words(table: pd.DataFrame, level: float, measure: str = "AUC") -> str:
    """Return the result in a few sentences, with the bad news first."""
    blend, rivals = table.iloc[0], table.iloc[1:].sort_values("difference", kind="stable")
    interval = f"{100 * level:g}% interval"

    def against(rival: pd.Series) -> str:
        name = rival["method"]
        if rival["kind"] == "champion":
            name = "the champion" if name == "champion" else f"the champion {name}"
        return (
            f"{name} (difference {rival['difference']:+.2g}, {interval} "
            f"{rival['difference_low']:+.2g} to {rival['difference_high']:+.2g})"
        )

    sentences = [
        f"The blend's {measure} is {blend['auc']:.4f} ({interval} {blend['auc_low']:.4f} to "
        f"{blend['auc_high']:.4f}), measured on {blend['measured_on']}."
    ]
    if rivals.empty:
        return sentences[0]
    losses = rivals[rivals["verdict"] == LOSES]
    lead = (losses if len(losses) else rivals).iloc[0]
    if len(losses):
        others = f" and {len(losses) - 1} more" if len(losses) > 1 else ""
        sentences.insert(0, f"The blend loses to {against(lead)}{others}.")
    elif (rivals["verdict"] == WINS).all():
        sentences.append(f"It beats every rival; the nearest is {against(lead)}.")
    else:
        wins = int((rivals["verdict"] == WINS).sum())
        standing = {BEHIND: "is behind", TIE: "ties with"}.get(lead["verdict"], "is ahead of")
        noise = ", within noise" if lead["verdict"] in (AHEAD, BEHIND) else ""
        sentences.append(f"It {standing} the strongest rival, {against(lead)}{noise}.")
        sentences.append(f"It clearly beats {wins} of {len(rivals)} rivals.")
    unbeaten = rivals[(rivals["kind"] == "model") & (rivals["verdict"] != WINS)]
    beats_the_chosen = (rivals.loc[rivals["method"] == BEST_MODEL, "verdict"] == WINS).any()
    if beats_the_chosen and len(unbeaten):
        sentences.append(
            f"The {BEST_MODEL} is chosen anew in each fold, and the blend does not clearly beat "
            f"{against(unbeaten.iloc[0])}."
        )
    for _, champion in rivals[rivals["kind"] == "champion"].iterrows():
        if lead["kind"] != "champion":
            sentences.append(f"Against {against(champion)}: {champion['verdict']}.")
    return " ".join(sentences)


def what_to_try(table: pd.DataFrame, options: BlendOptions, frozen: bool, sparse: bool) -> str:
    """Return a sentence of advice if the blend loses. It names no option that the fit has."""
    winners = table[table["verdict"] == LOSES].sort_values("difference", kind="stable")
    if winners.empty:
        return ""
    has_rules = options.constraints or options.penalty or options.max_models
    lost_to_signs = options.bounds is None and LOGISTIC in set(winners["method"])
    remedies = (
        {"fitting it again on recent rows": True}
        if frozen
        else {
            'calibration="auto" (--calibration auto), so that the scale need not be raw': not sparse
            and options.calibration is None,
            'scale="auto" (--scale auto)': not sparse and options.scale != "auto",
            "looser constraints, a weaker penalty or more models": bool(has_rules),
            "all pairs, without n_pairs": options.n_pairs is not None,
            "the whole AUC, without max_fpr": options.is_partial,
            "negative weights, with bounds=(-10, 10) (--bounds -10 10)": lost_to_signs,
        }
    )
    remedies["the champion as one of its models"] = set(winners["kind"]) == {"champion"}
    tries = [remedy for remedy, applies in remedies.items() if applies]
    tries = tries or ["a Ridge penalty (--ridge), or fewer models, if the rows are few"]
    return f" Try {'; or '.join(tries)}. Failing that, use {winners['method'].iloc[0]}."


def _verdict(difference: float, half_width: float) -> str:
    if difference == 0:
        return TIE
    if abs(difference) > half_width:
        return WINS if difference > 0 else LOSES
    return AHEAD if difference > 0 else BEHIND
