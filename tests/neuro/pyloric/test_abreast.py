"""Circuits in the vector lanes against single runs, which use another method, at a far tighter tolerance."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from misspec import InputError, MisspecWarning
from misspec.neuro.pyloric import NEURONS, Circuit, InputNoise, Synapse, lp_circuit, simulate, sweep, three_cell_circuit


def pair(*synapses, **options):
    return Circuit({"a": "AB/PD 3", "b": "LP 1"}, synapses, **options)


PAIRS = [
    pair(),
    pair(Synapse("a", "b", 30), Synapse("a", "b", 10, reversal=0.0), Synapse("b", "a", 3, "acetylcholine")),
    pair(Synapse("b", "b", 10), current={"a": ([100, 300.5], [-0.2, 0.1]), "b": 0.05}),
    pair(current={"b": (np.arange(0, 1200, 0.7), 0.1 * np.sin(np.arange(1715) / 50))}),
    pair(current={"b": -1.5}),
]


def assert_close(trace, exact, spikes=0.02):
    for cell in exact.spikes:
        assert_allclose(trace.spikes[cell], exact.spikes[cell], atol=spikes, rtol=0)
        assert np.sqrt(np.mean((trace.voltage[cell] - exact.voltage[cell]) ** 2)) < 0.1


def test_circuits_of_mixed_shapes_and_wirings_match_single_runs():
    cells = [Circuit({"x": name}) for name in NEURONS if name not in ("LP 4", "LP 5")]
    trios = [three_cell_circuit(lp=lp) for lp in ("LP 1", "LP 2", "LP 4")]
    circuits = [*cells[:5], *PAIRS, *trios, *cells[5:], *(lp_circuit(f"LP {k}") for k in (1, 2, 3))]
    swept = sweep(circuits, 1200, discard=100, sample_interval=0.5, n_jobs=1)
    for position, circuit in enumerate(circuits):
        exact = simulate(circuit, 1200, discard=100, sample_interval=0.5, tolerance=1e-9)
        assert_close(swept.traces[position], exact)
        assert swept.traces[position].n_steps != simulate(circuit, 1200, sample_interval=None).n_steps


@pytest.mark.parametrize("shared", [True, False])
def test_each_lane_gets_the_noise_of_a_single_run(shared):
    noise = InputNoise(0.05, 3.0, shared=shared)
    swept = sweep(PAIRS[:3], 1100, sample_interval=1, noise=noise, rng=4)
    for position, rng in enumerate(np.random.default_rng(4).spawn(3)):
        exact = simulate(PAIRS[position], 1100, sample_interval=1, noise=noise, tolerance=1e-9, rng=rng)
        assert_close(swept.traces[position], exact)


def test_a_circuit_does_not_feel_its_neighbours_or_the_number_of_jobs():
    few = sweep(PAIRS[:3], 600, sample_interval=1, n_jobs=1).traces
    many = sweep([*PAIRS[::-1] * 3, *PAIRS[:3]], 600, sample_interval=1, n_jobs=2).traces
    for position, trace in few.items():
        assert_array_equal(many[15 + position].voltage["b"], trace.voltage["b"])


def test_a_lane_that_diverges_leaves_the_others_and_its_successor_alone():
    cell = Circuit({"x": "LP 2"})
    runaways = [Circuit({"x": [0] * 8}, current={"x": nA}) for nA in (0.628, -0.628)]
    with pytest.warns(MisspecWarning, match="2 of 12 circuits diverged.*left the range"):
        swept = sweep([*runaways, *[cell] * 10], 1500, sample_interval=1, n_jobs=1)
    assert_allclose(swept.table.diverged_at[:2], [250, 150])
    assert swept.table.given_up_at.isna().all()
    assert_close(swept.traces[2], simulate(cell, 1500, sample_interval=1, tolerance=1e-9))
    assert_array_equal(swept.traces[11].voltage["x"], swept.traces[2].voltage["x"])


@pytest.mark.parametrize("copies", [1, 2], ids=["singly", "abreast"])
def test_hopeless_circuits_are_given_up(copies):
    firing = Circuit({"x": "LP 2"})
    circuits = [firing, replace(firing, current={"x": ([1500], [-0.3])})] * copies

    def silent(spikes, time):
        return spikes["x"][-1] < time - 1000

    swept = sweep(circuits, 5000, sample_interval=10, give_up=silent)
    assert_array_equal(swept.table.given_up_at, [np.nan, 3000] * copies)
    assert not swept.table.diverged.any()
    assert list(swept.traces) == [0, 2][:copies]
    assert swept.cells.spikes[1, "x"] == len(simulate(circuits[1], 3000).spikes["x"])
    with pytest.raises(InputError, match="give_up must be a function"):
        sweep(circuits, 100, give_up=True)
