"""``elam-cvx evaluate``: the blend beside simpler choices, on rows that did not fit it."""

from __future__ import annotations

import argparse
import os
import warnings
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from elam_cvx.cli import inputs, learners, results, settings
from elam_cvx.cli.output import print_json, progress
from elam_cvx.cli.predict import add_trust_argument, load_deciding

if TYPE_CHECKING:
    import pandas as pd

    from elam_cvx.io.saved import SavedModel
    from elam_cvx.tables.cases import Cases


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s OOF [OOF ...] --target COL [--stack | --model MODEL] [options]"
    parser.epilog = "Example: elam-cvx evaluate oof.csv --target y --fold fold --report out.html"
    group = parser.add_argument_group("what to judge (default: a blend of the file's scores)")
    kind = group.add_mutually_exclusive_group()
    kind.add_argument(
        "--stack", action="store_true", help="the stack of 'fit' on a raw table, by nested folds"
    )
    kind.add_argument("--model", help="a saved blend or stack as it is, on these later rows")
    add = group.add_argument
    add("--champion", metavar="COL", help="the score to beat; also an input, unless in --ignore")
    add("--cv", type=int, default=5, metavar="K", help="the number of folds (5)")
    add("--level", type=settings.number, default=0.95, help="of the intervals (0.95)")
    add_trust_argument(group)
    add = parser.add_argument_group("output").add_argument
    add("--out", metavar="TABLE.csv", help="write the table")
    results.add_report_argument(add)
    inputs.add_score_arguments(parser)
    learners.add_stack_arguments(parser)
    settings.add_blender_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from elam_cvx.files.atomic import check_outputs
    from elam_cvx.tables.writing import check_table_name, write_table

    read = [*args.files, args.labels, args.queries, args.shares, args.model]
    check_outputs([args.out, args.report], read)
    check_table_name(args.out)
    _refuse_unused(args)
    model: Any
    frozen: bool | str = False
    if args.model is not None:
        model, X, cases, in_sample = _load_frozen(args)
        frozen = "in-sample" if in_sample else True
    elif args.stack:
        args.classes_by = "counts"
        cases = inputs.load_cases(args, checksum=args.report is not None)
        model, X, _ = learners.make_stack(args, cases)
    else:
        cases, X = inputs.load_scores(args, checksum=args.report is not None)
        settings.assume_features(args, X)
        model = settings.estimator_of(args, inputs.names_of(X))
    options = {"level": args.level, "champion": _champion(args.champion, X, cases)}
    if args.model is None and not args.stack:
        options["n_jobs"] = args.jobs
    if args.report is not None and args.model is None:
        more = {"groups": cases.group} if args.stack else {"strata": cases.strata}
        with progress("Fitting on all rows, for the report"), cases.naming_classes():
            model.fit(X, cases.y, cases.sample_weight, **more)
    table = compare(args, model, X, cases, frozen, **options)
    if args.out is not None:
        write_table(table, args.out)
    if args.json:
        print_json({**table.attrs, "methods": table, "left_out": cases.left_out})
    else:
        results.print_comparison(table)
        results.print_written([args.out, args.report])
    return 0


def _refuse_unused(args: argparse.Namespace) -> None:
    if not args.stack:
        about_stacks = ["--categorical", "--learners", "--pairs"]
        settings.refuse_unused(args, about_stacks, "that describes a stack. Add --stack.")
    else:
        settings.refuse_unused(
            args,
            ["--graded", "--survival", "--missing", "--reverse"],
            "a stack takes features and classes.",
        )
    if args.report is None:
        settings.refuse_unused(args, ["--bootstrap"], "only --report uses that.")
    if args.model is None:
        settings.refuse_unused(args, ["--trust"], "only --model loads a saved stack.")
        if args.fold is not None:
            settings.refuse_unused(args, ["--cv"], "--fold gives the folds.")
        return
    of_a_fit, of_a_rule = argparse.ArgumentParser(add_help=False), argparse.ArgumentParser()
    settings.add_blender_arguments(of_a_fit)
    settings.add_rule_arguments(of_a_rule)
    flags = [flag for flag in _flags(of_a_fit) if flag not in _flags(of_a_rule)]
    flags += [
        "--cv",
        "--fold",
        "--time",
        "--models",
        "--jobs",
        "--bootstrap",
        "--missing",
        "--reverse",
    ]
    settings.refuse_unused(args, flags, "--model judges a saved model as it is, and fits nothing.")


def _flags(parser: argparse.ArgumentParser) -> list[str]:
    return [action.option_strings[0] for action in parser._actions]


