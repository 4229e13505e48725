"""The flags and files that the solver and loss studies share."""

from __future__ import annotations

import argparse
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from copy import copy
from dataclasses import fields
from pathlib import Path
from typing import Any

from elam_cvx.cli import settings
from elam_cvx.cli.inputs import is_ordered, load_cases, load_scores, names_of, without_empty_rows
from elam_cvx.cli.lists import add_list
from elam_cvx.cli.settings import add_seed, number, read_terms, refuse_unused
from elam_cvx.cli.study_plugins import build_terms

_ARRAYS = ("sample_weight", "strata", "fold", "group")
_ROLES = ("positive", "labels", "id", "time", "queries", "graded", "survival", "targets", "reverse")


def add_problem_arguments(parser: argparse.ArgumentParser, own: Collection[str]) -> Any:
    """Add the problem's flags of ``blend``, but for a study's ``own``, and return their group.

    Two more flags take any constraint and any penalty.
    """
    group, terms = settings.add_problem_arguments(parser, "raw", own)
    add_list(terms, "--constraints", str, "SPEC", "such as 'MaxShare(0.4)' or file.py:name")
    add_list(terms, "--penalty", str, "SPEC", "such as 'Ridge(0.01)' or file.py:name")
    return group


def problem_options(args: argparse.Namespace, names: Sequence[str]) -> dict[str, Any]:
    """Return the options that those flags set, but for the loss. ``names`` are the models'."""
    from elam_cvx.problem.options import OptionFields

    if is_ordered(args):
        refuse_unused(args, ["--multi-class"], "grades and survival times have no classes.")
    wanted = {field.name for field in fields(OptionFields)} - {"loss"} | {"multi_class"}
    options = {name: value for name, value in vars(args).items() if name in wanted}
    flagged, specified = read_terms(args, names), build_terms(args)
    options |= {key: (flagged[key] or []) + (specified[key] or []) or None for key in flagged}
    return {key: value for key, value in options.items() if value is not None}


def for_features(
    args: argparse.Namespace, scores: Any, C: float | None, needs: Sequence[str] = ()
) -> argparse.Namespace:
    """Return the flags, with the bounds and the ridge that ``blend`` gives a LIBSVM file.

    ``needs`` names whatever else keeps the weights from 0 to C.
    """
    from elam_cvx.constraints import OnShares
    from elam_cvx.validation.columns import is_sparse

    if not is_sparse(scores):
        return args
    terms = [term for listed in build_terms(args).values() for term in listed or ()]
    on_shares = [type(term).__name__ for term in terms if isinstance(term, OnShares)]
    assumed = argparse.Namespace(**vars(args) | {"C": C})
    settings.assume_features(assumed, scores, [*needs, *on_shares])
    return argparse.Namespace(**vars(assumed) | {"C": args.C})


def models_in(scores: Any) -> Sequence[str]:
    """Return the models' names, also for an archive's array of shape (rows, classes, models)."""
    return names_of(scores[:, 0] if getattr(scores, "ndim", 0) == 3 else scores)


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
    if path.lower().endswith(".npz"):
        if any(getattr(args, flag, None) for flag in (*_ROLES, *_ARRAYS)):
            raise ValueError(f"{path} has no columns for flags to name. Store arrays in it.")
        return _read_archive(path)
    cases, scores = load_scores(args, [path])
    return {"scores": scores, "cases": cases, **row_columns(cases)}


def read_test_file(args: argparse.Namespace, training: dict[str, Any]) -> dict[str, Any]:
    """Read ``test_scores`` and ``y_test`` in the same way as the training file."""
    from elam_cvx.cli.orientation import reverse_columns
    from elam_cvx.tables.opening import match_indices
    from elam_cvx.tables.page.sparse import SparseTable
    from elam_cvx.tables.scores import read_scores

    if "cases" not in training:
        tested = _read_archive(args.test)
        return {"test_scores": tested["scores"], "y_test": tested["y"]}
    trained, names, same = training["cases"], names_of(training["scores"]), copy(args)
    same.sample_weight = same.strata = same.queries = None  # the test AUC is over all pairs
    same.classes_by, same.reverse = "model" if trained.several else None, ()
    if trained.positive is not None:
        same.positive = str(trained.positive)
    same.use = list(names)
    first, cases = trained.tables[0], load_cases(same, [args.test])
    if isinstance(table := cases.tables[0], SparseTable) and isinstance(first, SparseTable):
        scores = match_indices(table, len(names), first.first_index).matrix()
    else:
        found = read_scores(cases, "--test")
        found = without_empty_rows(cases, found) if cases.roles.fills else found
        scores = {name: found[own] for name, own in zip(names, found, strict=True)}
        reverse_columns(scores, trained.pivots)
    return {"test_scores": scores, "y_test": _labels(trained, cases.y)["y"]}


def row_columns(cases: Any) -> dict[str, Any]:
    """Return the labels, ``pos_label``, and the other columns that describe the rows."""
    return _labels(cases, cases.y) | {name: getattr(cases, name) for name in ("time", *_ARRAYS)}


def _labels(cases: Any, y: Any) -> dict[str, Any]:
    """Give a mask the file's own labels, since a study's messages may be about any of its files."""
    import numpy as np

    if cases.positive is None:
        return {"y": y, "pos_label": None}
    classes = np.array(cases.classes)
    return {"y": classes[y.astype(int)], "pos_label": classes[1].item()}


def _read_archive(path: str) -> dict[str, Any]:
    from elam_cvx.tables.read.arrays import load_arrays

    found = load_arrays(path)
    if not isinstance(found, dict) or not {"scores", "y"} <= set(found):
        raise ValueError(
            f"{path} must be a NumPy archive of numbers: numpy.savez(path, scores=..., y=...)."
        )
    if found["scores"].ndim not in (2, 3) or not found["scores"].size:
        raise ValueError(
            f"{path}: scores must have the shape (rows, models) or (rows, classes, models), not "
            f"{found['scores'].shape}."
        )
    names = ("scores", "y", *_ARRAYS, "test_scores", "y_test")
    return {"time": None, "pos_label": None, **{name: found.get(name) for name in names}}
