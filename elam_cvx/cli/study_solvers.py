"""``elam-cvx study solvers`` times solvers, and judges them against the certified optimum."""

from __future__ import annotations

import argparse
import ast
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

from elam_cvx.cli.inputs import add_score_flags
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
    read_test_file,
    run_settings,
)
from elam_cvx.cli.study_plugins import build_loss, parse_spec
from elam_cvx.text import number as number_text

if TYPE_CHECKING:
    from elam_cvx.studies.solver_study import Instance

_RECIPE: dict[str, list[Any]] = {
    "rows": [100, 200],
    "n_models": [10],
    "positive_rate": [0.5],
    "collinearity": [0.5],
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files",
        nargs="*",
        metavar="INSTANCE",
        help="a table of scores, a LIBSVM or .npz file, or a folder from --export",
    )
    parser.add_argument("--test", metavar="FILE", help="rows like the instance's, for a test AUC")
    parser.add_argument(
        "--family", metavar="NAME", help="the files differ only in size: join them in scaling plots"
    )
    group = parser.add_argument_group("generated instances (crossed; the default without files)")
    add_list(group, "--rows", count, "N", "(default: 100 200)")
    add_list(group, "--n-models", count, "M", "(default: 10)")
    add_list(group, "--positive-rate", number, "P", "the share of positives (default: 0.5)")
    add_list(group, "--collinearity", number, "R", "of the models' errors, 0 to 1 (default: 0.5)")
    group.add_argument(
        "--one-at-a-time",
        action="store_true",
        help="do not cross them: vary each while the others keep their first value",
    )

    group = add_problem_arguments(parser, own=["--loss"])
    group.add_argument("--loss", help="a name, or module:name or file.py:name (default: logistic)")
    parser.set_defaults(C=None, aggregate=None, multi_class=None)  # an export has its own

    group = parser.add_argument_group("solvers")
    add_list(
        group,
        "--solvers",
        str,
        "SPEC",
        "names, module:name or file.py:name, each perhaps with (option=value); or none "
        "(default: ours for the loss, clarabel, ecos and l-bfgs-b)",
    )
    add_list(group, "--n-pairs", budget, "N", "subsample sizes, or all (default: all)")
    add = group.add_argument
    add("--repeats", type=count, default=1, metavar="N", help="seeds for each run (default: 1)")
    add("--tol", type=number, default=1e-8, help="the gap that counts as solved (default: 1e-8)")
    add("--time-limit", type=number, default=60.0, metavar="S", help="for a run (default: 60)")
    add("--max-passes", type=number, metavar="N", help="over the rows, for a run")
    add(
        "--grid",
        type=_axis,
        action="append",
        default=[],
        metavar="SOLVER:OPTION=A,B",
        help="try these values of an option, and show the best setting; may be repeated",
    )
    add("--memory-limit", type=number, default=4096.0, metavar="MB", help="(default: 4096)")
    add("--max-pairs", type=count, default=200_000, metavar="N", help="conic (default: 200000)")
    add("--threads", type=count, default=1, metavar="N", help="in each run (default: 1)")

    add = parser.add_argument_group("solvers outside Python").add_argument
    add("--export", metavar="DIR", help="write each instance and its optimum to DIR/NAME, and stop")
    add("--traces", nargs="+", action="extend", metavar="CSV", help="solver, seed, seconds, w1...")
    add("--rescale-traces", action="store_true", help="judge the best multiple of their weights")
    add_run_arguments(
        parser, "solvers", 1, "runs at a time; more than the default, 1, disturbs the timings"
    )
    add_score_flags(parser)


def run(args: argparse.Namespace) -> int:
    from elam_cvx.studies.solver_study import compare_solvers, summarize_solvers

    inputs = [*args.files, *(args.traces or ()), args.labels, args.test]
    if args.export is not None:
        return _export(args, inputs)
    settings = run_settings(args, "solvers", inputs)
    solvers, options = _solvers(args.solvers)
    grids: dict[str, dict[str, list[Any]]] = {}
    for label, option, values in args.grid:
        grids.setdefault(label, {}).setdefault(option, []).extend(values)
    table = compare_solvers(
        _instances(args),
        solvers,
        solver_options=options,
        grids=grids,
        max_passes=args.max_passes,
        n_pairs=args.n_pairs,
        repeats=args.repeats,
        tol=args.tol,
        time_limit=args.time_limit,
        memory_limit_mb=args.memory_limit,
        max_pairs=args.max_pairs,
        threads=args.threads,
        traces=args.traces,
        rescale_traces=args.rescale_traces,
        iterates=True,
        **settings,
    )
    with progress("Drawing"):
        from elam_cvx.reports.solver_report import shown_columns, write_solver_report

        files = write_solver_report(table, args.out)
    summary = summarize_solvers(table)
    if args.json:
        print_json({"summary": summary, "files": files})
        return 0
    shown = summary[shown_columns(summary)]
    print_frame(
        shown.assign(
            gap=[number_text(gap, ".1e") for gap in summary["gap"]],
            **(
                {"sample_gap": [number_text(gap, ".1e") for gap in shown["sample_gap"]]}
                if "sample_gap" in shown
                else {}
            ),
            solved=summary["solved"].astype(str) + "/" + summary["runs"].astype(str),
        )
    )
    say()
    for row in summary.dropna(subset="reason").query("status != 'imported'").itertuples():
        say(f"{row.method} on {row.instance}: {row.reason}")
    say(f"Wrote {Path(args.out, 'solvers.html')}, with its tables and plots beside it.")
    return 0


