import tracemalloc

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from misspec import InputError, MisspecWarning
from misspec.neuro.pyloric import Circuit, InputNoise, simulate, sweep, three_cell_circuit
from misspec.neuro.pyloric._sweep import SPIKES_KEPT
from misspec.neuro.pyloric.rhythms._rhythm import rhythm


def bursts(start, length, *, period=1000.0, stop=10_000):
    return (np.arange(start, stop, period)[:, None] + np.linspace(0, length, 11)).ravel()


def test_the_summary_of_known_spike_trains():
    trains = {"AB/PD": bursts(0, 300), "LP": bursts(400, 200), "PY": bursts(700, 250), "T": np.arange(5.0, 1e4, 40)}
    found = rhythm(trains | {"S": np.empty(0), "stops": np.arange(5.0, 900, 40)}, 0, 10_000)
    assert (found.pyloric, found.period) == (True, 1000)
    assert found.cells["LP"] == pytest.approx(("bursting", 110, 8, 1000, 11, 200, 0.2, 0.4, 0.6, ""))
    assert found.cells["T"][:4] == ("tonic", 250, 0, 40)
    assert (found.cells["S"].activity, found.cells["stops"].activity) == ("silent", "irregular")


@pytest.mark.parametrize("start", [0, 150, 350, 500, 800])
@pytest.mark.parametrize("stop", [9000, 9150, 9350, 9500, 9800])
def test_the_pyloric_order_does_not_depend_on_where_the_window_cuts(start, stop):
    trains = {"AB/PD": bursts(0, 300), "LP": bursts(400, 200), "PY": bursts(700, 350)}
    found = rhythm({cell: t[(t >= start) & (t <= stop)] for cell, t in trains.items()}, start, stop)
    assert found.pyloric
    assert found.cells["PY"].spikes_per_burst == 11


@pytest.mark.parametrize(
    "change",
    [
        {"LP": bursts(700, 200), "PY": bursts(400, 200)},
        {"LP": bursts(200, 200)},
        {"LP": bursts(400, 580)},
        {"PY": bursts(700, 250, period=2000)},
        {"PY": bursts(700, 50, period=500)},
        {"PY": np.arange(5.0, 1e4, 40)},
        {"PY": np.empty(0)},
    ],
    ids=["swapped", "overlaps AB", "outlasts PY", "skips cycles", "bursts twice", "tonic", "silent"],
)
def test_other_rhythms_are_not_pyloric(change):
    trains = {"AB/PD": bursts(0, 300), "LP": bursts(400, 200), "PY": bursts(700, 250)}
    assert not rhythm(trains | change, 0, 10_000).pyloric


def test_a_sweep_gives_what_single_runs_give_and_marks_what_diverges():
    circuits = {
        "e": three_cell_circuit(),
        "runaway": Circuit({"x": [0] * 8}, current={"x": 0.628}),
        ("LP", 0): three_cell_circuit(strengths={"AB-LP": 0, "PD-LP": 0, "PY-LP": 0}),
    }
    with pytest.warns(MisspecWarning, match=r"1 of 3 circuits diverged.*circuits\['runaway'\]"):
        result = sweep(circuits, 13_000, discard=3000, n_jobs=2)
    assert result.table.pyloric.tolist() == [True, False, False]
    assert result.table.diverged.tolist() == [False, True, False]
    assert_allclose(result.table.diverged_at, [np.nan, 250, np.nan])
    assert result.cells.loc["runaway"].isna().all(axis=None)
    assert result.warnings
    assert not result.traces
    alone = simulate(circuits["e"], 13_000, discard=3000)
    pd.testing.assert_frame_equal(result.cells.loc["e"], alone.summary, check_dtype=False)


def test_each_circuit_has_its_own_noise_whatever_the_backend():
    def voltages(n_jobs):
        options = {"noise": InputNoise(0.05, 10), "sample_interval": 1, "rng": 3, "n_jobs": n_jobs}
        return [trace.voltage["x"] for trace in sweep([Circuit({"x": "LP 2"})] * 2, 500, **options).traces.values()]

    serial = voltages(1)
    assert not np.array_equal(*serial)
    assert_array_equal(voltages(2), serial)
    distributed = pytest.importorskip("distributed")
    with (
        distributed.Client(
            processes=False, n_workers=1, protocol="tcp://", host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as client,
        distributed.get_task_stream(client) as stream,
        joblib.parallel_config(backend="dask"),
    ):
        assert_array_equal(voltages(-1), serial)
    assert stream.data


def test_memory_does_not_grow_with_the_simulated_time():
    circuit, noise, peaks = Circuit({"x": "LP 4"}, current={"x": 0.3}), InputNoise(1e-4, 5.0), []
    # The first run pays for the imports, and both others fill the buffer of spikes.
    for duration in (100, 180_000, 540_000):
        tracemalloc.start()
        result = sweep([circuit], duration, discard=50, noise=noise, tolerance=1e-4, n_jobs=1, rng=0)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.1 * peaks[1]
    row = result.cells.loc[0, "x"]
    assert row.spikes > 6 * SPIKES_KEPT
    assert row.activity == "tonic"
    assert row.spikes == pytest.approx(540_000 / row.period, rel=0.01)


@pytest.mark.parametrize(
    ("circuits", "message"),
    [([], "empty"), (three_cell_circuit(), "list or dict"), ([three_cell_circuit(), "e"], r"circuits\[1\]")],
)
def test_bad_circuits_are_named(circuits, message):
    with pytest.raises(InputError, match=message):
        sweep(circuits, 100)
