"""One offline page on a fitted blend: what to do, the results, the models, and then the proof."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from elam_cvx.blend.facts import quiet_fits, record_of
from elam_cvx.blend.frozen import FrozenBlend
from elam_cvx.blend.sample import sample_rows
from elam_cvx.errors import BlendWarning
from elam_cvx.files.content import sha256
from elam_cvx.io.saved import SavedModel, freeze
from elam_cvx.reports import fit_sections, result_sections
from elam_cvx.reports.page import Section, write_page
from elam_cvx.reports.recommendation import recommend
from elam_cvx.stacking import ELAMClassifier
from elam_cvx.stacking.estimator import BlendEstimator
from elam_cvx.studies.assessment import assess
from elam_cvx.studies.evaluation import evaluate
from elam_cvx.studies.evaluation.models import fitted_core, model_scores, options_of, rows_of
from elam_cvx.studies.evaluation.table import judged_rows
from elam_cvx.studies.fingerprint import fingerprint
from elam_cvx.validation.columns import is_sparse
from elam_cvx.validation.rows import Rows

__all__ = ["write_report"]

_MOST_MODELS, _MOST_ROWS = 200, 20_000  # for the models' table, which takes hundreds of solves


def write_report(
    path: str | os.PathLike[str],
    model: Any,
    X: Any,
    y: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    evaluation: tuple[pd.DataFrame, pd.DataFrame] | None = None,
    title: str = "Blend report",
    inputs: Iterable[str | os.PathLike[str]] = (),
    n_bootstrap: int = 100,
    **options: Any,
) -> Path:
    """Write one self-contained HTML page on a fitted model.

    The page opens with a recommendation and every warning. It goes on to the held-out results of
    `elam_cvx.studies.evaluate` with their plots, the weights, the certificate and the settings.

    Parameters
    ----------
    path : str or path
        The file to write.
    model : ELAMBlender, ELAMClassifier or ELAMRanker
        The fitted model. A `FrozenBlend` will do with ``frozen=True``, but has no certificate.
    X, y, sample_weight
        The rows that ``model`` was fitted on, or later rows with ``frozen=True``.
    evaluation : (table, predictions), optional
        What ``evaluate(model, X, y, return_predictions=True)`` gave, to save running it again.
    title : str, default="Blend report"
        The page's heading.
    inputs : list of paths, optional
        Files whose checksums to record.
    n_bootstrap : int, default=100
        The number of resamples for the table of `elam_cvx.studies.assess_models`; 0 leaves it out.
        It is also left out for more than 200 models. Beyond 20,000 rows without groups or strata,
        it uses a sample of the rows.
    **options
        Options of `elam_cvx.studies.evaluate`, such as ``cv``, ``groups``, ``time`` or
        ``segments``.

    Returns
    -------
    Path
        The file that was written.

    Examples
    --------
    >>> import numpy as np
    >>> from elam_cvx import ELAMBlender
    >>> from elam_cvx.reports import write_report
    >>> rng = np.random.default_rng(0)
    >>> y = rng.integers(2, size=400)
    >>> scores = {"good": y + rng.normal(size=400), "weak": y + 2 * rng.normal(size=400)}
    >>> blender = ELAMBlender(scale="raw").fit(scores, y)
    >>> write_report("report.html", blender, scores, y, cv=2, n_bootstrap=0).name
    'report.html'
    """
    if evaluation is not None and options:
        raise ValueError(f"The evaluation is given, so {sorted(options)} would have no effect.")
    fitted_core(model, None)
    model = model._as_fitted() if isinstance(model, BlendEstimator) else model
    sources = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    checksums = {Path(source).name: sha256([source]) for source in sources}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", BlendWarning)
        if evaluation is None:
            evaluation = evaluate(
                model, X, y, sample_weight=sample_weight, return_predictions=True, **options
            )
    for each in caught:
        warnings.warn_explicit(each.message, each.category, each.filename, each.lineno)
    if not isinstance(evaluation, tuple):
        raise ValueError("evaluation must be the pair that return_predictions=True gives.")
    warned = [str(each.message) for each in caught if issubclass(each.category, BlendWarning)]
    rows = rows_of(
        model, X, y, sample_weight, groups=options.get("groups"), strata=options.get("strata")
    )
    sections = sections_of(model, rows, evaluation, options, n_bootstrap, warned, checksums)
    return write_page(path, title, sections)


def sections_of(
    model: Any,
    rows: Rows,
    evaluation: tuple[pd.DataFrame, pd.DataFrame],
    options: Mapping[str, Any],
    n_bootstrap: int,
    warned: Sequence[str],
    checksums: Mapping[str, Any],
    labels: Sequence[Any] = (),
    features: Mapping[str, float | None] | None = None,
) -> list[Section]:
    """Return the sections of a blend's report.

    ``options`` are the evaluation's, ``warned`` has the warnings, and ``labels`` name the classes.

    ``features`` has the shares of missing values in a table that a command encoded for a stack.
    """
    core, _ = fitted_core(model, None)
    blend = getattr(core, "blend_", core)
    fit = record_of(core) if hasattr(core, "solution_") else None
    table, predictions = evaluation
    if predictions["row"].max() >= len(rows):
        raise ValueError(f"evaluation is of other data: y has only {len(rows)} rows.")
    judged = result_sections.Judged(table, predictions, judged_rows(predictions, rows)[0])
    names = [str(label) for label in (labels or rows.classes.tolist())]
    told = {
        table.attrs["summary"],
        *([" ".join(fit.doubts()), fit.solution.message] if fit else []),
    }
    notes = [
        *(fit.notes() if fit else ()),
        *dict.fromkeys(text for text in warned if text not in told),
    ]
    data = (
        f"The blend uses {len(blend.used)} of {len(blend.names)} models. The data have"
        f" {len(rows):,} rows"
    )
    data += f"{rows.target.describe(names)}."
    opening = [recommend(table, blend, bool(notes)), table.attrs["summary"], data]
    sections = [Section("Recommendation", "\n\n".join(opening))]
    if notes:
        sections.append(Section("Warnings", "\n\n".join(notes)))
    sections.append(result_sections.comparison_section(table))
    if not rows.only_ranks:
        sections += [
            result_sections.metrics_section(judged),
            result_sections.confusion_section(
                judged, blend, names if rows.exclusive else ["0", "1"]
            ),
        ]
    if table.attrs["segments"]:
        sections.append(result_sections.segments_section(table))
    if isinstance(blend, FrozenBlend):
        if not table.attrs.get("within_strata"):  # these curves rank all rows against each other
            sections += result_sections.precision_sections(judged)
            sections.append(result_sections.roc_section(judged))
        sections += [
            result_sections.reliability_section(judged),
            result_sections.cost_section(judged, blend),
        ]
    sections.append(fit_sections.weights_section(blend))
    if features := features or _features_of(core):
        sections.append(fit_sections.features_section(features))
    how = {"random_state": 0, "level": table.attrs["level"], "n_folds": table.attrs["n_folds"]}
    how |= {k: v if np.isscalar(v) else "given" for k, v in options.items() if v is not None}
    if fit and n_bootstrap and not (table.attrs["frozen"] or rows.only_ranks):
        seed = options.get("random_state")
        sections += _models(
            model, rows, n_bootstrap, table.attrs["level"], seed if isinstance(seed, int) else 0
        )
    if fit:
        sections.append(fit_sections.certificate_section(fit))
    elif isinstance(core, SavedModel):
        sections.append(fit_sections.stored_certificate_section(core.certificate))
    sums = [(f"SHA-256 of {name}", digest) for name, digest in checksums.items()]
    sums = sums or [("Fingerprint of the rows", fingerprint([rows.X, rows.y, rows.weight]))]
    settings = fit.settings if fit else getattr(core, "settings", {})
    return [*sections, fit_sections.record_section(sums, settings, how)]


def _features_of(core: Any) -> Mapping[str, float | None]:
    """Return a stack's features with their shares of missing values; for a blend, nothing."""
    base = freeze(core).base_models if isinstance(core, ELAMClassifier | SavedModel) else None
    return {} if base is None else base.missing_shares()


