"""How far are another program's weights from the optimum, and the surrogate from the best AUC?"""

import numpy as np
from scipy.optimize import nnls

from elam_cvx import PairwiseProblem

rng = np.random.default_rng(0)
y = rng.integers(0, 2, 600)
scores = 1 / (1 + np.exp(0.5 - y[:, None] + rng.normal(size=(600, 2)) * [0.8, 1.6]))
problem = PairwiseProblem(scores, y)

theirs = nnls(scores, y)[0]
theirs /= theirs.sum()
print(f"Least squares, as given:  gap {problem.certify(theirs).gap:.2e}")
print(f"Its best multiple:        gap {problem.certify(theirs, rescale=True).gap:.2e}")

best = problem.maximize_auc()
print(f"In-sample AUC: least squares {problem.auc(theirs):.5f}, surrogate {best.surrogate_auc:.5f}")
print(f"The highest possible is {best.auc:.5f} ({'proven' if best.optimal else 'not proven'})")
