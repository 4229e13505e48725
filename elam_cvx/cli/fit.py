"""``elam-cvx fit``: a whole stack from a raw table."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from elam_cvx.cli import inputs, learners, results, settings
from elam_cvx.cli.evaluate import compare
from elam_cvx.cli.help import lead_with

if TYPE_CHECKING:
    from elam_cvx.stacking import ELAMClassifier
    from elam_cvx.tables.cases import Cases


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s DATA --target COL [--save MODEL] [options]"
    parser.add_argument(
        "files", nargs=1, metavar="DATA", help="a table of numbers, categories and missing values"
    )
    parser.add_argument("--cv", type=int, default=5, metavar="K", help="the number of folds (5)")
    results.add_output_arguments(parser, "MODEL")
    parser.add_argument(
        "--oof-out", metavar="OOF.csv", help="write the out-of-fold predictions, for 'blend'"
    )
    parser.set_defaults(classes_by="counts")
    inputs.add_column_arguments(parser, raw=True)
    learners.add_stack_arguments(parser)
    inputs.add_file_arguments(parser)
    settings.add_blender_arguments(parser)
    lead_with(
        parser,
        "elam-cvx fit train.csv --target y --id id --save model.elam",
        ["--target", "--id", "--ignore", "--save", "--apply", "--out", "--report"],
    )


def run(args: argparse.Namespace) -> int:
    results.check_files(args)
    cases = inputs.load_cases(args, checksum=bool(args.save or args.report))
    stack, X, encoding = learners.make_stack(args, cases)
    with cases.naming_classes():
        stack.fit(X, cases.y, cases.sample_weight, cases.group)
    if args.oof_out is not None:
        _write_out_of_fold(args.oof_out, stack, cases)
    results.write_outputs(args, stack, cases, encoding)
    comparison = None if args.report is None else compare(args, stack, X, cases)
    results.print_fit(args, stack, cases, comparison)
    return 0


def _write_out_of_fold(path: str, stack: ELAMClassifier, cases: Cases) -> None:
    """Write the ids, the columns with a role, each prediction's fold, and the models' scores."""
    import numpy as np
    import pandas as pd

    from elam_cvx.tables.infer.ids import infer_output_ids
    from elam_cvx.tables.page.ids import read_ids
    from elam_cvx.tables.writing import write_table

    title, ids = infer_output_ids(cases.tables[0], cases.roles.id)
    columns = {title: read_ids(cases.tables[0], ids)[stack.oof_rows_]}
    for name in cases.roles.named().values():
        table = next(table for table in cases.tables[::-1] if table.get(name))
        column = table.find(name, "--oof-out")
        columns[column] = table.text(column).to_numpy()[stack.oof_rows_]
    added = {} if cases.fold is not None else {"fold": stack.oof_folds_}
    for name, scores in zip(stack.names_, stack.oof_scores_.T, strict=True):
        titles = [f"{name}_{label}" for label in stack.blend_.column_labels] or [name]
        added |= dict(zip(titles, np.atleast_2d(scores), strict=True))
    for name, values in added.items():
        columns[f"oof_{name}" if name in columns else name] = values
    write_table(pd.DataFrame(columns), path)
