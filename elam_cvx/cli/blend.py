"""``elam-cvx blend``: certified weights for out-of-fold predictions."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING, Any

from elam_cvx.cli import inputs, proofs, results, settings, streaming
from elam_cvx.cli.evaluate import compare
from elam_cvx.cli.help import lead_with
from elam_cvx.cli.output import progress

if TYPE_CHECKING:
    from elam_cvx.blend.facts import Fit
    from elam_cvx.stacking.estimator import FitEstimator
    from elam_cvx.tables.cases import Cases


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s OOF [OOF ...] --target COL [options]"
    results.add_output_arguments(parser, "BLEND.json")
    proofs.add_argument(parser)
    inputs.add_score_arguments(parser)
    streaming.add_arguments(parser)
    settings.add_blender_arguments(parser)
    parser.add_argument("--cv", type=int, default=5, metavar="K", help="folds for --report (5)")
    lead_with(
        parser,
        "elam-cvx blend oof.csv --target y --id id --apply test.csv --out pred.csv",
        ["--target", "--id", "--ignore", "--apply", "--out", "--save", "--report"],
    )


def run(args: argparse.Namespace) -> int:
    results.check_files(args)
    if args.report is None:
        settings.refuse_unused(args, ["--cv"], "only --report cross-validates.")
    elif args.fold is not None:
        settings.refuse_unused(args, ["--cv"], "--fold gives the folds.")
    model: Fit | FitEstimator
    if streaming.wanted(args):
        (model, cases), scores = streaming.fit_in_place(args), None
    else:
        cases, scores = inputs.load_scores(args, checksum=bool(args.save or args.report))
        settings.assume_features(args, scores)
        proofs.check_early(args, scores)
        model = _fit(args, cases, scores)
    if args.proof is not None:  # first, since it may yet be refused
        from elam_cvx.blend.facts import record_of

        fit = record_of(model)
        problem = proofs.stated_problem(
            args, cases, scores, fit.blend.scale, fit.blend, fit.left_out
        )
        proofs.write(args, problem, fit.blend.weights)
    results.write_outputs(args, model, cases)
    comparison = None if args.report is None else compare(args, model, scores, cases)
    results.print_fit(args, model, cases, comparison)
    return 0


def _fit(args: argparse.Namespace, cases: Cases, scores: Any) -> Fit | FitEstimator:
    """Fit the blend. Only a report needs an estimator, and so the import of scikit-learn."""
    from elam_cvx.blend.fit import fit_blend, fit_ranking

    names, more = inputs.names_of(scores), (cases.sample_weight, cases.strata)
    with progress("Solving"), cases.naming_classes():
        if args.report is not None:
            return settings.estimator_of(args, names).fit(scores, cases.y, *more)
        fit = fit_ranking if cases.roles.is_ordered else fit_blend
        return fit(scores, cases.y, settings.blend_options(args, names), *more)
