"""Examine one trained network, or a grid of them over data, objectives and seeds."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
