"""Call a function in a process of its own, under a time and a memory limit.

The limits are kept from outside, so they hold for native code that never checks a clock.
A plain subprocess is used because it needs no ``__main__`` guard in the user's script, and can
start from the daemonic workers of a cluster.
"""

from __future__ import annotations

import json
import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle
import psutil

MB = 2**20
_POLL_SECONDS = 0.02
_START_SECONDS = 120.0
_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMBA_NUM_THREADS",
    "RAYON_NUM_THREADS",
)
# The search path comes first, since the package itself may be importable only through it.
_BOOT = f"import sys; sys.path[:] = sys.argv[3:]; from {__name__} import serve; serve()"


class Exit(NamedTuple):
    """This records how an isolated call ended."""

    status: str  # "returned", "timeout", "memory" or "crashed"
    reason: str
    value: Any
    peak_mb: float
    kept: tuple[Any, ...] = ()  # by `Stages.keep`, if the call did not return


class Stages:
    """This lets the isolated function say what it is doing, and how long that may take."""

    def __init__(self, folder: Path) -> None:
        self._path, self._kept = folder / "stages", folder / "kept"

    def keep(self, value: Any) -> None:
        """Store JSON-like data, to outlive a kill."""
        with self._kept.open("a", encoding="utf-8") as stream:
            stream.write(json.dumps(value) + "\n")

    def kept(self) -> tuple[Any, ...]:
        text = self._kept.read_text(encoding="utf-8") if self._kept.exists() else ""
        return tuple(map(json.loads, text.split("\n")[:-1]))

    def begin(self, name: str, seconds: float) -> None:
        with self._path.open("a", encoding="utf-8") as stream:
            stream.write(f"{seconds} {name}\n")

    def read(self) -> list[tuple[str, float]]:
        text = self._path.read_text(encoding="utf-8") if self._path.exists() else ""
        lines = (line.split(" ", 1) for line in text.split("\n")[:-1])
        return [("starting", _START_SECONDS), *((name, float(s)) for s, name in lines)]


def run_isolated(
    function: Callable[[Stages], Any], *, memory_limit_mb: float, threads: int = 1
) -> Exit:
    """Call ``function(stages)`` in a new process, which never outlives this call."""
    with tempfile.TemporaryDirectory(prefix="elam-cvx-", ignore_cleanup_errors=True) as name:
        folder = Path(name)
        with (folder / "call").open("wb") as stream:
            cloudpickle.dump(function, stream)
        with (folder / "log").open("wb") as log:
            process = psutil.Popen(
                [sys.executable, "-c", _BOOT, name, str(os.getpid()), *map(str, sys.path)],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=os.environ | dict.fromkeys(_THREAD_VARIABLES, str(threads)),
                # Ctrl-C must reach only us: a solver that it killed would be stored as a crash.
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
            )
        try:
            stopped, peak_mb = _watch(process, Stages(folder), memory_limit_mb)
        finally:
            _kill(_family(process))
            code = process.wait()
        if stopped is None and not (folder / "result").exists():
            stopped = Exit("crashed", _last_words(code, folder / "log"), None, peak_mb)
        if stopped is not None:
            return stopped._replace(kept=Stages(folder).kept())
        return Exit("returned", "", pickle.loads((folder / "result").read_bytes()), peak_mb)


def serve() -> None:
    """Run the function that `run_isolated` sent, inside the new process."""
    folder, parent = Path(sys.argv[1]), psutil.Process(int(sys.argv[2]))
    threading.Thread(target=_follow, args=(parent, folder), daemon=True).start()
    with (folder / "call").open("rb") as stream:
        function = pickle.load(stream)
    (folder / "part").write_bytes(pickle.dumps(function(Stages(folder))))
    (folder / "part").replace(folder / "result")
    _leave(0)


def _follow(parent: psutil.Process, folder: Path) -> None:
    """Leave when the study does, even if it was killed and could not clean up."""
    with suppress(psutil.Error):
        while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    shutil.rmtree(folder, ignore_errors=True)
    _leave(1)


def _leave(code: int) -> None:
    """Exit without waiting for threads or processes that a solver left behind."""
    _kill(psutil.Process().children(recursive=True))
    os._exit(code)


def _watch(process: psutil.Popen, stages: Stages, limit_mb: float) -> tuple[Exit | None, float]:
    peak_mb, n_stages, since, polls = 0.0, 0, 0.0, 0
    family: list[psutil.Process] = []
    while process.poll() is None:
        if polls % 10 == 0:  # listing processes costs far more than asking one for its size
            family = _family(process)
        polls += 1
        seen = stages.read()
        if len(seen) > n_stages:
            n_stages, since = len(seen), time.monotonic()
        stage, allowed = seen[-1]
        peak_mb = max(peak_mb, sum(map(_resident_mb, family)))
        if peak_mb > limit_mb:
            reason = f"Killed while {stage}: it used more than {limit_mb:,.0f} MB."
            return Exit("memory", reason, None, peak_mb), peak_mb
        if time.monotonic() - since > allowed:
            reason = f"Killed while {stage}: no answer after {allowed:.3g} s."
            return Exit("timeout", reason, None, peak_mb), peak_mb
        time.sleep(_POLL_SECONDS)
    return None, peak_mb


def _family(process: psutil.Process) -> list[psutil.Process]:
    try:
        return [process, *process.children(recursive=True)]
    except psutil.Error:
        return [process]


def _kill(processes: list[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.kill()


def _resident_mb(process: psutil.Process) -> float:
    try:
        return float(process.memory_info().rss / MB)
    except psutil.Error:
        return 0.0


def _last_words(code: int, log: Path) -> str:
    names = {-member.value: member.name for member in signal.Signals}
    how = f"signal {names[code]}" if code in names else f"exit status {int(code)}"
    with log.open("rb") as stream:
        stream.seek(max(0, log.stat().st_size - 300))
        lines = stream.read().decode("utf-8", "replace").strip().splitlines()
    return f"The process ended with {how}." + (f" Last output: {lines[-1]}" if lines else "")
