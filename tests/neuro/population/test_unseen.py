"""Recordings that see only some of the neurons."""

import warnings

import numpy as np
import pytest
from scipy import stats

from misspec import InputError, MisspecWarning
from misspec.neuro import population
from misspec.neuro.population import MesoscopicModel, MicroscopicNetwork, Network, Recording, fit

QUARTER = {"E": 110, "I": 27}


@pytest.fixture(scope="module")
def truth(column):
    return MesoscopicModel(column.with_parameters({"j_theta[E]": 0.2, "tau_theta[E]": 0.1}), history=40)


@pytest.fixture(scope="module")
def experiment(column):
    current = population.sine_input(6, [0.25, 0.1], frequency=2, rng=1)
    spikes = MicroscopicNetwork(column, rng=0).spikes(current, rng=2)

    def recorded(counted, sizes=None, *, labelled=False):
        rows = spikes.neurons < np.where(spikes.populations == "E", counted["E"], counted["I"])
        options = {
            "duration": 6,
            "current": current,
            "burn_in": 2,
            "neurons": spikes.neurons[rows] if labelled else None,
        }
        return Recording.from_spikes(spikes.times[rows], spikes.populations[rows], sizes or counted, **options)

    return recorded


def quietly(*arguments, **options):
    with warnings.catch_warnings(action="ignore", category=MisspecWarning):
        return fit(*arguments, starts=1, **options)


def test_a_quarter_of_the_neurons_gives_the_fit_of_all_within_wider_errors(column, experiment):
    model = MesoscopicModel(column, history=120)
    whole, part = (quietly(model, experiment(seen), free="c") for seen in (column.sizes, {"E": 100, "I": 25}))
    for name, value in whole.optima[0].parameters.items():
        error = part.optima[0].errors[name]
        assert part.optima[0].parameters[name] == pytest.approx(value, abs=2 * error)
        assert whole.optima[0].errors[name] < error < 0.2 * value
    assert "100 of 438 in E, 25 of 109 in I" in repr(part)
    assert not any("sizes" in doubt for doubt in (*whole.warnings, *part.warnings))
    assert not whole.notes
    assert not any(whole.optima[0].choice_errors.values())


def test_counts_from_fewer_neurons_than_stated_are_named(column, experiment):
    model, seen = MesoscopicModel(column, history=120), {"E": 100, "I": 25}
    doubt = quietly(model, experiment(seen, column.sizes), free="c").warnings[0]
    assert doubt.startswith("The counts do not match the recording's sizes, {'E': 438, 'I': 109}.")
    assert "about {'E': 106, 'I': 27}" in doubt
    with pytest.warns(MisspecWarning, match="neurons, but only (100|25) ever fire"):
        experiment(seen, column.sizes, labelled=True)
    with pytest.raises(InputError, match="100 different neurons of population 'E' fire, but sizes gives it 90"):
        experiment(seen, {"E": 90, "I": 25}, labelled=True)


def test_counts_from_more_neurons_than_stated_are_named_but_a_poor_start_is_not(truth):
    data = truth.simulate(population.sine_input(1.5, [0.25, 0.1], frequency=2, rng=0), burn_in=0.5, rng=0)
    understated = Recording(data.counts, {"E": 110, "I": 109}, current=data.current, burn_in=0.5)
    assert "about {'E': 438, 'I': 109}" in quietly(truth, understated, free="c", max_passes=12).warnings[0]
    assert not fit(truth.with_parameters({"c": 1}), data, free="c", starts=1).warnings


def test_unseen_neurons_that_reach_nobody_change_nothing(irregular):
    apart = irregular.with_parameters({"w": 0})
    small = Network({"a": 40, "b": 70, "c": 9}, j_theta=apart.j_theta).with_parameters(apart.parameters)
    data = MesoscopicModel(small, history=30).simulate(population.sine_input(0.3, [0.5, 0.3, 1], rng=0), rng=0)
    large, exact = (MesoscopicModel(network, history=30).log_likelihood(data) for network in (apart, small))
    np.testing.assert_allclose(large, exact, rtol=1e-9)


@pytest.mark.parametrize("seen", [QUARTER, {"E": 20, "I": 80}, {"E": 110, "I": 0}], ids=str)
def test_the_truth_is_within_the_errors_of_a_long_record(truth, seen):
    # Without the filter, w[E,E] would take up the noise that the neurons share.
    data = truth.simulate(population.sine_input(15, [0.25, 0.1], frequency=2, rng=0), burn_in=0.5, seen=seen, rng=0)
    free = ["w[E,E]", "w[E,I]", "u_th[E]", "tau_m[E]"]
    best = quietly(truth, data, free=free, max_passes=10).optima[0]
    assert 0 < 2 * (best.log_likelihood + truth.loss(data).sum()) < stats.chi2.ppf(0.999, len(free))


