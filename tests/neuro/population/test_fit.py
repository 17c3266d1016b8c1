import warnings

import joblib
import numpy as np
import pytest
from scipy import optimize, stats

import misspec
from misspec import InputError, MisspecWarning
from misspec.neuro import population
from misspec.neuro.population import MesoscopicModel, Network, Recording, fit


@pytest.fixture(scope="module")
def truth(column):
    return MesoscopicModel(column.with_parameters({"j_theta[E]": 0.2, "tau_theta[E]": 0.1}), history=50)


@pytest.fixture(scope="module")
def data(truth):
    return truth.simulate(population.sine_input(2, [0.25, 0.25], frequency=3, rng=0), burn_in=0.5, rng=0)


@pytest.fixture(scope="module")
def lone():
    """A small population and a short record, whose posterior is far from normal."""
    model = MesoscopicModel(Network({"E": 10}, tau_m=0.002), history=10)
    return model, model.simulate(population.sine_input(0.1, [4], frequency=10, rng=0), burn_in=0.05, rng=0)


def test_far_starts_recover_the_truth_within_the_error_bars(column):
    truth, rng = MesoscopicModel(column, history=(100, 50)), np.random.default_rng(0)
    data = truth.simulate(population.sine_input(15, [0.25, 0.1], rng=rng), burn_in=5, rng=rng)
    positive = ["tau_m", "c", "delta_u", "tau_s"]
    names = [f"{kind}[{name}]" for kind in positive for name in "EI"] + ["j_theta[E]", "tau_theta[E]"]
    # Weights of any sign, and every other value wrong by a factor of 2 to 5.
    starts = [
        {"w": rng.normal(0, 3, (2, 2))}
        | {name: column.parameters[name] * rng.uniform(2, 5) ** rng.choice([-1, 1]) for name in names}
        for _ in range(2)
    ]
    result = fit(truth, data, starts=starts, max_passes=5000)  # the default would cap the count at 500
    best = result.optima[0]
    misses = np.array([value - column.parameters[name] for name, value in best.parameters.items()])
    assert len(misses) == 14
    assert (np.abs(misses) < 3.5 * np.array(list(best.errors.values()))).all()
    assert 0 < 2 * (best.log_likelihood + truth.loss(data).sum()) < stats.chi2.ppf(0.999, 14)
    assert (result.starts["n_passes"] <= 500).all()
    assert result.starts["converged"].all()


def test_error_bars_have_the_size_of_the_scatter_between_records(truth, data):
    free, z = ["c[E]", "delta_u[I]", "w[E,I]"], []
    for seed in range(40):
        best = fit(truth, truth.simulate(data, rng=seed), free=free, starts=1).optima[0]
        z.append([(best.parameters[name] - truth.network.parameters[name]) / best.errors[name] for name in free])
    assert stats.ks_1samp(np.array(z), stats.norm.cdf).pvalue.min() > 0.001
    assert np.std(z) == pytest.approx(1, abs=0.25)


def test_without_priors_it_is_the_maximum_likelihood_that_scipy_finds(truth, data):
    free = ["c[E]", "tau_s[I]", "u_th[I]"]
    best = fit(truth, data, free=free, priors=dict.fromkeys(free), starts=1).optima[0]
    start = np.array([truth.network.parameters[name] for name in free])

    def cost(factors):
        return truth.with_parameters(dict(zip(free, start * factors, strict=True))).loss(data).sum()

    found = optimize.minimize(cost, np.ones(3), method="Nelder-Mead")
    assert best.log_likelihood == best.log_posterior == pytest.approx(-found.fun, abs=0.01)
    assert best.log_likelihood == pytest.approx(best.model.log_likelihood(data).sum())


def test_a_prior_adds_its_precision_and_its_support_bounds_the_value(truth, data):
    def optimum(prior):
        return fit(truth, data, free="w[E,I]", priors={"w": prior}, starts=1).optima[0]

    flat = optimum(None)
    value, error = flat.parameters["w[E,I]"], flat.errors["w[E,I]"]
    pulled = optimum(stats.norm(value + 2 * error, error))
    assert pulled.parameters["w[E,I]"] == pytest.approx(value + error, abs=0.15 * error)
    assert pulled.errors["w[E,I]"] == pytest.approx(error / np.sqrt(2), rel=0.03)
    away = truth.with_parameters({"w[E,I]": -7})
    for prior in (stats.uniform(-8, 2), stats.weibull_max(1, loc=-6)):
        with pytest.warns(MisspecWarning, match=r"The prior holds w\[E,I\] away"):
            bounded = fit(away, data, free="w[E,I]", priors={"w[E,I]": prior}, starts=1).optima[0]
        assert -6.01 < bounded.parameters["w[E,I]"] < -6


def test_trials_add_their_information(truth, data):
    one, two = (fit(truth, trials, free="c", starts=1).optima[0] for trials in (data, [data, data]))
    assert two.errors["c[E]"] == pytest.approx(one.errors["c[E]"] / np.sqrt(2), rel=0.01)


def test_an_exact_degeneracy_is_named(truth, data):
    with pytest.warns(MisspecWarning, match=r"do not determine c\[E\], u_th\[E\]\.") as caught:
        result = fit(truth, data, free=["c", "u_th[E]", "w[I,E]"], starts=2, rng=0)
    assert result.optima[0].undetermined == ("c[E]", "u_th[E]")
    assert len(result.optima) == 1
    assert result.warnings == (str(caught[0].message),)
    assert "?" in repr(result)


