"""The one record of a fit, and its forms as text and as plain data. `reports` has the page."""

from __future__ import annotations

import textwrap
import warnings
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from elam_cvx.blend.diagnosis import Reversed
from elam_cvx.blend.frozen import FrozenBlend
from elam_cvx.blend.frozen_classes import Blend, deciding
from elam_cvx.blend.frozen_ranking import FrozenRanking
from elam_cvx.blend.scales import SCALE_WORDS
from elam_cvx.decisions.operating_points import describe_point
from elam_cvx.errors import BlendWarning
from elam_cvx.plain import to_plain
from elam_cvx.solution import Certificate, Solution, Status
from elam_cvx.text import gap_text, html_paragraphs, html_table, printable, table_lines

_QUIET = ContextVar("quiet_fits", default=False)
_MOST_UNUSED = 10
_MOST_ROWS = 100
_UNPROVEN = "These weights are not proven optimal. "
_CALIBRATIONS = {
    "none": "the blended score itself",
    "sigmoid": "a fitted sigmoid",
    "isotonic": "isotonic regression",
}


@contextmanager
def quiet_fits() -> Iterator[None]:
    """Silence the warnings of fits, for code that reports their doubts in its own way."""
    token = _QUIET.set(True)
    try:
        yield
    finally:
        _QUIET.reset(token)


