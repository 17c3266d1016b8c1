import numpy as np
import pytest

from misspec import InputError
from misspec.neuro.population import (
    MesoscopicModel,
    MicroscopicNetwork,
    Network,
    Recording,
    heterogeneous_network,
    sine_input,
)


def test_trials_have_nests_mean_and_variance(column, reference, agrees_with_nest):
    stored = reference("micro_step_counts")
    nest = np.array([Recording(counts, column.sizes).activity() for counts in stored["counts"]])
    current, rng = stored["drive_mV"] / column.resistance, np.random.default_rng(0)
    # NEST's trials each had connections of their own.
    trials = np.array([MicroscopicNetwork(column, rng=rng).simulate(current, rng=rng).activity() for _ in range(40)])
    agrees_with_nest(trials, nest.mean(axis=0), nest.var(axis=0, ddof=1), 100)
    for window in (slice(150, 200), slice(250, 300)):
        ours, theirs = trials[:, window].mean(axis=1), nest[:, window].mean(axis=1)
        error = np.sqrt(ours.var(axis=0) / 40 + theirs.var(axis=0) / 100)
        assert (np.abs(ours.mean(axis=0) - theirs.mean(axis=0)) < 4 * error).all()


def test_each_neuron_fires_by_its_own_hazard_and_dead_time():
    c, t_ref = np.array([20.0, 200, 2000, 20_000]), np.array([0.002, 0.001, 0.004, 0.0002])
    flat = Network({"E": 4}, u_rest=15, u_r=15)
    spikes = MicroscopicNetwork(flat, neurons={"c[E]": c, "t_ref[E]": t_ref}, rng=0).spikes(np.zeros(20_000), rng=0)
    for neuron, p in enumerate(-np.expm1(-c * 0.0002)):
        waits = np.rint((np.diff(spikes.times[spikes.neurons == neuron]) - t_ref[neuron]) / 0.0002)
        assert waits.min() >= 1
        assert waits.mean() == pytest.approx(1 / p, abs=4 * np.sqrt((1 - p) / len(waits)) / p)


def test_sharp_neurons_fire_when_their_own_potential_reaches_the_threshold():
    tau_m, sharp = np.array([0.005, 0.02, 0.05]), Network({"E": 3}, delta_u=1e-6, u_rest=0, resistance=20)
    spikes = MicroscopicNetwork(sharp, neurons={"tau_m[E]": tau_m}, rng=0).spikes(np.ones(100), rng=0)
    first = [spikes.times[spikes.neurons == neuron][0] for neuron in range(3)]
    np.testing.assert_allclose(first, np.ceil(tau_m * np.log(4) / 0.0002) * 0.0002)


def test_a_spike_arrives_after_its_senders_delay():
    w, p = [[0, 0], [1e4, 0]], [[0, 0], [1, 0]]
    pair = Network({"sender": 1, "target": 1}, w=w, p=p, u_rest=[20, 0], delta_u=1e-6, delay=[0.003, 0.001], t_ref=1)
    spikes = MicroscopicNetwork(pair, rng=0).spikes(np.zeros((10, 2)), rng=0)
    assert list(spikes.populations) == ["sender", "target"]
    np.testing.assert_allclose(spikes.times, [0.0002, 0.0032])


def test_with_every_connection_present_the_two_levels_agree(irregular):
    # Without adaptation and without differences in input, the mesoscopic model approximates nothing.
    dense = irregular.with_parameters({"p": 1, "w": irregular.w * irregular.p, "j_theta": 0})
    current = sine_input(12, [0.2, 0.2, 0.2], frequency=3, dt=0.0002, rng=0)
    micro = MicroscopicNetwork(dense, in_degree="fixed", rng=0).simulate(current, dt=0.0002, burn_in=1, rng=0)
    meso = MesoscopicModel(dense, dt=0.0002, history=500).mean_field(current)[5000:]
    np.testing.assert_allclose(micro.activity().mean(axis=0), meso.mean(axis=0), rtol=0.01)


def test_components_of_adaptation_add():
    whole, parts = Network({"E": 20}, j_theta=0.5), Network({"E": 20}, j_theta=[[0.125, 0.375]])
    trials = [MicroscopicNetwork(network, rng=0).simulate(np.zeros(2000), rng=0).counts for network in (whole, parts)]
    np.testing.assert_array_equal(*trials)


def test_spike_times_give_the_counts_of_the_same_trial():
    network, current = heterogeneous_network(rng=0), sine_input(3, [0.25, 0.1], rng=0)
    spikes = network.spikes(current, rng=1)
    counted = Recording.from_spikes(spikes.times, spikes.populations, network.network.sizes, duration=3)
    np.testing.assert_array_equal(counted.counts, network.simulate(current, rng=1).counts)
    assert (counted.counts != network.simulate(current, rng=2).counts).any()


def test_a_weight_may_differ_between_targets():
    network = Network({"sender": 1, "target": 3}, p=[[0, 0], [1, 0]], u_rest=[20, 0], delta_u=1e-6, t_ref=1)
    micro = MicroscopicNetwork(network, neurons={"w[target,sender]": [0, 1e4, 0]}, rng=0)
    assert micro.spikes(np.zeros((10, 2)), rng=0).neurons.tolist() == [0, 1]


def test_averaging_replaces_only_what_differs():
    network = heterogeneous_network(rng=0)
    assert np.log10(network.neurons["tau_m[E]"]).std() == pytest.approx(0.5, abs=0.06)
    changed = dict(network.averaged().parameters.items() - network.network.parameters.items())
    assert changed == {name: values.mean() for name, values in network.neurons.items()}


@pytest.mark.parametrize(
    ("neurons", "message"),
    [
        ({"tau_m[I]": np.ones(438)}, "438 values, but population 'I' has 109"),
        ({"tau_m[I]": np.r_[np.ones(108), -1]}, "neuron 108 is -1; it must be above 0"),
        ({"tau_s[I]": np.ones(109)}, "cannot differ"),
        ({"taum[I]": np.ones(109)}, r"Did you mean tau_m\[I\]"),
    ],
)
def test_bad_values_for_neurons(column, neurons, message):
    with pytest.raises(InputError, match=message):
        MicroscopicNetwork(column, neurons=neurons)


def test_limits(column):
    with pytest.raises(InputError, match="Use MesoscopicModel"):
        MicroscopicNetwork(Network({"E": 10**6}))
    with pytest.raises(InputError, match=r"whole number of steps of 0\.0002"):
        MicroscopicNetwork(column).simulate(np.zeros((5, 2)), dt=0.0005)
