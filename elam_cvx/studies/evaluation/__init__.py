"""The comparison of a blend with simpler choices on held-out rows."""

from __future__ import annotations

import warnings
from typing import Any, Literal, overload

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from elam_cvx.errors import BlendWarning
from elam_cvx.studies.evaluation.held_out import cross_validated, frozen_scores
from elam_cvx.studies.evaluation.measures import by_segment, confusion, other_metrics, worst_segment
from elam_cvx.studies.evaluation.models import options_of, rows_of
from elam_cvx.studies.evaluation.splits import outer_folds
from elam_cvx.studies.evaluation.table import LOSES, comparison_table, verdict_in_words, what_to_try
from elam_cvx.validation.columns import as_codes, as_numbers, is_sparse
from elam_cvx.validation.rows import Rows
from elam_cvx.validation.settings import as_fraction, as_rate

__all__ = ["evaluate"]


@overload
def evaluate(
    model: Any, X: Any, y: Any, *, return_predictions: Literal[False] = False, **options: Any
) -> pd.DataFrame: ...


@overload
def evaluate(
    model: Any, X: Any, y: Any, *, return_predictions: Literal[True], **options: Any
) -> tuple[pd.DataFrame, pd.DataFrame]: ...


def evaluate(  # type: ignore[misc]
    model: Any,
    X: Any,
    y: Any,
    *,
    cv: Any = 5,
    groups: ArrayLike | None = None,
    time: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    strata: ArrayLike | None = None,
    frozen: bool | Literal["in-sample"] = False,
    champion: Any = None,
    level: float = 0.95,
    n_jobs: int | None = None,
    random_state: Any = 0,
    progress: bool | None = None,
    return_predictions: bool = False,
    segments: ArrayLike | None = None,
    scored_fpr: float = 0.1,
) -> pd.DataFrame | tuple[pd.DataFrame, pd.DataFrame]:
    """Compare a blend or a stack with its own models and the usual baselines, on held-out rows.

    In each fold a fresh copy of ``model`` and every baseline learn from the same training rows,
    so every choice is repeated there. ``model`` itself is not changed.

    Parameters
    ----------
    model : ELAMBlender, ELAMClassifier or ELAMRanker
        The model, alone, in a search such as ``GridSearchCV``, or last in a ``Pipeline``.
    X : array-like
        What ``model.fit`` takes: a blender's scores, or a stack's features.
    y : array-like of shape (n_samples,)
        The labels. For a ranker, they are anything that its ``fit`` takes.
    cv : int, splitter, iterable of (train, test), or array-like of shape (n_samples,), default=5
        The outer folds. An integer gives shuffled, stratified ones; a column gives each row's.
    groups : array-like of shape (n_samples,), optional
        A group stays on one side of each split, and counts as one observation in the intervals.
    time : array-like of shape (n_samples,), optional
        Numbers or dates. Each of ``cv`` periods is tested after training on earlier rows only.
        Equal times stay together. With ``groups``, the tested groups are taken out of training.
    sample_weight : array-like of shape (n_samples,), optional
        The rows' weights in every fit and every AUC.
    strata : array-like of shape (n_samples,), optional
        Pair rows only within a stratum, in a blender's fits and in every figure about ranking.
        Without ``groups``, 20 or more strata also serve as the groups.
    frozen : bool or "in-sample", default=False
        Fit nothing, and judge the fitted ``model`` on these later rows. ``cv`` is not used. A
        model recognises its whole training set, and then labels the figures as in sample. Pass
        "in-sample" to have that label for a part of it.
    champion : column name, or array-like of shape (n_samples,), optional
        The score to beat: a column of ``X``, or one from elsewhere.
    level : float, default=0.95
        The confidence level of the intervals.
    n_jobs : int, optional
        The number of folds to fit at once. It changes no result.
    random_state : int, RandomState or None, default=0
        The seed that shuffles the rows for an integer ``cv``, and seeds base models that have none.
    progress : bool, optional
        Show a bar on standard error. By default, only on a terminal.
    return_predictions : bool, default=False
        Also return every held-out score.
    segments : array-like of shape (n_samples,), optional
        Also measure the blend's AUC within each of these, in ``table.attrs["segments"]``.
    scored_fpr : float, default=0.1
        The false-positive rate of ``partial_auc`` and ``recall_at_fpr``.

    Returns
    -------
    table : DataFrame
        A row for each method, with the blend first, and these columns.

        - ``method`` is the name, and ``kind`` is "blend", "champion", "baseline" or "model".
        - ``auc`` is the mean of the test folds' AUCs, from ``auc_low`` to ``auc_high``.
        - ``difference`` is the blend's AUC minus this one, with the paired interval from
          ``difference_low`` to ``difference_high``.
        - ``verdict`` is "blend wins" or "blend loses" if that interval excludes 0. Otherwise it
          says that the blend is ahead or behind within noise, or "tie".
        - ``measured_on`` says which rows gave the figures.
        - ``partial_auc`` and ``recall_at_fpr`` are taken up to and at ``scored_fpr``.
        - ``average_precision``, ``log_loss`` and ``brier`` are scikit-learn's. The last two judge
          the blend's probabilities, and the models and their average if those lie in [0, 1].

        A ranker's table ends at ``measured_on``, and its ``auc`` is the concordance.

        ``attrs["summary"]`` says the result in words. ``attrs["confusion"]`` counts the true
        classes (down) against the predicted ones, with each fold at its own threshold.
    predictions : DataFrame
        Only with ``return_predictions``. Each held-out prediction has its ``row``, its ``fold``,
        the blend's ``probability``, and each method's score under its name. With several classes,
        a row has a line for each two-class subproblem that it is in. The column ``contest`` then
        numbers the subproblem, and ``class`` names the class that is scored.

    Warns
    -----
    BlendWarning
        If the blend loses to a rival by more than noise, or if a frozen base model could not be
        refitted in the folds.

    Examples
    --------
    >>> import numpy as np
    >>> from elam_cvx import ELAMBlender
    >>> from elam_cvx.studies import evaluate
    >>> rng = np.random.default_rng(0)
    >>> y = rng.integers(2, size=400)
    >>> scores = {"good": y + rng.normal(size=400), "weak": y + 2 * rng.normal(size=400)}
    >>> table = evaluate(ELAMBlender(scale="raw"), scores, y, cv=3).set_index("method")
    >>> table.loc["weak", "verdict"]
    'blend wins'
    """
    level = as_fraction(level, "level")
    if not hasattr(X, "shape") and (isinstance(X, str) or not hasattr(X, "__len__")):
        raise ValueError(f"X must be a table, array or list of rows, not {type(X).__name__}.")
    options, scored_fpr = options_of(model), as_rate(scored_fpr, "scored_fpr")
    rows = rows_of(model, X, y, sample_weight, groups=groups, strata=strata)
    if segments is not None:
        as_codes(segments, "segments", len(rows))  # before the fits
    if champion is not None and rows.is_positive.ndim > 1:
        raise ValueError(
            "champion is for two classes. Give it as one more model, which gets a row."
        )
    rival = None if champion is None else _champion(champion, rows)
    if frozen:
        if time is not None:
            raise ValueError("time has no use with frozen=True, since nothing is fitted.")
        held_out = frozen_scores(model, rows, rival, frozen == "in-sample")
    else:
        folds = outer_folds(cv, rows, time, random_state)
        held_out = cross_validated(
            model, rows, rival, folds, n_jobs=n_jobs, random_state=random_state, progress=progress
        )
    table = comparison_table(held_out.predictions, held_out.kinds, rows, level)
    table["measured_on"] = held_out.measured_on + ("" if strata is None else ", within strata")
    predictions, parts = held_out.predictions, held_out.parts
    if not rows.only_ranks:
        others = other_metrics(predictions, held_out.kinds, parts, rows, scored_fpr)
        table = table.join(others, on="method")
    measure = "AUC" if rows.order is None else "concordance"
    found = [] if segments is None else by_segment(predictions, rows, segments, level)
    table.attrs = {
        "summary": verdict_in_words(table, level, measure)
        + worst_segment(found, level, measure)
        + what_to_try(table, options, bool(frozen), is_sparse(rows.X)),
        "measure": measure,
        "level": level,
        "n_folds": int(np.max(held_out.predictions["fold"])) + 1,
        "frozen": bool(frozen),
        "in_sample": held_out.in_sample,
        "within_strata": strata is not None,
        "scored_fpr": scored_fpr,
        "segments": found,
        "confusion": [] if rows.only_ranks else confusion(parts, rows),
    }
    if (table["verdict"] == LOSES).any():
        warnings.warn(table.attrs["summary"], BlendWarning, stacklevel=2)
    return (table, held_out.predictions) if return_predictions else table


def _champion(champion: Any, rows: Rows) -> pd.Series:
    if np.ndim(champion):
        name = getattr(champion, "name", None)
        values = as_numbers(champion, "champion", len(rows))
        return pd.Series(values, name="champion" if name is None else str(name))
    if not hasattr(rows.X, "columns"):
        raise ValueError(
            f"champion={champion!r} names a column, but X has no column names. "
            "Pass X as a frame, or the champion's scores themselves."
        )
    columns = list(rows.X.columns)
    if columns.count(champion) != 1:
        raise ValueError(f"champion={champion!r} must name one column of X, which has {columns}.")
    return pd.Series(as_numbers(rows.X[champion], f"champion {champion!r}"), name=str(champion))
