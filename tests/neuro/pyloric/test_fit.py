import json
import runpy
import shutil
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import misspec
from misspec import InputError, MisspecWarning
from misspec.neuro import pyloric
from misspec.neuro.pyloric.search import _target
from misspec.neuro.pyloric.search._descent import Descent
from misspec.neuro.pyloric.search._result import beyond_chance
from misspec.neuro.pyloric.search._space import space_of
from misspec.neuro.pyloric.search._start import CircuitSearch

FIXTURE = Path(__file__).parents[2] / "fixtures" / "circuit-fit-v1" / "fit.json"
PACEMAKER = pyloric.Circuit({"AB/PD": "AB/PD 2"})
ANIMAL = {"period": 1170.9, "duration[AB/PD]": 206.0}


def features(circuit, names=tuple(ANIMAL)):
    return pyloric.simulate(circuit, 16_000, discard=6_000, sample_interval=None).cycles[list(names)]


def changed(circuit, **conductances):
    (cell, neuron), *_ = circuit.cells.items()
    return replace(circuit, cells={cell: replace(pyloric.NEURONS.get(neuron, neuron), **conductances)})


@pytest.fixture
def checkpoint(tmp_path):
    return shutil.copy(FIXTURE, tmp_path)


@pytest.fixture
def stored(checkpoint, monkeypatch):
    monkeypatch.setattr(CircuitSearch, "__call__", lambda self, start: pytest.fail("a stored start was made again"))
    return pyloric.fit(PACEMAKER, ANIMAL, solutions=3, checkpoint=checkpoint, n_jobs=1)


def test_solutions_make_the_rhythm_and_differ():
    fit = pyloric.fit(PACEMAKER, ANIMAL, solutions=2, bounds={"na": (100, 300)}, n_jobs=1, rng=1)
    assert not fit.warnings
    assert fit.values.loc["na[AB/PD]"].between(100, 300).all()
    for name, circuit in fit.circuits.items():
        measured = features(circuit).mean()
        assert_allclose(measured, list(ANIMAL.values()), rtol=0.1)
        assert_allclose(measured, fit.features.loc[name, list(ANIMAL)], rtol=0.02)
    first, second = (circuit.conductances for circuit in fit.circuits.values())
    assert ((first > 2 * second) | (second > 2 * first)).any()
    assert "pinned" not in set(fit.parameters.role)


def test_one_conductance_is_recovered_from_a_table_of_cycles_on_any_backend_and_after_a_stop(tmp_path):
    start = pyloric.Circuit({"x": "AB/PD 3"})
    cycles = features(changed(start, kca=9.0), ["period", "duration[x]"])

    def fitted(starts, **options):
        with pytest.warns(MisspecWarning, match="Only 1 of the 5 distinct"):
            return pyloric.fit(start, cycles, free="kca", within=0.03, starts=starts, **options)

    whole = fitted(2, n_jobs=1, rng=0)
    assert whole.values.loc["kca[x]", "circuit 1"] == pytest.approx(9, rel=0.06)
    assert "may allow no more" in whole.warnings[0]
    fixed = np.delete(whole.circuits["circuit 1"].conductances, 4)
    assert_allclose(fixed, np.delete(start.conductances, 4))

    first = fitted(1, n_jobs=1, rng=0, checkpoint=tmp_path / "fit.json")
    distributed = pytest.importorskip("distributed")
    with (
        distributed.Client(
            processes=False, n_workers=1, protocol="tcp://", host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ),
        joblib.parallel_config(backend="dask"),
    ):
        resumed = fitted(2, checkpoint=tmp_path / "fit.json")
    assert resumed.starts.seconds[0] == first.starts.seconds[0]
    pd.testing.assert_frame_equal(resumed.starts.drop(columns="seconds"), whole.starts.drop(columns="seconds"))
    pd.testing.assert_frame_equal(resumed.parameters, whole.parameters)


def test_a_rhythm_out_of_reach_is_said_to_be(tmp_path):
    cell = pyloric.Circuit({"x": "PY 2"})
    with pytest.warns(MisspecWarning, match="No start came within 10%.*None has every feature"):
        fit = pyloric.fit(cell, {"period": 500}, free="h", starts=1, checkpoint=tmp_path / "fit.json", n_jobs=1)
    assert not fit.circuits
    assert str(fit).startswith("No circuit is within 10% of the period. 0 of 1 starts")
    assert "No circuit" in misspec.report.write(fit, tmp_path / "fit.html").read_text(encoding="utf-8")
    with pytest.raises(InputError, match="found no circuit"):
        fit.candidates(pyloric.InputNoise(0.01, 100))


