"""The flags that state the problem, and those of the blender."""

from __future__ import annotations

import argparse
import math
import warnings
from collections.abc import Collection, Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from elam_cvx import defaults
from elam_cvx.cli.inputs import is_ordered
from elam_cvx.cli.lists import split_list

if TYPE_CHECKING:
    from elam_cvx.blend.options import BlendOptions
    from elam_cvx.stacking import ELAMBlender, ELAMRanker
    from elam_cvx.tables.cases import Cases


def refuse_unused(args: argparse.Namespace, flags: Iterable[str], reason: str) -> None:
    """Raise ValueError if any of ``flags`` was typed. ``reason`` says why it would do nothing."""
    if unused := [flag for flag in flags if flag in args.given]:
        raise ValueError(f"{', '.join(unused)} would have no effect: {reason}")


def add_problem_arguments(
    parser: argparse.ArgumentParser, scale: str = defaults.SCALE, own: Collection[str] = ()
) -> tuple[Any, Any]:
    """Add the flags for the objective and the feasible set, and return their two groups.

    ``scale`` describes the default scale. The command declares the flags in ``own`` itself, as a
    study does those that take lists.
    """
    group = parser.add_argument_group("the problem")

    def add(*flags: str, **how: Any) -> None:
        if flags[0] not in own:
            group.add_argument(*flags, **how)

    add(
        "--loss",
        default=defaults.LOSS,
        type=lambda name: name.lower().replace("-", "_"),
        help="logistic (the default), exponential, squared, hinge, squared_hinge, "
        "smoothed_hinge, huber or sigmoid",
    )
    add("--margin", type=number, help="of the squared, hinge and Huber losses (default: 1)")
    add("--width", type=number, help="of the smoothed hinge and the Huber loss (default: 1)")
    add("--C", "-C", type=number, default=defaults.C, help="the bound on each weight (default: 10)")
    add(
        "--scale",
        type=str.lower,
        choices=("raw", "logit", "rank", "auto"),
        help=f"how scores are blended (default: {scale})",
    )
    add("--max-models", type=int, metavar="K", help="use at most K models")
    add(
        "--bounds",
        action=_Bounds,
        nargs="+",
        metavar="BOUND",
        help="the least and the greatest weight, in place of 0 and C; may be -inf and inf",
    )
    add("--max-fpr", type=number, metavar="RATE", help="partial AUC: count only the top negatives")
    add(
        "--aggregate",
        default=defaults.AGGREGATE,
        type=str.lower,
        choices=("pooled", "macro", "worst"),
        help="over --strata: all their pairs, the mean of their risks, or the worst (pooled)",
    )
    add(
        "--multi-class",
        default=defaults.MULTI_CLASS,
        type=str.lower,
        choices=("ovr", "ovo"),
        help="of several classes, each against the rest or against each other (ovr)",
    )
    return group, _add_term_arguments(parser)


def _add_term_arguments(parser: argparse.ArgumentParser) -> Any:
    """Add the flags that `read_terms` reads, and return their group."""
    group = parser.add_argument_group("constraints and penalties")
    add = group.add_argument
    for flag, bound in (("--max-share", "greatest"), ("--min-share", "least")):
        add(
            flag,
            type=_share,
            action="append",
            default=[],
            metavar="[A,B=]SHARE",
            help=f"the {bound} share of each model, or of A and B together; may be repeated",
        )
    add("--total", type=number, help="fix the sum of the weights")
    add("--shares", metavar="W.json", help="reference weights, for the next two flags")
    add("--within", type=number, metavar="D", help="keep each share within D of --shares")
    add("--share-penalty", type=number, metavar="S", help="penalise the distance from --shares")
    add("--ridge", type=number, metavar="S", help="strength of a penalty on squared weights")
    add("--lasso", type=number, metavar="S", help="strength of a penalty on the weights' sizes")
    return group


