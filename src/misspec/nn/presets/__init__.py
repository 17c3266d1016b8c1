"""What runs and estimators decide for the user: the networks, the scaling, λ and the length of training."""

from misspec.nn.presets._alternatives import ALTERNATIVES, Member, PointNetworks
from misspec.nn.presets._architectures import build, channels_first
from misspec.nn.presets._conformal import FEWEST_ROWS, Conformal
from misspec.nn.presets._ramps import ramps_for
from misspec.nn.presets._resnet import ResNet20, augment, learning_rate_factor
from misspec.nn.presets._scaling import Scaling
from misspec.nn.presets._tuning import LADDER, converged, default_epochs, default_patience, search_kl_weight

__all__ = [
    "ALTERNATIVES",
    "FEWEST_ROWS",
    "LADDER",
    "Conformal",
    "Member",
    "PointNetworks",
    "ResNet20",
    "Scaling",
    "augment",
    "build",
    "channels_first",
    "converged",
    "default_epochs",
    "default_patience",
    "learning_rate_factor",
    "ramps_for",
    "search_kl_weight",
]
