"""What ``blend`` and ``fit`` do with a fitted model: save it, apply it, report it, print it."""

from __future__ import annotations

import argparse
import os
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from elam_cvx.cli.output import print_frame, print_json, progress, say
from elam_cvx.cli.predict import add_like_argument, write_predictions
from elam_cvx.cli.settings import number, refuse_unused
from elam_cvx.text import intervals

if TYPE_CHECKING:
    import pandas as pd

    from elam_cvx.blend.facts import Fit
    from elam_cvx.stacking.estimator import FitEstimator
    from elam_cvx.tables.cases import Cases
    from elam_cvx.tables.features import Encoding


def add_output_arguments(parser: argparse.ArgumentParser, saved: str) -> None:
    add = parser.add_argument_group("output").add_argument
    add("--save", metavar=saved, help="write the fitted model, for 'elam-cvx predict'")
    add(
        "--apply",
        nargs="+",
        action="extend",
        default=[],
        metavar="TEST",
        help="new rows to score, laid out like the input",
    )
    add("--out", metavar="PRED.csv", help="the predictions for --apply: CSV, TSV or Parquet")
    add_like_argument(add)
    add_report_argument(add)


def add_report_argument(add: Any) -> None:
    add(
        "--report",
        metavar="OUT.html",
        help="write one offline page: a recommendation, held-out results, models and certificate",
    )
    add(
        "--bootstrap",
        type=int,
        default=100,
        metavar="N",
        help="refits for its table of models; 0 for none (100)",
    )
    add(
        "--segment",
        metavar="COL",
        help="in a comparison, also give the AUC within each of its values",
    )
    add(
        "--scored-fpr",
        type=number,
        default=0.1,
        metavar="RATE",
        help="of partial AUC and recall (0.1)",
    )


def check_files(args: argparse.Namespace) -> None:
    """Refuse a wrong file name before any work is done."""
    from elam_cvx.files.atomic import check_outputs
    from elam_cvx.tables.writing import check_table_name

    if bool(args.apply) != (args.out is not None):
        raise ValueError("--apply and --out go together: the rows to score, and where to write.")
    if args.segment is not None and args.report is None:
        raise ValueError(
            "--segment is measured on held-out rows, so it needs --report or 'evaluate'."
        )
    if args.report is None:
        refuse_unused(args, ["--bootstrap", "--scored-fpr"], "only --report uses that.")
    if args.like is not None and not args.apply:
        raise ValueError("--like shapes the predictions, so it needs --apply and --out.")
    for path in [*args.apply, *filter(None, [args.like])]:
        if not os.path.exists(path):
            raise ValueError(f"{path}: no such file. Check the name and the folder.")
    inputs = [*args.files, *args.apply, args.labels, args.queries, args.shares, args.like]
    check_outputs([args.save, args.out, args.report, getattr(args, "oof_out", None)], inputs)
    check_table_name(getattr(args, "oof_out", None))
    check_table_name(args.out)


def write_outputs(
    args: argparse.Namespace,
    model: Fit | FitEstimator,
    cases: Cases,
    encoding: Encoding | None = None,
) -> None:
    """Save the model and then apply it, so that a fault in the new rows does not cost the fit."""

    from elam_cvx.io.models import save_model
    from elam_cvx.io.saved import freeze

    saved = freeze(model)
    saved = replace(  # two classes were fitted as booleans, and get the files' own labels
        saved,
        blend_=saved.blend_.labelled(cases.classes).with_reversed(cases.pivots),
        inputs=[{"name": os.path.basename(t.path), "sha256": t.sha256} for t in cases.tables],
        columns=cases.recorded_columns(),
        base_models=saved.base_models and replace(saved.base_models, encoding=encoding),
    )
    if args.save is not None:
        with progress("Saving"):
            save_model(saved, args.save)
    if args.apply:
        write_predictions(args, saved, args.apply)


def print_fit(
    args: argparse.Namespace,
    model: Fit | FitEstimator,
    cases: Cases,
    comparison: pd.DataFrame | None,
) -> None:
    from elam_cvx.blend.facts import record_of

    fit = record_of(model)
    blend = fit.blend
    if args.json:
        print_json(
            {
                "weights": dict(zip(blend.names, blend.weights.T, strict=True)),
                "shares": dict(zip(blend.names, blend.normalized_weights.T, strict=True)),
                **fit.proof(),
                "auc": fit.training_auc,
                "within_strata_auc": fit.within_strata_auc,
                "auc_measured_on": "the rows that chose the weights",
                "scale": blend.scale,
                "threshold": getattr(blend, "threshold", None),
                "positive": cases.positive,
                "classes": cases.classes,
                "n_rows": cases.n_streamed or len(cases.y),
                "left_out": cases.left_out,
                "reversed": list(cases.pivots),
                "missing": blend.fill and dict(zip(blend.names, blend.fill.shares, strict=True)),
                "notes": list(fit.notes()),
                **({} if comparison is None else {"evaluation": comparison}),
            }
        )
        return
    for line in fit.summary(args.warnings()).splitlines():
        say(line)
    say()
    say(cases.describe_target())
    for name, pivot in cases.pivots.items():
        say(f"{name} is reversed: the weight applies to {pivot:g} minus its score.")
    if cases.recorded_columns().get("first_index") == "1" and blend.names[0] == "x0":
        say("The file counts its columns from 1, so x0 is its index 1.")
    if comparison is not None:
        say()
        print_comparison(comparison)
    print_written(
        [args.save, args.out, args.report, *(getattr(args, o, None) for o in ("proof", "oof_out"))]
    )


def print_comparison(table: pd.DataFrame) -> None:
    import textwrap

    import numpy as np

    from elam_cvx.studies.evaluation.measures import flagged_in_words, shown_metrics, shown_segments

    for line in textwrap.wrap(table.attrs["summary"], 88):
        say(line)
    say()
    heading = f"{'in-sample' if table.attrs['in_sample'] else 'held-out'} {table.attrs['measure']}"
    shown = table[["method", "auc"]].rename(columns={"auc": heading})
    level = f"{table.attrs['level']:.0%} interval"
    shown[level] = intervals(table, "auc", ".4f")
    shown["blend minus it"] = table["difference"].round(4) + 0.0
    shown[level + " "] = intervals(table, "difference", "+.4f")
    print_frame(shown.assign(verdict=table["verdict"]))
    if len(counts := np.array(table.attrs["confusion"])):  # a ranking has none of these
        say()
        print_frame(shown_metrics(table))
    if table.attrs["segments"]:
        say()
        print_frame(shown_segments(table))
    for line in ["", *textwrap.wrap(flagged_in_words(counts), 88)] if len(counts) == 2 else ():
        say(line)


def print_written(paths: Sequence[str | None]) -> None:
    if written := [path for path in paths if path is not None]:
        say(f"Wrote {', '.join(written)}.")
