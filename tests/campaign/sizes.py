"""Lower the sizes at which the package changes method, so that tiny cases reach every method."""

from contextlib import ExitStack, contextmanager
from unittest.mock import patch

LOWERED = {
    "objective.pairs.SUBSAMPLING": 2,
    "objective.pairs._SUBSAMPLE_FROM": 2,
    "objective.pairs._SUBSAMPLE_ROWS_PER_MODEL": 0,
    "objective.batches._FUSED_FROM": 0,
    "objective.batches._STACKED_PAIRS": 4,
    "objective.strata._COPIED_ENTRIES": 0,
    "objective.batches._LISTED_ROWS": 4,
    "objective.sums.choice.LEAST_ROWS": 0,
    "solve.methods.newton._DIRECT_DENSE": 1,
    "solve.methods.newton._DIRECT_SPARSE": 1,
    "solve.policy._SMOOTHED_FROM": 0,
}


@contextmanager
def as_if_large(lowered=True):
    with ExitStack() as stack:
        for name, value in LOWERED.items() if lowered else ():
            stack.enter_context(patch(f"elam_cvx.{name}", value))
        yield