def describe(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return options as plain data for the record. They never become objects again."""
    return to_plain(dict(sorted(options.items())), lambda _: "custom")


@dataclass(frozen=True, eq=False)
class Fit:
    """The record of a fit: the blend, its options, and what was seen of the rows.

    Attributes
    ----------
    solution : Solution
        The solver's result, which may be about a sample of ``n_sampled`` pairs.
    certificate : Certificate
        The objective and the gap over all pairs.
    settings : dict
        The options as they were at the time, from `describe`.
    n_bins : int or None
        The size of the histogram that stood in for streamed rows.
    findings : tuple
        What the diagnosis found.
    labels : tuple
        The negative and the positive one, as the user knows them.
    left_out : tuple of str
        Models that were held at 0, so that the certificate is about the others.
    remarks : tuple of str
        What the caller has to add to `notes`.
    """

    blend: Blend
    solution: Solution
    certificate: Certificate
    settings: dict[str, Any]
    loss: str
    n_rows: int
    n_pairs: int
    training_auc: float
    separable: bool
    n_sampled: int | None = None
    within_strata_auc: float | None = None
    n_bins: int | None = None
    findings: tuple[str | Reversed, ...] = ()
    labels: tuple[Any, ...] = ()
    left_out: tuple[str, ...] = ()
    remarks: tuple[str, ...] = ()

    def deciding(self, cost: float | None, point: Mapping[str, float] | None) -> Fit:
        """Return the record with another cost or operating point, which needs no refit."""
        blend = deciding(self.blend, cost, point)
        rule = {"cost": blend.cost, "operating_point": blend.operating_point}
        return replace(self, blend=blend, settings=self.settings | rule)

    def proof(self) -> dict[str, Any]:
        """Return the certificate as plain data. Its status is the one over all pairs."""
        solution, certificate = self.solution, self.certificate
        short = solution.status == Status.OPTIMAL and not certificate.gap <= self.settings["tol"]
        proof = {
            "objective": certificate.objective,
            "lower_bound": certificate.lower_bound,
            "gap": certificate.gap,
            "status": str(Status.INACCURATE if short else solution.status),
            "solver": solution.solver,
            "solver_accurate": certificate.solver_accurate,
        }
        if self.settings["max_models"] is not None:
            proof["chosen_gap"] = solution.chosen_gap
        if self.settings["n_pairs"] is not None:
            proof["sample"] = {"status": str(solution.status), "gap": solution.gap}
        return to_plain(proof)

    def _diagnoses(self) -> list[str]:
        return [f if isinstance(f, str) else f.text(*self.labels) for f in self.findings]

    def doubts(self) -> list[str]:
        """Return every finding that makes an optimal blend doubtful."""
        return [*self._diagnoses(), *self.solution.notes]

    def warn(self) -> Fit:
        if not _QUIET.get() and (said := self.doubts()):
            warnings.warn(" ".join(said), BlendWarning, stacklevel=5)
        return self

    def notes(self) -> Iterator[str]:
        """Yield each thing that a reader should be careful of."""
        blend = self.blend
        yield from self._diagnoses()
        if self.solution.status != Status.OPTIMAL:
            yield _UNPROVEN + self.solution.message
        if self.certificate.solver_accurate:
            yield "The gap is solver-accurate: its bound relies on an inner solver's residuals."
        if self.n_bins is not None:
            yield (
                "The rows were streamed. The weights and the gap are exact; the AUC, the threshold "
                f"and the calibration come from {self.n_bins:,} bins of the blended score."
            )
        if self.separable:
            yield (
                "The classes are separable on the training rows: some blend ranks them perfectly. "
                "Quite different weights may do equally well. Check that no score has seen its "
                "label."
            )
        yield from self.solution.notes
        if not len(blend.used):
            yield "With no weights, every row gets the same score."
        yield from self.remarks

    def problem_text(self) -> str:
        """Describe the loss, the bounds, and whatever else defines the risk."""
        settings, parts = self.settings, [self.loss, f"C = {self.settings['C']:g}"]
        if (bounds := settings.get("bounds")) is not None:
            ends = (
                f"{end:g}" if isinstance(end, int | float) else "by model" if end else infinite
                for end, infinite in zip(bounds, ("-inf", "inf"), strict=True)
            )
            parts[1] = "bounds ({}, {})".format(*ends)
        if settings.get("max_fpr") is not None:
            parts.append(f"max_fpr = {settings['max_fpr']:g}")
        if settings.get("aggregate", "pooled") != "pooled":
            parts.append(f"{settings['aggregate']} over strata")
        return ", ".join(parts + self.blend.describe_target(settings.get("multi_class", "")))

    def _headline(self) -> str:
        """Return the result in one sentence."""
        blend, proof = self.blend, self.proof()
        found = f"{len(blend.used)} of {len(blend.names)} models, with a training {blend.measure}"
        found += f" of {self.training_auc:.4f}"
        if proof["status"] != Status.OPTIMAL:
            return f"Blend of {found}, not proven optimal."
        return f"Optimal blend of {found}, proven to a gap of {gap_text(self.certificate.gap)}."

    def html(self) -> str:
        """Return the summary for a notebook."""
        head, rows = weight_table(self.blend, _MOST_UNUSED)
        tables = html_table(head, rows, self._headline()) + html_table((), list(self._fields()))
        if len(rows) == len(self.blend.names):
            return tables + html_paragraphs(list(self.notes()))
        return tables + html_paragraphs([f"And {rest_of(self.blend, len(rows))}.", *self.notes()])

    def summary(self, said: Collection[str] = ()) -> str:
        """Return the fit as text, without the notes that are part of a warning in ``said``."""
        head, rows = weight_table(self.blend, _MOST_UNUSED)
        weights = table_lines(head, rows, right=[False, *[True] * len(head[1:])])
        if len(rows) < len(self.blend.names):
            weights.append(f"and {rest_of(self.blend, len(rows))}")
        fields = [f"{key:<14}{text}" for key, text in self._fields()]
        notes = [
            textwrap.fill(printable(note), 88, initial_indent="Note: ", subsequent_indent=" " * 6)
            for note in self.notes()
            if not any(note.removeprefix(_UNPROVEN) in warning for warning in said)
        ]
        parts = ([self._headline()], weights, fields, notes)
        return "\n\n".join("\n".join(part) for part in parts if part)

    def _scale_text(self) -> str:
        text, settings = self.blend.scale, self.settings
        if settings["scale"] == "auto" and settings["calibration"] is not None:
            text += " (chosen on the training rows)"
        words = dict.fromkeys(SCALE_WORDS[part.scale] for part in self.blend.parts)
        return f"{text}: weights apply to {' or '.join(words)}"

    def _fields(self) -> Iterator[tuple[str, str]]:
        blend, solution, settings = self.blend, self.solution, self.settings
        within = "" if self.within_strata_auc is None else " within strata"
        yield "data", f"{self.n_rows:,} rows and {self.n_pairs:,} pairs{within}"
        if isinstance(blend, FrozenBlend) and self.labels and self.labels[1] != 1:
            yield "positive", f"{printable(repr(self.labels[1]))}, for which high scores stand"
        yield "loss", self.problem_text()
        yield "scale", self._scale_text()
        yield "solver", f"{solution.solver}, {solution.n_iter} iterations, {solution.seconds:.3g} s"
        sample = "" if self.n_sampled is None else f" on a sample of {self.n_sampled:,} pairs"
        yield "status", f"{solution.status}{sample}"
        yield "objective", f"{self.certificate.objective:.10g} over all pairs"
        limit = settings["max_models"]
        choices = "" if limit is None else f" and every choice of at most {limit} models"
        yield "gap", f"{gap_text(self.certificate.gap)} over all pairs{choices}"
        if solution.chosen_gap is not None:
            yield (
                "",
                f"{gap_text(solution.chosen_gap)} among blends of the chosen models only{sample}",
            )
        elif sample:
            yield "", f"{gap_text(solution.gap)}{sample}"
        yield (
            "training AUC" if blend.measure == "AUC" else blend.measure,
            f"{self.training_auc:.4f} on the rows that chose the weights: optimistic",
        )
        if isinstance(blend, FrozenRanking):
            return
        if self.within_strata_auc is not None:
            yield "", f"{self.within_strata_auc:.4f} within strata, on the same rows"
        parts = blend.parts
        how = _CALIBRATIONS[parts[0].calibration.method] if len(blend.used) else "base rate"
        if not blend.has_thresholds:
            yield "probability", f"{how} for each class, divided by their sum"
            return
        yield "probability", how
        thresholds = ", ".join(f"{part.threshold:.6g}" for part in parts)
        yield "threshold", f"{thresholds} ({rule_text(blend)})"


def rule_text(blend: Blend) -> str:
    if blend.operating_point is not None:
        return f"{describe_point(blend.operating_point)} on the training rows"
    return "probability one half" if blend.cost is None else f"least error at cost {blend.cost:g}"


class _Fitted(Protocol):
    def _record(self) -> Fit: ...


def record_of(model: Fit | _Fitted) -> Fit:
    """Return a fitted estimator's record. A command may pass the record itself."""
    return model if isinstance(model, Fit) else model._record()


def weight_table(blend: Blend, most_unused: int) -> tuple[list[str], list[list[str]]]:
    """Return a header, and each model's name, weight and share as text, the heaviest first.

    With a set of weights for each label, it has their shares.
    """
    weights, shares = np.atleast_2d(blend.weights, blend.normalized_weights)
    order = np.argsort(-np.abs(weights).sum(axis=0), kind="stable")
    order = order[: min(len(blend.needed) + most_unused, _MOST_ROWS)]
    rows = [[blend.names[j], *(f"{share:.1%}" for share in shares[:, j])] for j in order]
    head = ["model", *map(str, blend.classes)]
    if blend.weights.ndim == 1:
        head = ["model", "weight", "share"]
        for j, row in zip(order, rows, strict=True):
            row.insert(1, f"{weights[0, j]:.4g}")
    if (fill := blend.fill) is not None:
        head.append("missing")
        for j, row in zip(order, rows, strict=True):
            row.append(f"{fill.shares[j]:.1%}")
    return head, rows


def rest_of(blend: Blend, n_shown: int) -> str:
    kind = "weight 0" if n_shown >= len(blend.used) else "smaller weights"
    return f"{len(blend.names) - n_shown:,} more with {kind}"