def test_surprises_cannot_be_foreseen_from_earlier_ones(irregular):
    # Weights this strong make the shared noise large, and the delays differ.
    model = MesoscopicModel(irregular.with_parameters({"w": -3 * abs(irregular.w), "u_rest": 35}), history=25)
    data = model.simulate(np.zeros((20_000, 3)), seen={"a": 150, "b": 0, "c": 40}, rng=0)
    expected = model.expected_counts(data)[1000:, ::2]
    surprise = ((data.counts[1000:, ::2] - expected) / np.sqrt(expected)).sum(axis=1)
    lags = np.array([surprise[lag:] @ surprise[:-lag] for lag in range(1, 21)]) / (surprise @ surprise)
    assert len(surprise) * (lags @ lags) < stats.chi2.ppf(0.999, len(lags))
    assert abs(surprise.mean()) < 4 * surprise.std() / np.sqrt(len(surprise))


def test_the_errors_hold_the_spread_of_the_neurons_that_were_seen():
    # Unconnected neurons whose c differs by 50 %: the fitted c is about the mean of those seen, so its error is known.
    network, c = Network({"E": 100}, tau_m=0.002, c=5), 5 * np.random.default_rng(0).gamma(4, 0.25, 100)
    model, neurons = MesoscopicModel(network, history=10), MicroscopicNetwork(network, neurons={"c[E]": c}, rng=0)
    best = fit(model, neurons.simulate(np.zeros(5000), burn_in=0.1, seen={"E": 25}, rng=0), free="c", starts=1).optima[
        0
    ]
    assert best.choice_errors["c[E]"] == pytest.approx(c.std() * np.sqrt(0.75 / 25), rel=0.4)
    alike = MicroscopicNetwork(network, rng=0).simulate(np.zeros(5000), burn_in=0.1, seen={"E": 25}, rng=0)
    assert fit(model, alike, free="c", starts=1).optima[0].errors["c[E]"] < best.errors["c[E]"] / 2


def test_simulations_see_the_same_share(truth):
    data = truth.simulate(np.zeros((3000, 2)), burn_in=0.5, seen={"E": 110}, rng=0).in_windows(0.5)
    rates = truth.mean_field(data)[500:].mean(axis=0)
    for source in (truth, MicroscopicNetwork(truth.network, in_degree="fixed", rng=0)):
        trial = source.simulate(data, rng=1)
        assert (trial.sizes, trial.window, trial.burn_in) == ({"E": 110, "I": 109}, 0.5, 0.5)
        np.testing.assert_allclose(trial.activity(2.5)[0], rates, rtol=0.12)
    for given in (data, truth.simulate(data, seen=truth.network.sizes, rng=0)):
        slow = truth.loss(truth.simulate([given, given], rng=2))
        np.testing.assert_allclose(truth._simulated_losses(given, 2, np.random.default_rng(2)), slow)


def test_trials_may_see_different_neurons(truth):
    current = population.sine_input(1, [0.25, 0.1], frequency=2, rng=0)
    trials = [truth.simulate(current, burn_in=0.4, seen=seen, rng=0) for seen in (None, {"E": 50, "I": 0})]
    result = fit(truth, trials, free="c", starts=1)
    assert result.log_likelihood == pytest.approx(-result.loss(trials).sum())
    assert "50 to 438 of 438 in E, 0 to 109 of 109 in I" in result.notes[0]
    assert np.isnan(trials[1].activity(0.2)[:, 1]).all()


@pytest.mark.parametrize(
    "values", [{"w": 1e6}, {"w": -1e6}, {"w": 9}, {"delta_u": 1e-9}, {"tau_m": 1e-12}, {"c": 1e12}]
)
def test_extreme_parameters_give_a_finite_loss(truth, values):
    data = truth.simulate(np.zeros((1000, 2)), seen={"E": 110, "I": 0}, rng=0)
    assert np.isfinite(truth.with_parameters(values).loss(data)).all()


def test_refusals(truth):
    current = np.zeros((20, 2))
    for seen, message in [({"X": 3}, "seen names 'X'"), ({"E": 439}, "only 438"), ({"E": 0, "I": 0}, "at least one")]:
        with pytest.raises(InputError, match=message):
            truth.simulate(current, seen=seen)
    with pytest.raises(InputError, match="give it the size 0"):
        truth.loss(Recording(np.zeros(20), {"E": 100}))
    with pytest.raises(InputError, match="needs a recording of every neuron"):
        fit(truth, truth.simulate(current, seen=QUARTER, rng=0), free="c", method="backprop")
