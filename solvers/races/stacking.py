"""`ELAMClassifier.fit` against `StackingClassifier.fit`, with the same learners and folds."""

from __future__ import annotations

from typing import Any

from sklearn.datasets import make_classification
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    StackingClassifier,
)
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from elam_cvx import ELAMClassifier
from solvers.figures import Figure
from solvers.measure import against


def run() -> list[Figure]:
    X, y = make_classification(2000, n_informative=8, flip_y=0.05, random_state=0)
    learners: list[tuple[str, Any]] = [
        ("logistic", make_pipeline(StandardScaler(), LogisticRegression())),
        ("bayes", GaussianNB()),
        ("neighbours", KNeighborsClassifier(15)),
        ("forest", RandomForestClassifier(30, random_state=0)),
        ("boosting", HistGradientBoostingClassifier(max_iter=30, random_state=0)),
    ]
    folds = list(StratifiedKFold(10, shuffle=True, random_state=0).split(X, y))
    theirs, ours, model = against(
        lambda: StackingClassifier(learners, cv=folds).fit(X, y),
        lambda: ELAMClassifier(learners, cv=folds, progress=False).fit(X, y),
        rounds=7,
    )
    return [
        Figure(
            work="ELAMClassifier.fit against StackingClassifier.fit, 5 learners x 10 folds",
            measured=ours / theirs,
            target=1.05,
            at_most=True,
            detail=f"{ours:.2f} s against {theirs:.2f} s; gap {model.certificate_.gap:.1e}",
        )
    ]
