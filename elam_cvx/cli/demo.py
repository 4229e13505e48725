"""``elam-cvx demo``: the whole method on scikit-learn's bundled breast-cancer data."""

import argparse
from typing import Any

from elam_cvx.cli.output import print_facts, print_json, print_table, progress, say
from elam_cvx.cli.settings import add_seed

_SAMPLED_PAIRS = 2000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_seed(parser.add_argument)


def run(args: argparse.Namespace) -> int:
    with progress("Fitting five learners on ten folds"):
        result, stack, y = _stack(args.seed)
    with progress("Cross-checking with CVXPY and Clarabel"):
        result["cross_check"] = _cross_check(stack, y, args.seed)
    if args.json:
        print_json(result)
    else:
        _print(result)
    return 0


def _stack(seed: int) -> tuple[dict[str, Any], Any, Any]:
    from sklearn.datasets import load_breast_cancer
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import train_test_split
    from sklearn.naive_bayes import GaussianNB
    from sklearn.neighbors import KNeighborsClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler
    from sklearn.tree import DecisionTreeClassifier

    from elam_cvx.metrics import auc
    from elam_cvx.stacking import ELAMClassifier

    X, benign = load_breast_cancer(return_X_y=True)
    X, X_test, y, y_test = train_test_split(
        X, 1 - benign, test_size=0.3, stratify=benign, random_state=seed
    )
    learners = [
        ("logistic", make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))),
        ("neighbours", make_pipeline(StandardScaler(), KNeighborsClassifier(15))),
        ("naive_bayes", GaussianNB()),
        ("tree", DecisionTreeClassifier(max_depth=4)),
        ("forest", RandomForestClassifier(50)),
    ]
    stack = ELAMClassifier(learners, random_state=seed, progress=False).fit(X, y)
    held_out = {
        name: auc(y_test, model.predict_proba(X_test)[:, 1])
        for name, model in zip(stack.names_, stack.estimators_, strict=True)
    }
    result = {
        "n_train": len(y),
        "n_test": len(y_test),
        "n_pairs": int(y.sum() * (1 - y).sum()),
        "weights": dict(zip(stack.names_, stack.weights_, strict=True)),
        "shares": dict(zip(stack.names_, stack.normalized_weights_, strict=True)),
        "held_out_auc": {**held_out, "stack": auc(y_test, stack.decision_function(X_test))},
        "scale": stack.scale_,
        "objective": stack.certificate_.objective,
        "gap": stack.certificate_.gap,
        "status": str(stack.solution_.status),
        "solver": stack.solution_.solver,
    }
    return result, stack, y


def _cross_check(stack: Any, y: Any, seed: int) -> dict[str, Any]:
    from elam_cvx.blend.scale_choice import fit_transforms, scaled
    from elam_cvx.problem import PairwiseProblem
    from elam_cvx.validation.rows import Rows

    rows = Rows.of_scores(stack.oof_scores_, y[stack.oof_rows_])
    problem = PairwiseProblem(scaled(rows, fit_transforms(rows, stack.scale_)).X, rows.y)
    sample = problem.subsample(_SAMPLED_PAIRS, random_state=seed)
    fast, conic = sample.solve(solver="newton"), sample.solve(solver="clarabel", tol=1e-7)
    return {
        "n_pairs": _SAMPLED_PAIRS,
        "newton": fast.objective,
        "clarabel": conic.objective,
        "difference": abs(fast.objective - conic.objective),
    }


def _print(result: dict[str, Any]) -> None:
    from elam_cvx.blend.scales import SCALE_WORDS

    held_out, check = result["held_out_auc"], result["cross_check"]
    say(f"The stack's held-out AUC is {held_out['stack']:.4f}. Its solve ended {result['status']}.")
    say(
        f"Breast Cancer Wisconsin (Diagnostic): {result['n_train']} rows to fit on, "
        f"{result['n_test']} held out."
    )
    say()
    rows = [
        [name, w, result["shares"][name], held_out[name]] for name, w in result["weights"].items()
    ]
    rows.append(["stack", None, None, held_out["stack"]])
    print_table(["model", "weight", "share", "held-out AUC"], rows)
    say()
    say(f"The weights apply to {SCALE_WORDS[result['scale']]}, the scale that fitted best.")
    say(f"Over all {result['n_pairs']:,} pairs of a malignant and a benign training row:")
    print_facts(
        {
            "  objective": f"{result['objective']:.10f}",
            "  certified gap": f"{result['gap']:.1e} (no weights do better by more than this)",
            "  status": f"{result['status']}, by {result['solver']}",
        }
    )
    say()
    say(f"Cross-check of the objective on {check['n_pairs']:,} sampled pairs:")
    print_facts(
        {
            "  Newton": f"{check['newton']:.10f}",
            "  CVXPY with Clarabel": f"{check['clarabel']:.10f}",
            "  difference": f"{check['difference']:.1e}",
        }
    )
    say()
    say("On your own predictions: elam-cvx blend OOF.csv --target y")
