"""``--proof``, and the problem that a command's flags state."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from elam_cvx.cli import inputs, settings
from elam_cvx.cli.output import progress

if TYPE_CHECKING:
    from elam_cvx.blend.frozen_classes import Blend
    from elam_cvx.problem.core import Problem
    from elam_cvx.tables.cases import Cases


def add_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--proof", metavar="DIR", help="write a proof there, with the data and a NumPy checker"
    )


def check_early(args: argparse.Namespace, scores: Any) -> None:
    """Refuse what cannot be written, before the solve."""
    if args.proof is not None:
        from elam_cvx.files.atomic import check_outputs
        from elam_cvx.io.proofs import check_folder
        from elam_cvx.proofs.statement import check_covered

        if args.targets and getattr(args, "multi_label", "") == "separate":
            raise ValueError("A proof is of one set of weights. Write one for each --target.")
        names = inputs.names_of(scores)
        outputs = [getattr(args, flag, None) for flag in ("save", "out", "report")]
        sources = [*args.files, args.labels, args.shares, getattr(args, "weights", None)]
        check_outputs([*check_folder(args.proof), *outputs], sources)
        check_covered(settings.blend_options(args, names), names)


def stated_problem(
    args: argparse.Namespace,
    cases: Cases,
    scores: Any,
    scale: str,
    blend: Blend | None = None,
    left_out: Sequence[str] = (),
) -> Problem:
    """Return the problem on ``scale``. The models that ``blend`` uses keep its transforms."""
    from elam_cvx.blend.kinds import kind_of
    from elam_cvx.blend.scale_choice import fit_transforms, scaled
    from elam_cvx.problem.core import Problem
    from elam_cvx.validation.rows import Rows

    with cases.naming_classes():
        rows = Rows.of_any_scores(
            scores, cases.y, cases.sample_weight, cases.roles.fills, strata=cases.strata
        )
    kind, options = kind_of(rows), settings.blend_options(args, rows.names)
    kind.check(options)
    transforms = dict(zip(rows.names, fit_transforms(rows.flat(), scale), strict=True))
    if blend is not None:
        own = blend.parts[0].transforms
        transforms |= {name: own.get(name) for name in blend.needed_names if name in transforms}
    fill = blend.fill if blend is not None and blend.names == rows.names else None
    pairs = kind.pairs(scaled(rows, list(transforms.values()), fill), options)
    return Problem(pairs, kind.problem_options(options.without(left_out)))


def write(args: argparse.Namespace, problem: Problem, weights: Any) -> None:
    from elam_cvx.io.proofs import write_proof

    with progress("Writing the proof"):
        write_proof(problem, args.proof, weights)
