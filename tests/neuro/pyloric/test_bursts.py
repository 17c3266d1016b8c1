import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from misspec.neuro import pyloric
from misspec.neuro.pyloric.rhythms._bursts import find_bursts
from misspec.neuro.pyloric.rhythms._cycles import cycle_features
from misspec.neuro.pyloric.rhythms._rhythm import rhythm

EVEN = np.linspace(0, 200, 11)


def train(starts, shape=EVEN):
    return np.sort((np.asarray(starts, float)[:, None] + shape).ravel())


def summary(times):
    return rhythm({"c": times}, times[0] - 1, times[-1] + 1).cells["c"]


@pytest.mark.parametrize("seed", range(4))
def test_a_noisy_pacemaker_has_the_bursts_that_the_eye_sees(seed):
    cell, noise = pyloric.Circuit({"c": "AB/PD 1"}), pyloric.InputNoise(0.05, 100)
    trace = pyloric.simulate(cell, 25_000, discard=5_000, sample_interval=None, noise=noise, rng=seed)
    firsts = np.flatnonzero(np.diff(trace.spikes["c"]) > 300) + 1
    found = trace.summary.loc["c"]
    assert (found.activity, found.bursts) == ("bursting", len(firsts) - 1)
    assert_allclose(found.period, np.diff(trace.spikes["c"][firsts]).mean())
    assert_allclose(found.spikes_per_burst, np.diff(firsts).mean())


def test_a_pulse_that_delays_one_burst_leaves_the_period_of_a_sweep():
    pulsed = pyloric.Circuit({"c": "AB/PD 1"}, current={"c": ([10_500, 12_000], [-0.1, 0])})
    found = pyloric.sweep([pulsed], 25_000, discard=5_000, n_jobs=1).cells.iloc[0]
    assert (found.bursts, found.note) == (11, "1 pause left out of the period")
    assert_allclose(found.period, 1502.9, rtol=0.01)


@pytest.mark.parametrize("pause", [700, 3_000, 1e5, 1e7])
@pytest.mark.parametrize("places", [[1], [5], [11], [3, 8], [2, 5, 8]])
def test_pauses_change_nothing(pause, places):
    periods = np.full(12, 1000.0)
    periods[places] += pause
    assert summary(train(np.cumsum(periods)))[:7] == pytest.approx(("bursting", 132, 10, 1000, 11, 200, 0.2))


@pytest.mark.parametrize(
    "shape",
    [
        np.array([0, 5.0]),
        train(np.arange(5) * 50, np.array([0, 3.0])),
        np.append(EVEN, 350),
        np.cumsum(np.geomspace(3, 90, 20)),
        np.linspace(0, 850, 30),
        np.linspace(0, 400, 200),
    ],
    ids=["doublets", "bursts of doublets", "a late spike", "slowing", "a short rest", "long bursts"],
)
def test_shapes_of_bursts(shape):
    times = train(np.arange(12) * 1000, shape)
    found = summary(times + np.random.default_rng(0).uniform(0, 0.3, len(times)))
    assert (found.activity, found.bursts, found.spikes_per_burst) == ("bursting", 10, len(shape))
    assert_allclose(found.period, 1000, rtol=1e-3)


def test_stray_spikes_between_bursts_are_no_bursts():
    rng = np.random.default_rng(0)
    strays = rng.choice(99, 20, replace=False) * 1000 + rng.uniform(220, 980, 20)
    found = summary(np.sort(np.append(train(np.arange(100) * 1000), strays)))
    assert found.bursts == 98
    assert_allclose([found.period, found.spikes_per_burst], [1000, 11], rtol=0.01)


@pytest.mark.parametrize("n", [4, 8, 20, 100, 1000])
@pytest.mark.parametrize("shape", [1, 2, 10])
def test_random_trains_are_seldom_said_to_burst(n, shape):
    trains = np.random.default_rng(n).gamma(shape, 100, (200, n)).cumsum(axis=1)
    found = [find_bursts(times, 0, times[-1]) for times in trains]
    assert np.mean([bursts.activity == "bursting" for bursts in found]) <= 0.02
    assert all(bursts.note for bursts in found if bursts.activity == "irregular")


def test_a_tonic_cell_stays_tonic_through_pauses_and_missed_spikes():
    times = np.arange(0.0, 10_000, 50)
    for lost in (np.s_[90:120], np.r_[60:75, 90:100], [20, 70, 71, 130]):
        assert summary(np.delete(times, lost))[::3][:2] == ("tonic", 50)


def test_too_little_to_go_on_is_said():
    assert summary(train([0, 1000])).note == "no clear bursts: only one interval is long"
    assert summary(np.array([1.0, 2])).note == "too few spikes to tell"
    assert find_bursts(train(np.arange(4) * 1000), 0, 10_000)[:2] == ("irregular", "stops early")


@pytest.mark.parametrize("start", [0, 150, 500, 800])
@pytest.mark.parametrize("stop", [9000, 9020, 9150, 9500, 9800])
def test_the_features_of_a_cycle_do_not_depend_on_where_the_window_cuts(start, stop):
    starts = np.arange(-1, 11) * 1000
    trains = {"LP": train(starts + 400, EVEN[:6]), "AB/PD": train(starts), "PY": train(starts + 700, 2 * EVEN)}
    found = cycle_features({cell: t[(t >= start) & (t <= stop)] for cell, t in trains.items()}, start, stop)
    expected = {"period": 1000, "duration[AB/PD]": 200, "duration[LP]": 100, "duration[PY]": 400, "phase[LP]": 0.4}
    expected |= {"phase[PY]": 0.7, "spikes[AB/PD]": 11, "spikes[LP]": 6, "spikes[PY]": 11}
    assert set(found) == set(expected)
    assert len(found["period"]) in (6, 7, 8)
    for name, value in expected.items():
        assert_allclose(found[name], value)


def test_cells_that_skip_a_cycle_or_do_not_burst():
    starts = np.arange(8) * 1000
    trains = {"a": train(starts), "skips": train(np.delete(starts, 3) + 500), "tonic": np.arange(1.0, 8000, 100)}
    found = cycle_features(trains, 0, 8000)
    assert_array_equal(found["phase[skips]"], [0.5, 0.5, np.nan, 0.5, 0.5, 0.5])
    assert_array_equal(found["spikes[skips]"], [11, 11, 0, 11, 11, 11])
    assert_array_equal(found["spikes[tonic]"], [10] * 6)
    assert np.isnan(found["duration[tonic]"]).all()
    assert not any(len(values) for values in cycle_features(trains, 0, 8000, "tonic").values())
