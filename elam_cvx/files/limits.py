"""Limits on the size of what is read, checked before the memory is spent."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

from elam_cvx.errors import TooLargeError

MAX_COLUMNS = 20_000
MAX_JSON_BYTES = 64 * 2**20
_VARIABLE = "ELAM_CVX_MAX_BYTES"
_GROUPS, _OWN_GROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
# For versions 2 and 1: the files of the limit and of the usage, and the key of the idle file cache.
_GROUP_FILES = {
    "": ("memory.max", "memory.current", "inactive_file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}
_ALWAYS_FITS = 2**27  # bytes, for which the free memory is not even looked up


def free_memory() -> int:
    """Return the free memory of the machine or of the control group, whichever is less."""
    import psutil

    return min([int(psutil.virtual_memory().available), *_free_in_groups()])


def _free_in_groups() -> Iterator[int]:
    """Yield the free memory of this process's control group and of each above it, on Linux."""
    try:
        lines = _OWN_GROUPS.read_text().splitlines()
    except OSError:
        lines = []
    own = {controllers: path for _, controllers, path in (line.split(":", 2) for line in lines)}
    for controller, (limit, usage, cache) in _GROUP_FILES.items():
        group = PurePosixPath(own.get(controller, "/").lstrip("/"))
        for folder in (_GROUPS / controller / part for part in (group, *group.parents)):
            with suppress(OSError, ValueError):  # no such group; or "max", which is no limit
                free = int((folder / limit).read_text())
                with suppress(OSError):
                    free -= int((folder / usage).read_text())
                    stats = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                    free += int(stats.get(cache, 0))  # the kernel gives this back on demand
                yield max(free, 0)


def max_bytes() -> int:
    """Return the most that one file may unpack to: by default a quarter of the free memory."""
    setting = os.environ.get(_VARIABLE)
    if not setting:
        return free_memory() // 4
    try:
        return int(float(setting))
    except (ValueError, OverflowError):
        raise ValueError(f"{_VARIABLE} is {setting!r}. Set it to a number, such as 4e9.") from None


def check_size(path: str, n_bytes: int, limit: int | None = None) -> None:
    limit = max_bytes() if limit is None else limit
    if n_bytes > limit:
        raise TooLargeError(
            f"{path} unpacks to more than the limit of {limit:,} bytes. "
            f"Use fewer rows or columns, or raise the limit with {_VARIABLE}."
        )


def check_width(path: str, n_columns: int) -> None:
    if n_columns > MAX_COLUMNS:
        raise TooLargeError(
            f"{path} has {n_columns:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "A table needs one row per case and one column per model or feature."
        )


def check_memory(what: str, n_bytes: float) -> None:
    """Refuse work that would take more memory than a file may."""
    if n_bytes > _ALWAYS_FITS and n_bytes > (limit := max_bytes()):
        raise TooLargeError(
            f"{what} would take {n_bytes / 1e9:,.1f} GB of memory, and the limit is "
            f"{limit / 1e9:,.1f} GB. Make it smaller, or raise ELAM_CVX_MAX_BYTES."
        )
