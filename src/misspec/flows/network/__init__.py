"""The invertible map and its latent mixture."""

from misspec.flows.network._mixture import NARROWEST, Initialisation
from misspec.flows.network._network import CHUNK, FlowNetwork

__all__ = ["CHUNK", "NARROWEST", "FlowNetwork", "Initialisation"]
