"""What runs and estimators decide for the user: the networks, the scaling, λ and the length of training."""

from misspec.nn.presets._architectures import build, channels_first
from misspec.nn.presets._resnet import ResNet20, augment, learning_rate_factor
from misspec.nn.presets._scaling import Scaling
from misspec.nn.presets._tuning import LADDER, default_epochs, search_kl_weight

__all__ = [
    "LADDER",
    "ResNet20",
    "Scaling",
    "augment",
    "build",
    "channels_first",
    "default_epochs",
    "learning_rate_factor",
    "search_kl_weight",
]