def test_rival_optima_are_all_returned_and_can_be_compared(column):
    # Where adaptation times spread over decades, a model with only one can follow the fast or the slow neurons.
    network, model = population.heterogeneous_network(rng=0), MesoscopicModel(column, history=(100, 50))
    data = network.simulate(population.sine_input(14, [0.25, 0.1], rng=0), burn_in=4, rng=1)
    fast, slow = {"tau_theta[E]": 0.2}, {"tau_theta[E]": 1.5, "j_theta[E]": 1.4, "delta_u[E]": 7, "tau_m[E]": 0.02}
    result = fit(model, data, starts=[slow, fast, {}])
    assert result.starts["optimum"].tolist() == [1, 0, 0]
    assert [optimum.n_starts for optimum in result.optima] == [2, 1]
    assert result.optima[0].log_posterior > result.optima[1].log_posterior
    halfway = {
        name: np.mean([optimum.parameters[name] for optimum in result.optima]) for name in result.optima[0].parameters
    }
    assert -model.with_parameters(halfway).loss(data).sum() < result.optima[1].log_likelihood
    with warnings.catch_warnings(action="ignore", category=MisspecWarning):
        verdict = misspec.compare(result.models, data, groups=data.groups(0.25), n_paths=256, rng=0)
    assert sorted(verdict.kept) == ["optimum 0", "optimum 1"]


def test_fixed_parameters_stay_and_jobs_change_nothing(truth, data):
    options = {"free": ["c", "j_theta"], "fixed": ["c[I]"], "starts": 3, "rng": 0}
    result = fit(truth, data, **options)
    changed = dict(result.model.network.parameters.items() - truth.network.parameters.items())
    assert changed == result.optima[0].parameters
    assert set(changed) == {"c[E]", "j_theta[E]"}
    with joblib.parallel_config(backend="threading"):
        assert fit(truth, data, n_jobs=2, **options).starts.equals(result.starts)


def test_doubts(truth, data):
    with pytest.warns(MisspecWarning, match="did not converge"):
        assert not fit(truth.with_parameters({"c": 300}), data, free="c", starts=1, max_passes=4).optima[0].converged
    with pytest.warns(MisspecWarning, match="burn-in of 0 s"):
        fit(truth, Recording(data.counts, data.sizes, current=data.current), free="c", starts=1)
    with pytest.warns(MisspecWarning, match="history of population 'I', 10 bins"):
        fit(MesoscopicModel(truth.network, history=(50, 10)), data, free="c", starts=1)
    counts = data.counts.copy()
    counts[1000:1003, 1] = 109
    with pytest.warns(MisspecWarning) as caught:
        fit(truth, Recording(counts, data.sizes, current=data.current, burn_in=0.5), free="c", starts=1)
    assert any("expects none at all" in str(warning.message) for warning in caught)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"free": ["tau_m[X]"]}, "no parameter 'tau_m"),
        ({"free": ["delay"]}, "whole bins"),
        ({"free": ["j_theta[I]"]}, r"j_theta\[I\] starts at 0"),
        ({"free": ["c"], "fixed": ["c"]}, "No parameter is free"),
        ({"fixed": {"c[I]": 3.0}}, "fixed must list names.*with_parameters"),
        ({"free": None}, "free must list names"),
        ({"priors": stats.norm(0, 4)}, "by name or kind"),
        ({"priors": {"c": (0, 1)}}, "SciPy distribution"),
        ({"priors": {"c": stats.uniform(20, 5)}}, "between 20 and 25"),
        ({"priors": {"cc": None}}, "no parameter 'cc'"),
        ({"starts": [{"u_th[E]": 3}]}, r"Start 0 sets u_th\[E\], which is not free"),
        ({"starts": 0}, "starts"),
        ({"method": "adam"}, "'fisher', 'backprop'"),
    ],
)
def test_bad_options(truth, data, options, message):
    with pytest.raises(InputError, match=message):
        fit(truth, data, **options)


def test_the_sampled_posterior_is_the_one_that_quadrature_gives(lone):
    model, data = lone
    priors = {"w[E,E]": stats.norm(4, 2), "delta_u[E]": stats.lognorm(0.8, scale=6)}
    w, softness = (grid.ravel() for grid in np.meshgrid(np.linspace(-4, 12, 15), np.geomspace(1.5, 200, 30)))
    losses = [model.with_parameters({"w": a, "delta_u": b}).loss(data).sum() for a, b in zip(w, softness, strict=True)]
    weights = priors["w[E,E]"].pdf(w) * priors["delta_u[E]"].pdf(softness) * softness * np.exp(min(losses) - losses)
    with warnings.catch_warnings(action="ignore", category=MisspecWarning):
        result = fit(model, data, free=list(priors), priors=priors, starts=1)
    sample = result.sample_posterior(n_steps=300, n_walkers=10, rng=0)
    for name, grid, scale in [("w[E,E]", w, np.asarray), ("delta_u[E]", softness, np.log)]:
        mean = np.average(scale(grid), weights=weights)
        deviation = np.sqrt(np.average((scale(grid) - mean) ** 2, weights=weights))
        draws, size = scale(sample.draws[name]), sample.effective_size[name]
        assert size > 200
        assert draws.mean() == pytest.approx(mean, abs=4 * deviation / np.sqrt(size))
        assert draws.std() == pytest.approx(deviation, rel=4 / np.sqrt(size))


def test_a_short_chain_says_so_and_follows_its_seed(lone):
    result = fit(*lone, free=["c"], starts=1)
    with pytest.warns(MisspecWarning, match="Raise n_steps"):
        first, second = (result.sample_posterior(n_steps=12, n_walkers=6, rng=0) for _ in range(2))
    assert first.draws.shape == (48, 1)
    assert first.draws.equals(second.draws)
