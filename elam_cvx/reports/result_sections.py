"""The parts of a blend's report that rest on held-out rows."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from elam_cvx.blend.facts import rule_text
from elam_cvx.blend.frozen import FrozenBlend
from elam_cvx.blend.frozen_classes import Blend
from elam_cvx.decisions.operating_points import Curve
from elam_cvx.ranking import Tally
from elam_cvx.reports import plots
from elam_cvx.reports.decision_plots import plot_precision
from elam_cvx.reports.page import Section
from elam_cvx.studies.evaluation.held_out import IN_SAMPLE
from elam_cvx.studies.evaluation.measures import flagged_in_words, shown_metrics, shown_segments
from elam_cvx.text import intervals, number
from elam_cvx.validation.rows import Rows

_DEPTHS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0)


class Judged(NamedTuple):
    """An evaluation, with the label and weight of each of its predictions."""

    table: pd.DataFrame
    predictions: pd.DataFrame
    rows: Rows

    @property
    def where(self) -> str:
        return str(self.table["measured_on"].iloc[0])

    @property
    def plot_options(self) -> dict[str, Any]:
        return {"sample_weight": self.rows.weight, "in_sample": self.table.attrs["in_sample"]}


def comparison_section(table: pd.DataFrame) -> Section:
    where, level = table["measured_on"].iloc[0], f"{100 * table.attrs['level']:g}%"
    measure = table.attrs["measure"]
    text = f"Measured on {where}. The difference is the blend's {measure} minus the rival's."
    if table.attrs["in_sample"]:
        text += " These figures flatter the blend: judge it on later rows."
    elif not table.attrs["frozen"]:
        text += " In each fold the blend and every baseline were fitted afresh on the same rows."
    shown = {
        "Method": table["method"].tolist(),
        "Kind": table["kind"].tolist(),
        measure[0].upper() + measure[1:]: [number(value, ".4f") for value in table["auc"]],
        f"{level} interval": intervals(table, "auc", ".4f"),
        "Difference": [number(value, "+.4f") for value in table["difference"]],
        f"Paired {level} interval": intervals(table, "difference", "+.4f"),
        "Verdict": table["verdict"].tolist(),
    }
    figure = plots.plot_comparison(table) if len(table) > 1 else None
    return Section("Comparison", text, pd.DataFrame(shown), figure)


def roc_section(judged: Judged) -> Section:
    # The table lists each kind from its best down.
    best = judged.table.drop_duplicates("kind")["method"].tolist()
    figure = plots.plot_roc(
        judged.rows.is_positive,
        judged.predictions[best],
        folds=judged.predictions["fold"],
        **judged.plot_options,
    )
    return Section(
        "ROC", f"The blend and the best rival of each kind, on {judged.where}.", None, figure
    )


def reliability_section(judged: Judged) -> Section:
    # Repeated folds predict a row several times, which must not pass for more evidence.
    first = ~judged.predictions["row"].duplicated().to_numpy()
    options = judged.plot_options
    if judged.rows.weight is not None:
        options["sample_weight"] = judged.rows.weight[first]
    probability = judged.predictions["probability"].to_numpy()[first]
    return Section(
        "Reliability",
        f"The blend's probabilities on {judged.where}, in bins of about equal size. Points on the "
        "diagonal can be taken at face value; if they stray, fit with isotonic or sigmoid "
        "calibration.",
        figure=plots.plot_reliability(judged.rows.is_positive[first], probability, **options),
    )


def cost_section(judged: Judged, blend: FrozenBlend) -> Section:
    cost = 0.5 if blend.cost is None else blend.cost
    text = (
        f"A false positive costs {cost:g} and a missed positive {1 - cost:g}. "
        f"Measured on {judged.where}."
    )
    threshold: float | None
    if judged.table.attrs["frozen"]:
        column, threshold = "blend", blend.threshold
    else:  # each fold has its own scale and threshold, but probabilities are comparable
        column, threshold = "probability", 0.5 if blend.cost is None else None
        threshold = None if blend.operating_point else threshold
        text += " The threshold is on the probability, which means the same in every fold."
    figure = plots.plot_cost(
        judged.rows.is_positive,
        judged.predictions[column],
        cost=cost,
        threshold=threshold,
        **judged.plot_options,
    )
    return Section("Cost against threshold", text, figure=figure)


def metrics_section(judged: Judged) -> Section:
    text = (
        f"The blend and the best rival of each kind, on {judged.where}. Log loss and the Brier"
        " score need probabilities, and for them lower is better."
    )
    return Section("Other measures", text, shown_metrics(judged.table))


def segments_section(table: pd.DataFrame) -> Section:
    text = "The blend's AUC within each segment, worst first. One without both classes has none."
    return Section("Segments", text, shown_segments(table))


def confusion_section(judged: Judged, blend: Blend, labels: list[str]) -> Section:
    counts = np.array(judged.table.attrs["confusion"])
    rule = "the likeliest class" if len(counts) > 2 else rule_text(blend)
    text = f"Decisions by {rule}, counted on {judged.where}."
    if len(counts) == 2:
        text += f" {flagged_in_words(counts)}"
    cells = [
        [
            f"{count:,.0f}" if counts.sum() > 50 or count % 1 == 0 else f"{count:.3g}"
            for count in row
        ]
        for row in counts
    ]
    table = pd.DataFrame(
        cells, [f"Is {label}" for label in labels], [f"Called {label}" for label in labels]
    )
    return Section("Confusion matrix", text, table)


def precision_sections(judged: Judged) -> list[Section]:
    """Return the sections on precision, recall and gains.

    Each fold has a scale of its own, so rows are compared by their rank within their fold.
    """
    rows, frame = judged.rows, judged.predictions
    ranks = frame.groupby("fold")["blend"].rank(pct=True).to_numpy()
    curve = Curve.of(Tally.of(rows.is_positive, ranks, rows.weight))
    (_, false), (missed, caught) = judged.table.attrs["confusion"]
    in_use = (caught / (caught + missed), caught / (caught + false)) if caught + false else None
    title = "Precision and recall"
    if judged.table.attrs["in_sample"]:
        title += f"\n{IN_SAMPLE}"
    ones, zeros = curve.flagged()
    depth = (ones + zeros) / (ones + zeros)[-1]
    places = np.unique(depth.searchsorted(np.array(_DEPTHS) + 1e-12, "right") - 1)
    gains = [
        (
            f"{depth[k]:.1%}",
            f"{ones[k] / ones[-1]:.1%}",
            f"{ones[k] / (ones[k] + zeros[k]):.1%}",
            f"{ones[k] / ones[-1] / depth[k]:.2f}",
        )
        for k in places[places > 0]
    ]
    columns = ["Top rows flagged", "Positives caught", "Precision", "Lift"]
    return [
        Section(
            "Precision and recall",
            f"On {judged.where}.",
            figure=plot_precision(curve, in_use, title),
        ),
        Section(
            "Gains",
            "Lift is the precision over the rate of positives. Ties are never split.",
            pd.DataFrame(gains, columns=columns),
        ),
    ]
