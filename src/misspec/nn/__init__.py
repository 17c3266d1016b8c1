"""Stochastic networks: any PyTorch module with a posterior over its weights, trained by the ELBO or by regularised
maximum likelihood."""

import lazy_loader

from misspec._errors import require

require("torch", "torch", "accelerate", "safetensors", "sklearn")

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
