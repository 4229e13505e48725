"""Independent tasks on joblib's current back end, with a progress bar."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from numbers import Integral
from typing import Any, TypeVar

T = TypeVar("T")

_QUIET_SECONDS = 2.0  # work that ends sooner shows no bar unless asked to


def check_jobs(n_jobs: Any) -> None:
    if n_jobs is not None and not (isinstance(n_jobs, Integral) and n_jobs):
        raise ValueError(f"n_jobs must be None, -1 for all cores, or a count; not {n_jobs!r}.")


def as_finished(
    function: Callable[..., T],
    calls: Sequence[tuple[Any, ...]],
    *,
    n_jobs: int | None,
    progress: bool | None,
    label: str,
    done: int = 0,
) -> Iterator[tuple[int, T]]:
    """Yield ``(k, function(*calls[k]))`` for each k, as the calls finish.

    Pass large data as separate arguments: that is how back ends know to share or scatter them.
    With ``progress=None`` the bar shows on a terminal only. It counts on from ``done``.
    """
    from joblib.parallel import get_active_backend
    from sklearn.utils.parallel import Parallel, delayed  # these carry scikit-learn's settings
    from tqdm.auto import tqdm

    check_jobs(n_jobs)
    tasks = [delayed(_numbered)(function, k, *arguments) for k, arguments in enumerate(calls)]
    backend = get_active_backend()[0]
    if backend.supports_return_generator:
        # No batches: a finished task would wait, unsaved, for the rest of its batch.
        results = Parallel(n_jobs, return_as="generator_unordered", batch_size=1)(tasks)
    else:
        width = backend.effective_n_jobs(Parallel(n_jobs).n_jobs)
        rounds = (tasks[start : start + width] for start in range(0, len(tasks), width))
        results = (result for some in rounds for result in Parallel(n_jobs)(some))
    yield from tqdm(
        results,
        label,
        done + len(calls),
        initial=done,
        smoothing=0.05,
        disable=None if progress is None else not progress,
        delay=0 if progress else _QUIET_SECONDS,
        leave=bool(progress),
    )


def parallel_map(
    function: Callable[..., T], calls: Sequence[tuple[Any, ...]], **how: Any
) -> list[T]:
    """Return the results of `as_finished`, in the order of the calls."""
    results = dict(as_finished(function, calls, **how))
    return [results[k] for k in range(len(calls))]


def _numbered(function: Callable[..., T], k: int, *arguments: Any) -> tuple[int, T]:
    return k, function(*arguments)