def compare(
    args: argparse.Namespace,
    model: Any,
    X: Any,
    cases: Cases,
    frozen: bool | str = False,
    **options: Any,
) -> pd.DataFrame:
    """Evaluate, and write the page if ``--report`` asks for it."""
    from elam_cvx.files.content import sha256
    from elam_cvx.studies import evaluate

    if frozen:
        cases.group_by_ids()
        options |= {"frozen": frozen, "groups": cases.group}
    else:
        options |= settings.fold_options(args, cases)
    options |= {"strata": cases.strata, "segments": cases.segment, "scored_fpr": args.scored_fpr}
    weight = cases.sample_weight
    if not args.json:  # the printed summary says it
        warnings.filterwarnings("ignore", "The blend loses")
    with cases.naming_classes():
        found = evaluate(
            model, X, cases.y, sample_weight=weight, return_predictions=True, **options
        )
    if args.report is not None:
        from elam_cvx.reports.blend_report import sections_of
        from elam_cvx.reports.page import write_page
        from elam_cvx.studies.evaluation.models import rows_of

        source = os.path.basename(args.files[0]) + (" and others" if args.files[1:] else "")
        aim = ", ".join(cases.roles.targets) or str(cases.roles.target)
        aim += "" if cases.positive is None else f" = {cases.positive}"
        rows = rows_of(model, X, cases.y, weight, groups=cases.group, strata=cases.strata)
        checksums = {table.path: table.sha256 for table in cases.tables}
        checksums |= (
            {args.model: sha256([args.model])} if frozen and os.path.isfile(args.model) else {}
        )
        with progress("Writing the report"), cases.naming_classes():
            sections = sections_of(
                model,
                rows,
                found,
                options,
                args.bootstrap,
                args.warnings(),
                checksums,
                cases.classes,
                cases.features,
            )
            write_page(args.report, f"Predicting {aim} from {source}", sections)
    return found[0]


def _load_frozen(args: argparse.Namespace) -> tuple[SavedModel, Any, Cases, bool]:
    """Return the saved blend, its models' scores, the rows, and whether it was fitted on those."""

    from elam_cvx.io.model_inputs import as_in_training, score_reader, training_numbers
    from elam_cvx.tables.empty_features import EmptyFeatures
    from elam_cvx.tables.infer.matching import locate_scores
    from elam_cvx.tables.scores import score_frame
    from elam_cvx.tables.spelling import value_key

    saved = load_deciding(args, args.trust)
    labels = [value_key(str(label)) for label in saved.blend_.column_labels]
    args.classes_by, args.model_classes = "model" if labels else None, saved.blend_.column_labels
    positive = None if inputs.is_ordered(args) else saved.blend_.pos_label
    if args.positive is None and positive is not None:
        args.positive = str(positive)
    if saved.base_models is None and saved.blend_.fill is not None:
        args.missing = "fill"
    cases = inputs.load_cases(args, checksum=True)
    if labels not in ([], [value_key(str(label)) for label in cases.classes]):
        raise ValueError(
            f"The rows have the labels {cases.classes}, and the model {saved.classes_.tolist()}."
            " They must be the same, and in the same order."
        )
    tables, blend = [table for table, _ in cases.free], saved.blend_
    tables[0] = tables[0].renamed(training_numbers(saved, tables, labelled=args.labels is None))
    cases.tables[: len(tables)] = tables = list(as_in_training(saved, tables))
    target = str(cases.roles.target)
    saved = replace(saved, columns=saved.columns | {"target": target})
    others = [*cases.roles.named().values(), *args.ignore, "id"]
    scores = score_reader(saved, tables, others)(tables)
    empty = EmptyFeatures(saved.base_models.never_missing() if saved.base_models else ())
    empty.see(tables[0])
    empty.check(tables[0].path)
    cases.features = saved.base_models.missing_shares() if saved.base_models else {}
    in_sample = _was_fitted_on(saved, cases, others)
    for name in blend.names if saved.base_models is None and hasattr(scores, "columns") else ():
        if name not in scores:
            with suppress(ValueError):  # a model of weight 0 is a rival if it is still there
                found = locate_scores(tables, [name], blend.names, others, target=target)
                scores[name] = score_frame(tables, found, missing=cases.roles.fills)[name]
    if blend.fill is not None:
        scores = inputs.without_empty_rows(cases, scores)
    blend = blend.coded().labelled(cases.classes) if labels else blend.coded()
    return replace(saved, blend_=blend, base_models=None), scores, cases, in_sample


def _was_fitted_on(saved: SavedModel, cases: Cases, others: list[str]) -> bool:
    """Recognise the training files by their checksums, or a stack's training rows by its digest."""
    from elam_cvx.io.model_inputs import feature_reader
    from elam_cvx.stacking.features import digest_of
    from elam_cvx.validation.rows import Rows

    if cases.tables[0].sha256 in [each["sha256"] for each in saved.inputs]:
        return True
    if (base := saved.base_models) is None or base.digest is None:
        return False
    X = base.matrix(feature_reader(saved, cases.tables[0], others)(cases.tables[0]))
    return digest_of(X, Rows.of_several(None, cases.y)) == base.digest


def _champion(name: str | None, X: Any, cases: Cases) -> Any:
    from elam_cvx.tables.infer.matching import locate_scores
    from elam_cvx.tables.scores import score_frame
    from elam_cvx.tables.spelling import key, match_name

    if name is None or isinstance(X, dict):
        return name
    models = [model for model in getattr(X, "columns", ()) if isinstance(model, str)]
    if key(name) in map(key, models):
        return X[match_name(name, models, "--champion")]
    others = cases.roles.named().values()
    found = locate_scores(cases.tables, [name], (), others, "--champion")
    return score_frame(cases.tables, found, missing=cases.roles.fills)[name]
