"""Two simulated black-body spectra: one that tells three radiation laws apart, and one that cannot."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from misspec._checks import Seed
from misspec.curves import Curve, Fits, fit
from misspec.selection import Comparison

TEMPERATURE = 4000.0
_WAVELENGTH, _RADIANCE = "wavelength (µm)", "radiance (kW/sr/m²/nm)"
# 2hc² and hc/k, in the units of those two columns.
_CONSTANTS = {"c1": 119.1043, "c2": 14387.77}
_LAWS = {
    "Planck": "c1 / wavelength**5 / expm1(c2 / (wavelength * T))",
    "Wien": "c1 / wavelength**5 * exp(-c2 / (wavelength * T))",
    "Rayleigh-Jeans": "c1 / c2 * T / wavelength**4",
}


@dataclass(frozen=True)
class Instrument:
    """A photon counter: ``gain`` counts for a unit of radiance, and an ``offset`` that no model knows of."""

    name: str
    shortest: float
    longest: float
    gain: float
    offset: float
    n_points: int
    laws: tuple[str, ...]

    def measure(self, rng: np.random.Generator) -> pd.DataFrame:
        wavelength = np.linspace(self.shortest, self.longest, self.n_points)
        radiance = _CONSTANTS["c1"] / wavelength**5 / np.expm1(_CONSTANTS["c2"] / (wavelength * TEMPERATURE))
        return pd.DataFrame(
            {_WAVELENGTH: wavelength, _RADIANCE: rng.poisson(self.gain * radiance) / self.gain + self.offset}
        )


@dataclass(frozen=True)
class Case:
    title: str
    fits: Fits
    comparison: Comparison

    @property
    def outcome(self) -> str:
        result = self.comparison
        if len(result.kept) == 1:
            return f"decided for {result.best}"
        leaning = f": {result.best} is better on these data, but a small bias could reverse that"
        return f"undecided between {' and '.join(result.kept)}{leaning * (len(result.contenders) == 1)}"


INSTRUMENTS = (
    Instrument("Around the peak", 0.4, 4.0, gain=1000, offset=0.0, n_points=400, laws=tuple(_LAWS)),
    # Wien's law cannot reach these radiances at any temperature, so it has no fit here.
    Instrument(
        "Far in the infrared", 15.0, 30.0, gain=1e6, offset=1e-5, n_points=2000, laws=("Planck", "Rayleigh-Jeans")
    ),
)
INTRODUCTION = (
    "Being behind is not being ruled out. Here are two simulated spectra of a black body, fitted by radiation laws "
    "whose noise is not quite right, so that no model is true."
)


def simulated_cases(rng: Seed) -> list[Case]:
    curves = {
        name: Curve(law, y="radiance", start={"T": 3000}, bounds={"T": (1, None)}, constants=_CONSTANTS)
        for name, law in _LAWS.items()
    }
    cases = []
    for instrument, child in zip(INSTRUMENTS, np.random.default_rng(rng).spawn(len(INSTRUMENTS)), strict=True):
        fits = fit({law: curves[law] for law in instrument.laws}, instrument.measure(child), rng=child)
        title = f"{instrument.name}, {instrument.shortest:g} to {instrument.longest:g} µm"
        title += ", with a small offset in the detector" if instrument.offset else ""
        cases.append(Case(title, fits, fits.compare(rng=child)))
    return cases
