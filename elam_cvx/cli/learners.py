"""The stack for a raw table.

Its five base models err in different ways. None keeps training rows, all take sample weights,
and their fitted state loads in later releases of scikit-learn.
"""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from elam_cvx.cli.inputs import add_names
from elam_cvx.cli.settings import blender_settings, fold_options

if TYPE_CHECKING:
    import numpy as np

    from elam_cvx.io.cases import Cases
    from elam_cvx.io.features import Encoding

NAMES = ("logistic", "naive_bayes", "kernel", "forest", "boosting")


def default_learners(n_rows: int, seed: int, names: Sequence[str] = NAMES) -> list[tuple[str, Any]]:
    """Classifiers for a complete matrix of numbers."""
    from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
    from sklearn.kernel_approximation import RBFSampler
    from sklearn.linear_model import LogisticRegression
    from sklearn.naive_bayes import GaussianNB
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    learners = {
        "logistic": make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)),
        "naive_bayes": make_pipeline(StandardScaler(), GaussianNB(var_smoothing=1e-2)),
        "kernel": make_pipeline(
            StandardScaler(),
            RBFSampler(gamma="scale", n_components=300, random_state=seed),
            LogisticRegression(C=10.0, max_iter=1000),
        ),
        "forest": RandomForestClassifier(
            100, min_samples_leaf=2, max_leaf_nodes=2000, random_state=seed
        ),
        "boosting": HistGradientBoostingClassifier(
            min_samples_leaf=min(20, max(2, n_rows // 20)), early_stopping=False, random_state=seed
        ),
    }
    return [(name, learners[name]) for name in NAMES if name in names]


def add_stack_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("the stack")
    add_names(group, "--categorical", "categorical", "columns whose numbers are categories")
    add_names(group, "--learners", "learners", f"some of {', '.join(NAMES)} (default: all)", "NAME")
    group.add_argument(
        "--pairs",
        choices=("pooled", "within-fold"),
        default="pooled",
        help="compare rows across folds, or only within one (default: pooled)",
    )
    group.add_argument(
        "--jobs", type=int, default=1, metavar="N", help="fits at once; -1 is one a core (1)"
    )


def make_stack(args: argparse.Namespace, cases: Cases) -> tuple[Any, np.ndarray, Encoding]:
    """An unfitted stack, the matrix to fit it on, and the encoding that gave the matrix."""
    from elam_cvx.io.cells import match_name
    from elam_cvx.io.features import encode, learn_encoding
    from elam_cvx.stacking import ELAMClassifier
    from elam_cvx.studies.evaluation.splits import outer_folds

    if len(cases.free) > 1:
        raise ValueError("A stack takes one table of features. Join the files first.")
    chosen = [match_name(name, NAMES, "--learners") for name in args.learners] or NAMES
    learners = default_learners(len(cases.y), args.seed, chosen)
    encoding = learn_encoding(cases, args.categorical)
    X = encode(cases.tables[0], encoding)
    folds = fold_options(args, cases)
    cv = args.cv
    if cases.fold is not None or cases.time is not None:
        cv = outer_folds(X=X, y=cases.y, weight=cases.sample_weight, **folds)
    options = blender_settings(args, [name for name, _ in learners])
    return (
        ELAMClassifier(learners, cv=cv, pairs=args.pairs, n_jobs=args.jobs, **options),
        X,
        encoding,
    )