class _Bounds(argparse.Action):
    """The action that reads two numbers, as ``a b`` or ``a,b``."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: Any = None) -> None:
        try:
            lower, upper = map(float, split_list(values))
        except ValueError:
            message = f"give two numbers, as in --bounds -10 10, not {' '.join(values)!r}"
            raise argparse.ArgumentError(self, message) from None
        setattr(namespace, self.dest, (lower, upper))


def add_blender_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the flags for the problem, for its solver, and for decisions."""
    add_problem_arguments(parser)
    add = parser.add_argument_group("solving").add_argument
    add(
        "--solver",
        default=defaults.SOLVER,
        help="auto (the default), newton, first-order, cutting-plane, or one of CVXPY's",
    )
    add("--tol", type=number, default=defaults.TOL, help="the gap to prove (default: 1e-8)")
    add("--max-iter", type=int, metavar="N", help="stop after N steps")
    add("--time-limit", type=number, metavar="SECONDS", help="stop the solver after this long")
    add("--n-pairs", type=int, metavar="N", help="solve on N sampled pairs, and not on all")
    add_seed(add)

    add(
        "--multi-label",
        default=defaults.MULTI_LABEL,
        choices=("shared", "separate"),
        help="with --targets, one set of weights or a set for each (shared)",
    )

    group = parser.add_argument_group("decisions")
    add = group.add_argument
    add(
        "--calibration",
        default=defaults.CALIBRATION,
        type=str.lower,
        choices=("auto", "none", "sigmoid", "isotonic"),
        help="how the score becomes a probability: auto (the default) fits a sigmoid, and none "
        "takes a raw score as it is",
    )
    add_rule_arguments(group)


def add_rule_arguments(group: Any) -> None:
    """Add the flags that set the labels' threshold."""
    add = group.add_mutually_exclusive_group().add_argument
    add("--cost", type=number, help="a false positive's share of the two errors' costs")
    for aim, text in (
        ("fpr", "flag at most this share of the negatives"),
        ("recall", "catch at least this share of the positives"),
        ("precision", "at least this share of the flagged rows are positive"),
        ("rate", "flag at most this share of all rows"),
    ):
        add(f"--{aim}", dest="operating_point", type=partial(_point, aim), metavar="P", help=text)


def sets_threshold(args: argparse.Namespace) -> bool:
    """Tell whether one of the flags of `add_rule_arguments` was given."""
    return args.cost is not None or args.operating_point is not None


def _point(aim: str, text: str) -> dict[str, float]:
    if not 0 <= number(text) <= 1:
        raise argparse.ArgumentTypeError(f"give a number from 0 to 1, not {text}")
    return {aim: number(text)}


def add_seed(add: Any) -> None:
    add("--seed", "--random-state", type=_seed, default=0, help="for all sampling (default: 0)")


def blend_options(args: argparse.Namespace, names: Sequence[str]) -> BlendOptions:
    """Return the options that the flags state, for models with these names."""
    from elam_cvx.blend.options import BlendOptions

    if "--bounds" in args.given:
        refuse_unused(args, ["--C"], "--bounds gives both ends of each weight.")
    if not getattr(args, "targets", None):
        refuse_unused(args, ["--multi-label"], "it is for several labels, which --targets names.")
    if is_ordered(args):
        of_classes = ["--calibration", "--cost", "--fpr", "--recall", "--precision", "--rate"]
        of_classes += ["--max-fpr", "--scored-fpr", "--multi-class", "--bootstrap"]
        refuse_unused(
            args, of_classes, "grades and survival times have no classes, only a ranking."
        )
    calibration = getattr(args, "calibration", defaults.CALIBRATION)
    return BlendOptions.of(
        args,
        loss=set_loss_parameters(args, [args.loss])[0],
        scale=args.scale or defaults.SCALE,
        **read_terms(args, names),
        calibration=None if calibration == "none" else calibration,
        random_state=getattr(args, "seed", None),
    )


def read_terms(args: argparse.Namespace, names: Sequence[str]) -> dict[str, list[Any] | None]:
    """Return ``constraints`` and ``penalty``, for models with these names."""
    from elam_cvx import constraints as ready
    from elam_cvx.tables.spelling import match_name

    limits: list[Any] = []
    for flag, kind, given in (
        ("--max-share", ready.MaxShare, args.max_share),
        ("--min-share", ready.MinShare, args.min_share),
    ):
        for models, share in given:
            limits.append(kind(share, [match_name(name, names, flag) for name in models] or None))
    if args.total is not None:
        limits.append(ready.Total(args.total))
    penalties: list[Any] = [
        penalty(strength)
        for penalty, strength in ((ready.Ridge, args.ridge), (ready.Lasso, args.lasso))
        if strength is not None
    ]
    if (args.shares is None) != (args.within is None and args.share_penalty is None):
        raise ValueError("--shares goes with --within or --share-penalty. Give both parts.")
    if args.shares is not None:
        shares = _read_shares(args.shares, names)
        if args.within is not None:
            limits.append(ready.NearShares(shares, args.within))
        if args.share_penalty is not None:
            penalties.append(ready.ShareDistance(shares, args.share_penalty))
    return {"constraints": limits or None, "penalty": penalties or None}


