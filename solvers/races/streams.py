"""Rows on disk, and rows on a Dask cluster that loses a worker."""

from __future__ import annotations

import logging
import os
import pickle
import signal
import tempfile
import threading
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from elam_cvx.data.parquet_rows import ParquetSource
from solvers.figures import Figure, median_time
from solvers.instances import generated
from solvers.measure import allocated_mb, certified, describe, time_ours

_GROUP_ROWS = 1_000_000


def run() -> list[Figure]:
    return [*_from_disk(50_000_000, 10), *_on_dask(4_000_000, 20)]


def _from_disk(n_rows: int, n_models: int) -> list[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        array, table = Path(folder, "scores.npy"), Path(folder, "scores.parquet")
        out = np.lib.format.open_memmap(array, "w+", float, (n_rows, n_models))
        _, y = generated(n_rows, n_models, out)
        out.flush()
        scores = np.load(array, mmap_mode="r")
        fields = [(f"m{k}", pa.float64()) for k in range(n_models)] + [("y", pa.int8())]
        with pq.ParquetWriter(table, pa.schema(fields), use_dictionary=False) as writer:
            for start in range(0, n_rows, _GROUP_ROWS):
                rows = slice(start, start + _GROUP_ROWS)
                writer.write_table(pa.table([*scores[rows].T, y[rows]], schema=writer.schema))
        work = f"{n_rows:,} x {n_models} from {{}}"
        figures = [
            _memory(work.format("a memory map"), scores, y),
            _memory(work.format("Parquet"), table, "y"),
        ]
        mapped = time_ours(scores, y, repeats=3)[0]
        seconds, solution = time_ours(table, "y", repeats=3)
        reads = _count_reads(table)
        reading = median_time(lambda: sum(map(len, ds.dataset(table).to_batches())))[0]
        loading = median_time(lambda: len(pq.read_table(table)))[0]
    detail = (
        f"{describe(seconds, solution)}; reading its batches {reading:.2f} s, loading it whole "
        f"{loading:.2f} s; the solve from the memory map {mapped:.1f} s"
    )
    work, ratio = work.format("Parquet"), seconds / min(reading, loading)
    return [
        *figures,
        Figure(f"{work}: reads of the file", reads, 7, True, "one of them only of the labels"),
        Figure(f"{work}: time against reading it once", ratio, 7, True, detail),
    ]


def _count_reads(table: Path) -> int:
    over_stored = ParquetSource.over_stored
    with mock.patch.object(ParquetSource, "over_stored", autospec=True) as counted:
        counted.side_effect = over_stored
        certified(table, "y")
    return counted.call_count


def _memory(work: str, scores: Any, y: Any) -> Figure:
    """Adds Arrow's own peak, which may date from writing the file: an upper bound."""
    memory = allocated_mb(lambda: certified(scores, y))
    if isinstance(scores, Path):
        memory += pa.default_memory_pool().max_memory() / 1e6
    return Figure(f"{work}: MB allocated", memory, 1_000, True, "")


def _on_dask(n_rows: int, n_models: int) -> list[Figure]:
    import dask
    import dask.array as da
    from distributed import Client, LocalCluster

    from elam_cvx.data.dask_rows import DaskSource

    scores, y = generated(n_rows, n_models)
    alone, reference = time_ours(scores, y, repeats=3)
    traffic: list[tuple[int, int]] = []
    over_stored = DaskSource.over_stored

    def watched(rows: DaskSource, function: Any, merge: Any) -> Any:
        result = over_stored(rows, function, merge)
        traffic.append((len(pickle.dumps(function)), len(pickle.dumps(result))))
        return result

    def load(path: Path, start: int) -> np.ndarray:
        return np.array(np.load(path, mmap_mode="r")[start : start + _GROUP_ROWS // 2])

    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.CRITICAL}
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):

        def on_disk(name: str, array: np.ndarray) -> da.Array:
            np.save(path := Path(folder, name), array)
            shape = (_GROUP_ROWS // 2, *array.shape[1:])
            starts = range(0, n_rows, shape[0])
            parts = [dask.delayed(load)(path, start) for start in starts]
            return da.concatenate([da.from_delayed(part, shape, array.dtype) for part in parts])

        data = on_disk("scores.npy", scores), on_disk("y.npy", y)
        with mock.patch.object(DaskSource, "over_stored", watched):
            certified(*data)
        seconds, whole = time_ours(*data, repeats=3)
        victim = next(iter(client.run(os.getpid).values()))
        killer = threading.Timer(seconds / 2, os.kill, (victim, getattr(signal, "SIGKILL", 15)))
        killer.start()
        longer, wounded = median_time(lambda: certified(*data), repeats=1)
        if killer.is_alive():
            raise RuntimeError("The solve ended before the worker was killed.")
    sent, (*_, received, sample) = max(traffic)[0] / 1e3, sorted(size / 1e3 for _, size in traffic)
    work = f"{n_rows:,} x {n_models} on 2 Dask workers{{}}: objective's difference from one process"
    sizes = f"{sent:.1f} kB to and {received:.1f} kB from a partition; a sample of {sample:.0f} kB"
    return [
        Figure("A Dask solve: round trips", len(traffic), 15, True, f"each at most {sizes}"),
        Figure(
            work.format(""),
            abs(whole.objective - reference.objective),
            1e-10,
            True,
            f"{describe(seconds, whole)}, against {alone:.2f} s",
        ),
        Figure(
            work.format(", one killed"),
            abs(wounded.objective - reference.objective),
            1e-10,
            True,
            describe(longer, wounded),
        ),
    ]
