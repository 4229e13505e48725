"""The stack for a raw table.

Its base models err in different ways, and are regularised for rare events. Their settings were
chosen on the development tables of ``solvers/real_tables.py``. None keeps training rows, all take
sample weights, and a test holds their saved state to loading in later releases of scikit-learn.
"""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from elam_cvx.cli.lists import add_names
from elam_cvx.cli.settings import blend_options, refuse_unused

if TYPE_CHECKING:
    from elam_cvx.stacking import ELAMClassifier
    from elam_cvx.tables.cases import Cases
    from elam_cvx.tables.features import Encoding

NAMES = ("logistic", "naive_bayes", "kernel", "forest", "boosting", "shallow_boosting")
_SHARED_FROM = 3_000  # rows, below which starting the workers takes longer than they save


def default_learners(
    shape: tuple[int, int], seed: int, names: Sequence[str] = NAMES
) -> list[tuple[str, Any]]:
    """Return the named default classifiers, which take a complete matrix of numbers."""
    from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
    from sklearn.kernel_approximation import RBFSampler
    from sklearn.linear_model import LogisticRegression
    from sklearn.naive_bayes import GaussianNB
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    n_rows, n_columns = shape

    def logistic(C: float) -> Any:
        # scikit-learn 1.10 deprecates C for its inverse.
        ridge = {"alpha": 1 / C} if "alpha" in LogisticRegression().get_params() else {"C": C}
        return LogisticRegression(max_iter=1000, **ridge)

    def boosting(n_leaves: int, leaf_rows: int, ridge: float) -> Any:
        return HistGradientBoostingClassifier(
            max_iter=150,
            learning_rate=0.05 if n_rows < 30_000 else 0.1,  # more rows bear a closer fit
            max_leaf_nodes=n_leaves,
            min_samples_leaf=min(leaf_rows, max(2, n_rows // 20)),
            l2_regularization=ridge,
            max_features=0.5,
            early_stopping=False,
            random_state=seed,
        )

    learners = {
        "logistic": make_pipeline(StandardScaler(), logistic(0.03)),
        "naive_bayes": make_pipeline(StandardScaler(), GaussianNB(var_smoothing=1e-2)),
        "kernel": make_pipeline(
            StandardScaler(),
            RBFSampler(gamma=0.25 / n_columns, n_components=300, random_state=seed),
            logistic(3.0),
        ),
        "forest": RandomForestClassifier(
            150, criterion="entropy", min_samples_leaf=3, max_leaf_nodes=2000, random_state=seed
        ),
        "boosting": boosting(31, 10, 10.0),
        "shallow_boosting": boosting(4, 20, 5.0),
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
        "--jobs",
        type=int,
        metavar="N",
        help="fits at once (one a core, but 1 for a small table)",
    )


def make_stack(args: argparse.Namespace, cases: Cases) -> tuple[ELAMClassifier, Any, Encoding]:
    """Return an unfitted stack, the matrix to fit it on, and the encoding that gave the matrix."""
    import pandas as pd

    from elam_cvx.stacking import ELAMClassifier
    from elam_cvx.tables.features import encode, learn_encoding
    from elam_cvx.tables.spelling import match_name

    if len(cases.free) > 1:
        raise ValueError("A stack takes one table of features. Join the files first.")
    if cases.fold is not None:
        refuse_unused(args, ["--cv"], "--fold gives the folds.")
    chosen = [match_name(name, NAMES, "--learners") for name in args.learners]
    encoding = learn_encoding(cases, args.categorical)
    cases.group_by_ids()
    X, cv = encode(cases.tables[0], encoding), args.cv
    learners = default_learners(X.shape, args.seed, chosen or NAMES)
    if cases.fold is not None:
        X, cv = pd.DataFrame(X, cases.fold), _SplitByIndex(None)
    elif cases.time is not None:
        X, cv = pd.DataFrame(X, cases.time), _SplitByIndex(args.cv)
    options = vars(blend_options(args, [name for name, _ in learners])).copy()
    del options["multi_label"]  # a stack has one label
    n_jobs = args.jobs if args.jobs is not None else -1 if len(X) >= _SHARED_FROM else 1
    stack = ELAMClassifier(learners, cv=cv, pairs=args.pairs, n_jobs=n_jobs, **options)
    return stack, X, encoding


@dataclass(frozen=True)
class _SplitByIndex:
    """A splitter by the fold or the time that a frame has as its index.

    The index follows the rows into an outer fold of an evaluation, which a list of splits cannot.
    """

    n_periods: int | None  # None if the index holds folds

    def split(self, X: Any, y: Any, groups: Any = None) -> list[Any]:
        from elam_cvx.studies.evaluation.splits import outer_folds
        from elam_cvx.validation.rows import Rows

        index = X.index.to_numpy()
        cv, time = (index, None) if self.n_periods is None else (self.n_periods, index)
        return outer_folds(cv, Rows.of_several(X, y, groups=groups), time)
