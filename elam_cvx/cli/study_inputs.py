"""The flags and files that the solver and loss studies share."""

from __future__ import annotations

import argparse
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from elam_cvx.cli.inputs import load_cases, load_scores, names_of
from elam_cvx.cli.lists import add_list
from elam_cvx.cli.settings import (
    add_loss_parameters,
    add_risk_arguments,
    add_seed,
    add_term_arguments,
    number,
    read_terms,
)
from elam_cvx.cli.study_plugins import build_terms

_ARRAYS = ("sample_weight", "strata", "fold", "group")
_COLUMN_FLAGS = ("positive", "labels", "id", "time", "queries", "graded", "survival", *_ARRAYS)
_NOT_STUDIED = {
    "--multi-class": "it ranks two classes. Name one of them with --positive",
}


def add_problem_arguments(
    parser: argparse.ArgumentParser, group: Any, aggregate: str | None
) -> None:
    """Add the flags of ``blend`` that no study varies, and two that take any term."""
    add_loss_parameters(group)
    add_risk_arguments(group, aggregate)
    group.add_argument("--max-models", type=int, metavar="K", help="for the study of losses only")
    for flag in _NOT_STUDIED:
        group.add_argument(flag, help=argparse.SUPPRESS)
    terms = add_term_arguments(parser)
    add_list(terms, "--constraints", str, "SPEC", "such as 'MaxShare(0.4)' or file.py:name")
    add_list(terms, "--penalty", str, "SPEC", "such as 'Ridge(0.01)' or file.py:name")


def problem_options(args: argparse.Namespace, names: Sequence[str]) -> dict[str, Any]:
    """Return the options that those flags set, but for the loss's. ``names`` are the models'."""
    for flag, reason in _NOT_STUDIED.items():
        if flag in args.given:
            raise ValueError(f"A study takes no {flag}: {reason}.")
    flagged, specified = read_terms(args, names), build_terms(args)
    options = {key: (flagged[key] or []) + (specified[key] or []) or None for key in flagged}
    options |= {
        name: getattr(args, name) for name in ("bounds", "max_fpr", "aggregate", "max_models")
    }
    return {key: value for key, value in options.items() if value is not None}


def add_run_arguments(parser: argparse.ArgumentParser, stem: str, jobs: int, why: str) -> None:
    add = parser.add_argument_group("running").add_argument
    add(
        "--out",
        default=f"study-{stem}",
        metavar="DIR",
        help=f"for tables, plots, {stem}.html and finished work (default: study-{stem})",
    )
    add("--n-jobs", "--jobs", type=int, default=jobs, metavar="N", help=why)
    add("--no-cache", action="store_true", help="neither reuse nor keep finished work")
    add_seed(add)


def run_settings(args: argparse.Namespace, stem: str, inputs: Iterable[str | None]) -> Any:
    """Check that the results can be written and replace no input, before any work."""
    from elam_cvx.files.atomic import check_outputs

    out = Path(args.out)
    tables = ("", "-iterates") if stem == "solvers" else ("", "-summary", "-ranks", "-weights")
    check_outputs([out / f"{stem}.html", *(out / f"{stem}{t}.csv" for t in tables)], inputs)
    cache_dir = None if args.no_cache else out / "cache"
    return {"n_jobs": args.n_jobs, "cache_dir": cache_dir, "random_state": args.seed}


def count(text: str) -> int:
    """Parse a whole number, which may be written as 1e5."""
    value = number(text)
    if value % 1 or value < 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number")
    return int(value)


def budget(text: str) -> int | None:
    return None if text.lower() == "all" else count(text)


def file_names(paths: Sequence[str]) -> list[str]:
    """Return each file's name without its suffix, or its whole path where names are alike."""
    stems = [Path(re.sub(r"\.(gz|bz2|xz)$", "", path)).stem for path in paths]
    counts = Counter(stems)
    return [stem if counts[stem] == 1 else path for stem, path in zip(stems, paths, strict=True)]


def read_score_file(args: argparse.Namespace, path: str) -> dict[str, Any]:
    """Read ``scores``, ``y`` and each of `row_columns` from a table or a NumPy archive."""
    from elam_cvx.validation.columns import is_sparse

    if path.lower().endswith(".npz"):
        if any(getattr(args, flag, None) for flag in _COLUMN_FLAGS):
            raise ValueError(f"{path} has no columns for flags to name. Store arrays in it.")
        return _read_archive(path)
    cases, scores = load_scores(args, [path])
    if is_sparse(scores) and args.bounds is None:
        warnings.warn(
            "A LIBSVM file holds features, but a study keeps their weights from 0 to C. For the "
            "problem that blend solves, give --bounds -inf inf --ridge 1e-4.",
            stacklevel=1,
        )
    return {"scores": scores, "cases": cases, **row_columns(cases)}


def read_test_file(args: argparse.Namespace, training: dict[str, Any]) -> dict[str, Any]:
    """Read ``test_scores`` and ``y_test`` in the same way as the training file."""
    from elam_cvx.tables.opening import match_indices
    from elam_cvx.tables.page.sparse import SparseTable

    if "cases" not in training:
        tested = _read_archive(args.test)
        return {"test_scores": tested["scores"], "y_test": tested["y"]}
    unused = dict.fromkeys(("sample_weight", "strata", "queries"))  # the test AUC is over all pairs
    positive = training["cases"].positive
    unused |= {} if positive is None else {"positive": str(positive)}
    same = argparse.Namespace(**vars(args) | unused)
    cases, first = load_cases(same, [args.test]), training["cases"].tables[0]
    table, names = cases.tables[0], names_of(training["scores"])
    if isinstance(table, SparseTable) and isinstance(first, SparseTable):
        table = match_indices(table, len(names), first.first_index)
        return {"test_scores": table.matrix(), "y_test": cases.y}
    from elam_cvx.tables.infer.matching import locate_scores
    from elam_cvx.tables.scores import score_frame

    scores = score_frame(
        [table], locate_scores([table], names, names, cases.roles.named().values(), "--test")
    )
    return {"test_scores": scores, "y_test": cases.y}


def row_columns(cases: Any) -> dict[str, Any]:
    return {name: getattr(cases, name) for name in ("y", "time", *_ARRAYS)}


def _read_archive(path: str) -> dict[str, Any]:
    from elam_cvx.tables.read.arrays import load_arrays

    found = load_arrays(path)
    if not isinstance(found, dict) or not {"scores", "y"} <= set(found):
        raise ValueError(
            f"{path} must be a NumPy archive of numbers: numpy.savez(path, scores=..., y=...)."
        )
    names = ("scores", "y", *_ARRAYS, "test_scores", "y_test")
    return {"time": None, **{name: found.get(name) for name in names}}