def test_a_stored_fit_opens_whole(stored):
    starts = [start for start in json.loads(FIXTURE.read_text())["starts"] if (start["misfit"] or 1) <= 0.1]
    assert stored.values["circuit 1"].to_dict() == starts[0]["values"]
    assert stored.features.loc["circuit 1"].to_dict() == starts[0]["features"] | {"misfit": starts[0]["misfit"]}
    for first, second in combinations(stored.values, 2):
        pair = stored.values[[first, second]]
        assert (pair.max(axis=1) >= 2 * pair.min(axis=1)).any()


def test_roles_say_what_changing_a_conductance_does(stored):
    table = stored.parameters
    ratio = table.largest / table.smallest
    assert (ratio[table.role == "compensated"] >= 2).all()
    for name in (table.effect.idxmin(), table.effect.idxmax()):
        current, moved = name.partition("[")[0], []
        for circuit in stored.circuits.values():
            value = getattr(circuit.cells["AB/PD"], current)
            after = [features(changed(circuit, **{current: value * factor})).mean() for factor in (0.5, 2)]
            moved.append(not np.allclose(after, features(circuit).mean(), rtol=0.1))
        assert (sum(moved) >= 2) == (table.role[name] != "loose")
        assert name in next(line for line in stored.findings if line.lower().startswith(table.role[name]))


@pytest.mark.parametrize("n_circuits", [2, 5, 20])
def test_circuits_strewn_at_random_pin_down_nothing_in_95_fits_of_100(n_circuits):
    spans = np.ptp(np.random.default_rng(0).random((4000, 31, n_circuits)), axis=2)
    assert np.mean([beyond_chance(each, n_circuits).any() for each in spans]) == pytest.approx(0.05, abs=0.012)
    assert not beyond_chance(np.zeros(31), 1).any()


@pytest.mark.filterwarnings("ignore:.*most rows lie beyond the simulations")
def test_in_the_example_the_planned_current_singles_out_each_true_circuit(stored):
    example = runpy.run_path(str(Path(__file__).parents[3] / "examples" / "pyloric_fit.py"))
    assert example["verified"](stored, ANIMAL)["largest error"].max() < 0.1
    cell, level = stored.plan().index[0]
    verdicts = dict(example["verdicts"](stored, ANIMAL, {cell: level}, 0))
    assert {truth: verdict.contenders for truth, verdict in verdicts.items()} == {c: [c] for c in stored.circuits}
    assert stored.plan([0.0]).pairs.item() == 0


def test_a_plan_counts_only_the_rhythms_that_survive_the_noise(stored):
    assert stored.plan([0.0]).rhythmic.item() == 3
    assert stored.plan([0.0], noise=pyloric.InputNoise(3, 5_000), rng=0).rhythmic.item() < 3
    with pytest.raises(InputError, match="InputNoise"):
        stored.plan(noise=0.01)


