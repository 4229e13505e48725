"""The solvers, each a function from a ``Job`` to an ``Outcome``, and the certificate."""
