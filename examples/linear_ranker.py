"""The exact linear ranker on sparse features, and a check of SciPy's weights against it.

Give a LIBSVM file, such as a9a, to use it in place of the generated rows.
"""

import sys

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from sklearn.datasets import load_svmlight_file

from elam_cvx import ELAMBlender, PairwiseProblem
from elam_cvx.constraints import Ridge

if sys.argv[1:]:
    X, y = load_svmlight_file(sys.argv[1])
else:
    rng = np.random.default_rng(0)
    X = sparse.csr_array(rng.random((3_000, 200)) < 0.05, dtype=float)
    y = X @ rng.normal(size=200) + rng.logistic(size=3_000) > 0

strength = 1e-4
options = {"bounds": (-np.inf, np.inf), "penalty": Ridge(strength)}
ranker = ELAMBlender(scale="raw", **options).fit(X, y)
print(f"Exact: objective {ranker.certificate_.objective:.10f}, gap {ranker.certificate_.gap:.0e}")

problem = PairwiseProblem(X, y, **options)
theirs = minimize(
    problem.objective,
    np.zeros(X.shape[1]),
    jac=lambda w: problem.gradient(w) + 2 * strength * w,
    method="L-BFGS-B",
)
print(f"SciPy: objective {theirs.fun:.10f}, gap {problem.certify(theirs.x).gap:.0e}")
