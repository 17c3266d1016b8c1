"""Random effects, against dense Gaussian densities and integrals on a fine grid."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

from misspec import InputError, MisspecWarning
from misspec.curves import Curve, fit


@pytest.fixture(scope="module")
def table():
    """12 subjects in 6 sites, with unequal numbers of rows, in no order."""
    rng = np.random.default_rng(0)
    subject = rng.permutation(np.repeat(np.arange(12), rng.integers(3, 9, 12)))
    x, effects = rng.uniform(-1, 1, subject.size), rng.normal(size=(3, 12))[:, subject]
    y = 2 + effects[0] + (1 + 0.5 * effects[0] + 0.7 * effects[1]) * x + effects[2] * x**2 + rng.normal(0, 0.3, x.size)
    y += 2 * rng.normal(size=6)[subject // 2]
    return pd.DataFrame({"id": [f"s{i}" for i in subject], "site": subject // 2, "x": x, "y": y})


def line(random, **settings):
    return Curve("a + b * x", y="y", start={"a": 0, "b": 0}, random=random, **settings)


def same(column):
    return column.to_numpy() == column.to_numpy()[:, None]


def assert_is_the_maximum(found, exact, tolerance=1e-6):
    values = np.array(list(found.parameters.values()))
    assert found.converged
    assert found.log_likelihood == pytest.approx(exact(*values), abs=tolerance)
    slopes = optimize.approx_fprime(values, lambda values: exact(*values), 1e-6)
    assert np.nanmax(np.abs(slopes * list(found.errors.values()))) < 0.02


def test_correlated_intercepts_and_slopes(table):
    x = table.x.to_numpy()

    def covariance(sd_a, sd_b, corr):
        return same(table.id) * (sd_a**2 + sd_b**2 * x * x[:, None] + corr * sd_a * sd_b * (x + x[:, None]))

    def exact(a, b, sd_a, sd_b, corr, sigma):
        return stats.multivariate_normal.logpdf(
            table.y, a + b * x, covariance(sd_a, sd_b, corr) + sigma**2 * np.eye(x.size)
        )

    found = line({"a": "id", "b": "id"}).fit(table, rng=0)
    assert list(found.parameters) == ["a", "b", "sd_a", "sd_b", "corr_a_b", "sigma"]
    assert_is_the_maximum(found, exact)

    # Each row's loss is that of the row given the earlier ones, and each subject's curve its best linear prediction.
    a, b, *spread, sigma = found.parameters.values()
    whole = covariance(*spread) + sigma**2 * np.eye(x.size)
    root, residuals = np.linalg.cholesky(whole), (table.y - a - b * x).to_numpy()
    np.testing.assert_allclose(
        found.loss(table), np.log(np.diag(root)) - stats.norm.logpdf(np.linalg.solve(root, residuals)), atol=1e-6
    )
    own = found.subjects.loc[table.id]
    np.testing.assert_allclose(
        own.a + own.b * x, a + b * x + covariance(*spread) @ np.linalg.solve(whole, residuals), atol=1e-6
    )
    np.testing.assert_allclose(found.predict({"x": x}), a + b * x)


@pytest.mark.filterwarnings("ignore:corr_b_c_given_a ended on its bound")
def test_three_effects_have_partial_correlations(table):
    curve = Curve("a + b * x + c * x^2", y="y", start={"a": 0, "b": 0, "c": 0}, random=dict.fromkeys("abc", "id"))
    design = np.vander(table.x, 3, increasing=True)

    def exact(a, b, c, sd_a, sd_b, sd_c, ab, ac, partial, sigma):
        bc = ab * ac + partial * np.sqrt((1 - ab**2) * (1 - ac**2))
        scaled = design * [sd_a, sd_b, sd_c]
        shared = same(table.id) * (scaled @ [[1, ab, ac], [ab, 1, bc], [ac, bc, 1]] @ scaled.T)
        return stats.multivariate_normal.logpdf(table.y, design @ [a, b, c], shared + sigma**2 * np.eye(len(table)))

    found = curve.fit(table, rng=0)
    assert "corr_b_c_given_a" in found.parameters
    assert_is_the_maximum(found, exact)


def test_subjects_within_sites(table):
    def exact(a, b, of_id, of_site, sigma):
        covariance = of_id**2 * same(table.id) + of_site**2 * same(table.site) + sigma**2 * np.eye(len(table))
        return stats.multivariate_normal.logpdf(table.y, a + b * table.x, covariance)

    fits = fit({"nested": line({"a": ["id", "site"]}), "flat": line({"a": "id"})}, table, rng=0)
    assert_is_the_maximum(fits.models["nested"], exact)
    np.testing.assert_array_equal(fits.groups, table.site)


def test_errors_may_form_a_series_within_each_subject(table):
    turn = table.groupby("id").cumcount().to_numpy()

    def exact(a, b, sd_a, rho, sigma):
        covariance = same(table.id) * (sd_a**2 + sigma**2 * rho ** np.abs(turn - turn[:, None]))
        return stats.multivariate_normal.logpdf(table.y, a + b * table.x, covariance)

    assert_is_the_maximum(line({"a": "id"}, correlation="ar1").fit(table, rng=0), exact)


@pytest.mark.parametrize("noise", ["poisson", "binomial", "log-normal"])
def test_a_nonlinear_model_has_the_integral_of_a_fine_grid(noise):
    rng = np.random.default_rng(1)
    subject, x = np.repeat(np.arange(30), 4), np.tile(np.linspace(0, 2, 4), 30)
    formula, curve, law = {
        "poisson": ("exp(a + b * x)", lambda a, b: np.exp(a + b * x), stats.poisson),
        "binomial": ("expit(a + b * x)", lambda a, b: special.expit(a + b * x), stats.bernoulli),
        "log-normal": (
            "b + exp(-exp(a) * x)",
            lambda a, b: b + np.exp(-np.exp(a) * x),
            lambda m, s=0.1: stats.lognorm(s, 0, m),
        ),
    }[noise]
    y = law(curve(rng.normal(-0.5, 1.2, 30)[subject], 0.5)).rvs(random_state=rng)
    grid = np.linspace(-7, 7, 1001)[:, None]

    def exact(a, b, sd_a, *sigma):
        given = law(curve(a + sd_a * grid, b), *sigma)
        rows = given.logpdf(y) if sigma else given.logpmf(y)
        return special.logsumexp(rows.reshape(-1, 30, 4).sum(axis=2), axis=0, b=stats.norm.pdf(grid) * 0.014).sum()

    model = Curve(formula, y="y", start={"a": 0, "b": 1}, noise=noise, random={"a": "id"})
    assert_is_the_maximum(model.fit({"id": subject, "x": x, "y": y}, rng=0), exact, tolerance=0.02)


def test_held_out_subjects_are_scored_by_the_fit_to_the_others(table):
    curve = line({"a": "id"})
    fits = fit({"m": curve}, table, rng=0)
    held, unseen = fits.held_out["m"], fits._design.folds.fold == 4
    others, new = curve.fit(table[~unseen], rng=0), table[unseen]
    a, b, sd_a, sigma = others.parameters.values()
    count = table.id[~unseen].nunique()
    covariance = sd_a**2 * (count + 1) / (count - 1) * same(new.id) + sigma**2 * np.eye(len(new))
    exact = -stats.multivariate_normal.logpdf(new.y, a + b * new.x, covariance)
    assert held.loss(table)[unseen].sum() == pytest.approx(exact, abs=0.01)
    assert fit({"m": curve}, table[~unseen], test=new, rng=0).held_out["m"].loss(new).sum() == pytest.approx(
        exact, abs=0.01
    )
    levels = held.cdf(held.simulate(table.y.to_numpy(), rng=0)[:15])[0]
    assert stats.kstest(levels.ravel(), "uniform").pvalue > 1e-3


def test_subjects_that_do_not_differ_give_the_pooled_fit(table):
    alike = table.assign(y=table.y - table.groupby("id").y.transform("mean"))
    with pytest.warns(MisspecWarning, match="sd_a ended on its bound, 0"):
        found = line({"a": "id"}).fit(alike, rng=0)
    assert found.log_likelihood == pytest.approx(line({}).fit(alike, rng=0).log_likelihood, abs=1e-5)


def test_a_python_function_takes_effects_too(table):
    function = Curve(lambda x, a, b: a + b * x, y="y", start={"a": 0, "b": 0}, random={"a": "id"})
    assert function.fit(table, rng=0).parameters == pytest.approx(line({"a": "id"}).fit(table, rng=0).parameters)


def test_what_cannot_be_done_is_named(table):
    table = table.assign(day=np.arange(len(table)) % 3, lab="one")
    for random, message in (
        ({"a": ["id", "day"]}, "Crossed random effects are not supported"),
        ({"a": "lab"}, "all rows have the same lab"),
        ({"a": "patient"}, "patient"),
        ({"sigma": "id"}, r'sigma = "exp\(s\)"'),
        ({"a": 3}, "name of a column"),
    ):
        with pytest.raises(InputError, match=message):
            line(random).fit(table)
    with pytest.raises(InputError, match="held out by 'day', which splits its subjects"):
        fit({"m": line({"a": "id"})}, table, groups="day")
    with pytest.raises(InputError, match="random cannot be combined with x_sigma"):
        line({"a": "id"}, sigma=1, x_sigma={"x": 0.1})
