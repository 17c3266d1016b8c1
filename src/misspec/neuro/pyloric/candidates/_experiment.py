"""The experiment of René and Longtin (Nat. Commun., 2025): which model of the LP cell explains a recording?"""

import itertools
import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from misspec._checks import Seed, integer, one_of, positive
from misspec._errors import InputError
from misspec.neuro.pyloric._circuit import CellLike, Circuit, Synapse
from misspec.neuro.pyloric._equations import NANOAMPERES, VARIANTS
from misspec.neuro.pyloric._simulate import simulate, warm_up
from misspec.neuro.pyloric.candidates._voltage_model import CircuitModel
from misspec.neuro.pyloric.rhythms import Recording
from misspec.neuro.pyloric.stepping import OBSERVATION_NOISES, InputNoise
from misspec.selection import Replication

_MODELS = {"A": "LP 2", "B": "LP 3", "C": "LP 4", "D": "LP 5"}
_FIRST_SAMPLE = 3000.0
_INPUT_NOISE = InputNoise(2**-5 * NANOAMPERES, 100.0)

# The mean of ln σ, with σ in µA/cm² for the input and in mV for the observation; the range of log₁₀(τ / ms).
_INPUT_STRENGTHS = {"weak": -15.0, "strong": -10.0, "recorded": math.log(2**-5)}
_NOISE_LEVELS = {"low": 0.0, "high": 1.0}
_CORRELATIONS = {"short": (0.1, 0.2), "long": (1.0, 2.0)}
_LOG_SPREAD = 0.5


def lp_circuit(lp: CellLike = "LP 1", *, variant: str = "rl") -> Circuit:
    """AB/PD 3 driving the cell "LP" through one glutamatergic synapse of strength 3, after a warm-up of 10 s.

    In variant ``"rl"`` that synapse reverses at +80 mV, as in the published experiment.
    """
    one_of(variant, "variant", VARIANTS)
    return _named_circuit(lp, variant) if isinstance(lp, str) else _two_cells(lp, variant)


def _two_cells(lp: CellLike, variant: str) -> Circuit:
    synapse = Synapse("AB/PD", "LP", 3.0, reversal=80.0 if variant == "rl" else None)
    return warm_up(Circuit({"AB/PD": "AB/PD 3", "LP": lp}, [synapse], variant=variant))


_named_circuit = cache(_two_cells)


def lp_recording(
    lp: CellLike = "LP 1",
    *,
    n_samples: int = 4000,
    input_noise: InputNoise | None = _INPUT_NOISE,
    noise: str = "gaussian",
    scale: float = 2.0,
    variant: str = "rl",
    rng: Seed = None,
) -> Recording:
    """The LP cell of `lp_circuit`, sampled every ms from 3,000 ms on and digitised to 8 bits.

    Both cells receive the same ``input_noise``: by default 0.0196 nA (2⁻⁵ µA/cm²) with τ = 100 ms.
    ``noise`` and ``scale`` (mV) describe the observation, as in `Trace.record`.
    """
    stop = _FIRST_SAMPLE + integer(n_samples, "n_samples", minimum=2) - 1
    for_input, for_observation = np.random.default_rng(rng).spawn(2)
    circuit = lp_circuit(lp, variant=variant)
    trace = simulate(circuit, stop, discard=_FIRST_SAMPLE, sample_interval=1.0, noise=input_noise, rng=for_input)
    return trace.record("LP", noise=noise, scale=scale, digitize=True, rng=for_observation)


def lp_candidates(data: Recording, *, variant: str = "rl") -> dict[str, CircuitModel]:
    """The models A to D, which are LP 2 to LP 5 in `lp_circuit`, each with Gaussian noise fitted to ``data``."""
    return {name: _fitted(name, data, variant) for name in _MODELS}


def _fitted(name: str, data: Recording, variant: str) -> CircuitModel:
    return CircuitModel(lp_circuit(_MODELS[name], variant=variant), "LP").refit(data)


