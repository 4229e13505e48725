"""The rivals, and the benchmark that races them: ``python -m solvers``. Not installed."""
