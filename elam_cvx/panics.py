"""A panic in a library that is written in Rust is no `Exception`, so it is caught by name."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def panics_as(kind: type[Exception]) -> Iterator[None]:
    """Raise ``kind`` in place of a panic."""
    try:
        yield
    except BaseException as error:
        if type(error).__name__ != "PanicException":
            raise
        raise kind(f"it crashed ({error})") from None