@dataclass(frozen=True, kw_only=True)
class LPExperiment:
    """An epistemic distribution for `misspec.calibrate`: call it with a seed to draw one `misspec.Replication`.

    A draw picks either model of the pair to make the data, draws the three noise parameters, records ``n_samples``
    and then ``n_reference`` samples with fresh noise, and fits both models to the first recording.

    Attributes
    ----------
    pair
        Two of the letters A to D.
    input_strength
        ln σ of the input in µA/cm² is normal with s.d. 0.5 and mean −15 (``"weak"``), −10 (``"strong"``), or ln 2⁻⁵
        (``"recorded"``: that of `lp_recording`, which the published distributions do not reach).
    correlation
        log₁₀ of the input's τ in ms is uniform from 0.1 to 0.2 (``"short"``), or from 1 to 2 (``"long"``).
    noise_level
        ln σ of the observation in mV is normal with s.d. 0.5 and mean 0 (``"low"``) or 1 (``"high"``).
    noise
        The observation noise is ``"gaussian"`` with scale σ, or ``"cauchy"`` with scale σ/2.
    block
        In ms, to group the samples as `Recording.groups` does. Calibrate with the blocks that you compare with.
    """

    pair: str = "AB"
    input_strength: str = "weak"
    correlation: str = "short"
    noise_level: str = "low"
    noise: str = "gaussian"
    block: float | None = None
    n_samples: int = 4000
    n_reference: int = 16_384
    variant: str = "rl"

    def __post_init__(self) -> None:
        if self.pair not in map("".join, itertools.permutations(_MODELS, 2)):
            raise InputError(f"pair must be two different letters from A to D, such as 'AB', not {self.pair!r}.")
        one_of(self.input_strength, "input_strength", _INPUT_STRENGTHS)
        one_of(self.correlation, "correlation", _CORRELATIONS)
        one_of(self.noise_level, "noise_level", _NOISE_LEVELS)
        one_of(self.noise, "noise", OBSERVATION_NOISES)
        one_of(self.variant, "variant", VARIANTS)
        integer(self.n_samples, "n_samples", minimum=2)
        integer(self.n_reference, "n_reference", minimum=2)
        if self.block is not None:
            positive(self.block, "block (ms)")

    def __call__(self, rng: Seed = None) -> Replication:
        generator = np.random.default_rng(rng)
        source = _MODELS[self.pair[generator.integers(2)]]
        strength = generator.lognormal(_INPUT_STRENGTHS[self.input_strength], _LOG_SPREAD) * NANOAMPERES
        input_noise = InputNoise(strength, 10 ** generator.uniform(*_CORRELATIONS[self.correlation]))
        scale = generator.lognormal(_NOISE_LEVELS[self.noise_level], _LOG_SPREAD) / (2 if self.noise == "cauchy" else 1)
        data, reference = (
            lp_recording(
                source,
                n_samples=size,
                input_noise=input_noise,
                noise=self.noise,
                scale=scale,
                variant=self.variant,
                rng=generator,
            )
            for size in (self.n_samples, self.n_reference)
        )
        candidates = {name: _fitted(name, data, self.variant) for name in self.pair}
        return Replication(candidates, data, reference, None if self.block is None else data.groups(self.block))

    @classmethod
    def published(cls, *, block: float | None = None, variant: str = "rl") -> dict[str, "LPExperiment"]:
        """The paper's 48 distributions, under names such as ``"AB weak short low gaussian"``."""
        grid = itertools.product(
            ("AB", "AD", "CD"), ("weak", "strong"), _CORRELATIONS, _NOISE_LEVELS, OBSERVATION_NOISES
        )
        return {
            f"{pair} {strength} {correlation} {level} {noise}": cls(
                pair=pair,
                input_strength=strength,
                correlation=correlation,
                noise_level=level,
                noise=noise,
                block=block,
                variant=variant,
            )
            for pair, strength, correlation, level, noise in grid
        }
