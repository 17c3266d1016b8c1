import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import integrate, stats

from misspec import Candidate, InputError, criteria
from misspec.neuro import population
from misspec.neuro.population import (
    MesoscopicModel,
    Network,
    Recording,
    _exp,
    four_populations,
    sine_input,
    step_input,
)
from misspec.neuro.population.mesoscopic import _recursion


def literal_expected_counts(model, data, *, as_nest=False):
    """The equations in plain NumPy, youngest cohort first. NEST takes two shortcuts, which can be switched on."""
    net, dt, n = model.network, model.dt, data.counts
    size, silent = np.array(list(net.sizes.values())), model.start == "silent"
    delays, expected = np.rint(net.delay / dt).astype(int), np.zeros(n.shape)
    arriving = np.column_stack([np.r_[np.zeros(d), n[:-d, i]] for i, d in enumerate(delays)]) / (size * dt)
    for i, K in enumerate(model.history):
        tau, du, J, taus = net.tau_m[i], net.delta_u[i], net.j_theta[i], net.tau_theta[i]
        e_m, e_s, e_r = np.exp(-dt / tau), np.exp(-dt / net.tau_s), np.exp(-dt / taus)
        kappa = tau * net.tau_s * (e_s - e_m) / (net.tau_s - tau)
        ages = np.arange(1, K + 1)
        awake = ages > round(net.t_ref[i] / dt)
        theta = (J / taus * np.exp(-ages[:, None] * dt / taus)).sum(axis=1)
        shared = du * (1 - np.exp(-theta / du)) / size[i]
        u, (rate, m, v, past) = np.full(K, net.u_r[i]), np.zeros((4, K))
        m[0] = past[0] = 0 if silent else size[i]
        h, x = (net.u_rest[i], size[i]) if silent else (net.u_r[i], 0)
        y = g = z = free_rate = 0.0
        for k, B in enumerate(arriving):
            b = (1 - e_m) * (net.u_rest[i] + net.resistance[i] * data.current[k, i])
            b += np.sum(net.p[i] * size * net.w[i] * (tau * (1 - e_m) * B + kappa * (y - B)))
            y, h, g = B + e_s * (y - B), e_m * h + b, e_r * g + (1 - e_r) * past[-1] / (size[i] * dt)
            free_threshold = net.u_th[i] + np.sum(J * np.exp(-K * dt / taus) * g)
            previous, free_rate = free_rate, net.c[i] * np.exp((h - free_threshold) / du)
            p_free = -np.expm1(-dt * (previous + free_rate) / 2)
            older = np.cumsum((shared * past)[::-1])[::-1] - shared * past
            removed = (n[K * ((k - 1) // K), i] if k else 0) if as_nest else past[-1]
            threshold = free_threshold + theta + older - shared[-1] * removed
            u = np.where(awake, e_m * u + b, u)
            previous, rate = rate, awake * net.c[i] * np.exp((u - threshold) / du)
            s = dt * (previous + rate) / 2
            p = np.where(as_nest & (s <= 0.01), s, -np.expm1(-s))
            p_missing = (p @ v + p_free * z) / (v.sum() + z) if v.sum() + z else 0
            expected[k, i] = p @ m + p_free * x + p_missing * (size[i] - m.sum() - x)
            v, m = (1 - p) ** 2 * v + p * m, (1 - p) * m
            z, x = (1 - p_free) ** 2 * z + p_free * x + v[-1], (1 - p_free) * x + m[-1]
            for array, newborn in [(u, net.u_r[i]), (rate, 0), (m, n[k, i]), (v, 0), (past, n[k, i])]:
                array[1:], array[0] = array[:-1].copy(), newborn
    return expected


@pytest.mark.parametrize(
    ("name", "dt", "history"), [("column", 0.001, (693, 50)), ("oscillatory", 0.0005, (2772, 2772))]
)
def test_expected_counts_differ_from_nests_only_by_its_two_shortcuts(request, reference, name, dt, history):
    network, trace = request.getfixturevalue(name), reference(f"meso_trace_{name}")
    model = MesoscopicModel(network, dt=dt, start="synchronous")
    data = Recording(trace["counts"], network.sizes, dt=dt, current=trace["drive_mV"] / network.resistance)
    ours, nests = model.expected_counts(data), trace["expected_counts"]
    assert model.history == history
    np.testing.assert_allclose(literal_expected_counts(model, data, as_nest=True), nests, rtol=1e-11)
    np.testing.assert_allclose(ours, literal_expected_counts(model, data), rtol=1e-11)
    relative = np.abs(ours - nests)[10:] / nests[10:]
    assert np.median(relative) < 0.002
    assert relative.max() < 0.055


@pytest.mark.parametrize("start", ["silent", "synchronous"])
@pytest.mark.parametrize("history", [(41, 2, 30), (3, 26, 5)])
def test_any_number_of_populations_follows_the_equations(irregular, start, history):
    model = MesoscopicModel(irregular, history=history, start=start)
    data = model.simulate(sine_input(0.3, [2, -0.3, 1], frequency=7, rng=0), rng=0)
    literal = np.clip(literal_expected_counts(model, data), 0, list(irregular.sizes.values()))
    np.testing.assert_allclose(model.expected_counts(data), literal, rtol=1e-10, atol=1e-12)


def test_trials_have_nests_mean_and_variance(column, reference, agrees_with_nest):
    nest, model = reference("meso_step_statistics"), MesoscopicModel(column, start="synchronous")
    trials = np.array([model.simulate(nest["drive_mV"] / column.resistance, rng=i).activity() for i in range(150)])
    agrees_with_nest(trials, nest["mean_10ms"], nest["var_10ms"], 500)
    for window in (slice(150, 200), slice(250, 300)):
        rates = trials[:, window].mean(axis=1)
        error = rates.std(axis=0) * np.sqrt(1 / 150 + 1 / 500)
        assert (np.abs(rates.mean(axis=0) - nest["mean_10ms"][window].mean(axis=0)) < 4 * error).all()


@pytest.mark.parametrize(("current", "rates"), [(0, [4.918, 8.024]), (0.5, [9.183, 13.314])])
def test_mean_field_settles_at_the_known_rates(column, current, rates):
    np.testing.assert_allclose(MesoscopicModel(column).mean_field(step_input(12, [current] * 2))[-1], rates, atol=1e-3)


def test_mean_field_of_renewal_neurons_fires_at_one_over_their_mean_interval():
    times = np.linspace(0, 1, 100_001)
    hazard = 10 * np.exp((25 * (1 - np.exp(-times / 0.01)) - 15) / 5)
    survival = np.exp(-integrate.cumulative_trapezoid(hazard, times, initial=0))
    model = MesoscopicModel(Network({"E": 100}, u_rest=25), dt=1e-4, history=1200)
    assert model.mean_field(np.zeros(4000))[-1, 0] == pytest.approx(1 / (0.002 + np.trapezoid(survival, times)), 3e-3)


def test_large_populations_approach_the_mean_field(column):
    current, values = step_input(1, [0.5, 0.5], start=0.5), column.with_parameters({"w": column.w / 1e6}).parameters
    huge = Network({"E": 438 * 10**6, "I": 109 * 10**6}).with_parameters(values)
    trial = MesoscopicModel(huge).simulate(current, rng=0)
    np.testing.assert_allclose(trial.activity(0.001), MesoscopicModel(column).mean_field(current), atol=0.1)


def test_four_populations_fire_at_the_known_rates():
    current = sine_input(15, [0, 0, 0.25, 0.1], frequency=2, rng=0)
    trial = MesoscopicModel(four_populations()).simulate(current, burn_in=5, rng=0)
    np.testing.assert_allclose(trial.activity().mean(axis=0), [2.5, 6.5, 8.4, 10.0], rtol=0.08)


def test_the_likelihood_is_binomial_and_the_burn_in_only_hides_bins(column):
    model = MesoscopicModel(column)
    data = model.simulate(sine_input(1, [0.25, 0.1], rng=0), burn_in=0.3, rng=0)
    size = np.array([438, 109])
    binomial = stats.binom.logpmf(data.counts, size, model.expected_counts(data) / size)[300:]
    np.testing.assert_allclose(model.log_likelihood(data), binomial, rtol=1e-10)
    np.testing.assert_allclose(model.loss(data), -binomial.sum(axis=1), rtol=1e-10)
    windows = data.in_windows(0.1)
    np.testing.assert_allclose(model.loss(windows), -binomial.reshape(7, 100, 2).sum(axis=(1, 2)) / 100, rtol=1e-10)
    assert isinstance(model, Candidate)
    assert model.loss(model.simulate(windows, rng=1)).shape == windows.groups(0.2).shape == (7,)


def test_counts_scatter_binomially_round_what_the_likelihood_expects():
    model = MesoscopicModel(Network({"few": 50, "many": 50_000}, j_theta=0.1, tau_theta=0.05), history=40)
    data, size = model.simulate(np.zeros((20_000, 2)), rng=0), np.array([50, 50_000])
    p = model.expected_counts(data) / size
    uniform = stats.binom.cdf(data.counts - 1, size, p)
    uniform += np.random.default_rng(1).random(p.shape) * stats.binom.pmf(data.counts, size, p)
    assert (stats.ks_1samp(uniform, stats.uniform.cdf).pvalue > 0.001).all()


def test_a_run_does_not_depend_on_how_it_is_cut_into_calls(irregular, monkeypatch):
    model, current = MesoscopicModel(irregular), np.zeros((500, 3))
    whole = model.simulate(current, rng=0)
    monkeypatch.setattr(_recursion, "_BINS_PER_CALL", 7)
    np.testing.assert_array_equal(model.simulate(current, rng=0).counts, whole.counts)


def test_equal_time_constants_are_no_singularity(column):
    model = MesoscopicModel(column, history=60)
    data = model.simulate(np.zeros((300, 2)), rng=0)
    below, at, above = (model.with_parameters({"tau_s[E]": 0.01 + d}).loss(data) for d in (-1e-8, 0, 1e-8))
    np.testing.assert_allclose(at, (below + above) / 2, rtol=1e-9)


@pytest.mark.parametrize("values", [{"w": 1e6}, {"w": -1e6}, {"delta_u": 1e-9}, {"tau_m": 1e-12}, {"c": 1e12}])
def test_extreme_parameters_give_a_finite_loss(column, values):
    model = MesoscopicModel(column, history=60)
    data, extreme = model.simulate(np.zeros((200, 2)), rng=0), model.with_parameters(values)
    assert np.isfinite(extreme.loss(data)).all()
    assert np.isfinite(extreme.loss(extreme.simulate(data, rng=0))).all()


def test_the_exponentials_match_the_c_librarys():
    x, s = np.linspace(-100, 50, 2001), np.geomspace(1e-30, 1e30, 2001)
    np.testing.assert_allclose([_exp.capped_exp(value) for value in x], np.exp(x), rtol=2e-14)
    np.testing.assert_allclose([_exp.firing_probability(value) for value in s], -np.expm1(-s), rtol=2e-15)
    small = np.linspace(0, _exp.SMALL_HAZARD, 101)
    np.testing.assert_allclose([_exp.small_firing_probability(value) for value in small], -np.expm1(-small), rtol=2e-15)


def test_a_model_refuses_what_does_not_match_it(column):
    model, counts = MesoscopicModel(column), np.zeros((10, 2))
    for data, message in [
        (Recording(counts, {"I": 109, "E": 438}), "order must be the same"),
        (Recording(counts, {"E": 500, "I": 109}), "sees 500 neurons of population 'E', but the model has only 438"),
        (Recording(counts, column.sizes, dt=0.002), "dt=0.002"),
        (counts, "Expected a Recording"),
    ]:
        with pytest.raises(InputError, match=message):
            model.loss(data)
    with pytest.raises(InputError, match=r"history of population 'I'.* from 3 "):
        MesoscopicModel(column, history=(50, 2))


def test_a_saved_model_is_the_same_model(irregular, tmp_path):
    model, path = MesoscopicModel(irregular, dt=0.0005, history=(20, 30, 40), start="synchronous"), tmp_path / "m.json"
    model.save(path)
    assert repr(MesoscopicModel.load(path)) == repr(model)
    with pytest.raises(InputError, match="exists already"):
        model.save(path)
    path.write_text(path.read_text().replace('"tau_m"', '"tau"'))
    with pytest.raises(InputError, match=r"damaged.*tau_m"):
        MesoscopicModel.load(path)


def test_format_1_still_opens():
    model = MesoscopicModel.load(Path(__file__).parents[2] / "fixtures" / "population-model-v1" / "model.json")
    assert (model.network.sizes, model.history, model.dt) == ({"E": 438, "I": 109}, (693, 50), 0.001)
    assert model.network.parameters["w[I,E]"] == 1.245


def test_importing_needs_no_pytorch():
    code = "import sys, misspec.neuro.population; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_windows_do_not_change_the_classical_criteria():
    model = population.MesoscopicModel(population.heterogeneous_network(rng=0).averaged(), history=40)
    data = model.simulate(population.sine_input(0.5, [0.25, 0.1], rng=1), burn_in=0.2, rng=2)
    table = criteria({"m": model}, data.in_windows(0.1), n_parameters={"m": 14}, include=["aic"]).table
    assert table.loc["m", "aic"] == pytest.approx(28 - 2 * model.log_likelihood(data).sum())
