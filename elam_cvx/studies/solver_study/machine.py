"""What a timing depends on besides the solver: versions, processor and memory."""

from __future__ import annotations

import platform
import re
import sys
from contextlib import suppress
from importlib import metadata
from pathlib import Path

import psutil

from elam_cvx import __version__
from elam_cvx.studies.solver_study.isolation import MB

_LIBRARIES = ("numpy", "scipy", "cvxpy", "clarabel", "ecos", "scs", "osqp", "highspy")


def describe_machine() -> dict[str, str | int]:
    versions = [f"python {platform.python_version()}", f"elam_cvx {__version__}"]
    for library in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions.append(f"{library} {metadata.version(library)}")
    return {
        "cpu": _processor(),
        "cores": psutil.cpu_count() or 1,
        "system": f"{platform.system()} {platform.machine()}",
        "versions": ", ".join(versions),
    }


def reset_peak() -> float:
    """Forget earlier peaks where the system allows it, and return the resident size in MB."""
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")
    return float(psutil.Process().memory_info().rss / MB)


def peak_mb() -> float:
    """Return this process's highest resident size, which sampling from outside could miss."""
    if sys.platform == "win32":
        return float(psutil.Process().memory_info().peak_wset / MB)
    # Linux's ru_maxrss would carry over the parent's peak.
    with suppress(OSError):
        if match := re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text()):
            return int(match[1]) / 1024
    import resource

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (MB if sys.platform == "darwin" else 1024)


def _processor() -> str:
    with suppress(OSError):
        if match := re.search(r"model name\s*:\s*(.+)", Path("/proc/cpuinfo").read_text()):
            return match[1]
    return platform.processor() or platform.machine()
