"""``elam-cvx check``: how far someone else's weights are from the optimum."""

from __future__ import annotations

import argparse
import warnings
from typing import TYPE_CHECKING, Any

from elam_cvx.cli import inputs, proofs, settings
from elam_cvx.cli.output import print_json, print_table, progress, say
from elam_cvx.text import gap_text

if TYPE_CHECKING:
    from elam_cvx.blend.frozen_classes import Blend
    from elam_cvx.problem.core import Problem


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s OOF [OOF ...] --target COL --weights W.json [options]"
    parser.epilog = (
        "Exit status: 0 if the weights are within --tol of the optimum, 1 if not, 2 for a mistake."
    )
    add = parser.add_argument
    add(
        "--weights",
        required=True,
        metavar="W.json",
        help='{"model": weight, ...}, a list in the columns\' order, or a saved blend',
    )
    add("--tol", type=settings.number, default=1e-6, help="the greatest gap that passes (1e-6)")
    add(
        "--as-given",
        action="store_true",
        help="pass only the weights themselves, and not their best multiple, which ranks alike",
    )
    proofs.add_argument(parser)
    inputs.add_score_arguments(parser)
    settings.add_problem_arguments(parser, scale="that of a saved blend, or else raw")


def run(args: argparse.Namespace) -> int:
    from elam_cvx.blend.scales import SCALE_WORDS
    from elam_cvx.tables.weights import read_document, weights_in

    if args.tol < 0:
        raise ValueError(f"--tol must be at least 0, not {args.tol:g}.")
    if args.scale == "auto":
        raise ValueError("Weights belong to one scale. Give --scale raw, logit or rank.")
    document = read_document(args.weights)
    scale, blend = _scale_of(document, args)
    if blend is not None:  # it knows how its columns were read
        args.missing = args.missing if blend.fill is None else "fill"
        args.reverse = [*args.reverse, *(blend.parts[0].reversed or ())]
    cases, scores = inputs.load_scores(args)
    settings.assume_features(args, scores)
    proofs.check_early(args, scores)
    weights = weights_in(document, args.weights, inputs.names_of(scores))
    with progress("Certifying"):
        problem = proofs.stated_problem(args, cases, scores, scale, blend)
        given = _judge(problem, weights, rescale=False)
        rescaled = _judge(problem, weights, rescale=True)
    gap = given["gap"] if args.as_given else min(given["gap"], rescaled["gap"])
    passed = bool(gap <= args.tol)
    proven = given if args.as_given or given["gap"] <= max(args.tol, gap) else rescaled
    if args.proof is not None and proven["feasible"]:
        proofs.write(args, problem, proven["weights"])
    elif args.proof is not None:
        warnings.warn("The weights are not feasible, so no proof was written.", stacklevel=1)
    if args.json:
        verdict = {"within_tol": passed, "gap": gap, "tol": args.tol, "scale": scale}
        print_json({**verdict, "as_given": given, "rescaled": rescaled})
    else:
        say(f"The weights apply to {SCALE_WORDS[scale]}.")
        say()
        measure = "concordance" if cases.roles.is_ordered else "AUC"
        _print({"as given": given, "rescaled": rescaled}, passed, args.tol, measure)
        if args.proof is not None and proven["feasible"]:
            which = "as given" if proven is given else "rescaled"
            say(f"Wrote {args.proof}, a proof of the gap of the weights {which}.")
    return 0 if passed else 1


def _scale_of(document: Any, args: argparse.Namespace) -> tuple[str, Blend | None]:
    """Return the scale that a file's weights apply to, and the saved blend if it is one."""
    from elam_cvx.blend.frozen_classes import blend_from_dict
    from elam_cvx.blend.scales import SCALES

    about = document if isinstance(document, dict) and "weights" in document else {}
    try:
        blend = blend_from_dict(about["blend"]) if isinstance(about.get("blend"), dict) else None
    except ValueError as error:
        raise ValueError(f"{args.weights} is damaged ({error}). Save the blend again.") from None
    stored = about.get("scale") if blend is None else blend.scale  # as 'blend --json' gives it
    if stored not in SCALES:
        return args.scale or "raw", None
    if args.scale not in (None, stored):
        raise ValueError(
            f"The weights in {args.weights} apply to the {stored} scale, not to --scale "
            f"{args.scale}. Drop --scale."
        )
    return str(stored), blend


def _judge(problem: Problem, weights: list[float], *, rescale: bool) -> dict[str, Any]:
    certificate = problem.certify(weights, rescale=rescale)
    return {
        "weights": dict(zip(problem.names, certificate.weights.tolist(), strict=True)),
        "objective": certificate.objective,
        "lower_bound": certificate.lower_bound,
        "gap": certificate.gap,
        "feasible": certificate.feasible,
        "reason": certificate.reason,
        "auc": problem.auc(certificate.weights),
    }


def _print(judged: dict[str, dict[str, Any]], passed: bool, tol: float, measure: str) -> None:
    rows = [
        [
            name,
            sum(found["weights"].values()),
            f"{found['objective']:.10f}",
            gap_text(found["gap"]) if found["feasible"] else "infeasible",
            found["auc"],
        ]
        for name, found in judged.items()
    ]
    print_table(["weights", "sum", "objective", "gap", f"{measure} on these rows"], rows)
    say()
    if reason := judged["as given"]["reason"]:
        say(f"As given: {reason}")
    say(f"No feasible weights have an objective below {judged['as given']['lower_bound']:.10f}.")
    if not passed:
        say(f"These weights are not proven to be within {tol:g} of the optimum.")
    elif judged["as given"]["gap"] <= tol:
        say(f"These weights are within {tol:g} of the optimum.")
    else:
        say(f"After rescaling, which keeps their ranking, they are within {tol:g} of the optimum.")