def _export(args: argparse.Namespace, inputs: list[str | None]) -> int:
    from elam_cvx.files.atomic import check_outputs
    from elam_cvx.studies.solver_study.exchange import FILES, export_instance

    if args.solvers or args.traces:
        raise ValueError("--export runs no solver. Give --solvers and --traces in a second call.")
    instances = _instances(args)
    folders = [Path(args.export, re.sub(r"[^\w.-]|^\.", "_", i.name)) for i in instances]
    check_outputs([folder / name for folder in folders for name in FILES], inputs)
    for instance, folder in zip(instances, folders, strict=True):
        export_instance(instance, folder, tol=args.tol)
        if not args.json:
            say(f"Wrote {folder}")
    if args.json:
        print_json({"folders": folders})
    return 0


def _instances(args: argparse.Namespace) -> list[Instance]:
    from elam_cvx.studies.solver_study import Instance, load_instance, make_instance

    if args.fold or args.group or args.time:
        raise ValueError("The solver study makes no splits. Name such columns with --ignore.")
    if args.test is not None and (len(args.files) != 1 or Path(args.files[0]).is_dir()):
        raise ValueError(
            "--test goes with one table or LIBSVM file. An .npz file may hold its own."
        )
    if not args.files:
        refuse_unused(
            args, ["--family"], "it is for files, and generated instances are one already."
        )
        refuse_unused(args, ["--reverse"], "it is for the columns of a table.")
    loss, instances = args.loss and build_loss(args.loss), []
    for path, name in zip(args.files, file_names(args.files), strict=True):
        if Path(path, "instance.json").exists() or Path(path).name == "instance.json":
            reason = f"{path} was exported with its pairs and its scores."
            refuse_unused(args, ["--multi-class", "--reverse"], reason)
            folder = Path(path) if Path(path).is_dir() else Path(path).parent
            exported = replace(load_instance(folder, loss=loss), family=args.family)
            instances.append(_stated(exported, args, loss))
            continue
        data = read_score_file(args, path)
        rows = {key: data[key] for key in ("scores", "y", "sample_weight", "strata", "pos_label")}
        tested: dict[str, Any] = {key: data.get(key) for key in ("test_scores", "y_test")}
        if args.test is not None:
            tested = read_test_file(args, data)
        instance = Instance(**rows, name=name, family=args.family, **tested)
        instances.append(_stated(instance, for_features(args, instance.scores, args.C), loss))
    if not args.files or any(getattr(args, flag) for flag in _RECIPE):
        axes = [getattr(args, flag) or default for flag, default in _RECIPE.items()]
        for recipe in product(*axes):
            changes = sum(value != axis[0] for value, axis in zip(recipe, axes, strict=True))
            if changes <= 1 or not args.one_at_a_time:
                traits = {"positive_rate": recipe[2], "collinearity": recipe[3]}
                generated = make_instance(*recipe[:2], random_state=args.seed, **traits)
                instances.append(_stated(generated, args, loss))
    return instances


def _stated(instance: Instance, args: argparse.Namespace, loss: Any) -> Instance:
    """Return the instance with the options that flags set. An exported one keeps its others."""
    from elam_cvx.studies.solver_study.rescaled import on_scale

    options = problem_options(args, instance.names or models_in(instance.scores))
    (options["loss"],) = set_loss_parameters(args, [loss or instance.loss])
    instance, scale = replace(instance, **options), args.scale or "raw"
    if scale == "raw" and args.missing != "fill":
        return instance
    return on_scale(instance, scale, missing=args.missing, random_state=args.seed)


def _axis(text: str) -> tuple[str, str, list[Any]]:
    left, _, right = text.rpartition("=")
    label, _, option = left.rpartition(":")
    if not (label and option and right):
        raise argparse.ArgumentTypeError("write it as sgd:step=0.1,1")
    return label, option, [_literal(word.strip()) for word in right.split(",")]


def _literal(word: str) -> Any:
    try:
        return ast.literal_eval(word)
    except (ValueError, SyntaxError):
        return word


@dataclass(frozen=True)
class _FunctionSolver:
    name: str
    solve: Callable[[Any], Any]


def _solvers(texts: list[str] | None) -> tuple[dict[str, Any] | None, dict[str, Any]]:
    """Return the solvers and their options, each by its label."""
    if texts is None:
        return None, {}
    solvers, options = {}, {}
    for spec in (parse_spec(text) for text in texts if text.lower() != "none"):
        solver: Any = spec.name.lower() if spec.source is None else spec.build({})
        if not isinstance(solver, str) and not hasattr(solver, "solve") and callable(solver):
            solver = _FunctionSolver(spec.name, solver)
        label = solver if spec.source is None else getattr(solver, "name", None) or spec.name
        label = spec.text if f"{label}{spec.call}" in solvers else f"{label}{spec.call}"
        if label in solvers or texts.count(spec.text) > 1:
            raise ValueError(f"--solvers has {spec.text} twice. Use --repeats to run it again.")
        if spec.source is None and spec.args:
            raise ValueError(f"Options of {spec.name} need names, as in clarabel(max_iter=50).")
        solvers[label] = solver
        if spec.source is None and spec.kwargs:
            options[label] = spec.kwargs
    return solvers, options
