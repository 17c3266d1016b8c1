import pickle
import runpy
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import misspec
from misspec import InputError, MisspecWarning
from misspec.neuro import pyloric
from misspec.neuro.pyloric import Circuit, CircuitModel, CycleModel, InputNoise, SpikeTrains

NOISE = InputNoise(0.0196, 100)
DEAD = pyloric.Neuron(0, 0, 0, 0, 0, 0, 0, 0.01)
QUICK = {"n_rows": 1, "tolerance": 1e-4, "n_jobs": 1}


@pytest.fixture(scope="module")
def models():
    cells = {"true": "AB/PD 3", "other": "AB/PD 1", "dead": DEAD}
    return {name: CycleModel(Circuit({"c": cell}), NOISE, duration=33_000, **QUICK) for name, cell in cells.items()}


def observed(seed):
    return pyloric.simulate(
        Circuit({"c": "AB/PD 3"}), 40_000, discard=3000, sample_interval=None, noise=NOISE, tolerance=1e-4, rng=seed
    )


@pytest.mark.parametrize("seed", range(3))
def test_the_true_circuit_is_best_on_its_cycles_and_the_dead_cell_is_rejected(models, seed):
    with pytest.warns(MisspecWarning):
        result = misspec.compare(models, observed(seed), n_paths=512, rng=0)
    assert result.contenders == ["true"]
    assert "dead" in result.rejected
    assert "Model 'dead': there were no rows in 16 simulations" in "".join(result.warnings)


def test_the_loss_does_not_depend_on_phase_or_on_the_form_of_the_data(models):
    trace, model = observed(0), pickle.loads(pickle.dumps(models["true"]))
    later = SpikeTrains({"c": trace.spikes["c"] + 777}, start=3777, stop=40_777)
    assert_allclose(model.loss(later), model.loss(trace))
    assert_allclose(model.loss(trace.cycles), model.loss(trace))
    assert model.simulate(trace, rng=0).shape == trace.cycles.shape


def test_a_check_names_the_feature_that_is_wrong(models):
    assert not misspec.check(models["true"], observed(0), simulations=60, rng=0).findings
    cycles = observed(0).cycles
    findings = misspec.check(models["true"], cycles.assign(period=cycles.period + 500), simulations=60, rng=0).findings
    assert findings[0].text.startswith("For period")


def test_a_follower_is_scored_in_the_cycles_of_the_pacemaker_that_the_columns_imply():
    pair = Circuit({"a": "AB/PD 3", "b": "AB/PD 1"})
    model = CycleModel(pair, NOISE, duration=9000, **QUICK)
    trains = SpikeTrains(pyloric.simulate(pair, 12_000, sample_interval=None).spikes, pacemaker="b")
    assert model.simulator_for(trains.cycles)[0] is model.simulator_for(trains)[0]
    assert "phase[a]" in model.simulator_for(trains)[0].rows


def test_the_published_recording_rejects_the_dead_cell_by_its_spikes_where_the_pointwise_loss_warns():
    data, circuits = pyloric.lp_recording(rng=1), {"true": pyloric.lp_circuit("LP 1"), "dead": Circuit({"LP": DEAD})}
    with pytest.warns(MisspecWarning, match="no better than a flat line"):
        pointwise = {name: CircuitModel(circuit, "LP").fit(data) for name, circuit in circuits.items()}
    assert "flat line" in pointwise["dead"].warnings[0]
    with pytest.warns(MisspecWarning):
        result = misspec.compare(pointwise, data, groups=data.groups(250), n_paths=512, rng=0)
    assert result.warnings[0].startswith("Models 'true' and 'dead': the prediction is no better than a flat line")

    models = {
        name: CycleModel(circuit, NOISE, per="spike", duration=8000, **QUICK) for name, circuit in circuits.items()
    }
    with pytest.warns(MisspecWarning, match="no rows|too few"):
        result = misspec.compare(models, data, n_paths=512, rng=0)
    assert (result.kept, result.rejected) == (["true"], ["dead"])
    with pytest.raises(InputError, match='per="spike"'):
        CycleModel(circuits["true"], NOISE).loss(data)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: CycleModel(Circuit({"c": DEAD}), None), "only under noise"),
        (lambda: CycleModel(Circuit({"c": DEAD}), NOISE, duration=40), "includes discard"),
        (lambda: CycleModel(Circuit({"c": DEAD}), NOISE).loss(np.zeros(3)), "not a ndarray"),
        (lambda: CycleModel(Circuit({"c": DEAD}), NOISE).loss(SpikeTrains({"LP": [1, 9]})), "have a cell 'LP'"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_the_features_of_a_slow_wave_ignore_the_electrode_s_offset():
    time = np.arange(0, 8000.0)
    up = time % 1000 < 400
    voltage = 20.0 * up + 60 * (up & (time % 50 == 25))
    swing, level = (
        CycleModel(Circuit({"c": DEAD}), NOISE, per=per, duration=3100, **QUICK).simulator_for(
            pyloric.Recording(time, voltage + offset)
        )[1][name]
        for per, name, offset in [("cycle", "swing[c]", -60), ("spike", "level[c]", -45)]
    )
    assert_allclose(swing, 20 + 60 * 9 / 251, atol=0.3)
    assert_allclose(level[:6], 20 + 60 * 2 / 51)


def test_the_example_runs(monkeypatch, capsys):
    example = runpy.run_path(str(Path(__file__).parents[3] / "examples" / "pyloric_cycles.py"))
    for name in "ABCD":
        del example["CELLS"][name]
    monkeypatch.setattr(pyloric, "CycleModel", partial(CycleModel, duration=6000, tolerance=1e-4))
    monkeypatch.setattr(sys, "argv", ["", "--seconds", "4", "--per", "spike", "--rows", "1", "--recordings", "2"])
    example["main"]()
    assert "Best: true. Ruled out: dead." in capsys.readouterr().out