def estimator_of(args: argparse.Namespace, names: Sequence[str]) -> ELAMBlender | ELAMRanker:
    """Return the estimator that the flags describe."""
    from elam_cvx.stacking import ELAMBlender, ELAMRanker

    options = blend_options(args, names)
    return ELAMRanker.of(options) if is_ordered(args) else ELAMBlender(**vars(options))


def assume_features(args: argparse.Namespace, scores: Any, needs: Sequence[str] = ()) -> None:
    """If ``scores`` came from a LIBSVM file, fill in the flags that suit features, and say so.

    A feature may speak for either class, so its weight must be free to be negative. ``needs``
    names whatever else in the command rules that out.
    """
    from elam_cvx.validation.columns import is_sparse

    if not is_sparse(scores) or args.bounds is not None:
        return
    unsigned = [*sorted(args.given & {"--max-share", "--min-share", "--shares"}), *needs]
    if getattr(args, "calibration", None) == "none":
        unsigned.append("--calibration none")
    if unsigned:
        how = f"from 0 to C only, as {unsigned[0]} needs"
    elif "--C" in args.given:
        args.bounds, how = (-args.C, args.C), f"from {-args.C:g} to {args.C:g}"
    else:
        args.bounds, how = (-math.inf, math.inf), "free"
    if not unsigned and not args.given & {"--ridge", "--lasso", "--penalty"}:
        args.ridge, how = defaults.RIDGE, f"{how}, with --ridge {defaults.RIDGE:g}"
    message = f"A LIBSVM file holds features, and their weights are {how}. --bounds sets others."
    warnings.warn(message, stacklevel=1)


def fold_options(args: argparse.Namespace, cases: Cases) -> dict[str, Any]:
    """Return how to cross-validate: by the given folds, else in time order, else at random."""
    cases.group_by_ids()
    if cases.fold is not None and cases.time is not None:
        warnings.warn("--fold gives the folds, so --time only leaves out its column.", stacklevel=1)
    return {
        "cv": args.cv if cases.fold is None else cases.fold,
        "time": cases.time if cases.fold is None else None,
        "groups": cases.group,
        "random_state": args.seed,
    }


def number(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise argparse.ArgumentTypeError(f"{text!r} is not a finite number")
    return value


def _seed(text: str) -> int:
    if not text.isdecimal() or int(text) >= 2**32:
        raise argparse.ArgumentTypeError(f"give a whole number from 0 to {2**32 - 1}")
    return int(text)


def _share(text: str) -> tuple[list[str], float]:
    models, _, share = text.rpartition("=")
    return split_list([models]), number(share)


def set_loss_parameters(args: argparse.Namespace, losses: Sequence[Any]) -> list[Any]:
    """Return the losses, with ``--margin`` and ``--width`` set in those that have them."""
    given = {key: value for key in ("margin", "width") if (value := vars(args)[key]) is not None}
    if not given:
        return list(losses)
    from elam_cvx.losses import resolve_loss

    resolved = [resolve_loss(loss) for loss in losses]
    for key, value in given.items():
        if not (takers := [loss for loss in resolved if key in loss.get_params()]):
            name = " or ".join(loss.name for loss in resolved)
            raise ValueError(f"The {name} loss has no {key}. Drop --{key}, or change --loss.")
        for loss in takers:
            loss.set_params(**{key: value})
    return resolved


def _read_shares(path: str, names: Sequence[str]) -> dict[str, float]:
    import numpy as np

    from elam_cvx.feasible.box import shares_of
    from elam_cvx.tables.weights import read_weights

    weights = read_weights(path, names)
    if min(weights) < 0 or sum(weights) == 0:
        raise ValueError(f"{path}: shares need weights that are at least 0, and not all 0.")
    return dict(zip(names, shares_of(np.array(weights)).tolist(), strict=True))
