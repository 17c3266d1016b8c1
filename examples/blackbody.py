"""The black-body study of René and Longtin (2025): simulated spectra, two rival laws, and epistemic distributions.

The other examples import this file. Run it to choose c for the study:

    python examples/blackbody.py --experiments 1024 --jobs 2 --report calibration.html

Wavelengths are in μm, temperatures in K, and radiances in kW / (sr m² nm).
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

import misspec

PLANCK_CONSTANT, LIGHT_SPEED, BOLTZMANN_CONSTANT = 6.62607015e-34, 299_792_458.0, 1.380649e-23
FIRST_CONSTANT = 2 * PLANCK_CONSTANT * LIGHT_SPEED**2 * 1e18
SECOND_CONSTANT = PLANCK_CONSTANT * LIGHT_SPEED / BOLTZMANN_CONSTANT * 1e6


def planck(wavelength, T):
    return FIRST_CONSTANT / (
        np.square(wavelength * wavelength) * wavelength * np.expm1(SECOND_CONSTANT / T / wavelength)
    )


def rayleigh_jeans(wavelength, T):
    return FIRST_CONSTANT / SECOND_CONSTANT * T / np.square(wavelength * wavelength)


LAWS = {"Planck": planck, "Rayleigh-Jeans": rayleigh_jeans}


class Spectrum(NamedTuple):
    wavelength: np.ndarray
    radiance: np.ndarray


@dataclass(frozen=True)
class Detector:
    """The true process. It counts ``gain`` photons for each unit of radiance, and adds a ``bias`` to every reading."""

    window: tuple[float, float] = (15.0, 30.0)
    gain: float = 1e5
    bias: float = 0.0
    temperature: float = 4000.0
    law: Callable = planck

    def record(self, size, rng):
        wavelength = np.linspace(*self.window, size)
        counts = rng.poisson(self.gain * self.law(wavelength, self.temperature))
        return Spectrum(wavelength, counts / self.gain + self.bias)


@dataclass(frozen=True)
class Model:
    """A law with Gaussian noise of one width and no bias, so neither candidate is the true process.

    The published figures take the loss at the true temperature and simulate at the fitted one. ``scored_at``
    reproduces that; left out, the fitted temperature serves both.
    """

    law: Callable
    temperature: float
    sigma: float
    scored_at: float | None = None

    def loss(self, data):
        residual = data.radiance - self.law(data.wavelength, self.scored_at or self.temperature)
        return 0.5 * (residual / self.sigma) ** 2 + np.log(self.sigma * np.sqrt(2 * np.pi))

    def simulate(self, data, *, rng):
        return Spectrum(data.wavelength, rng.normal(self.law(data.wavelength, self.temperature), self.sigma))


def fit(law, data, *, temperature=None):
    """Minimise the mean loss plus the study's weak penalties, σ^(-1/128) + log₂(T / 4000)² / 288.

    σ has a nearly closed form at each T, which leaves Gauss-Newton steps in ln T. A given temperature is kept.
    """
    stiffness = 1 / (144 * np.log(2) ** 2)
    T = temperature or 4000.0
    for _ in range(50):
        mean = law(data.wavelength, T)
        residual = data.radiance - mean
        variance = max(residual @ residual / len(residual), 1e-300)
        slope = (law(data.wavelength, T * (1 + 1e-6)) - mean) * 1e6
        pull = slope @ residual / (len(residual) * variance) - stiffness * np.log(T / 4000)
        step = pull / (slope @ slope / (len(residual) * variance) + stiffness)
        if temperature or abs(step) < 1e-6:
            break
        T *= np.exp(np.clip(step, -0.7, 0.7))
    return Model(law, T, np.sqrt(variance / (1 - variance ** (-1 / 256) / 128)))


def candidates(data, *, temperature=None, scored_at=None):
    """Both laws, fitted to the data."""
    return {name: replace(fit(law, data, temperature=temperature), scored_at=scored_at) for name, law in LAWS.items()}


def _replication(detector, rng, *, published, known_temperature=False):
    models = candidates(
        detector.record(4096, rng),
        temperature=detector.temperature if known_temperature else None,
        scored_at=detector.temperature if published else None,
    )
    return misspec.Replication(models, detector.record(1024, rng), detector.record(12_288, rng))


def _either_law(rng):
    return (rayleigh_jeans, planck)[rng.integers(2)]


def _varied_detector(rng, shortest, width):
    start = rng.uniform(*shortest)
    window = start, start + rng.uniform(*width)
    gain, temperature = 2 ** rng.uniform(13, 20), rng.uniform(1000, 5000)
    return Detector(window, gain, rng.normal(0, 1e-4), temperature, _either_law(rng))


def infrared(rng, *, published=False):
    """An experiment that starts at 10 to 20 μm, with any gain, temperature and bias, and either law as the truth."""
    return _replication(_varied_detector(rng, (10, 20), (5, 20)), rng, published=published)


def microwave(rng, *, published=False):
    """The same from 20 to 500 μm on, where the two laws nearly coincide and few photons arrive."""
    return _replication(_varied_detector(rng, (20, 500), (200, 500)), rng, published=published)


def bias_only(rng):
    """Only the bias and the true law vary, and the candidates know the temperature."""
    detector = Detector(bias=rng.uniform(-1e-4, 1e-4), law=_either_law(rng))
    return _replication(detector, rng, published=False, known_temperature=True)


EPISTEMIC_DISTRIBUTIONS = {"infrared": infrared, "microwave": microwave, "bias only": bias_only}


def main(arguments=None):
    parser = argparse.ArgumentParser(description="Choose c for the black-body study.")
    parser.add_argument("--experiments", type=int, default=1024, help="for each epistemic distribution")
    parser.add_argument("--only", choices=EPISTEMIC_DISTRIBUTIONS, help="one epistemic distribution")
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--report", help="an HTML file to write")
    options = parser.parse_args(arguments)

    chosen = {name: draw for name, draw in EPISTEMIC_DISTRIBUTIONS.items() if options.only in (None, name)}
    calibration = misspec.calibrate(
        chosen, c=2.0 ** np.arange(-4, 5), n_experiments=options.experiments, n_jobs=options.jobs, rng=options.seed
    )
    print(calibration)
    if options.report:
        misspec.report.write(calibration, options.report)


if __name__ == "__main__":
    main()
