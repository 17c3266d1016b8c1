"""What evaluations and studies found: their records, statistics and words. None of it needs PyTorch."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
