"""``elam-cvx study paper``: the ELAM paper's experiments, with our figures beside its own."""

import argparse
from pathlib import Path

from elam_cvx import defaults
from elam_cvx.cli.output import note, print_facts, print_frame, print_json, say
from elam_cvx.files.atomic import check_outputs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "experiments",
        nargs="*",
        metavar="NAME",
        help="mammographic, spambase, monk, credit, simulation-1, simulation-2-nested, "
        "simulation-2-subsets, or all (the default)",
    )
    add("--repeats", type=int, default=200, metavar="N", help="random splits (default: 200)")
    add(
        "--data-dir",
        metavar="DIR",
        help="the folder with the UCI files (default: ELAM_CVX_DATA, or else download them)",
    )
    add(
        "--out",
        default="paper-study",
        metavar="DIR",
        help="where to write; the same command resumes from it (default: paper-study)",
    )
    add("--C", "-C", type=float, default=defaults.C, help="the bound on each weight (default: 10)")
    add("--seed", "--random-state", type=int, default=0, help="for all sampling (default: 0)")
    add(
        "--jobs",
        "--n-jobs",
        type=int,
        default=-1,
        metavar="N",
        help="worker processes; changes no result (default: all cores)",
    )


def run(args: argparse.Namespace) -> int:
    folder = Path(args.out)
    page = folder / "report.html"
    check_outputs([page], [])

    from elam_cvx.reports.paper_report import findings, reduction_table, write_paper_report
    from elam_cvx.studies.paper import reproduce_paper

    try:
        results = reproduce_paper(
            args.experiments or "all",
            repeats=args.repeats,
            C=args.C,
            random_state=args.seed,
            data_dir=args.data_dir,
            cache_dir=folder / "cache",
            n_jobs=args.jobs,
        )
    except KeyboardInterrupt:
        note("Finished repeats are saved. Run the same command again to resume.")
        raise
    comparison = write_paper_report(results, folder)
    record = results.attrs["run"]
    if args.json:
        print_json({"report": str(page), "run": record, "comparison": comparison})
        return 0

    if len(reductions := reduction_table(comparison)):
        say("Reduction of mean AUC risk by ELAM in percent: ours ± standard error (the paper's).")
        say("* marks a difference from the paper beyond three standard errors.")
        print_frame(reductions)
        say()
    for line in findings(results, comparison):
        say(line)
    say()
    print_facts(
        {
            "wall time": f"{record['wall_seconds']:,.0f} s",
            "machine": f"{record['cpu']}, {record['cores']} cores",
            "workers": record["workers"],
            "repeats reused": record["resumed_repeats"],
            "report": str(page),
        }
    )
    return 0
