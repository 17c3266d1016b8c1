"""The curvature of one state, with the reasons to believe or doubt it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from misspec._checks import Floats
from misspec._errors import warn
from misspec.flows._fit import Fitted
from misspec.flows._network import Network
from misspec.flows._quadratic import Quadratic, fit_quadratic
from misspec.flows._reconstruction import read_spectrum

_MOST_BENT = 0.5
# The median of one or two numbers is their mean, so with fewer dimensions left the floor equals the error.
_FEWEST_FOR_FLOOR = 3
_NEGLIGIBLE = 0.01


@dataclass(frozen=True, eq=False)
class Curvature:
    """The curvature at the centre of one state, by the best start. A sphere's is positive, a saddle's negative.

    Attributes
    ----------
    state, dimension
        Which state, and how many latent dimensions were taken as its manifold.
    sectional
        The sectional curvature averaged over all tangent planes, in 1 / (the data's unit)². A surface has one plane,
        and this is its Gaussian curvature. NaN for a curve.
    sectional_min, sectional_max
        Its extremes over the tangent planes.
    scalar
        The scalar curvature, d (d − 1) times ``sectional``.
    mean
        The length of the mean curvature vector, in 1 / (the data's unit).
    spread
        For each of those five names, the standard deviation over starts; NaN for a single start.
    starts
        The five figures and the held-out reconstruction ``error`` of every start, best first.
    error, noise_floor
        The held-out mean squared distance per channel from this manifold, and what noise alone would leave.
    warnings
        Signs that the fit has failed, which makes it look flat.
    """

    state: int
    dimension: int
    sectional: float
    sectional_min: float
    sectional_max: float
    scalar: float
    mean: float
    spread: Mapping[str, float]
    starts: pd.DataFrame
    error: float
    noise_floor: float
    warnings: tuple[str, ...]

    def __str__(self) -> str:
        shown = ["mean"] if self.dimension == 1 else ["sectional", "scalar", "mean"]
        if self.dimension > 2:
            shown[1:1] = ["sectional_min", "sectional_max"]
        over = f"± the spread over {len(self.starts)} starts" if len(self.starts) > 1 else "from one start"
        lines = [f"Curvature of state {self.state} in {self.dimension} dimension{'s' * (self.dimension > 1)}, {over}:"]
        for name in shown:
            spread = f" ± {self.spread[name]:.2g}" if len(self.starts) > 1 else ""
            lines.append(f"  {name:<14}{getattr(self, name):> .3g}{spread}")
        lines.append(f"Held-out error {self.error:.3g}; noise floor {self.noise_floor:.3g}.")
        return "\n".join([*lines, *(f"Warning: {doubt}" for doubt in self.warnings)])


def approximate(network: Network, state: int, dimension: int, width: float) -> Quadratic:
    """The quadratic approximation of a state's leading latent dimensions, with the others held at its mean."""
    centre, widths = (values[state] for values in network.latent_moments())

    def chart(u: Floats) -> Floats:
        latents = np.tile(centre, (len(u), 1))
        latents[:, :dimension] += u * widths[:dimension]
        return network.decode(latents)

    return fit_quadratic(chart, dimension, width)


def measure_curvature(fits: Sequence[Fitted], state: int, dimension: int, width: float) -> Curvature:
    n_channels = len(fits[0].network.mean)
    rows = []
    for fit in fits:
        geometry = approximate(fit.network, state, dimension, width).geometry()
        least, greatest = geometry.sectional_range()
        rows.append(
            {
                "sectional": geometry.scalar / (dimension * (dimension - 1)) if dimension > 1 else np.nan,
                "sectional_min": least,
                "sectional_max": greatest,
                "scalar": geometry.scalar if dimension > 1 else 0.0,
                "mean": geometry.mean,
                "error": float(fit.errors.given_state(state)[dimension]) / n_channels,
            }
        )
    starts = pd.DataFrame(rows).rename_axis("start")
    floor = float(read_spectrum(fits[0].network, fits[0].errors, state).floor[dimension]) / n_channels
    return Curvature(
        state=state,
        dimension=dimension,
        **rows[0],
        spread=starts.drop(columns="error").std().to_dict(),
        starts=starts,
        noise_floor=floor,
        warnings=warn(signs_of_failure(fits[0], state, dimension)),
    )


def signs_of_failure(fit: Fitted, state: int, dimension: int) -> list[str]:
    spectrum = read_spectrum(fit.network, fit.errors, state)
    n_channels = len(fit.network.mean)
    remedy = "Try more starts, blocks or epochs, or another number of states."
    doubts = []
    if not fit.errors.counts[state]:
        doubts.append(f"No held-out sample is in state {state}, so nothing checks its shape. Use fewer states.")
    elif not spectrum.near_floor(dimension):
        error, floor = np.array([spectrum.left[dimension], spectrum.floor[dimension]]) / n_channels
        if spectrum.dimension is None:
            cause = "no dimension stands out from the noise"
        elif spectrum.dimension > dimension:
            cause = f"the signal seems to fill {spectrum.dimension} dimensions"
        else:
            cause = "either signal is left over or some channels are much noisier than others"
        doubts.append(
            f"The reconstruction of state {state} from {dimension} dimension(s) is not near the noise floor: the "
            f"held-out error is {error:.3g} against {floor:.3g}, and {cause}. A failed fit looks flat, so do not "
            f"trust its shape. {remedy}"
        )
    elif n_channels - dimension < _FEWEST_FOR_FLOOR and spectrum.left[dimension] > _NEGLIGIBLE * spectrum.left[0]:
        doubts.append(
            f"{spectrum.left[dimension] / spectrum.left[0]:.0%} of the variance of state {state} is off its manifold, "
            f"and {n_channels} channels are too few to tell whether that is noise. A failed fit looks flat, so look "
            "at misspec.plot.flows.manifold before you trust its shape."
        )
    bent = fit.errors.bent[state, : dimension + 1]
    if bent.max() > _MOST_BENT:
        doubts.append(
            f"In state {state}, latent dimension {bent.argmax() + 1} is {bent.max():.0%} a function of the earlier "
            f"ones. The flow has missed a bend, so it looks too flat and its dimension too high. {remedy}"
        )
    if not fit.converged:
        doubts.append("Training stopped at max_epochs, and an unfinished fit looks too flat. Raise max_epochs.")
    return doubts
