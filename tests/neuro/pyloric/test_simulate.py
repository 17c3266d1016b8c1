import os
import pickle
import re
import subprocess
import sys
from dataclasses import asdict, replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import solve_ivp

from misspec import InputError
from misspec.neuro.pyloric import (
    NEURONS,
    Circuit,
    DivergenceError,
    InputNoise,
    Neuron,
    Synapse,
    simulate,
    three_cell_circuit,
    warm_up,
)
from misspec.neuro.pyloric._equations import VARIANTS, gate_table, kinetics

LEAKY = Neuron(0, 0, 0, 0, 0, 0, 0, leak=0.1)


def test_circuit_e_has_the_three_phase_rhythm():
    trace = simulate(three_cell_circuit(), 10_000, discard=3000, sample_interval=None)
    summary = trace.summary
    assert trace.pyloric
    assert_allclose(summary.period, 1857, rtol=0.01)
    assert_allclose(summary.spikes_per_burst, [32, 20, 14], atol=0.5)
    assert_allclose(summary.start_phase, np.array([0, 884, 1013]) / 1857, atol=0.01)


def test_circuit_e_keeps_its_order_for_a_minute_after_a_warm_up():
    assert simulate(warm_up(three_cell_circuit()), 60_000, discard=3000, sample_interval=None).pyloric


def test_the_error_falls_at_fifth_order():
    """A current that is listed at every multiple of h, with a loose tolerance, makes each step h long."""
    first_spike = simulate(three_cell_circuit(), 400).spikes["AB/PD"][0]
    before = simulate(three_cell_circuit(), first_spike - 2).final_state
    circuit = replace(three_cell_circuit(), initial=before)
    exact = simulate(circuit, 8, tolerance=1e-12).final_state
    errors = []
    for n_steps in (400, 800, 1600):  # finer steps are as accurate as the yardstick
        grid = np.linspace(0, 8, n_steps + 1)
        trace = simulate(replace(circuit, current={"LP": (grid, 0 * grid)}), 8, tolerance=1e-2)
        assert trace.n_steps <= n_steps + 2
        errors.append(np.abs(trace.final_state - exact)[0, :13].max())
    assert_allclose(-np.diff(np.log2(errors)), 5, atol=0.5)


def test_a_tighter_tolerance_gives_a_smaller_error_for_the_work_of_fifth_order():
    runs = [simulate(Circuit({"x": "AB/PD 3"}), 3000, tolerance=10.0**-k) for k in (5, 7, 9, 12)]
    errors = [np.abs(run.spikes["x"] - runs[-1].spikes["x"]).max() for run in runs[:-1]]
    slope = np.polyfit(np.log([run.n_steps for run in runs[:-1]]), np.log(errors), 1)[0]
    assert slope < -4.5


@pytest.mark.parametrize("variant", VARIANTS)
def test_the_tables_match_the_formulas(variant):
    voltage = np.random.default_rng(0).uniform(-200, 200, 5000)
    table = gate_table(VARIANTS[variant])
    row, within = np.divmod((voltage + 200) * (len(table) - 1) / 400, 1)
    found = np.polyval(np.moveaxis(table[row.astype(int)], 1, 0), within[:, None, None])[..., 2:15]
    steady, tau = kinetics(voltage, VARIANTS[variant])
    assert_allclose(found[:, 0], steady, atol=1e-8)
    assert_allclose(found[:, 1] * tau, 1, rtol=1e-7)


def test_a_passive_cell_follows_the_closed_form_through_a_pulse():
    trace = simulate(Circuit({"x": LEAKY}, current={"x": ([20.5, 1500], [0.628, 0])}), 1600, sample_interval=0.3)

    def charging(since):
        return 10 * -np.expm1(-np.maximum(trace.time - since, 0) / 10)

    assert_allclose(trace.voltage["x"], -50 + charging(20.5) - charging(1500), atol=2e-3)


