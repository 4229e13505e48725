"""Share blocks among threads, within the thread limit that the user gave BLAS."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import chain
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")

_NAME = "elam_cvx pool"
_HOLDING = threading.Lock()
_allowed = 1  # BLAS's threads, as the holder found them


@cache
def _blas() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401 - SciPy brings a BLAS of its own, which must be found too

    return ThreadpoolController().select(user_api="blas")


@cache
def _pool(n_threads: int, process: int) -> ThreadPoolExecutor:
    """Return a pool of threads for this process, since threads do not survive a fork."""
    return ThreadPoolExecutor(n_threads, thread_name_prefix=_NAME)


@contextmanager
def serial_blas(wanted: bool = True) -> Iterator[int]:
    """Hold BLAS to one thread, and yield how many it had.

    On cache-sized work its threads cost more than they save, and they would make the last digits
    depend on the number of cores. The limit is one for the process, and only the thread that set
    it may lift it. So the first to come holds it, and any others run under it or after it.
    """
    global _allowed
    if not (wanted and _HOLDING.acquire(blocking=False)):
        yield _allowed
        return
    try:
        # The most: SCS's wheel loads a BLAS that never has more than one.
        counts = [library.num_threads for library in _blas().lib_controllers]
        _allowed = max(counts) if counts else os.cpu_count() or 1
        with _blas().limit(limits=1):
            yield _allowed
    finally:
        _HOLDING.release()


@contextmanager
def in_threads(
    function: Callable[[Any], T], items: Sequence[Any], wanted: bool = True, divisible: bool = False
) -> Iterator[Iterator[T]]:
    """Provide the results of ``map(function, items)`` in order, computed in threads.

    Within such a call, it uses no further threads.

    But a ``divisible`` last item, if it would leave all other threads idle, may use them itself.
    """
    wanted = wanted and len(items) > 1 and not threading.current_thread().name.startswith(_NAME)
    with serial_blas(wanted) as n_threads:
        shared = wanted and n_threads > 1
        mapper = _pool(n_threads, os.getpid()).map if shared else map
        if divisible and len(items) % n_threads == 1:
            yield chain(mapper(function, items[:-1]), map(function, items[-1:]))
        else:
            yield mapper(function, items)


def map_in_threads(function: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
    with in_threads(function, list(items)) as results:
        return list(results)
