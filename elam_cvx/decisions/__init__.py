"""From a ranking to decisions at a given cost, and to probabilities. Any score will do."""

from elam_cvx.decisions.calibration import calibrate
from elam_cvx.decisions.thresholds import best_threshold

__all__ = ["best_threshold", "calibrate"]