@pytest.mark.parametrize(
    ("variant", "transmitter", "reversal", "conductance", "potential"),
    [
        ("prinz", "glutamate", None, 0.5 / 628, -70),
        ("prinz", "acetylcholine", None, 0.5 / 628, -80),
        ("prinz", "glutamate", 0.0, 0.5 / 628, 0),
        ("rl", "glutamate", None, 5 / 6, 70),
    ],
)
def test_a_synapse_settles_at_its_closed_form(variant, transmitter, reversal, conductance, potential):
    """The presynaptic cell is held at −35 mV, where s is 1/2, or 5/6 in variant rl."""
    synapse = Synapse("pre", "post", 1.0, transmitter, reversal=reversal)
    circuit = Circuit({"post": LEAKY, "pre": LEAKY}, [synapse], current={"pre": 1.5 * 0.628}, variant=variant)
    expected = (0.1 * -50 + conductance * potential) / (0.1 + conductance)
    assert_allclose(simulate(circuit, 1500).final_state[:, 0], [expected, -35], atol=1e-4)


def test_the_input_noise_has_the_stated_covariance():
    current = InputNoise(0.3, 4.0).sample(np.arange(400_000) * 0.7, rng=0)
    lags = np.arange(20)
    covariance = [np.mean(current[: len(current) - lag] * current[lag:]) for lag in lags]
    # 40,000 independent stretches leave a standard error of 0.7% of the variance.
    assert_allclose(covariance, 0.09 * np.exp(-((lags * 0.7) ** 2) / 32), atol=0.09 * 0.025)
    assert abs(current.mean()) < 0.006


def test_the_input_noise_is_stationary_from_time_zero():
    draws = np.array([InputNoise(1.0, 10.0).sample([0, 2.5, 10], rng=seed) for seed in range(2000)])
    assert_allclose(np.cov(draws.T)[0], np.exp([0, -1 / 32, -1 / 2]), atol=0.1)


def test_the_noise_that_is_sampled_is_the_noise_that_is_injected():
    noise, grid = InputNoise(0.2, 30.0), np.arange(0, 2100.01, 0.05)
    current = noise.sample(grid, rng=5)
    trace = simulate(Circuit({"a": LEAKY, "b": LEAKY}), 2100, sample_interval=7, noise=noise, rng=5)
    expected = solve_ivp(
        lambda t, v: 0.1 * (-50 - v) + np.interp(t, grid, current) / 0.628,
        (0, 2100),
        [-50],
        t_eval=trace.time,
        rtol=1e-7,
    )
    assert_allclose(trace.voltage["a"], expected.y[0], atol=5e-3)
    assert_array_equal(trace.voltage["a"], trace.voltage["b"])


def test_the_process_that_compiles_gives_the_same_digits_as_those_that_load_its_cache(tmp_path):
    code = (
        "from misspec.neuro.pyloric import *;"
        "print(simulate(three_cell_circuit(), 500, noise=InputNoise(0.05, 10), rng=0).final_state.tolist())"
    )
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    compiled, loaded = (subprocess.check_output([sys.executable, "-c", code], env=environment) for _ in range(2))
    assert list(tmp_path.rglob("*advance*.nbi"))
    assert compiled == loaded


def test_unshared_noise_is_independent_between_cells():
    noise = InputNoise(0.2, 5.0, shared=False)
    a, b = simulate(Circuit({"a": LEAKY, "b": LEAKY}), 50_000, sample_interval=5, noise=noise, rng=0).voltage.values()
    assert abs(np.corrcoef(a, b)[0, 1]) < 0.1
    assert a.std() == pytest.approx(b.std(), rel=0.1)


def test_sampling_does_not_change_the_solution_and_a_run_can_go_on():
    circuit = three_cell_circuit()
    whole, spikes_only = simulate(circuit, 2000), simulate(circuit, 2000, sample_interval=None)
    assert_array_equal(whole.final_state, spikes_only.final_state)
    assert (len(whole.time), whole.time[-1], whole.voltage["LP"][0]) == (20_001, 2000, -50)
    rest = simulate(replace(circuit, initial=simulate(circuit, 700).final_state), 1300)
    assert_allclose(rest.spikes["LP"] + 700, whole.spikes["LP"][whole.spikes["LP"] > 700], atol=0.01)


def test_more_spikes_than_one_buffer_holds_are_all_found():
    times = np.arange(0, 1000, 0.5)
    square = (times, np.resize([80 * 6.28, 0], len(times)))
    trace = simulate(Circuit({"x": replace(LEAKY, leak=10)}, current={"x": square}), 1000)
    assert_allclose(np.diff(trace.spikes["x"])[1:], np.ones(998), atol=1e-4)
    assert_allclose(trace.voltage["x"][15::10], trace.voltage["x"][15], atol=1e-2)


