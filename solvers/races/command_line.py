"""The command's own costs: starting up, blending a clean CSV, fitting a stack, and predicting."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from solvers.figures import Figure, median_time
from solvers.measure import against

_PEAK = """
import sys
from elam_cvx.cli import main
from elam_cvx.studies.solver_study.machine import peak_mb
assert main(sys.argv[1:]) == 0
print(peak_mb())
"""


def run(n_rows: int = 1_000_000, n_models: int = 20) -> list[Figure]:
    blends = [_blend(20_000, n_models, 1.7), _blend(n_rows, n_models, 2.5)]
    return [_help(), *blends, _fit(15_000, n_models), *_predict(n_rows, n_models)]


def _python(*words: str) -> str:
    return subprocess.run(
        [sys.executable, *words], check=True, capture_output=True, text=True
    ).stdout


def _help() -> Figure:
    ours, _ = median_time(lambda: _python("-m", "elam_cvx", "--help"), repeats=5)
    rival, _ = median_time(lambda: _python("-c", "import numpy"), repeats=5)
    detail = f"{ours:.3f} s against {rival:.3f} s"
    return Figure("elam-cvx --help, against importing NumPy", ours / rival, 4.0, True, detail)


def _blend(n_rows: int, n_models: int, target: float) -> Figure:
    """Both sides are whole processes."""
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder, "oof.csv"))
        _write_scores(Path(path), n_rows, n_models)
        rival, ours, printed = against(
            partial(_python, "-c", f"import pandas; pandas.read_csv({path!r}, engine='pyarrow')"),
            partial(_python, "-m", "elam_cvx", "blend", path, "--target", "y", "--json"),
            7,
        )
    if json.loads(printed)["status"] != "optimal":
        raise RuntimeError("A race counts only certified solves.")
    work = f"blend on a CSV of {n_rows:,} x {n_models}, against only reading it with pandas"
    return Figure(work, ours / rival, target, True, f"{ours:.2f} s against {rival:.2f} s")


def _fit(n_rows: int, n_features: int) -> Figure:
    with tempfile.TemporaryDirectory() as folder:
        _write_scores(path := Path(folder, "table.csv"), n_rows, n_features)
        command = partial(_python, "-m", "elam_cvx", "fit", str(path), "--target", "y")
        alone, ours, _ = against(partial(command, "--jobs", "1"), command, 1)
    work = f"fit on {n_rows:,} rows: time by default against one fit at a time"
    return Figure(work, ours / alone, 0.75, True, f"{ours:.1f} s against {alone:.1f} s")


def _predict(n_rows: int, n_models: int) -> Iterator[Figure]:
    """The peak of a whole process."""
    with tempfile.TemporaryDirectory() as folder:
        model, out = str(Path(folder, "blend.json")), str(Path(folder, "out.parquet"))
        peaks: dict[str, list[float]] = {}
        for rows in (n_rows // 2, 4 * n_rows):
            _write_scores(text := Path(folder, "new.csv"), rows, n_models)
            pyarrow.parquet.write_table(pyarrow.csv.read_csv(text), text.with_suffix(".parquet"))
            if not peaks:
                _python("-m", "elam_cvx", "blend", str(text), "--target", "y", "--save", model)
            for path in (text, text.with_suffix(".parquet")):
                printed = _python("-c", _PEAK, "predict", model, str(path), "--out", out)
                peaks.setdefault(path.suffix, []).append(float(printed.split()[-1]))
    for kind, (small, large) in peaks.items():
        work = (
            f"predict from {4 * n_rows:,} rows of {kind}: memory against that for an eighth of them"
        )
        yield Figure(work, large / small, 1.25, True, f"{large:.0f} MB against {small:.0f} MB")


def _write_scores(path: Path, n_rows: int, n_models: int) -> None:
    """Correlated probabilities with all their digits, as ``DataFrame.to_csv`` writes them."""
    rng = np.random.default_rng(0)
    y = (rng.random(n_rows) < 0.4).astype(int)
    shared = 1.5 * (y - 0.5) + rng.normal(size=n_rows)
    columns = {
        f"m{k}": 1 / (1 + np.exp(-shared - noise * rng.normal(size=n_rows)))
        for k, noise in enumerate(np.linspace(0.5, 2.0, n_models))
    }
    with path.open("wb") as stream:
        stream.write(",".join(["y", *columns]).encode() + b"\n")
        options = pyarrow.csv.WriteOptions(include_header=False)
        pyarrow.csv.write_csv(pa.table({"y": y, **columns}), stream, options)