def _models(model: Any, rows: Rows, n_bootstrap: int, level: float, seed: int) -> list[Section]:
    """Return the sections that assess the models.

    There are none if the columns are features, or if no one set of shares describes the blend.
    """
    core, X = fitted_core(model, rows.X)
    rows, options = replace(rows, X=None), options_of(core)
    if len(core.names_) > _MOST_MODELS or core.weights_.ndim > 1:
        return []
    if isinstance(core, ELAMClassifier):
        if core.oof_rows_[-1] >= len(rows):
            return []
        repeated = rows.groups is None and len(np.unique(core.oof_rows_)) < len(core.oof_rows_)
        rows = replace(rows, groups=np.arange(len(rows))) if repeated else rows
        rows = rows.take(core.oof_rows_).with_scores(core.oof_scores_, core.names_)
        rows = replace(rows, strata=core.oof_folds_ if core.pairs == "within-fold" else None)
    else:
        rows = rows.with_scores(model_scores(core, X), core.names_)
    if is_sparse(rows.X):
        return []
    on = "the rows"
    if len(rows) > _MOST_ROWS and rows.groups is None and rows.strata is None:
        rows = sample_rows(rows, _MOST_ROWS // len(rows.classes), seed)
        on = f"{len(rows):,} of the rows, which widens the intervals"
    try:
        with quiet_fits():
            found = assess(rows, options, n_bootstrap, 5, level, seed, n_jobs=None, progress=None)
    except ValueError as error:  # too few rows for its folds must not cost the whole page
        return [Section("Models", f"They could not be assessed. {error}")]
    return fit_sections.models_sections(found, on)
