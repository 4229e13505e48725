"""The command's own costs: starting up, reading a large clean CSV, and predicting from one."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from solvers.figures import Figure, median_time

_RIVAL = """
import pandas
from elam_cvx import PairwiseProblem
frame = pandas.read_csv(path)
y = frame.pop("y")
objective = PairwiseProblem(frame, y).solve().objective
"""
_PEAK = """
import sys
from elam_cvx.cli import main
from elam_cvx.studies.solver_study.machine import peak_mb
assert main(sys.argv[1:]) == 0
print(peak_mb())
"""


def run(n_rows: int = 1_000_000, n_models: int = 20) -> list[Figure]:
    return [_help(), *_blend(n_rows, n_models), *_predict(n_rows, n_models)]


def _python(*words: str) -> str:
    return subprocess.run(
        [sys.executable, *words], check=True, capture_output=True, text=True
    ).stdout


def _help() -> Figure:
    ours, _ = median_time(lambda: _python("-m", "elam_cvx", "--help"), repeats=5)
    rival, _ = median_time(lambda: _python("-c", "import numpy"), repeats=5)
    detail = f"{ours:.3f} s against {rival:.3f} s"
    return Figure("elam-cvx --help, against importing NumPy", ours / rival, 4.0, True, detail)


def _blend(n_rows: int, n_models: int) -> list[Figure]:
    """The command is a whole process. The rival is timed as one too, and with its imports done."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "oof.csv")
        _write_scores(path, n_rows, n_models)
        script = compile(_RIVAL, "rival", "exec")
        loaded, _ = median_time(lambda: exec(script, {"path": path}))
        process, objective = median_time(
            lambda: _python("-c", f"path = {str(path)!r}\n{_RIVAL}\nprint(objective)")
        )
        ours, printed = median_time(
            lambda: _python("-m", "elam_cvx", "blend", str(path), "--target", "y", "--json")
        )
        megabytes = path.stat().st_size / 1e6
    result = json.loads(printed)
    if result["status"] != "optimal" or abs(result["objective"] - float(objective)) > 1e-8:
        raise RuntimeError(f"The command found {result['objective']}, and the library {objective}.")
    work = f"blend on a CSV of {n_rows:,} x {n_models}, against pandas.read_csv plus the solve"
    return [
        Figure(
            f"{work} {how}",
            ours / rival,
            2.0,
            True,
            f"{ours:.2f} s against {rival:.2f} s, {megabytes:.0f} MB",
        )
        for how, rival in (("as a script", process), ("without their imports", loaded))
    ]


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
