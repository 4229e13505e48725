"""The parts of a blend's report that describe the fit: its models, its proof and its making."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd

from elam_cvx.blend.facts import Fit, rest_of, weight_table
from elam_cvx.blend.frozen_classes import Blend
from elam_cvx.reports import plots
from elam_cvx.reports.decision_plots import plot_by_count
from elam_cvx.reports.page import Section
from elam_cvx.studies.evaluation.held_out import IN_SAMPLE
from elam_cvx.studies.solver_study.machine import describe_machine
from elam_cvx.text import gap_text, intervals, number, outward

_MOST_UNUSED = 15
_MOST_FEATURES = 200


def weights_section(blend: Blend) -> Section:
    head, rows = weight_table(blend, _MOST_UNUSED)
    table = pd.DataFrame(
        rows, columns=[title.capitalize() for title in head] if blend.weights.ndim == 1 else head
    )
    text = f"The blended score is the mean of the models' {blend.scale} scores, in these shares."
    if not len(blend.used):
        text = "Every weight is 0, so every row gets the same score and the base rate."
    if len(table) < len(blend.names):
        text += f" There are {rest_of(blend, len(table))}."
    return Section(
        "Weights", text, table, plots.plot_weights(blend) if blend.weights.ndim == 1 else None
    )


def features_section(missing: Mapping[str, float | None]) -> Section:
    """Return the list of a stack's input features, from each one's share of missing values."""
    names = sorted(missing, key=lambda name: -(missing[name] or 0))[:_MOST_FEATURES]
    text = (
        "The stack's input features, with the share of the training rows in which each was missing."
    )
    if len(names) < len(missing):
        text += f" These are the {len(names)} most often missing of {len(missing):,}."
    shares = [_share_text(missing[name]) for name in names]
    return Section("Features", text, pd.DataFrame({"Feature": names, "Missing": shares}))


def _share_text(share: float | None) -> str:
    if share is None:
        return "not recorded"
    return "under 0.1%" if 0 < share < 0.001 else f"{share:.1%}"


def certificate_section(fit: Fit) -> Section:
    solution, certificate, sampled = fit.solution, fit.certificate, fit.n_sampled is not None
    if not np.isfinite(certificate.gap):
        text = f"Nothing is proven about these weights. {solution.message}"
    else:
        text = (
            "No feasible weights have an objective, the risk on the training pairs plus any "
            f"penalty, more than {gap_text(certificate.gap)} below that of these weights. This is "
            "a proof about the training rows, not a forecast for new ones."
        )
    fields = {
        "Status": f"{solution.status}{' on a sample of the pairs' if sampled else ''}",
        "Objective over all pairs": f"{certificate.objective:.10g}",
        "Lower bound": f"{outward(certificate.lower_bound, 10, up=False):.10g}",
        "Gap over all pairs": gap_text(certificate.gap),
        "Loss": fit.problem_text(),
        "Solver": f"{solution.solver}, {solution.n_iter} iterations",
        f"Optimistic {fit.blend.measure}": f"{fit.training_auc:.4f} on {IN_SAMPLE}",
    }
    if solution.chosen_gap is not None and not sampled:
        fields["Gap among the chosen models only"] = gap_text(solution.chosen_gap)
    table = pd.DataFrame({"Item": list(fields), "Value": list(fields.values())})
    return Section("Certificate", text, table)


def stored_certificate_section(proof: Mapping[str, Any]) -> Section:
    """Return the section on what a saved model's file says was proven at its fit."""
    objective, bound, gap = (proof.get(name) for name in ("objective", "lower_bound", "gap"))
    fields = {
        "Status": str(proof.get("status")),
        "Objective over all pairs": "" if objective is None else f"{objective:.10g}",
        "Lower bound": "none" if bound is None else f"{outward(bound, 10, up=False):.10g}",
        "Gap over all pairs": "unproven" if gap is None else gap_text(gap),
    }
    table = pd.DataFrame({"Item": list(fields), "Value": list(fields.values())})
    return Section("Certificate", "As saved with the model, for its training rows.", table)


def models_sections(table: pd.DataFrame, on: str) -> list[Section]:
    """Return the sections on a table of ``assess_models``; ``on`` says which rows gave it."""
    level, best = f"{100 * table.attrs['level']:g}%", table.head(100)
    shown = {
        "Model": best["model"].tolist(),
        "Own AUC": [number(value, ".4f") for value in best["auc"]],
        "Share": [f"{share:.1%}" for share in best["share"]],
        f"{level} interval": intervals(best, "share", ".1%"),
        "Chosen": [f"{share:.0%}" for share in best["chosen"]],
        "AUC lost without it": [
            number(round(value, 4) + 0.0, "+.4f") for value in best["drop_auc"]
        ],
    }
    text = (
        f"From {table.attrs['n_bootstrap']} refits on resamples of {on}. Similar models trade their"
        " shares freely, so a wide interval is usual, and the last column, measured on held-out"
        " rows, says more about a model's worth."
    )
    if len(best) < len(table):
        text += f" These are the first {len(best)} of {len(table)}."
    sections = [Section("Models", text, pd.DataFrame(shown))]
    if len(counts := table.attrs["by_count"]) > 1:
        kept = [
            (c["n_models"], number(c["auc"], ".4f"), ", ".join(c["models"])) for c in counts[:8]
        ]
        sections.append(
            Section(
                "Fewer models",
                "Held-out AUC as the model that is cheapest to lose is taken out, one at a time.",
                pd.DataFrame(kept, columns=["Models", "AUC", "Kept"]),
                plot_by_count(counts),
            )
        )
    return sections


def record_section(
    checksums: Sequence[tuple[str, str]], settings: Mapping[str, Any], evaluation: Mapping[str, Any]
) -> Section:
    machine = describe_machine()
    libraries = ", ".join(f"{name} {version(name)}" for name in ("scikit-learn", "pandas"))
    lines = [
        *checksums,
        ("Settings", json.dumps(dict(settings), ensure_ascii=False)),
        ("Seed of the fit", str(settings.get("random_state"))),
        ("Evaluation", ", ".join(f"{key}={value}" for key, value in evaluation.items())),
        ("Versions", f"{machine['versions']}, {libraries}"),
        ("System", machine["system"]),
    ]
    return Section("To repeat it", table=pd.DataFrame(lines, columns=["Item", "Value"]))