def test_a_cell_can_be_given_in_four_ways():
    neuron = NEURONS["LP 2"]
    ways = ["LP 2", neuron, asdict(neuron), list(asdict(neuron).values())]
    assert len(np.unique(Circuit(dict(zip("abcd", ways, strict=True))).conductances, axis=0)) == 1


def test_a_circuit_cannot_be_changed_in_place_even_after_a_trip_to_a_worker():
    circuit = warm_up(Circuit({"x": LEAKY}, [Synapse("x", "x", 3)], current={"x": 0.1}, variant="rl", name="mine"), 5)
    copy = pickle.loads(pickle.dumps(circuit))
    assert repr(copy) == repr(circuit)
    for mapping in (circuit.cells, circuit.current, copy.cells):
        with pytest.raises(TypeError):
            mapping["x"] = "LP 1"


def test_divergence_names_the_circuit_the_cell_and_the_time():
    # With no conductance, 0.628 nA charges the cell by 1 mV/ms.
    circuit = Circuit({"ok": "LP 1", "bare": [0] * 8}, current={"bare": 0.628}, name="trial 7")
    with pytest.raises(DivergenceError, match=r"'trial 7' diverged at 250 ms.*'bare' left the range"):
        simulate(circuit, 1000)


def test_absurd_conductances_stop_instead_of_hanging():
    with pytest.raises(DivergenceError, match=r"circuit of x diverged.*too fast"):
        simulate(Circuit({"x": [1e9] * 8}), 1000)


CELL = Circuit({"x": "LP 1"})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Circuit({"LP": [100, 0, -8, 40, 5, 75, 0, 0]}), "Cell 'LP': The conductance cas"),
        (lambda: replace(LEAKY, kd=float("nan")), "conductance kd"),
        (lambda: Circuit({"LP": [1, 2, 3]}), "their shape is (3,)"),
        (lambda: Circuit({"LP": {"Na": 1}}), "but it has Na"),
        (lambda: Circuit({"LP": "LP 6"}), "not 'LP 6'"),
        (lambda: Circuit(["LP 1"]), "cells must map"),
        (lambda: replace(CELL, synapses=[Synapse("x", "PY", 3)]), "one of 'x', not 'PY'"),
        (lambda: replace(CELL, synapses=[("x", "x", 3)]), "Synapse(pre, post, strength)"),
        (lambda: Synapse("a", "b", -3), "strength of the synapse from 'a' to 'b'"),
        (lambda: Synapse("a", "b", 3, "gaba"), "not 'gaba'"),
        (lambda: three_cell_circuit(strengths={"PY-AB": 3}), "not 'PY-AB'"),
        (lambda: three_cell_circuit(strengths={"AB-LP": -3}), "strengths['AB-LP']"),
        (lambda: replace(CELL, variant="macke"), "not 'macke'"),
        (lambda: replace(CELL, current={"y": 1}), "not 'y'"),
        (lambda: replace(CELL, current={"x": (100, 0.5)}), "a pair (times in ms, values in nA)"),
        (lambda: replace(CELL, current={"x": ([0, 1], [1])}), "2 times but 1 values"),
        (lambda: replace(CELL, current={"x": ([5, 1], [1, 1])}), "index 1 is 1 ms, after 5 ms"),
        (lambda: replace(CELL, initial=np.zeros(15)), "shape (1, 15)"),
        (lambda: replace(CELL, initial=np.zeros((1, 15))), "Ca of cell 'x' is 0"),
        (lambda: simulate("LP 1", 10), "must be a Circuit"),
        (lambda: simulate(CELL, 10, discard=10), "includes discard"),
        (lambda: simulate(CELL, 1e9), "over the limit"),
        (lambda: simulate(CELL, 10, tolerance=1e-20), "tolerance must lie"),
        (lambda: simulate(CELL, 10, noise=0.1), "InputNoise(std, tau)"),
        (lambda: InputNoise(0.1, 0.001), "tau is in ms"),
        (lambda: simulate(CELL, 10).record("LP"), "not 'LP'"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=re.escape(message)):
        call()
