"""Pictures of results. Each function returns a Matplotlib figure: show it in a notebook, or call ``savefig``."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
