"""Cross losses with settings over data sets, every fit on the same splits."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from elam_cvx import defaults
from elam_cvx.blend.options import BlendOptions
from elam_cvx.blend.parameters import NESTED, parameters_of
from elam_cvx.blend.scales import SCALES
from elam_cvx.data.block import Columns
from elam_cvx.errors import BlendWarning
from elam_cvx.losses import LOSSES, resolve_loss
from elam_cvx.studies.checks import pair_budgets
from elam_cvx.studies.fingerprint import fingerprint
from elam_cvx.studies.loss_study.datasets import Dataset, SplitDataset, prepare
from elam_cvx.studies.loss_study.fitting import Plan, run_split, with_choice
from elam_cvx.studies.runner import run_units
from elam_cvx.validation.settings import (
    as_choice,
    as_count,
    as_fraction,
    as_list,
    as_positive,
    as_rate,
    check_distinct,
)

_DEFAULT_LOSSES = ("logistic", "exponential", "squared", "squared_hinge", "hinge")
_DEFAULT_FOLDS = 10
_COLUMNS = {
    **dict.fromkeys(["dataset", "loss"], "object"),
    "C": "float64",
    "folds": "Int64",
    "scale": "object",
    "n_pairs": "Int64",
    "positive_rate": "float64",
    "split": "int64",
    **dict.fromkeys(["auc", "auc_low", "auc_high"], "float64"),
    **dict.fromkeys(["difference", "difference_low", "difference_high"], "float64"),
    **dict.fromkeys(["train_auc", "best_train_auc", "train_auc_bound"], "float64"),
    "status": "object",
    **dict.fromkeys(["objective", "gap"], "float64"),
    "C_binds": "boolean",
    "n_used": "Int64",
    "fitted_C": "float64",
    **dict.fromkeys(["fitted_scale", "tuned"], "object"),
    **dict.fromkeys(["seconds", "solver_seconds", "tuning_seconds"], "float64"),
    **{"n_train": "int64", "n_train_positives": "Int64", "n_test": "int64", "seed": "int64"},
    "test_to_train": "float64",
    **dict.fromkeys(["reason", "weights"], "object"),
    **dict.fromkeys(["partial_auc", "scored_fpr"], "float64"),
    "multi_class": "object",
}


def compare_losses(
    datasets: Dataset | Iterable[Dataset],
    losses: Any = None,
    *,
    C: float | Iterable[float] = defaults.C,
    folds: int | Iterable[int] | None = None,
    scale: str | Iterable[str] = "raw",
    n_pairs: int | Iterable[int | None] | None = None,
    positive_rate: float | Iterable[float | None] | None = None,
    cv: Any = 5,
    repeats: int = 1,
    tune: Mapping[str, Any] | None = None,
    inner_cv: int = 3,
    solver: Any = defaults.SOLVER,
    tol: float = defaults.TOL,
    time_limit: float | None = None,
    optimum_pairs: int = 1000,
    optimum_time_limit: float = 10.0,
    random_state: int = 0,
    n_jobs: int | None = -1,
    cache_dir: str | os.PathLike[str] | None = None,
    progress: bool | None = None,
    penalty: Any = None,
    constraints: Any = None,
    bounds: Any = None,
    max_fpr: float | None = None,
    aggregate: str = defaults.AGGREGATE,
    scored_fpr: float | None = None,
    max_models: int | None = None,
    multi_class: str = defaults.MULTI_CLASS,
    missing: str = defaults.MISSING,
) -> pd.DataFrame:
    """Fit a blend for each loss and setting on each training split, and judge it on the rest.

    ``C``, ``folds``, ``scale``, ``n_pairs`` and ``positive_rate`` each take one value or a list,
    and are crossed. The first value of each is the one that the others are compared with.

    Parameters
    ----------
    datasets : Dataset or list of Dataset
        The data. Every fit on a data set uses the same splits.
    losses : list or dict, optional
        Names, ``Loss`` objects or CVXPY functions. A dict's keys label them. By default they are
        the logistic, exponential, squared, squared hinge and hinge losses. With ``max_fpr`` the
        squared loss is left out.
    C : float or list of float
        The upper bound on each weight.
    folds : int or list of int, optional
        The folds that make the base models' out-of-fold scores, by default 10. It is only for data
        sets with ``estimators``.
    scale : str or list of str
        The scale on which the scores are blended, as in `ELAMBlender`.
    n_pairs : int, None or list of them
        The number of pairs to sample for a fit. None stands for all pairs.
    positive_rate : float, None or list of them
        Drop training rows of one class until this share is positive, but keep at least two. None
        drops nothing. Test rows are never dropped.
    cv : int, splitter, list of (train, test) or array of fold labels
        The splits of data sets that have none of their own. A number means stratified folds.
    repeats : int
        The number of shuffles of an integer ``cv``.
    tune : dict, optional
        Candidates to choose from within each training split, such as ``{"C": [1, 10, 100]}``. The
        keys are ``C``, ``scale``, and parameters such as ``loss__margin`` or ``penalty__strength``.
        Under a loss's label they are for that loss alone, as in
        ``{"hinge": {"loss__margin": [0.5, 1]}}``. With ``max_fpr``, the choice is by partial AUC.
    inner_cv : int
        The number of shuffled folds for that choice.
    solver, tol, time_limit : optional
        The solver and its limits for every fit, as in `ELAMBlender`.
    optimum_pairs : int
        Also search for the weights with the best training AUC where a split has at most this many
        pairs. 0 turns the search off.
    optimum_time_limit : float
        The seconds for each such search.
    random_state : int
        The seed of the splits and of all sampling.
    n_jobs : int or None
        The number of workers, as in joblib. Only times, and what a time limit cuts short, depend on
        it.
    cache_dir : path, optional
        Finished splits are kept here, and reused while data, code and settings match.
    progress : bool, optional
        Whether to show progress. By default it is shown on a terminal only.
    penalty, constraints, bounds, max_fpr, aggregate, max_models, multi_class, missing : optional
        The options of the problem for every fit, as in `ELAMBlender`.
    scored_fpr : float, optional
        The false positive rate at which the column ``partial_auc`` ends. By default it is
        ``max_fpr``, or else 0.1.

    Returns
    -------
    DataFrame
        The table has a row for each data set, setting, loss and split. `summarize_losses` and
        `rank_losses` condense it.

        - ``dataset``, ``loss``, the five settings and ``split`` name the fit.
        - ``auc`` is the held-out AUC, and ``difference`` is that minus the first loss's. Each has
          DeLong's 95% interval on this split, in the columns that end in ``_low`` and ``_high``.
        - ``partial_auc`` is the held-out partial AUC up to the rate ``scored_fpr``.
        - ``multi_class`` names the subproblems of several classes, over which each AUC is a mean.
        - ``train_auc`` is the AUC on the rows that chose the weights. ``best_train_auc`` and
          ``train_auc_bound`` enclose the greatest possible one, where it was searched for.
        - ``weights`` has the weights by name, ``n_used`` counts those that are not 0, and
          ``C_binds`` says whether any of those is at its bound.
        - ``status``, ``reason``, ``objective`` and ``gap`` describe the solve. The gap is over all
          pairs, also with ``n_pairs``. A fit that raises has the status ``failed``.
        - ``tuned``, ``fitted_C`` and ``fitted_scale`` have what tuning or ``scale="auto"`` chose.
        - ``seconds`` is the time of the whole fit, ``solver_seconds`` is the solver's part of it,
          and ``tuning_seconds`` is the tuning before it.
        - ``n_train``, ``n_train_positives``, ``n_test``, ``test_to_train`` and ``seed`` describe
          the split.

    Examples
    --------
    >>> from elam_cvx.studies.loss_study import Dataset, compare_losses
    >>> from elam_cvx.studies.solver_study import make_instance
    >>> instance = make_instance(n_rows=200, n_models=3)
    >>> data = Dataset(instance.scores, instance.y)
    >>> table = compare_losses(data, ["logistic", "squared"], cv=2, n_jobs=1)
    >>> table["loss"].tolist(), set(table["status"])
    (['logistic', 'squared', 'logistic', 'squared'], {'optimal'})
    """
    usual = [name for name in _DEFAULT_LOSSES if name != "squared" or max_fpr in (None, 1)]
    labelled = _label(usual if losses is None else losses)
    scored = scored_fpr if scored_fpr is not None else 0.1 if max_fpr is None else max_fpr
    plan = Plan(
        losses=labelled,
        C=_levels(C, "C", as_positive),
        scale=_levels(scale, "scale", partial(as_choice, choices=(*SCALES, "auto"))),
        n_pairs=pair_budgets(n_pairs),
        grids=_grids(tune or {}, labelled),
        inner_cv=as_count(inner_cv, "inner_cv", least=2),
        options=BlendOptions(
            scale="raw",
            solver=solver,
            tol=tol,
            time_limit=time_limit,
            penalty=penalty,
            constraints=constraints,
            bounds=bounds,
            max_fpr=max_fpr,
            aggregate=aggregate,
            max_models=max_models,
            multi_class=multi_class,
            missing=missing,
        ),
        optimum_pairs=as_count(optimum_pairs, "optimum_pairs", least=0),
        optimum_time_limit=as_positive(optimum_time_limit, "optimum_time_limit"),
        scored_fpr=as_rate(scored, "max_fpr" if scored_fpr is None else "scored_fpr"),
    )
    _check_plan(plan)
    rates = _levels(positive_rate, "positive_rate", _as_share)
    n_folds = _levels(
        _DEFAULT_FOLDS if folds is None else folds, "folds", partial(as_count, least=2)
    )
    seed = as_count(random_state, "random_state", least=0)
    prepared = _prepare_all(datasets, plan.options, cv, as_count(repeats, "repeats"), seed)
    if folds is not None and all(data.estimators is None for data in prepared.values()):
        raise ValueError(
            "folds sets how base models make their out-of-fold scores, but these data sets are "
            "scores already. Give features and estimators, or use cv for the number of splits."
        )

    for data in prepared.values():
        plan.options.check_rate(data.rows.order is not None)
        if data.rows.target.positive_rate is None and rates != [None]:
            raise ValueError(f"positive_rate is for two classes, unlike {data.name!r}.")
        if data.estimators is None:  # what is wrong for every loss, before any work
            plan.options.region(data.rows.names, Columns.ordinary(len(data.rows.names)))

    units = []
    for name, data in prepared.items():
        digest, own_folds = fingerprint(data), [None] if data.estimators is None else n_folds
        units += [
            {"dataset": name, "folds": k, "positive_rate": rate, "split": split, "digest": digest}
            | {"seed": int(np.random.SeedSequence([seed, split]).generate_state(1)[0])}
            for k, rate, split in product(own_folds, rates, range(len(data.splits)))
        ]
    results = run_units(
        partial(run_split, prepared, plan),
        units,
        settings={"study": "losses", "plan": plan},
        cache_dir=cache_dir,
        n_jobs=n_jobs,
        progress=progress,
        label="splits",
    )
    rows = [row for result in results for row in result]
    table = pd.DataFrame(rows, columns=list(_COLUMNS)).astype(_COLUMNS)
    for row in table[table["status"] == "failed"].drop_duplicates("loss").itertuples():
        message = f"The loss {row.loss!r} failed on {row.dataset!r}. {row.reason}"
        warnings.warn(message, BlendWarning, stacklevel=2)
    return table


def _levels(values: Any, name: str, check: Callable[[Any, str], Any]) -> list[Any]:
    levels = [check(value, name) for value in as_list(values, name)]
    check_distinct(levels, name)
    return levels


def _as_share(rate: Any, name: str) -> float | None:
    return None if rate is None else as_fraction(rate, name)


def _label(losses: Any) -> dict[str, Any]:
    if isinstance(losses, Mapping):
        as_list(list(losses), "losses")
        return {str(label): resolve_loss(loss) for label, loss in losses.items()}
    resolved = [resolve_loss(loss) for loss in as_list(losses, "losses")]
    labels = [loss_label(loss) for loss in resolved]
    check_distinct(labels, "losses", "Label them with a dict.")
    return dict(zip(labels, resolved, strict=True))


def loss_label(loss: Any) -> str:
    """Return a loss's name, with a built-in one's parameters where they are not the defaults."""
    if LOSSES.get(loss.name) is not type(loss):
        return str(loss.name)
    defaults = type(loss)().get_params()
    changed = [f"{k}={v:g}" for k, v in loss.get_params().items() if v != defaults[k]]
    return f"{loss.name}({', '.join(changed)})" if changed else str(loss.name)


def _grids(tune: Mapping[str, Any], losses: Mapping[str, Any]) -> dict[str, dict[str, list[Any]]]:
    own = {key: grid for key, grid in tune.items() if isinstance(grid, Mapping)}
    if unknown := [key for key in own if key not in losses]:
        raise ValueError(f"tune names the loss {unknown[0]!r}; the losses are {list(losses)}.")
    common = {key: values for key, values in tune.items() if key not in own}
    return {
        label: {
            key: as_list(values, f"tune[{key!r}]")
            for key, values in {**common, **own.get(label, {})}.items()
        }
        for label in losses
    }


def _check_plan(plan: Plan) -> None:
    """Refuse bad candidates, and settings that no loss can be fitted with, before any work."""
    if plan.options.bounds is not None and (
        len(plan.C) > 1 or any("C" in g for g in plan.grids.values())
    ):
        raise ValueError("bounds takes the place of C, so C cannot be varied or tuned beside it.")
    refusals = []
    for loss in plan.losses.values():
        try:
            replace(plan.options, loss=loss).check()
        except Exception as error:  # of one loss among others, this becomes its rows' reason
            refusals.append(error)
    if len(refusals) == len(plan.losses):
        raise ValueError(str(refusals[0])) from refusals[0]
    for label, grid in plan.grids.items():
        loss = plan.losses[label]
        options = replace(plan.options, loss=loss)
        nested = (key for name in NESTED for key in parameters_of(name, getattr(options, name)))
        allowed = ["C", "scale", *nested]
        for key, values in grid.items():
            if key not in allowed:
                raise ValueError(f"tune has {key!r}, but {label!r} can tune only {allowed}.")
            if key in ("C", "scale") and len(getattr(plan, key)) > 1:
                raise ValueError(f"{key} has several values and is also tuned. Do one of the two.")
            for value in values:
                with_choice(
                    BlendOptions(
                        loss=loss, penalty=options.penalty, constraints=options.constraints
                    ),
                    {key: value},
                )


def _prepare_all(
    datasets: Any, options: BlendOptions, cv: Any, repeats: int, seed: int
) -> dict[str, SplitDataset]:
    listed = as_list(datasets, "datasets")
    if isinstance(cv, Iterator):
        cv = list(cv)  # a generator would serve the first data set only
    prepared = {}
    for data in listed:
        if not isinstance(data, Dataset):
            raise ValueError(
                f"datasets holds a {type(data).__name__}. Wrap the data as "
                "elam_cvx.studies.loss_study.Dataset(scores, y)."
            )
        try:
            prepared[data.name] = prepare(data, options, cv, repeats, seed)
        except ValueError as error:
            raise ValueError(f"Data set {data.name!r}: {error}") from error
    check_distinct([data.name for data in listed], "datasets", "Give each a name of its own.")
    return prepared
