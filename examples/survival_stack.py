"""Stack survival models: rank by the best blend of their out-of-fold risk scores."""

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import PoissonRegressor
from sklearn.model_selection import KFold

from elam_cvx import ELAMRanker
from elam_cvx.labels import Survival
from elam_cvx.metrics import concordance

rng = np.random.default_rng(0)
X = rng.normal(size=(3_000, 6))
onset = rng.exponential(np.exp(-X[:, :5].sum(axis=1) / 2 - np.abs(X[:, 5])))
last_seen = rng.exponential(2.0, len(X))
y = Survival(time=np.minimum(onset, last_seen), event=onset <= last_seen)
train, test = np.arange(2_000), np.arange(2_000, 3_000)

# A Poisson regression of events for each unit of time is a survival model with a constant hazard.
models = {
    "linear": PoissonRegressor(alpha=1e-3),
    "trees": HistGradientBoostingRegressor(loss="poisson", max_iter=40, max_depth=3),
}


def log_hazards(seen, new):
    rate, exposure = y.event[seen] / y.time[seen], y.time[seen]
    fitted = [model.fit(X[seen], rate, sample_weight=exposure) for model in models.values()]
    return np.log([model.predict(X[new]) for model in fitted]).T


out_of_fold = np.vstack([log_hazards(seen, new) for seen, new in KFold(3).split(train)])
stack = ELAMRanker(alpha=0, C=10).fit(out_of_fold, y[train])
tested = log_hazards(train, test)
print(f"weights {stack.coef_.round(2)}, within {stack.certificate_.gap:.0e} of the optimum")
for name, score in zip([*models, "stack"], [*tested.T, stack.predict(tested)], strict=True):
    print(f"{name:7} test concordance {concordance(y[test], score):.3f}")
