"""``elam-cvx export``: a saved blend as SQL or as plain Python."""

import argparse
import sys

from elam_cvx.cli.output import print_json, say
from elam_cvx.cli.predict import load_deciding
from elam_cvx.cli.settings import add_rule_arguments, sets_threshold
from elam_cvx.text import listed


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s BLEND.json --to {sql,python} [options]"
    parser.epilog = "Example: elam-cvx export blend.json --dialect postgres --out blend.sql"
    add = parser.add_argument
    add("model", metavar="BLEND.json", help="from 'blend --save'")
    add("--to", type=str.lower, choices=("sql", "python"), help="default: by --out, or else sql")
    add("--out", metavar="FILE", help="write it there, and not to standard output")
    add(
        "--output",
        choices=("probability", "score", "label"),
        help="what the SQL gives (probability)",
    )
    add(
        "--dialect",
        type=str.lower,
        metavar="NAME",
        help="the database, such as postgres, duckdb, sqlite or bigquery (standard SQL)",
    )
    add("--table", help="qualify the SQL's columns with this table's name, such as schema.t")
    add_rule_arguments(parser.add_argument_group("another threshold than the saved one"))


def run(args: argparse.Namespace) -> int:
    from elam_cvx import io
    from elam_cvx.files.atomic import atomic_path, check_outputs

    check_outputs([args.out], [args.model])
    language = args.to or ("python" if str(args.out).endswith(".py") else "sql")
    if language == "python" and (args.output or args.dialect or args.table):
        raise ValueError(
            "--output, --dialect and --table are for SQL. The Python function gives the score, the"
            " probability and the label."
        )
    if language == "sql" and args.output != "label" and sets_threshold(args):
        raise ValueError("A threshold would have no effect on this SQL. Add --output label.")
    saved = load_deciding(args, ())
    if language == "python":
        code = io.export_python(saved)
    else:
        output = args.output or ("probability" if len(saved.classes_) else "score")
        code = io.export_sql(saved, args.dialect, output=output, table=args.table) + "\n"
    if args.out is not None:
        with atomic_path(args.out) as temporary:
            temporary.write_bytes(code.encode())
    if args.json:
        print_json({"language": language, "out": args.out, "code": code})
    elif args.out is not None:
        form = "an expression for a SELECT list" if language == "sql" else "predict(row)"
        say(f"Wrote {args.out}: {form}. It reads {listed(saved.blend_.needed_names, 20)}.")
    elif sys.stdout.isatty():  # a name's control characters must not reach a terminal
        for line in code.splitlines():
            say(line)
    else:
        sys.stdout.write(code)
    return 0
