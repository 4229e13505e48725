"""Warnings about a user's files."""

import warnings
from collections.abc import Iterable

from elam_cvx.errors import BlendWarning


def warn(message: str) -> None:
    warnings.warn(message, BlendWarning, stacklevel=2)


def warn_of(notes: Iterable[str]) -> None:
    """Warn of each of the notes with which a guess explains itself."""
    for note in notes:
        warn(note)
