import pickle

import numpy as np
import pandas as pd
import pytest

from misspec import InputError
from misspec.neuro import population
from misspec.neuro.population import Network, Recording

SIZES = {"E": 40, "I": 10}


@pytest.mark.parametrize(
    ("value", "reason"), [(-1, "negative"), (0.5, "not a whole number"), (11, "its 10 neurons"), (np.nan, "not finite")]
)
def test_a_bad_count_is_named_by_bin_and_population(value, reason):
    counts = np.ones((20, 2))
    counts[7, 1] = value
    with pytest.raises(InputError, match=reason) as error:
        Recording(counts, SIZES)
    assert "bin 7" in str(error.value)
    assert "population 'I'" in str(error.value)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"current": {"I": np.zeros(19)}}, "population 'I' has 19 bins and the record has 20, so bin 19"),
        ({"current": np.zeros((25, 2))}, "population 'E' has 25 bins and the record has 20, so bin 20"),
        ({"current": np.zeros(20)}, "a column for each of populations 'E', 'I'"),
        ({"current": {"X": np.zeros(20)}}, r"columns \['X'\]"),
        ({"burn_in": 0.05}, "populations 'E', 'I' ends with bin 19 .* lasts to bin 49"),
        ({"burn_in": 0.02}, "nothing is left to score"),
        ({"counts": np.ones((2, 20))}, r"shape \(2, 20\)"),
        ({"counts": np.ones((0, 2))}, "empty"),
        ({"counts": {"E": np.ones(20)}}, r"populations are \['E', 'I'\]"),
        ({"counts": {"E": np.ones(20), "I": np.ones(18)}}, "population 'I' has 18 bins"),
        ({"counts": [[1, 2], [3]]}, "rows differ"),
        ({"counts": np.ma.masked_equal([[1, 2]], 2)}, "masked"),
        ({"sizes": [40, 10]}, "sizes must give"),
    ],
)
def test_bad_recordings(options, message):
    with pytest.raises(InputError, match=message):
        Recording(**{"counts": np.ones((20, 2)), "sizes": SIZES} | options)


def test_columns_are_paired_by_name_and_copied():
    current = np.array([0.1, 0.2])
    data = Recording(pd.DataFrame({"I": [1, 2], "E": [30, 40]}, dtype="uint8"), SIZES, current={"I": current})
    current[0] = 9
    assert data.counts.tolist() == [[30, 1], [40, 2]]
    assert data.current.tolist() == [[0, 0.1], [0, 0.2]]


def test_a_spike_on_an_edge_belongs_to_the_bin_that_ends_there():
    times = np.arange(1001) * 0.001
    data = Recording.from_spikes(times[::-1], np.ones(1001), {0: 5, 1: 5}, duration=1)
    assert data.counts.T.tolist() == [[0] * 1000, [2] + [1] * 999]
    assert not Recording.from_spikes([], [], SIZES, duration=1).counts.any()


@pytest.mark.parametrize(
    ("times", "labels", "message"),
    [
        ([0.1, 250], ["E", "I"], "spike 1, of population 'I', is at 250 s.*in seconds"),
        ([0.1, 0.2], ["E", "PV"], "spike 1 has the label 'PV'"),
        ([0.1, 0.2], ["E"], "2 spike times"),
        ([0.0105] * 11, ["I"] * 11, "bin 10 of population 'I' is 11"),
    ],
)
def test_bad_spikes(times, labels, message):
    with pytest.raises(InputError, match=message):
        Recording.from_spikes(times, labels, SIZES, duration=1)


def test_activity_groups_and_rmse_begin_after_the_burn_in():
    data = Recording([[40, 10], [4, 1], [0, 1], [8, 0], [8, 0]], SIZES, burn_in=0.001)
    np.testing.assert_allclose(data.activity(0.002), [[50, 100], [200, 0]])
    assert data.groups(0.003).tolist() == [0, 0, 0, 1]
    silent = Recording(np.zeros((5, 2)), SIZES, burn_in=0.001)
    np.testing.assert_allclose(population.rmse(data, silent, width=0.002), np.sqrt([21250, 5000]))
    with pytest.raises(InputError, match="must match"):
        population.rmse(data, Recording(np.zeros((5, 2)), SIZES))
    with pytest.raises(InputError, match="Expected a Recording"):
        population.rmse(data.activity(0.002), data)
    with pytest.raises(InputError, match=r"lengthen burn_in by 0\.001 s"):
        data.in_windows(0.003)


def test_parameters_are_set_singly_or_whole_and_the_original_stays(column):
    changed = column.with_parameters({"w[E, I]": -1, "w": 2, "j_theta": [0.5, 0.25]})
    assert changed.w.tolist() == [[2, -1], [2, 2]]
    assert changed.parameters["j_theta[I]"] == 0.25
    assert column.w[0, 1] == -4.964
    assert pickle.loads(pickle.dumps(changed)).parameters == changed.parameters


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"tau_m": [0.01, 0]}, r"tau_m\[I\] is 0; it must be above 0"),
        ({"p": [[0, 1], [2, 0]]}, r"p\[I,E\] is 2; it must be from 0 to 1"),
        ({"w": [1, 2]}, r"shape \(2, 2\)"),
        ({"c": np.nan}, "nan"),
    ],
)
def test_bad_networks(values, message):
    with pytest.raises(InputError, match=message):
        Network(SIZES, **values)


def test_the_sine_input_has_six_per_cent_of_noise_in_each_fine_step():
    for dt, spread in [(0.0002, 0.0566), (0.001, 0.0566 / np.sqrt(5))]:
        clean = population.sine_input(10, [0.25, 0.1], noise=0, dt=dt)
        assert clean[round(0.625 / dt)] == pytest.approx([0.25, 0.1], rel=1e-5)
        assert np.std(population.sine_input(10, [0.25, 0.1], dt=dt, rng=0) / clean) == pytest.approx(spread, rel=0.02)


def test_the_ornstein_uhlenbeck_input_is_stationary_from_the_first_bin():
    paths = population.ornstein_uhlenbeck_input(1.1, np.full(20_000, 0.15), correlation_time=0.5, dt=0.1, rng=0)
    np.testing.assert_allclose(paths.std(axis=1), 0.15, rtol=0.03)
    assert np.corrcoef(paths[0], paths[5])[0, 1] == pytest.approx(np.exp(-1), abs=0.03)


def test_impulses_and_steps_have_their_areas():
    impulses = population.impulse_input(2, [0.6, -0.6], peaks=[0.5, 1.5])
    np.testing.assert_allclose(impulses.sum(axis=0) * 0.001, [0.18, -0.18])
    step = population.step_input(4, 0.5, start=2, stop=3)
    assert np.flatnonzero(step).tolist() == list(range(2000, 3000))
