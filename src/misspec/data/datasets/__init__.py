"""Data sets for networks: named ones, arrays, folders of images and tables, in splits."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
