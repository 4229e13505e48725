"""``blend`` on rows that stay on disk, or on a Dask cluster."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

from elam_cvx.cli import inputs, settings
from elam_cvx.cli.output import progress

if TYPE_CHECKING:
    from elam_cvx.blend.facts import Fit
    from elam_cvx.tables.cases import Cases
    from elam_cvx.tables.large import LargeTable

_CONNECT_SECONDS = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group(
        "large data",
        "A folder of Parquet files, or one too large to load, is streamed. "
        "So is SCORES.npy with --labels Y.npy, which needs no --target.",
    ).add_argument
    add("--stream", action="store_true", help="stream a Parquet file even if it would fit")
    add("--scheduler", metavar="ADDRESS", help="sum on this Dask cluster, which reads the Parquet")


def is_array(args: argparse.Namespace) -> bool:
    """Tell whether the input is one NumPy matrix of all the models, with any labels in another."""
    if len(args.files) > 1 or not all(
        str(path).lower().endswith(".npy") for path in (args.files[0], args.labels or ".npy")
    ):
        return False
    from elam_cvx.tables.read.arrays import load_array

    return load_array(args.files[0]).ndim != 1


def wanted(args: argparse.Namespace) -> bool:
    if inputs.is_ordered(args) or args.missing == "fill" or args.reverse:
        reason = "with --graded, --survival, --missing or --reverse, a file is loaded whole."
        settings.refuse_unused(args, ["--stream", "--scheduler"], reason)
        return False
    if args.stream or args.scheduler is not None or is_array(args):
        return True
    from elam_cvx.tables.read.parquet import is_large_parquet

    return len(args.files) == 1 and is_large_parquet(args.files[0])


def fit_in_place(args: argparse.Namespace) -> tuple[Fit, Cases]:
    from elam_cvx.blend.fit import fit_blend
    from elam_cvx.tables import large
    from elam_cvx.tables.options import warn_of_unheeded

    _refuse_flags(args)
    warn_of_unheeded(inputs.file_options(args), args.files, heeded=())
    path, roles = args.files[0], inputs.roles_of(args)
    if is_array(args):
        scores, cases = large.open_arrays(path, args.labels, roles)
        options = settings.blend_options(args, [f"x{k}" for k in range(scores.shape[1])])
        with progress("Solving"), cases.naming_classes():
            fit = fit_blend(scores, cases.y, options)
    else:
        from elam_cvx.problem.streams import StreamedColumns

        table = large.LargeTable(path, roles)
        options, cases = settings.blend_options(args, table.names), table.cases
        with _source(args, table) as source, progress("Solving"), cases.naming_classes():
            selection = StreamedColumns(source, table.names, table.classify)
            fit = fit_blend(selection, table.target, options, table.weight)
        cases.n_streamed = table.files.count_rows()
    if args.save is not None and args.scheduler is None:
        with progress("Taking checksums"):
            cases.tables = [large.with_checksum(table) for table in cases.tables]
    return fit, cases


def _refuse_flags(args: argparse.Namespace) -> None:
    refused = {"--report": args.report, "--strata": args.strata, "--proof": args.proof}
    refused |= {"--drop-unlabelled": args.drop_unlabelled, "--targets": args.targets}
    refused["--queries"] = args.queries
    if is_array(args):
        if args.labels is None:
            raise ValueError(f"{args.files[0]} has no labels. Give them as --labels Y.npy.")
        refused |= {
            "--scheduler": args.scheduler,
            "--sample-weight": args.sample_weight,
            "--models": args.use,
            "--ignore": args.ignore,
        }
    else:
        refused["--labels"] = args.labels
    for flag, value in refused.items():
        if value:
            raise ValueError(f"{args.files[0]} is streamed, so {flag} cannot be used. Drop it.")
    if len(args.files) > 1:
        raise ValueError("Streamed files cannot be joined. Give one Parquet file or folder.")


@contextmanager
def _source(args: argparse.Namespace, table: LargeTable) -> Iterator[Any]:
    if args.scheduler is None:
        yield args.files[0]
        return
    try:
        import dask.dataframe as dd
        from distributed import Client
    except ImportError:
        raise ValueError("--scheduler needs Dask. Install elam_cvx's extra 'dask'.") from None
    try:
        client = Client(args.scheduler, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise ValueError(f"--scheduler: no Dask cluster at {args.scheduler} ({error}).") from None
    with client:
        columns = [*table.names, table.target, *filter(None, [table.weight])]
        meta = _as_frame(table.files.schema.empty_table().select(columns))
        read = partial(_read_piece, columns)
        pieces = [part for file in table.files.files for part in file.split() if part.count_rows()]
        yield dd.from_map(read, pieces, meta=meta, enforce_metadata=False)


def _read_piece(columns: list[str], piece: Any) -> Any:
    import pyarrow as pa

    return _as_frame(pa.concat_tables(piece.batches(columns, piece.count_rows())))


def _as_frame(table: Any) -> Any:
    import pandas as pd

    from elam_cvx.data.parquet import to_numpy

    return pd.DataFrame({name: to_numpy(table[name]) for name in table.column_names})
