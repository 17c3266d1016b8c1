"""The curvature of one state, with the reasons to believe or doubt it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from misspec._checks import Floats, integer
from misspec._errors import InputError
from misspec.flows._channels import Channels
from misspec.flows._cross_check import Dimensions, cross_check
from misspec.flows._reconstruction import doubts_about_dimension, read_spectrum
from misspec.flows.local import Survey
from misspec.flows.network import FlowNetwork
from misspec.flows.surfaces import FIGURES, Quadratic, figures, fit_quadratic
from misspec.flows.training import TrainedStart

_WIDTH = 0.5
_SAME_BEND = 0.06
# A state that turns by less than this angle over one standard deviation is flat at any width.
_FLAT = 0.1
_MOST_DIMENSIONS = 32
_MOST_BENT = 0.5
# The median of one or two numbers is their mean, so with fewer dimensions left the floor equals the error.
_FEWEST_FOR_FLOOR = 3
_NEGLIGIBLE = 0.01


@dataclass(frozen=True, eq=False)
class Curvature:
    """The curvature at the centre of one state. A sphere's is positive, a saddle's negative.

    Attributes
    ----------
    state, dimension
        Which state, and the dimension that its manifold was taken to have.
    sectional
        The sectional curvature averaged over all tangent planes, in 1 / (the data's unit)². A surface has one plane,
        and this is its Gaussian curvature. NaN for a curve.
    sectional_min, sectional_max
        Its extremes over the tangent planes.
    scalar
        The scalar curvature, d (d − 1) times ``sectional``.
    mean
        The length of the mean curvature vector, in 1 / (the data's unit).
    point
        Where the figures hold, (channels,).
    n_samples
        How many samples about that point gave the figures; 0 if they are those of the best start's quadratic.
    standard_errors
        For each of the five figures, its jackknife error; NaN unless they come from the samples.
    spread
        For each of them, the standard deviation over the starts' quadratics; NaN for a single start.
    starts
        The five figures and the held-out reconstruction ``error`` of every start's quadratic, best first.
    error, noise_floor
        The held-out mean squared distance per channel from the best start's manifold, and what noise alone would leave.
    warnings
        Signs that the fit has failed, which makes it look flat, or that the state has no centre.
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
    point: Floats
    n_samples: int
    standard_errors: Mapping[str, float]

    def __str__(self) -> str:
        shown = ["mean"] if self.dimension == 1 else ["sectional", "scalar", "mean"]
        if self.dimension > 2:
            shown[1:1] = ["sectional_min", "sectional_max"]
        if self.n_samples:
            over, errors = f"± standard errors, from {self.n_samples:,} samples", self.standard_errors
        else:
            over = f"± the spread over {len(self.starts)} starts" if len(self.starts) > 1 else "from one start"
            errors = self.spread
        lines = [f"Curvature of state {self.state} in {self.dimension} dimension{'s' * (self.dimension > 1)}, {over}:"]
        for name in shown:
            error = "" if np.isnan(errors[name]) else f" ± {errors[name]:.2g}"
            lines.append(f"  {name:<14}{getattr(self, name):> #.3g}{error}")
        if not self.n_samples:
            lines.append(f"Held-out error {self.error:.3g}; noise floor {self.noise_floor:.3g}.")
        return "\n".join([*lines, *(f"Warning: {doubt}" for doubt in self.warnings)])


def approximate(network: FlowNetwork, state: int, dimension: int, width: float) -> Quadratic:
    """The quadratic approximation of a state's leading latent dimensions, with the others held at its mean."""
    centre, widths = (values[state] for values in network.latent_moments())

    def chart(u: Floats) -> Floats:
        latents = np.tile(centre, (len(u), 1))
        latents[:, :dimension] += u * widths[:dimension]
        return network.decode(latents)

    return fit_quadratic(chart, dimension, width)


def dimensions_of(fit: TrainedStart, surveys: Sequence[Survey], state: int) -> Dimensions:
    return cross_check(read_spectrum(fit.network, fit.errors, state).dimension, surveys[state : state + 1])


def checked_dimension(fit: TrainedStart, state: int, given: int | None, estimated: int | None) -> int:
    n_ordered = len(fit.errors.flow) - 1
    if given is None and (estimated is None or estimated > n_ordered):
        spectrum = read_spectrum(fit.network, fit.errors, state)
        doubt = doubts_about_dimension(replace(spectrum, dimension=estimated), n_ordered)[0]
        raise InputError(f"State {state}: {doubt} To go on with this fit, pass `dimension`.")
    return integer(estimated if given is None else given, "dimension", maximum=min(n_ordered, _MOST_DIMENSIONS))


def measure_curvature(
    fits: Sequence[TrainedStart],
    surveys: Sequence[Survey],
    channels: Channels,
    state: int,
    dimension: int | None,
    width: float | None,
) -> Curvature:
    """From the samples, if no ``width`` is asked for and they show this dimension; else from the best start."""
    best, both = fits[0], dimensions_of(fits[0], surveys, state)
    dimension = checked_dimension(best, state, dimension, both.settled)
    n_channels = len(best.network.mean)
    quadratics = [approximate(fit.network, state, dimension, width or _WIDTH) for fit in fits]
    starts = pd.DataFrame([figures(quadratic.geometry()) for quadratic in quadratics]).rename_axis("start")
    sampled = surveys[state].curvature if width is None and both.local == dimension else None
    if sampled:
        values, errors, point = sampled.figures, sampled.standard_errors, np.array(sampled.point)
        doubts = [_no_centre(state, both, sampled.n_samples / surveys[state].n_samples)] if both.differ else []
        if not sampled.fits:
            doubts.append(
                f"The curvature of state {state} changes within the {sampled.n_samples} samples nearest to `point`, so "
                "it may be off by more than its standard error. More samples would narrow the window."
            )
    else:
        values, errors, point = starts.iloc[0].to_dict(), {}, quadratics[0].offset
        doubts = signs_of_failure(best, state, dimension) + both.doubts()
        if width is None and not doubts:
            doubts = _width_matters(best.network, state, dimension, values)
    distances = [float(fit.errors.given_state(state)[dimension]) / n_channels for fit in fits]
    return Curvature(
        state=state,
        dimension=dimension,
        **{name: values.get(name, np.nan) for name in FIGURES},
        spread=starts.std().to_dict(),
        starts=starts.assign(error=distances),
        error=distances[0],
        noise_floor=float(read_spectrum(best.network, best.errors, state).floor[dimension]) / n_channels,
        warnings=tuple(doubts),
        point=channels.widen(point[None])[0],
        n_samples=sampled.n_samples if sampled else 0,
        standard_errors={name: errors.get(name, np.nan) for name in FIGURES},
    )


def _width_matters(network: FlowNetwork, state: int, dimension: int, wide: Mapping[str, float]) -> list[str]:
    narrow = figures(approximate(network, state, dimension, _WIDTH / 2).geometry())
    bends = [math.sqrt(max(each["mean"] ** 2, abs(np.nan_to_num(each["sectional"])))) for each in (wide, narrow)]
    is_flat = max(bends) * network.latent_moments()[1][state, :dimension].max() < _FLAT
    if is_flat or math.isclose(*bends, rel_tol=_SAME_BEND):
        return []
    return [
        f"The samples give no curvature of their own for state {state}, and the flow's depends on the width: its "
        f"radius is {1 / bends[0]:.3g} at a width of {_WIDTH}, and {1 / bends[1]:.3g} at {_WIDTH / 2}. It is rough."
    ]


def _no_centre(state: int, both: Dimensions, share: float) -> str:
    return (
        f"The flow has not unfolded state {state} into {both.local} dimension(s), so its centre is arbitrary and the "
        f"starts' own figures do not hold. The curvature is fitted to {share:.0%} of the state's samples. It is that "
        "at `point`, and may differ elsewhere."
    )


def signs_of_failure(fit: TrainedStart, state: int, dimension: int) -> list[str]:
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
