"""Pickles of the first release look for `FrozenBlend` in this module."""

from elam_cvx.blend.frozen import FrozenBlend

__all__ = ["FrozenBlend"]