def test_the_plots_and_the_report_show_every_circuit(stored, tmp_path):
    places = misspec.plot.pyloric.solutions(stored).axes[0].lines
    assert_allclose(places[1].get_xdata(), stored.values["circuit 2"] / stored.parameters.upper)
    panels = misspec.plot.pyloric.rhythms(stored).axes
    assert [axes.get_title("left") for axes in panels] == list(stored.circuits)
    time, voltage = panels[0].lines[0].get_data()
    assert time[np.argmax(voltage > -10)] == pytest.approx(0, abs=0.2)
    page = misspec.report.write(stored, tmp_path / "fit.html").read_text(encoding="utf-8")
    assert all(text in page for text in ("3 circuits are within 10%", "kca[AB/PD]", "nA into AB/PD"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"circuit": changed(PACEMAKER, a=1)}, "another circuit"),
        ({"target": {"period": 1170.9}}, "another target"),
        ({"free": "kca"}, "other free parameters"),
        ({"within": 0.05}, "another value of within"),
        ({"rng": 5}, "another seed"),
    ],
)
def test_a_checkpoint_of_another_fit_is_refused_and_kept(checkpoint, change, message):
    with pytest.raises(InputError, match=message):
        pyloric.fit(**{"circuit": PACEMAKER, "target": ANIMAL} | change, checkpoint=checkpoint)
    assert Path(checkpoint).read_bytes() == FIXTURE.read_bytes()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [('"values"', '"x"', "damaged"), ('"format_version": 1', '"format_version": 2', "Upgrade")],
)
def test_a_damaged_or_newer_checkpoint_is_refused(checkpoint, old, new, message):
    Path(checkpoint).write_text(FIXTURE.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        pyloric.fit(PACEMAKER, ANIMAL, checkpoint=checkpoint)


def test_parameters_are_chosen_by_name_or_group_and_the_narrower_bound_wins():
    circuit = pyloric.three_cell_circuit()
    assert len(space_of(circuit, None, None).names) == 31
    bounds = {"kca[LP]": (1, 2), "kca": (0, 30), "acetylcholine": (1, 100)}
    space = space_of(circuit, ["kca", "acetylcholine[AB/PD->PY]"], bounds)
    assert space.names == ["kca[AB/PD]", "kca[LP]", "kca[PY]", "acetylcholine[AB/PD->PY]"]
    middle = space.circuit_with(space.values_at(np.full(4, 0.5)))
    assert_allclose(middle.conductances[:, 4], [15, 1.5, 15])
    assert_allclose([synapse.strength for synapse in middle.synapses], [30, 30, 10, 10, 30, 1, 30])
    assert space.differ(np.array([0.01, 1, 10, 1]), np.array([0.1, 1.9, 20, 2]), 2).tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"free": "KCa[LP]"}, r"Did you mean 'kca\[LP\]'"),
        ({"free": []}, "names no parameter"),
        ({"free": "LP", "bounds": {"PY": (0, 1)}}, "not among the free"),
        ({"bounds": {"na": (5, 1)}}, "lower < upper"),
        ({"target": {"period": 1.17}}, "is in ms"),
        ({"target": {"phase[LP]": 0.4}}, "needs a 'period'"),
        ({"target": {"period": 1000, "phase[LP]": 41}}, "share of the cycle"),
        ({"target": {"period": 1000, "phase[AB/PD]": 0.1}}, "no feature"),
        ({"target": {"period": 1000, "duration[LP]": 1200}}, "shorter than the period"),
        ({"target": [1170.9]}, "must map features"),
        ({"within": 10}, "0.1 for 10%"),
        ({"fold": 1}, "above 1"),
    ],
)
def test_bad_requests_are_named(change, message):
    with pytest.raises(InputError, match=message):
        pyloric.fit(**{"circuit": pyloric.three_cell_circuit(), "target": ANIMAL} | change)


def test_a_burst_with_the_right_timing_does_not_excuse_other_spikes():
    def bursts(start, length):
        return (np.arange(start, 20_000, 1000.0)[:, None] + np.linspace(0, length, 11)).ravel()

    target = _target.Target({"period": 1000.0, "duration[b]": 100.0, "phase[b]": 0.3})
    clean = {"a": bursts(0, 200), "b": bursts(300, 105)}
    twice = clean | {"b": np.sort(np.append(clean["b"], bursts(700, 50)[::2]))}
    assert target._score(clean, ["a", "b"], 0, 20_000).misfit == pytest.approx(0.05)
    assert target._score(twice, ["a", "b"], 0, 20_000).misfit > 0.2


@pytest.mark.parametrize(
    ("burst", "misfit"),
    [([0, 4, 8, 12, 92, 96, 100], 0.8), ([0, 92, 96, 100], 0.92), ([0, 4, 10, 20, 35, 60, 100], 0)],
    ids=["a plateau", "a plateau after one spike", "spikes that slow down"],
)
def test_a_burst_of_the_right_length_must_not_stall(burst, misfit):
    trains = {"a": (np.arange(500, 20_000, 1000.0)[:, None] + burst).ravel()}
    target = _target.Target({"period": 1000.0, "duration[a]": 100.0})
    assert target._score(trains, ["a"], 0, 20_000).misfit == pytest.approx(misfit)


def test_the_descent_crosses_a_staircase_in_many_dimensions():
    rng = np.random.default_rng(0)
    slopes, goal, descent = rng.normal(size=(6, 30)), rng.uniform(0.2, 0.8, 30), Descent(np.full(30, 0.5), rng)
    for _ in range(12):
        points = descent.ask(32)
        errors = np.round(np.tanh((points - goal) @ slopes.T / 2) / 0.05) * 0.05
        descent.tell(points, (errors**2).sum(axis=1), errors)
    assert np.abs(errors).max(axis=1).min() <= 0.05
