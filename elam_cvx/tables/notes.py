"""Warnings about a user's files."""

from __future__ import annotations

import warnings

from elam_cvx.errors import BlendWarning


def warn(message: str) -> None:
    warnings.warn(message, BlendWarning, stacklevel=2)
