import os

# Several test processes share the cores; each spinning its own threads would slow them all.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(variable, "1")
