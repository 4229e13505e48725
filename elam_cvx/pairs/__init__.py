"""Sums over pairs: value, gradient and Hessian. The only code that knows about rows."""
