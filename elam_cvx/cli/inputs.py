"""The flags that say how to read a user's files, and what their columns are.

A command calls `add_score_arguments(parser)`, and then ``cases, scores = load_scores(args)``.
"""

from __future__ import annotations

import argparse
import codecs
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from elam_cvx import defaults
from elam_cvx.cli.lists import add_names
from elam_cvx.cli.output import progress

if TYPE_CHECKING:
    from elam_cvx.tables.cases import Cases
    from elam_cvx.tables.options import FileOptions
    from elam_cvx.tables.roles import Roles

_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


def add_score_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the score files, the column flags and the file flags."""
    parser.add_argument(
        "files",
        nargs="+",
        metavar="OOF",
        help="out-of-fold predictions: one table with a column per model, or one file per model "
        "(a table or .npy); or a LIBSVM file",
    )
    add_score_flags(parser)


def add_score_flags(parser: argparse.ArgumentParser) -> None:
    """Add the flags that say how to read files of scores."""
    parser.set_defaults(classes_by="columns")
    add_column_arguments(parser)
    add_names(parser, "--targets", "targets", "several binary labels at once, in place of --target")
    group = parser.add_argument_group("missing and reversed scores")
    group.add_argument(
        "--missing",
        choices=("error", "fill"),
        default=defaults.MISSING,
        help="refuse a missing score (the default), or predict it from the row's other scores",
    )
    add_names(group, "--reverse", "reverse", "models in which a high score means negative")
    add_file_arguments(parser)


def add_column_arguments(parser: argparse.ArgumentParser, *, raw: bool = False) -> None:
    """Add the flags that name columns; ``raw`` is for a table of features and not of scores."""
    group = parser.add_argument_group("columns")
    group.add_argument("--target", metavar="COL", help="the labels; a LIBSVM file needs none")
    group.add_argument(
        "--positive",
        metavar="LABEL",
        help="the positive label, if not 1, true, yes or + against 0 or -1, false, no or -",
    )
    group.add_argument("--labels", metavar="FILE", help="take the labels from this file")
    group.add_argument(
        "--drop-unlabelled",
        "--drop-unlabeled",
        action="store_true",
        help="leave out rows whose label is empty",
    )
    group.add_argument("--id", metavar="COL", help="row ids, which join files and name predictions")
    group.add_argument("--sample-weight", "--weight", metavar="COL", help="each row's weight")
    group.add_argument("--fold", metavar="COL", help="each row's fold, to cross-validate by")
    group.add_argument("--group", metavar="COL", help="rows of one group stay in one fold")
    group.add_argument("--time", metavar="COL", help="cross-validate from earlier to later rows")
    group.add_argument(
        "--queries", metavar="FILE", help="LightGBM's .query file: each query's number of rows"
    )
    add_names(group, "--ignore", "ignore", "columns to leave out")
    if raw:
        add_names(group, "--features", "use", "use these columns only")
    else:
        add_names(group, "--models --features", "use", "use these columns or files only")
        group.add_argument("--strata", metavar="COL", help="pair rows only within its values")
        add = group.add_mutually_exclusive_group().add_argument
        add("--graded", action="store_true", help="the labels are grades: rank higher ones first")
        text = "in place of --target: rank earlier events first; EVENT is 1, or 0 if censored"
        add("--survival", nargs=2, metavar=("TIME", "EVENT"), help=text)


def add_file_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading files (seldom needed)")
    group.add_argument("--sep", type=_separator, help="one character, or 'tab' or 'space'")
    group.add_argument("--decimal", choices=".,", metavar="MARK", help="'.' or ','")
    group.add_argument(
        "--encoding", type=_encoding, help="if not UTF-8, UTF-16 or Windows-1252; say, cp1251"
    )
    group.add_argument("--sheet", help="the sheet of an xlsx workbook")
    group.add_argument(
        "--first-index", type=int, choices=(0, 1), help="where a LIBSVM file starts to count"
    )
    group.add_argument(
        "--first-pair",
        choices=("label", "feature"),
        help="whether LIBSVM lines start with label:weight, or with a feature and have no label",
    )
    group.add_argument(
        "--no-header",
        action="store_true",
        default=None,
        help="the table has none: call its columns column_1, column_2, ...",
    )


def file_options(args: argparse.Namespace) -> FileOptions:
    from elam_cvx.tables.options import FileOptions

    return FileOptions(
        args.sep,
        args.decimal,
        args.encoding,
        args.sheet,
        args.first_index,
        args.first_pair,
        args.no_header,
        getattr(args, "queries", None),
    )


def roles_of(args: argparse.Namespace) -> Roles:
    from elam_cvx.tables.roles import Roles

    time, event = getattr(args, "survival", None) or (args.target, None)
    if event is not None and (args.target is not None or time == event):
        raise ValueError("--survival names two different columns, and takes the place of --target.")
    return Roles(
        target=time,
        graded=getattr(args, "graded", False),
        event=event,
        fills=getattr(args, "missing", None) == "fill",
        reverse=getattr(args, "reverse", ()),
        pos_label=args.positive,
        id=args.id,
        sample_weight=args.sample_weight,
        fold=args.fold,
        group=args.group,
        time=args.time,
        strata=getattr(args, "strata", None),
        segment=getattr(args, "segment", None),
        ignore=args.ignore,
        use=args.use,
        drop_unlabelled=args.drop_unlabelled,
        targets=getattr(args, "targets", ()),
        classes_by=getattr(args, "classes_by", None),
        model_classes=getattr(args, "model_classes", ()),
    )


def is_ordered(args: argparse.Namespace) -> bool:
    """Tell whether the labels are grades or survival times, so that a fit only ranks."""
    return bool(getattr(args, "graded", False) or getattr(args, "survival", None))


def load_cases(
    args: argparse.Namespace, paths: Sequence[str] | None = None, *, checksum: bool = False
) -> Cases:
    """Read and join ``paths``, by default ``args.files``, and find the columns that flags name."""
    from elam_cvx.tables.cases import read_cases

    with progress("Reading"):
        return read_cases(
            args.files if paths is None else paths,
            roles_of(args),
            labels=args.labels,
            options=file_options(args),
            checksum=checksum,
        )


def load_scores(
    args: argparse.Namespace, paths: Sequence[str] | None = None, *, checksum: bool = False
) -> tuple[Cases, Any]:
    """Return the labelled rows, and their scores with a column for each model."""
    from elam_cvx.cli.orientation import pivots_of, reverse_columns
    from elam_cvx.tables.scores import read_scores

    cases = load_cases(args, paths, checksum=checksum)
    with progress("Reading the scores"):
        scores = read_scores(cases)
    cases.pivots = pivots_of(scores, cases.roles.reverse)
    reverse_columns(scores, cases.pivots)
    return cases, without_empty_rows(cases, scores) if cases.roles.fills else scores


def without_empty_rows(cases: Cases, scores: Any) -> Any:
    """Drop the rows that have no score at all from ``cases``, and return the others' scores."""
    from elam_cvx.tables.notes import warn
    from elam_cvx.tables.scores import has_some_score
    from elam_cvx.validation.columns import is_sparse
    from elam_cvx.validation.rows import take

    if is_sparse(scores) or (usable := has_some_score(scores)).all():
        return scores
    table, first = cases.tables[0], int(usable.argmin())
    warn(
        f"{table.path}: left out {(~usable).sum():,} rows that have no score at all, the first in "
        f"row {table.row(first)}."
    )
    cases.keep(kept := usable.nonzero()[0])
    return take(scores, kept)


def names_of(scores: Any) -> tuple[str, ...]:
    from elam_cvx.validation.columns import column_names, model_names

    return column_names(scores) or model_names(None, scores.shape[1])


def _separator(text: str) -> str:
    separator = _SEPARATORS.get(text.lower(), text)
    if len(separator) != 1 or separator in '"\r\n':
        raise argparse.ArgumentTypeError("give one character, or 'tab' or 'space'")
    return separator


def _encoding(text: str) -> str:
    try:
        return codecs.lookup(text).name.removesuffix("-sig")
    except LookupError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a known encoding") from None
