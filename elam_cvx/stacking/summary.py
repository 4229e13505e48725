"""What pickles of the first release hold in place of a `Fit`."""


class FitFacts:
    """The record of a fit in an old pickle, which `BlendEstimator.__setstate__` reads."""
