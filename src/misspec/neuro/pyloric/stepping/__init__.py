"""The compiled integrators, for one circuit or eight abreast, and what drives them through a run."""

from misspec.neuro.pyloric.stepping._batch import better_abreast, run_abreast, run_singly, shape_of
from misspec.neuro.pyloric.stepping._integrate import (
    DEFAULT_TOLERANCE,
    STRETCH,
    DivergenceError,
    Integration,
    check_settings,
)
from misspec.neuro.pyloric.stepping._noise import OBSERVATION_NOISES, InputNoise, observation_noise
from misspec.neuro.pyloric.stepping._stages import WIDTH

__all__ = [
    "DEFAULT_TOLERANCE",
    "OBSERVATION_NOISES",
    "STRETCH",
    "WIDTH",
    "DivergenceError",
    "InputNoise",
    "Integration",
    "better_abreast",
    "check_settings",
    "observation_noise",
    "run_abreast",
    "run_singly",
    "shape_of",
]
