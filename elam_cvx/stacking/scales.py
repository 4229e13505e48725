"""Pickles of the first release look for the scales' classes in this module."""

from elam_cvx.blend.scales import Logit, Rank

__all__ = ["Logit", "Rank"]
