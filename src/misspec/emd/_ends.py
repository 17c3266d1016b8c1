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
    centre, spread = grid.observed[[0, -1], None], grid.discrepancy[[0, -1], None]
    room, span, scales = centre[0] - grid.floor, centre[1] - centre[0], np.sqrt(c_values)
    with np.errstate(divide="ignore"):
        limits = 1 / scales
    loosest, strictest = limits.max(), limits.min()
    shifts, strains, accepted, proposed = [], [], 0, 0
    while accepted < size:
        # Enough for the rest at the rate seen so far, and an eighth more.
        batch = min(9 * (size - accepted) * (proposed + 1) // (8 * accepted + 8) + 16, _LARGEST_BATCH)
        shift = rng.standard_normal((2, batch))
        shift *= spread
        # A proposal crosses the floor, or the other end, once √c exceeds 1 / strain.
        with np.errstate(all="ignore"):
            strain = np.fmax(np.fmax(-shift[0] / room, (shift[0] - shift[1]) / span), 0)
        useful = (strain <= loosest).nonzero()[0]
        shifts.append(shift.take(useful, axis=1))
        strains.append(strain.take(useful))
        accepted, proposed = accepted + int(np.count_nonzero(strains[-1] <= strictest)), proposed + batch
    shift, strain = np.concatenate(shifts, axis=1), np.concatenate(strains)
    ends = np.empty((2, len(limits), size))
    ends[...] = shift[:, None, :size]
    for row in (limits < strain[:size].max()).nonzero()[0]:
        # Later proposals take the places of those that this c refuses.
        refused = (strain[:size] > limits[row]).nonzero()[0]
        spare = (strain[size:] <= limits[row]).nonzero()[0][: len(refused)] + size
        ends[0, row, refused], ends[1, row, refused] = shift[0].take(spare), shift[1].take(spare)
    ends *= scales[:, None]
    ends += centre[..., None]
    # Only rounding can have crossed the two limits.
    np.maximum(ends[0], grid.floor, out=ends[0])
    np.maximum(ends[1], ends[0], out=ends[1])
    return ends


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
