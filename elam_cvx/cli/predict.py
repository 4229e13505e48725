"""``elam-cvx predict``: new rows through a saved blend or stack."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from elam_cvx.cli import inputs, settings
from elam_cvx.cli.lists import add_names
from elam_cvx.cli.output import print_json, progress, say

if TYPE_CHECKING:
    from elam_cvx.io.predictions import Counts
    from elam_cvx.io.saved import SavedModel


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s MODEL DATA [DATA ...] --out PRED.csv [options]"
    parser.epilog = "Example: elam-cvx predict blend.json test.csv --out pred.csv"
    add = parser.add_argument
    add("model", metavar="MODEL", help="from 'blend --save' or 'fit --save'")
    add("files", nargs="+", metavar="DATA", help="new rows; for a blend, also one file per model")
    add(
        "--out",
        required=True,
        metavar="PRED.csv",
        help="gets the id and the score, and with classes the probability and the label",
    )
    add_like_argument(add)
    add("--id", metavar="COL", help="row ids (default: the column that had them in training)")
    settings.add_rule_arguments(parser.add_argument_group("another threshold than the saved one"))
    add_trust_argument(parser)
    inputs.add_file_arguments(parser)


def add_like_argument(add: Any) -> None:
    text = "write the probability in this file's layout; with --cost, --rate or the like, the label"
    add("--like", metavar="SAMPLE.csv", help=text)


def add_trust_argument(group: Any) -> None:
    text = "types from outside scikit-learn that a saved stack may use"
    add_names(group, "--trust", "trust", text, "TYPE")


def run(args: argparse.Namespace) -> int:
    from elam_cvx.files.atomic import check_outputs
    from elam_cvx.tables.writing import check_table_name

    check_outputs([args.out], [args.model, *args.files, args.like])
    check_table_name(args.out)
    saved = load_deciding(args, args.trust)
    counts = write_predictions(args, saved, args.files)
    result, written = {"out": args.out, "n_rows": counts.n_rows}, f"{counts.n_rows:,} rows"
    if (positive := (blend := saved.blend_).pos_label) is None:
        result |= {"classes": blend.classes} if len(blend.classes) else {}
    else:
        n_positive = counts.n_positive
        result |= {"n_positive": n_positive, "positive": positive, "threshold": blend.threshold}
        if args.like is None or settings.sets_threshold(args):
            written += f", {n_positive:,} labelled {positive!r}"
    if args.json:
        print_json(result)
    else:
        say(f"Wrote {args.out}: {written}.")
    return 0


def load_deciding(args: argparse.Namespace, trusted: Sequence[str]) -> SavedModel:
    """Return the saved model, at the threshold that a flag may set."""
    from elam_cvx.blend.frozen_classes import deciding
    from elam_cvx.io.models import load_model

    with progress("Loading the model"):
        saved = load_model(args.model, trusted=trusted)
    if not settings.sets_threshold(args):
        return saved
    return replace(saved, blend_=deciding(saved.blend_, args.cost, args.operating_point))


def write_predictions(args: argparse.Namespace, saved: SavedModel, paths: Sequence[str]) -> Counts:
    from elam_cvx.io.predictions import predict_files

    options, as_labels = inputs.file_options(args), settings.sets_threshold(args)
    with progress("Predicting"):
        return predict_files(saved, paths, args.out, args.id, options, args.like, as_labels)
