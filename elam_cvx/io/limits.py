"""Limits on the size of what is read, checked before the memory is spent."""

import os

from elam_cvx.errors import TooLargeError

MAX_COLUMNS = 20_000
MAX_JSON_BYTES = 64 * 2**20
_VARIABLE = "ELAM_CVX_MAX_BYTES"


def max_bytes() -> int:
    """The most that one file may unpack to: by default a quarter of the free memory."""
    setting = os.environ.get(_VARIABLE)
    if not setting:
        import psutil

        return int(psutil.virtual_memory().available) // 4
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
