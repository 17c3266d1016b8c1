"""The constants and gating functions of the model, and the tables that the kernel reads in their place.

Units: ms, mV, µM, mS/cm² and µA/cm². The membrane holds 1 µF/cm², so 1 µA/cm² moves the voltage by 1 mV/ms.
"""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from misspec._checks import Floats

STATE = (
    *("V", "Ca"),
    *("m_na", "m_cat", "m_cas", "m_a", "m_kca", "m_kd", "m_h"),
    *("h_na", "h_cat", "h_cas", "h_a"),
    *("s_glutamate", "s_acetylcholine"),
)
TRANSMITTERS = ("glutamate", "acetylcholine")
DECAYS = (40.0, 100.0)  # ms, by transmitter

# The membrane's area is 0.628e-3 cm².
NANOAMPERES = 0.628  # in 1 µA/cm²
NANOSIEMENS = 628.0  # in 1 mS/cm²

VOLTAGE_LIMIT = 200.0
ROWS_PER_MV = 2
DEGREE = 5
LANES = 16  # a cell's state, padded to whole vector registers
# During a spike a synapse's time constant falls as low as 1e-36 ms, and its rate would magnify rounding errors.
_SHORTEST_TAU = 1e-6


@dataclass(frozen=True)
class Variant:
    calcium_factor: float  # µM per µA/cm²
    reversals: tuple[float, float]  # mV, by transmitter
    release_threshold: float  # mV
    release_slope: float  # mV
    synaptic_unit: float  # mS/cm² for a strength of 1


VARIANTS = {
    "prinz": Variant(14.96 * NANOAMPERES, (-70.0, -80.0), -35.0, 5.0, 1 / NANOSIEMENS),
    "rl": Variant(14.96, (70.0, 80.0), -35.0 - math.log(5), 1.0, 1.0),
}


def cold_state(n_cells: int) -> Floats:
    return np.tile([-50.0, 0.05, *[0.0] * 7, *[1.0] * 4, 0.0, 0.0], (n_cells, 1))


def kinetics(v: Floats, variant: Variant) -> tuple[Floats, Floats]:
    """The steady state and time constant of each gate, along a new last axis. m_kca lacks its factor Ca/(Ca + 3)."""

    def sigmoid(shift: float, slope: float) -> Floats:
        return np.asarray(1 / (1 + np.exp((v + shift) / slope)))

    released = sigmoid(-variant.release_threshold, -variant.release_slope)
    # Not 1 - released, which rounds to zero during a spike.
    withheld = sigmoid(-variant.release_threshold, variant.release_slope)
    gates = [
        (sigmoid(25.5, -5.29), 2.64 - 2.52 * sigmoid(120, -25)),
        (sigmoid(27.1, -7.2), 43.4 - 42.6 * sigmoid(68.1, -20.5)),
        (sigmoid(33, -8.1), 2.8 + 14 / (np.exp((v + 27) / 10) + np.exp(-(v + 70) / 13))),
        (sigmoid(27.2, -8.7), 23.2 - 20.8 * sigmoid(32.9, -15.2)),
        (sigmoid(28.3, -12.6), 180.6 - 150.2 * sigmoid(46, -22.7)),
        (sigmoid(12.3, -11.8), 14.4 - 12.8 * sigmoid(28.3, -19.2)),
        (sigmoid(75, 5.5), 2 / (np.exp(-(v + 169.7) / 11.6) + np.exp((v - 26.7) / 14.3))),
        (sigmoid(48.9, 5.18), 1.34 * sigmoid(62.9, -10) * (1.5 + sigmoid(34.9, 3.6))),
        (sigmoid(32.1, 5.5), 210 - 179.6 * sigmoid(55, -16.9)),
        (sigmoid(60, 6.2), 120 + 300 / (np.exp((v + 55) / 9) + np.exp(-(v + 65) / 16))),
        (sigmoid(56.9, 4.9), 77.2 - 58.4 * sigmoid(38.9, -26.5)),
        (released, DECAYS[0] * withheld + _SHORTEST_TAU),
        (released, DECAYS[1] * withheld + _SHORTEST_TAU),
    ]
    steady, tau = zip(*gates, strict=True)
    return np.stack(steady, axis=-1), np.stack(tau, axis=-1)


@cache
def gate_table(variant: Variant) -> Floats:
    """Piecewise polynomials in the voltage for each gate's steady state and rate, 1/τ.

    The shape is (rows, DEGREE + 1, 2, LANES), with the highest power first; a row's polynomials take the position in
    that row, from 0 to 1. The lanes follow `STATE`, and those of V and Ca hold zeros.
    """
    n_rows = round(2 * VOLTAGE_LIMIT * ROWS_PER_MV) + 1
    nodes = (1 + np.polynomial.chebyshev.chebpts1(DEGREE + 1)) / 2
    steady, tau = kinetics((np.arange(n_rows)[:, None] + nodes) / ROWS_PER_MV - VOLTAGE_LIMIT, variant)
    table = aligned_zeros(n_rows, DEGREE + 1, 2, LANES)
    for which, values in enumerate([steady, 1 / tau]):
        table[:, :, which, 2 : len(STATE)] = np.linalg.solve(np.vander(nodes), values)
    return table


@cache
def packed_table(variant: Variant) -> Floats:
    """`gate_table` without padding or the slow synapse: (rows, DEGREE + 1, 24), each steady state before its rate."""
    pairs = gate_table(variant)[..., 2 : len(STATE) - 1].swapaxes(-1, -2)
    table = aligned_zeros(len(pairs), DEGREE + 1, pairs[0, 0].size)
    table[:] = pairs.reshape(table.shape)
    return table


def aligned_zeros(*shape: int) -> Floats:
    """Zeros that start on a cache line and share none, so that no vector straddles two and threads do not collide."""
    size = math.prod(shape)
    room = np.zeros(size + 16)
    start = -room.ctypes.data % 64 // 8
    return room[start : start + size].reshape(shape)
