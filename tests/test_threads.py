"""In processes of their own, since the order of imports matters and the other tests pin BLAS."""

import os
import subprocess
import sys

import pytest

SETUP = """
import threading
import cvxpy
import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits
from elam_cvx import PairwiseProblem

rng = np.random.default_rng(6)
y = np.arange(200_000) % 2
scores = rng.normal(size=(len(y), 5)) + y[:, None]
solve = lambda: PairwiseProblem(scores, y).solve().weights
ours = lambda: [t for t in threading.enumerate() if t.name.startswith("elam_cvx")]
"""

pytestmark = pytest.mark.skipif(os.cpu_count() < 2, reason="needs two cores")


def run(code):
    free = {name: value for name, value in os.environ.items() if "_NUM_THREADS" not in name}
    subprocess.run([sys.executable, "-c", SETUP + code], env=free, check=True)


def test_two_threads_run_beside_cvxpy_and_change_no_digit():
    run("""
with threadpool_limits(1):
    alone = solve()
assert not ours()
with threadpool_limits(2):
    shared = solve()
assert len(ours()) == 2
assert (alone == shared).all()
""")


def test_solves_in_several_threads_leave_blas_as_it_was():
    run("""
from concurrent.futures import ThreadPoolExecutor

solve()
counts = lambda: [library["num_threads"] for library in threadpool_info()]
before = counts()
assert max(before) > 1
with ThreadPoolExecutor(4) as pool:
    results = list(pool.map(lambda _: solve(), range(12)))
    assert list(pool.map(lambda _: counts(), range(4))) == [before] * 4
assert all((result == results[0]).all() for result in results)
assert counts() == before
with threadpool_limits(1):
    solve()
    assert max(counts()) == 1
assert counts() == before
""")


def test_a_large_stratum_left_over_takes_both_threads_and_changes_no_digit():
    run("""
from elam_cvx.objective.sums.batched import BatchedSum

callers, build = set(), BatchedSum._start
BatchedSum._start = lambda *all: callers.add(threading.current_thread()) or build(*all)
many, labels = np.vstack([scores, scores[::-1] + 1]), np.r_[y, y[::-1]]
solve = lambda n: PairwiseProblem(many, labels, strata=np.arange(400_000) // 2 % n).solve().weights
with threadpool_limits(2):
    solve(4)
    assert callers == set(ours())
    shared = solve(3)
    assert threading.main_thread() in callers
with threadpool_limits(1):
    assert (solve(3) == shared).all()
""")
