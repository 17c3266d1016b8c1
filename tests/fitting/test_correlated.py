"""Correlated errors and errors in the inputs, against dense Gaussian densities and joint minimisation."""

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, optimize, signal, stats

from misspec import InputError
from misspec.curves import Curve, fit

N = 60
X = np.linspace(0, 1, N)


def line(**settings):
    return Curve("a + b * x", y="y", start={"a": 1, "b": 0}, **settings)


def autocorrelations(phi, n):
    response = signal.lfilter([1], [1, *-np.array(phi)], np.eye(1, 2000)[0])
    return np.correlate(response, response, "full")[1999 : 1999 + n] / (response @ response)


@pytest.fixture(scope="module")
def series():
    errors = signal.lfilter([0.2], [1, -0.9, 0.3], np.random.default_rng(0).normal(size=N))
    return pd.DataFrame({"x": X, "y": 3 + 2 * X + errors, "run": np.tile(["a", "b", "c"], N // 3)})


@pytest.mark.parametrize("order", [1, 2, 3])
def test_an_autoregression_has_the_exact_likelihood_and_its_maximum(series, order):
    found = line(correlation=f"ar{order}").fit(series, rng=0)

    def exact(values):
        a, b, *phi, sigma = values
        return stats.multivariate_normal.logpdf(
            series.y, a + b * X, sigma**2 * linalg.toeplitz(autocorrelations(phi, N))
        )

    values = np.array(list(found.parameters.values()))
    assert found.log_likelihood == pytest.approx(exact(values))
    assert np.abs(optimize.approx_fprime(values, exact)).max() < 1e-2


def test_a_step_s_error_allows_for_the_fitted_correlation():
    from statsmodels.tsa.arima.model import ARIMA

    # A change that takes a few rows can be read as a step, or as errors that persist.
    step = (X > 0.5) * 1.0
    y = signal.lfilter([0.5], [1, -0.5], step) + signal.lfilter(
        [0.1], [1, -0.7], np.random.default_rng(0).normal(size=N)
    )
    found = line(correlation="ar1").fit({"x": step, "y": y}, rng=0)
    peer = ARIMA(y, step, order=(1, 0, 0)).fit(cov_type="approx")
    np.testing.assert_allclose([found.errors[name] for name in ("a", "b", "rho")], peer.bse[:3], rtol=0.02)


def test_each_group_is_a_series_even_when_their_rows_alternate(series):
    found = fit({"ar": line(correlation="ar1", noise="log-normal")}, series, groups="run", rng=0).models["ar"]
    a, b, rho, sigma = found.parameters.values()
    covariance = sigma**2 * np.kron(linalg.toeplitz(rho ** np.arange(N // 3)), np.eye(3))
    logs = np.log(series.y)
    exact = stats.multivariate_normal.logpdf(logs, np.log(a + b * X), covariance) - logs.sum()
    assert found.log_likelihood == pytest.approx(exact)


def test_a_fold_is_fitted_by_the_exact_likelihood_of_the_other_rows(series):
    fits = fit({"ar": line(correlation="ar1")}, series, rng=0)
    kept = np.flatnonzero(fits._design.folds.fold != 3)

    def exact(values):
        a, b, rho, sigma = values
        covariance = sigma**2 * rho ** np.abs(kept - kept[:, None])
        return stats.multivariate_normal.logpdf(series.y[kept], a + b * X[kept], covariance)

    assert np.abs(optimize.approx_fprime(fits.held_out["ar"].scores.values[3], exact)).max() < 1e-2


@pytest.mark.parametrize(
    "settings",
    [
        {"correlation": "ar2"},
        {"correlation": "ar1", "noise": "log-normal"},
        {"covariance": 0.1 * np.exp(-5 * np.abs(X - X[:, None]))},
        {"sigma": 0.3, "x_sigma": {"x": 0.1}},
    ],
    ids=["ar2", "log-normal", "covariance", "x_sigma"],
)
def test_a_held_out_loss_is_a_density_of_that_row_given_the_earlier_ones(series, settings):
    held = fit({"m": line(**settings)}, series, rng=0).held_out["m"]
    row, grid = 30, np.linspace(0.5, 9, 1500)
    outcomes = np.tile(series.y, (grid.size, 1))
    outcomes[:, row] = grid
    losses = held.loss(outcomes).reshape(outcomes.shape)
    assert np.trapezoid(np.exp(-losses[:, row]), grid) == pytest.approx(1, abs=1e-4)
    assert np.ptp(losses[:, :row], axis=0).max() == 0
    levels = held.cdf(held.simulate(series.y.to_numpy(), rng=0))[0]
    assert stats.kstest(levels.ravel(), "uniform").pvalue > 1e-3


def test_a_known_covariance_gives_generalised_least_squares(series, tmp_path):
    covariance = 0.1 * np.exp(-5 * np.abs(X - X[:, None]))
    design = np.column_stack([np.ones(N), X])
    spread = np.linalg.inv(design.T @ np.linalg.solve(covariance, design))
    best = spread @ design.T @ np.linalg.solve(covariance, series.y)
    np.savetxt(tmp_path / "plain.txt", covariance)
    pd.DataFrame(covariance).add_prefix("V").rename(index="r{}".format).to_csv(tmp_path / "named.csv")
    for given in (covariance, tmp_path / "plain.txt", str(tmp_path / "named.csv")):
        found = line(covariance=given).fit(series, rng=0)
        np.testing.assert_allclose(list(found.parameters.values()), best, rtol=1e-6)
        np.testing.assert_allclose(found.covariance, spread, rtol=1e-5)
    draws = np.array([found.simulate(series, rng=seed).y[[0, 10]] for seed in range(300)])
    np.testing.assert_allclose(np.cov(draws.T), covariance[np.ix_([0, 10], [0, 10])], atol=0.025)


def test_a_fitted_sigma_adds_to_the_diagonal_of_a_singular_covariance(series):
    shared = 0.04 * np.outer(np.cos(9 * X), np.cos(9 * X))
    found = line(covariance=shared, sigma="s", bounds={"s": (0, None)}).fit(series, rng=0)

    def exact(values):
        return stats.multivariate_normal.logpdf(
            series.y, values[0] + values[1] * X, shared + values[2] ** 2 * np.eye(N)
        )

    values = np.array([found.parameters[name] for name in "abs"])
    assert found.log_likelihood == pytest.approx(exact(values))
    assert np.abs(optimize.approx_fprime(values, exact)).max() < 1e-2


def test_errors_in_two_inputs_give_the_orthogonal_distance_fit():
    rng = np.random.default_rng(0)
    true_x, true_z = rng.uniform(0, 3, (2, 25))
    x, z = true_x + rng.normal(0, 0.15, 25), true_z + rng.normal(0, 0.05, 25)
    y = 2 * np.sin(1.3 * true_x) + true_z**2 + rng.normal(0, 0.1, 25)
    curve = Curve("a * sin(b * x) + z^2", y="y", start={"a": 1, "b": 1}, sigma=0.1, x_sigma={"x": 0.15, "z": "sz"})
    found = curve.fit({"x": x, "z": z, "y": y, "sz": np.full(25, 0.05)}, rng=0)

    def distances(values):
        (a, b), (dx, dz) = values[:2], values[2:].reshape(2, -1)
        return np.concatenate([(y - a * np.sin(b * (x + dx)) - (z + dz) ** 2) / 0.1, dx / 0.15, dz / 0.05])

    joint = optimize.least_squares(distances, [2, 1.3, *np.zeros(50)], xtol=1e-14, ftol=1e-14)
    a, b = found.parameters.values()
    np.testing.assert_allclose([a, b], joint.x[:2], rtol=1e-5)
    np.testing.assert_allclose(found.covariance, np.linalg.inv(joint.jac.T @ joint.jac)[:2, :2], rtol=1e-3)
    effective = np.sqrt(0.1**2 + (0.15 * a * b * np.cos(b * x)) ** 2 + (0.05 * 2 * z) ** 2)
    assert found.log_likelihood == pytest.approx(stats.norm.logpdf(y, a * np.sin(b * x) + z**2, effective).sum())


def test_a_formula_keeps_its_own_rho(series):
    found = Curve("a + rho * x", y="y", start={"a": 1, "rho": 0}, correlation="ar1").fit(series, rng=0)
    assert list(found.parameters) == ["a", "rho", "noise_rho", "sigma"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"correlation": "ma1"}, 'must be "ar1"'),
        ({"correlation": "ar1", "noise": "gamma"}, "correlation cannot be combined with gamma noise"),
        ({"correlation": "ar1", "censored": "y > 4"}, "correlation cannot be combined with censored gaussian"),
        ({"correlation": "ar1", "covariance": np.eye(N)}, "correlation cannot be combined with covariance"),
        ({"covariance": np.eye(3)}, "3 by 3, but the table has 60 rows"),
        ({"covariance": np.ones((N, N))}, "not positive definite"),
        ({"covariance": np.tri(N)}, "symmetric, but row 1, column 2"),
        ({"x_sigma": {"x": 0.1}}, "x_sigma cannot be combined with a fitted width"),
        ({"x_sigma": {"t": 0.1}, "sigma": 1}, "'t', which is no input"),
        ({"x_sigma": {"x": "x - 0.5"}, "sigma": 1}, "is -0.5 where x is 0"),
        ({"x_sigma": "sx"}, "must map inputs"),
    ],
)
def test_what_cannot_be_done_is_named(series, settings, message):
    with pytest.raises(InputError, match=message):
        line(**settings).fit(series)
