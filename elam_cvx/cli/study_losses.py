"""``elam-cvx study losses`` compares losses and their settings by held-out AUC."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from elam_cvx import defaults
from elam_cvx.cli.inputs import add_score_flags, load_cases
from elam_cvx.cli.lists import add_list
from elam_cvx.cli.output import print_frame, print_json, progress, say
from elam_cvx.cli.settings import number, refuse_unused, set_loss_parameters
from elam_cvx.cli.study_inputs import (
    add_problem_arguments,
    add_run_arguments,
    budget,
    count,
    file_names,
    for_features,
    models_in,
    problem_options,
    read_score_file,
    row_columns,
    run_settings,
)
from elam_cvx.cli.study_plugins import build_loss, parse_spec

if TYPE_CHECKING:
    from elam_cvx.studies.loss_study import Dataset


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files",
        nargs="+",
        metavar="DATA",
        help="a table or .npz file of out-of-fold scores, or with --estimators a table of "
        "features; each is one data set",
    )
    parser.add_argument(
        "--estimators",
        metavar="SPEC",
        help="base models to stack: default, nested, subsets, module:name or file.py:name",
    )
    group = parser.add_argument_group("what is crossed (the first value is the reference)")
    add_list(
        group,
        "--losses --loss",
        str,
        "SPEC",
        "names, module:name or file.py:name, each perhaps with (parameter=value) "
        "(default: the five convex losses)",
    )
    add_list(group, "--C -C", number, "C", "bounds on each weight (default: 10)")
    add_list(group, "--folds", count, "K", "for the scores of --estimators (default: 10)")
    add_list(group, "--scale", str.lower, "SCALE", "raw, logit, rank or auto (default: raw)")
    add_list(group, "--n-pairs", budget, "N", "pair budgets, or all (default: all)")
    add_list(group, "--positive-rate", _rate, "P", "of the training rows, or given (the default)")

    group = add_problem_arguments(parser, own=["--loss", "--C", "--scale"])
    group.add_argument(
        "--scored-fpr", type=number, metavar="RATE", help="of partial AUC (--max-fpr, or 0.1)"
    )

    add = parser.add_argument_group("splits and tuning").add_argument
    add("--cv", type=count, metavar="K", help="splits, unless --fold gives them (default: 5)")
    add("--repeats", type=count, default=1, metavar="N", help="shuffles of them (default: 1)")
    add(
        "--tune",
        type=_candidates,
        action="append",
        default=[],
        metavar="[LOSS:]NAME=A,B",
        help="choose C, scale, a loss's parameter or penalty__strength in each training split",
    )
    add("--inner-cv", type=count, default=3, metavar="K", help="folds for --tune (default: 3)")

    add = parser.add_argument_group("solving").add_argument
    add("--solver", default="auto", help="for every fit (default: auto)")
    add("--tol", type=number, default=1e-8, help="the gap to prove (default: 1e-8)")
    add("--time-limit", type=number, metavar="S", help="for each solve")
    add(
        "--optimum-pairs",
        type=count,
        default=1000,
        metavar="N",
        help="search for the true AUC optimum on splits of up to N pairs (default: 1000)",
    )
    add("--optimum-time-limit", type=number, default=10.0, metavar="S", help="(default: 10)")
    add_run_arguments(parser, "losses", -1, "worker processes (default: all cores)")
    add_score_flags(parser)


def run(args: argparse.Namespace) -> int:
    from elam_cvx.studies.loss_study import compare_losses, rank_losses, summarize_losses

    settings = run_settings(args, "losses", [*args.files, args.labels])
    if args.fold and (args.cv is not None or args.time):
        raise ValueError("--fold gives the splits, so --cv and --time cannot. Drop one.")
    losses = _losses(args)
    names = file_names(args.files)
    datasets = [_dataset(args, path, name) for path, name in zip(args.files, names, strict=True)]
    table = compare_losses(
        datasets,
        losses,
        scale=args.scale or "raw",
        cv=5 if args.cv is None else args.cv,
        tune=_tuning(args.tune),
        **problem_options(_for_features(args, datasets), _model_names(args, datasets[0])),
        missing=args.missing,
        scored_fpr=args.scored_fpr,
        folds=args.folds,
        n_pairs=args.n_pairs,
        positive_rate=args.positive_rate,
        repeats=args.repeats,
        inner_cv=args.inner_cv,
        solver=args.solver,
        tol=args.tol,
        time_limit=args.time_limit,
        optimum_pairs=args.optimum_pairs,
        optimum_time_limit=args.optimum_time_limit,
        **settings,
    )
    with progress("Drawing"):
        from elam_cvx.reports.loss_report import (
            loss_verdict,
            readable_summary,
            write_loss_report,
        )

        files = write_loss_report(table, args.out)
    verdict = loss_verdict(table)
    if args.json:
        summary, ranks = summarize_losses(table), rank_losses(table)
        print_json({"summary": summary, "ranks": ranks, "verdict": verdict.text, "files": files})
        return 0
    print_frame(readable_summary(table))
    say()
    if verdict.differs:
        print_frame(rank_losses(table)[["loss", "mean_rank"]])
        say()
    unproven = table[table["status"] != "failed"]  # a failure has had its warning
    for row in unproven.dropna(subset="reason").drop_duplicates(["loss", "status"]).itertuples():
        say(f"{row.loss} on {row.dataset} ({row.status}): {row.reason}")
    say(f"Differences are from {table['loss'].iloc[0]}, with paired 95% intervals.")
    if verdict.text:
        say(verdict.text)
    say(f"Wrote {Path(args.out, 'losses.html')}, with its tables and plots beside it.")
    return 0


def _losses(args: argparse.Namespace) -> dict[str, Any] | None:
    from elam_cvx.studies.loss_study.study import loss_label

    if (texts := args.losses) is None:
        if given := sorted(args.given & {"--margin", "--width"}):
            raise ValueError(f"{given[0]} is for the losses that --losses names. Name them.")
        return None
    losses: dict[str, Any] = {}
    built = set_loss_parameters(args, [build_loss(text) for text in texts])
    for text, loss in zip(texts, built, strict=True):
        spec = parse_spec(text)
        label = loss_label(loss) if spec.source is None else spec.name + spec.call
        label = text if label in losses and spec.source else label
        if label in losses or texts.count(text) > 1:
            raise ValueError(f"--losses has {label} twice. Give each once.")
        losses[label] = loss
    return losses


def _dataset(args: argparse.Namespace, path: str, name: str) -> Dataset:
    from elam_cvx.studies.loss_study import Dataset

    if args.estimators is None:
        data = read_score_file(args, path)
        X, estimators = data["scores"], None
    else:
        refuse_unused(args, ["--graded", "--survival"], "--estimators are classifiers.")
        of_scores = ["--targets", "--missing", "--reverse"]
        refuse_unused(args, of_scores, "with --estimators, the files hold features and one label.")
        args.classes_by = None if args.queries else "counts"  # which would make queries groups
        cases = load_cases(args, [path])
        data, (X, estimators) = row_columns(cases), _features(args, cases)
    rows = {key: data[key] for key in ("time", "sample_weight", "strata", "pos_label")}
    own = {"cv": data["fold"], "groups": data["group"], "estimators": estimators}
    return Dataset(X, data["y"], name=name, **own, **rows)


def _for_features(args: argparse.Namespace, datasets: list[Dataset]) -> argparse.Namespace:
    """Return the flags for LIBSVM files. All the fits of a study share their bounds."""
    from elam_cvx.validation.columns import is_sparse

    sparse = [data.X for data in datasets if data.estimators is None and is_sparse(data.X)]
    if not sparse:
        return args
    first, *others = args.C or [defaults.C]
    obstacles = {
        "a comparison of values of C": others or any(name == "C" for _, name, _ in args.tune),
        "a table of scores in the same study": len(sparse) < len(datasets),
    }
    return for_features(args, sparse[0], first, [why for why, holds in obstacles.items() if holds])


def _model_names(args: argparse.Namespace, data: Dataset) -> Sequence[str]:
    """Return the names that flags can use. A family names its models only when it is fitted."""
    if data.estimators is None:
        return models_in(data.X)
    if isinstance(data.estimators, list | tuple):
        return [entry[0] for entry in data.estimators if isinstance(entry, tuple)]
    if args.shares or any(models for models, _ in args.max_share + args.min_share):
        raise ValueError(
            f"The models of {args.estimators} have no names before they are fitted. Refer to them "
            "by position, as in --constraints 'MaxShare(0.4, [0, 1])'."
        )
    return []


def _features(args: argparse.Namespace, cases: Any) -> tuple[Any, Any]:
    """Return the features in the form that the base models take, and those models."""
    from elam_cvx.cli.learners import default_learners
    from elam_cvx.stacking import nested_models, subset_models
    from elam_cvx.tables.features import encode, learn_encoding, plain_frame, width

    encoding = learn_encoding(cases)
    default = partial(default_learners, (len(cases.y), width(encoding)), args.seed)
    spec = parse_spec(args.estimators)
    estimators = spec.build({"default": default, "nested": nested_models, "subsets": subset_models})
    ((table, columns),) = cases.free
    if spec.source is None and spec.name.lower() == "default":
        return encode(table, encoding), estimators
    # Nested models depend on the order of the features: that of --models, or else the file's.
    kept = {entry["name"] for entry in encoding}
    ordered = [table.find(name, "--models") for name in args.use] or columns
    return plain_frame(table, [name for name in ordered if name in kept]), estimators


def _rate(text: str) -> float | None:
    return None if text.lower() == "given" else number(text)


def _candidates(text: str) -> tuple[str, str, list[Any]]:
    """Parse ``hinge:margin=0.5,1`` into the loss, the blender's parameter and its values."""
    left, _, right = text.rpartition("=")
    loss, _, name = left.rpartition(":")
    if not name or not right:
        raise argparse.ArgumentTypeError("write it as C=1,10,100 or hinge:margin=0.5,1")
    words = right.split(",")
    # The sigmoid loss has a scale of its own, which is a number.
    if name == "scale" and all(word.isalpha() for word in words):
        return loss, name, words
    key = name if name == "C" or "__" in name else f"loss__{name}"
    return loss, key, [number(word) for word in words]


def _tuning(candidates: list[tuple[str, str, list[Any]]]) -> dict[str, Any]:
    tune: dict[str, Any] = {}
    for loss, name, values in candidates:
        (tune.setdefault(loss, {}) if loss else tune).setdefault(name, []).extend(values)
    return tune
