"""The user's own labels for two classes that reach the library as a mask.

The commands fit a mask of the positive rows, which is small and quick to compare, and which gives
the same fit however a file spells its labels. They state those labels once, around the whole call,
and each message takes them from here, even that of a fit within a fold.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

_LABELS: ContextVar[Callable[[], Sequence[Any]]] = ContextVar("mask_labels", default=tuple)


@contextmanager
def naming_mask(labels: Callable[[], Sequence[Any]]) -> Iterator[None]:
    """Make messages call False and True by the two labels that ``labels`` returns, if it has any.

    It is a function, since a stream's labels are known only once its fit has begun.
    """
    token = _LABELS.set(labels)
    try:
        yield
    finally:
        _LABELS.reset(token)


def own_labels(classes: np.ndarray) -> list[Any]:
    """Return the classes under the labels by which the user knows them."""
    labels = _LABELS.get()() if classes.dtype == bool else ()
    return [labels[int(side)] for side in classes] if labels else list(classes.tolist())
