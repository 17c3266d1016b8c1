"""The two end points of a path: normal about the observed ones, given that they are in order and above the floor."""

import math

import numpy as np
from scipy.special import ndtr

from misspec._checks import Floats
from misspec.emd._grid import Grid

_LARGEST_BATCH = 1 << 20
# Standard deviations beyond which a normal density is below rounding.
_REACH = 10.0


def draw_ends(grid: Grid, c_values: Floats, size: int, rng: np.random.Generator) -> Floats:
    """Starts and ends, (2, values of c, size). All values of c take their proposals from the same normal draws."""
    centre = grid.observed[[0, -1], None]
    spreads = np.sqrt(c_values)[:, None, None] * grid.discrepancy[[0, -1], None]
    accepted, counts = np.empty((2, len(c_values), size)), [0] * len(c_values)
    batch = 2 * size
    while min(counts) < size:
        normal = rng.standard_normal((2, min(batch, _LARGEST_BATCH)))
        for row, count in enumerate(counts):
            if count < size:
                ends = spreads[row] * normal
                ends += centre
                valid = ((ends[0] <= ends[1]) & (ends[0] >= grid.floor)).nonzero()[0][: size - count]
                counts[row] += len(valid)
                accepted[:, row, count : counts[row]] = ends.take(valid, axis=1)
        batch *= 2
    return accepted


def end_moments(grid: Grid, c: float, height_mean: float, height_variance: float) -> tuple[float, float]:
    """The mean and standard deviation of start + (end - start) W, from those of the independent W."""
    from scipy.integrate import quad_vec

    span = float(grid.observed[-1] - grid.observed[0])
    start_sd, end_sd = (math.sqrt(c) * float(grid.discrepancy[i]) for i in (0, -1))
    centre = grid.offset + (float(grid.observed[0]) + span * height_mean)
    unit = max(start_sd, end_sd)
    if unit == 0:
        return centre, span * math.sqrt(height_variance)

    def given_start(z: float) -> Floats:
        """With a and b the end points' shifts in ``unit``: the integrals of 1, a, b, a², ab and b² over b."""
        room = span - start_sd * z
        cut = max(min(-room / end_sd, 40.0), -40.0) if end_sd else -40.0
        mass, edge = float(ndtr(-cut)), math.exp(-(cut**2) / 2) / math.sqrt(2 * math.pi)
        a, b, b_squared = z * start_sd / unit, edge * end_sd / unit, (mass + cut * edge) * (end_sd / unit) ** 2
        return np.asarray(math.exp(-(z**2) / 2) * np.array([mass, a * mass, b, a * a * mass, a * b, b_squared]))

    if start_sd == 0:
        integrals = given_start(0.0)
    else:
        low = max((grid.floor - float(grid.observed[0])) / start_sd, -_REACH)
        high = min((span + _REACH * end_sd) / start_sd, _REACH)
        # Here the end point's room begins to run out, which can happen abruptly.
        knee = (span - _REACH * end_sd) / start_sd
        integrals = quad_vec(given_start, low, high, epsrel=1e-11, points=[knee] if low < knee < high else None)[0]
    _, a, b, aa, ab, bb = (float(value) for value in integrals / integrals[0])

    start_share = 1 - height_mean
    shift = start_share * a + height_mean * b
    shift_variance = start_share**2 * aa + 2 * start_share * height_mean * ab + height_mean**2 * bb - shift**2
    rise_variance = aa - 2 * ab + bb - (b - a) ** 2
    rise_rms = math.hypot(span + unit * (b - a), unit * math.sqrt(max(rise_variance, 0)))
    deviation = math.hypot(unit * math.sqrt(max(shift_variance, 0)), rise_rms * math.sqrt(height_variance))
    return centre + unit * shift, deviation
