"""``elam-cvx verify``: check a proof with the installed checker, and not with its own script."""

from __future__ import annotations

import argparse
import importlib.util
from pathlib import Path

from elam_cvx.cli.output import note, print_json, say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Example: elam-cvx verify proof --exact"
    parser.add_argument("folder", metavar="FOLDER", help="from --proof or write_proof")
    parser.add_argument(
        "--exact", action="store_true", help="use ball arithmetic, which needs the extra 'exact'"
    )


def run(args: argparse.Namespace) -> int:
    from elam_cvx.proofs import verify

    if not Path(args.folder, "proof.json").is_file():
        raise ValueError(f"{args.folder} has no proof.json. Name the folder that --proof wrote.")
    if args.exact and importlib.util.find_spec("flint") is None:
        raise ValueError("--exact needs python-flint. Install elam_cvx's extra 'exact'.")
    lines: list[str] = []
    gap, reason = None, ""
    try:
        gap = verify.check(Path(args.folder), args.exact, lines.append if args.json else say)
    except Exception as fault:  # whatever is wrong, nothing is proven
        reason = verify.reason(fault)
    if args.json:
        print_json({"verified": not reason, "gap": gap, "reason": reason, "report": lines})
    elif reason:
        note(reason)
    return 1 if reason else 0
