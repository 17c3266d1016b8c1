"""Against solutions of another implementation, integrated at tolerance 1e-10."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from misspec.neuro import pyloric

TIGHT = 1e-9
SENSITIVE = {("prinz", "LP 4"), ("prinz", "LP 5"), ("rl", "LP 4"), ("rl", "LP 5"), ("rl", "PY 4")}
REPRODUCIBLE = [(v, name) for v in ("prinz", "rl") for name in pyloric.NEURONS if (v, name) not in SENSITIVE]


def started(circuit, state, s):
    return replace(circuit, initial=np.column_stack([state, np.full((len(state), 2), s)]))


@pytest.fixture(scope="module")
def isolated(shared):
    return pd.read_csv(shared / "reference" / "pyloric" / "isolated_neurons.csv", index_col=["variant", "neuron"])


@pytest.mark.parametrize(("variant", "name"), [*REPRODUCIBLE, ("prinz", "LP 4"), ("rl", "LP 4"), ("rl", "LP 5")])
def test_class_and_period_of_isolated_neurons_at_the_default_accuracy(isolated, variant, name):
    circuit = pyloric.Circuit({"cell": name}, variant=variant)
    found = pyloric.simulate(circuit, 20_000, discard=10_000, sample_interval=None).summary.loc["cell"]
    expected = isolated.loc[variant, name]
    assert found.activity == expected.activity
    assert_allclose(found.period, expected.period_ms, rtol=0.01)
    assert_allclose(found.spikes_per_burst, expected.spikes_per_burst, rtol=0.01)
    assert_allclose(found.burst_duration, expected.burst_duration_ms, rtol=0.01)


@pytest.mark.parametrize(("variant", "name"), REPRODUCIBLE)
def test_spike_times_of_isolated_neurons_at_a_tight_setting(reference, variant, name):
    stored = reference("isolated")
    circuit = pyloric.Circuit({"cell": name}, initial=[stored["cold_state"]], variant=variant)
    spikes = pyloric.simulate(circuit, 20_000, sample_interval=None, tolerance=TIGHT).spikes["cell"]
    assert_allclose(spikes, stored[f"{variant}_{name.replace('/', '').replace(' ', '')}_spikes"], atol=0.1, rtol=0)


@pytest.mark.parametrize("tolerance", [1e-7, TIGHT])
def test_spike_times_and_voltage_of_circuit_e(reference, tolerance):
    stored = reference("circuit_3e")
    circuit = started(pyloric.three_cell_circuit(), stored["state0"], stored["s0"])
    trace = pyloric.simulate(circuit, 10_000, sample_interval=0.5, tolerance=tolerance)
    assert trace.pyloric
    assert_allclose(trace.summary.period["AB/PD"], 1857, rtol=0.01)
    for cell, voltage in zip(trace.voltage, stored["V"], strict=True):
        assert_allclose(trace.spikes[cell], stored[f"{cell.replace('/', '')}_spikes"], atol=0.1, rtol=0)
        assert np.sqrt(np.mean((trace.voltage[cell] - voltage) ** 2)) < 0.05


@pytest.mark.parametrize(("variant", "lp"), [("rl", 1), ("rl", 2), ("rl", 3), ("prinz", 4)])
def test_the_two_cell_circuit(reference, variant, lp):
    stored = reference("ab_lp")
    circuit = started(pyloric.lp_circuit(f"LP {lp}", variant=variant), stored[f"{variant}_LP{lp}_state0"], stored["s0"])
    spikes = pyloric.simulate(circuit, 7000, sample_interval=None, tolerance=TIGHT).spikes
    assert_allclose(spikes["LP"], stored[f"{variant}_LP{lp}_spikes"], atol=0.1, rtol=0)
    assert_allclose(spikes["AB/PD"], stored[f"{variant}_AB_spikes"], atol=0.1, rtol=0)


def test_the_warm_up_reaches_the_stored_state(reference):
    stored = reference("isolated")
    cold = pyloric.Circuit({"a": "AB/PD 3", "b": "LP 3"}, initial=[stored["cold_state"]] * 2, variant="rl")
    warm = pyloric.warm_up(replace(cold, synapses=[pyloric.Synapse("a", "b", 3)], current={"b": 1}), tolerance=TIGHT)
    assert_allclose(warm.initial[:, :13], [stored["rl_ABPD3_state10s"], stored["rl_LP3_state10s"]], rtol=1e-3)
    assert not warm.initial[:, 13:].any()


def test_the_published_recording_and_its_risks(reference):
    """The paper's own input noise, given as a current that is held for 0.05 ms at a time."""
    stored, starts = reference("emd_experiment"), reference("ab_lp")
    times = np.arange(0, 7000, 0.05)
    coarse = np.arange(0, 7001.0)
    bumps = np.exp(-(((coarse[:, None] - stored["noise_times"].ravel()) / 100) ** 2)) @ stored["noise_weights"].ravel()
    current = (times, -0.628 * np.interp(times + 0.025, coarse, bumps))
    circuits = [started(pyloric.lp_circuit(f"LP {k}"), starts[f"rl_LP{k}_state0"], starts["s0"]) for k in (1, 2, 3)]
    driven = replace(circuits[0], current={"AB/PD": current, "LP": current})
    trace = pyloric.simulate(driven, 6999, discard=3000, sample_interval=1)
    assert np.mean(np.trunc(trace.voltage["LP"] + stored["obs_noise"]) == stored["rl_y"]) > 0.95

    data = pyloric.Recording(trace.time, stored["rl_y"])
    risks = [pyloric.CircuitModel(circuit, "LP").refit(data).loss(data).mean() for circuit in circuits]
    assert_allclose(risks, [4.244, 4.255, 4.198], atol=0.001)
