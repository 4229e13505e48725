"""The solvers, which take an objective and a region, and return weights with a lower bound."""
