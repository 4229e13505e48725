"""The default of each option that is not None. Signatures and flags all take theirs from here."""

LOSS = "logistic"
C = 10.0
AGGREGATE = "pooled"

SOLVER = "auto"
TOL = 1e-8

SCALE = "auto"
CALIBRATION = "auto"
MULTI_CLASS = "ovr"
MULTI_LABEL = "shared"
RIDGE = 1e-4  # enough to make the optimum unique and finite, on features of ordinary size
MISSING = "error"
