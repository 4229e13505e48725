"""From our objects, and NumPy's and pandas', to what JSON holds."""

from __future__ import annotations

import dataclasses
import math
import os
import re
from collections.abc import Callable
from typing import Any


def kind_of(cls: type) -> str:
    """Return a class's name in snake case, such as ``max_share``. Stored files hold these words."""
    return re.sub(r"(?<=.)(?=[A-Z])", "_", cls.__name__).lower()


def to_plain(value: Any, other: Callable[[Any], Any] = str, strict: bool = True) -> Any:
    """Convert a value to what JSON can hold.

    ``other`` converts whatever has no plain form. If ``strict``, NaN and infinity become None.
    """
    if hasattr(value, "itertuples"):
        value = value.to_dict("records")
    elif dataclasses.is_dataclass(value) and type(value).__module__.startswith("elam_cvx."):
        value = {"kind": kind_of(type(value)), **vars(value)}
    elif hasattr(value, "tolist") and not hasattr(value, "items"):
        value = value.tolist()
    if hasattr(value, "items"):
        return {str(key): to_plain(item, other, strict) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_plain(item, other, strict) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) or not strict else None
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value if value is None or isinstance(value, str | int) else other(value)
