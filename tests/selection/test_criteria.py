import json
from dataclasses import dataclass, field, replace

import numpy as np
import pytest
from scipy import special, stats

import misspec
from misspec import InputError, Losses, MisspecWarning, criteria

pytestmark = pytest.mark.filterwarnings("ignore:With only .* observations:misspec.MisspecWarning")


@dataclass(frozen=True)
class Toy:
    parameters: dict
    prior: dict = field(default_factory=dict)

    def with_parameters(self, values):
        return replace(self, parameters=dict(values))


@dataclass(frozen=True)
class Linear(Toy):
    """y ~ Normal(design @ parameters, sigma), with sigma known."""

    design: np.ndarray = None
    sigma: float = 1.0

    @classmethod
    def fitted(cls, design, y, prior, sigma=1.0):
        names = [f"b{j}" for j in range(design.shape[1])]
        return cls(dict.fromkeys(names, 0), dict.fromkeys(names, prior) if prior else {}, design, sigma).refit(y, rng=0)

    def loss(self, y):
        residuals = (y - self.design @ list(self.parameters.values())) / self.sigma
        return residuals**2 / 2 + np.log(self.sigma * np.sqrt(2 * np.pi))

    def simulate(self, y, *, rng):
        return rng.normal(self.design @ list(self.parameters.values()), self.sigma)

    def refit(self, y, *, rng):
        return self.with_parameters(zip(self.parameters, np.linalg.lstsq(self.design, y)[0], strict=True))


class Categorical(Toy):
    """Each parameter is the chance of stopping at its category, so that they all range from 0 to 1."""

    def chances(self):
        stops = np.array([*self.parameters.values(), 1])
        return stops * np.cumprod([1, *(1 - stops[:-1])])

    def loss(self, y):
        return -np.log(self.chances()[y])

    def simulate(self, y, *, rng):
        return rng.choice(len(self.parameters) + 1, len(y), p=self.chances())

    def refit(self, y, *, rng):
        return self.with_parameters({key: np.mean(y[y >= j] == j) for j, key in enumerate(self.parameters)})


X = np.linspace(0, 1, 40)
DESIGN = np.vander(X, 2)
Y = 1 + X + np.random.default_rng(0).normal(size=40)


def exact_evidence(design, y, prior_std, sigma=1.0):
    precision = design.T @ design / sigma**2 + np.eye(design.shape[1]) / prior_std**2
    mean = np.linalg.solve(precision, design.T @ y / sigma**2)
    at_mode = stats.norm(design @ mean, sigma).logpdf(y).sum() + stats.norm(0, prior_std).logpdf(mean).sum()
    return at_mode + len(mean) / 2 * np.log(2 * np.pi) - np.linalg.slogdet(precision)[1] / 2


def test_aic_and_bic_come_from_the_likelihood_whatever_the_prior():
    row = criteria({"m": np.full(100, -1.0)}, n_parameters={"m": 2}).table.loc["m"]
    assert (row["aic"], round(row["bic"], 2)) == (204, 209.21)
    models = {width: Linear.fitted(DESIGN, Y, stats.uniform(-width, 2 * width)) for width in (10, 1000)}
    table = criteria(models, Y, include=["aic", "log_evidence"], rng=0).table
    assert table.loc["10", "aic"] == table.loc["1000", "aic"]
    assert table.loc["10", "log_evidence"] - table.loc["1000", "log_evidence"] == pytest.approx(np.log(1e4), abs=0.01)


@pytest.mark.parametrize(("terms", "sigma"), [(1, 1.0), (2, 1.0), (6, 1.0), (6, 1e-5)])
@pytest.mark.parametrize("prior", [stats.norm(0, 3), stats.Normal(sigma=3)], ids=["frozen", "new style"])
@pytest.mark.filterwarnings("ignore:.*far in its tail")
def test_laplace_is_exact_for_a_linear_gaussian_model(terms, sigma, prior):
    design, y = np.vander(X, terms), 1 + X + sigma * (Y - 1 - X)
    result = criteria({"m": Linear.fitted(design, y, prior, sigma)}, y, include="log_evidence", rng=0)
    assert result.table.loc["m", "log_evidence"] == pytest.approx(exact_evidence(design, y, 3, sigma), abs=1e-4)


def test_laplace_on_a_beta_binomial_model():
    y = np.array([0] * 30 + [1] * 70)
    result = criteria({"m": Categorical({"p": 0.3}, {"p": stats.beta(2, 3)})}, y, include="log_evidence", rng=0)
    exact = special.betaln(32, 73) - special.betaln(2, 3)
    assert result.table.loc["m", "log_evidence"] == pytest.approx(exact, abs=0.01)


def test_nested_sampling_finds_the_exact_evidence():
    models = {"mean": Linear.fitted(DESIGN[:, 1:], Y, stats.norm(0, 3)), "zero": Linear({}, design=DESIGN[:, :0])}
    result = criteria(models, Y, evidence="nested", include="log_evidence", rng=0)
    # The error of nested sampling is √(information / live points), about 0.07.
    assert result.table.loc["mean", "log_evidence"] == pytest.approx(exact_evidence(DESIGN[:, 1:], Y, 3), abs=0.2)
    assert result.table.loc["zero", "log_evidence"] == pytest.approx(stats.norm.logpdf(Y).sum())
    assert 0.03 < result.errors.loc["zero", "log_evidence"] < 0.15


def test_laplace_owns_up_to_a_posterior_that_is_not_gaussian():
    class Product(Linear):
        def loss(self, y):
            return (y - self.parameters["b0"] * self.parameters["b1"]) ** 2 / 0.02

        def refit(self, y, *, rng):
            return self

    model = Product({"b0": 1.0, "b1": 1.0}, dict.fromkeys(["b0", "b1"], stats.norm(0, 3)), DESIGN)
    with pytest.warns(MisspecWarning) as caught:
        result = criteria({"m": model}, np.ones(40), rng=0)
    assert any('option evidence to "nested"' in str(warning.message) for warning in caught)
    assert result.needs["elpd_loo"] == {"m": "nested sampling"}
    assert np.isnan(result.table.loc["m", "mdl"])


def test_waic_and_loo_match_their_closed_forms():
    def posterior(rows):
        covariance = np.linalg.inv(DESIGN[rows].T @ DESIGN[rows] + np.eye(2) / 9)
        return covariance @ DESIGN[rows].T @ Y[rows], covariance

    loo = 0
    for i, row in enumerate(DESIGN):
        mean, covariance = posterior(np.arange(40) != i)
        loo += stats.norm(row @ mean, np.sqrt(1 + row @ covariance @ row)).logpdf(Y[i])
    mean, covariance = posterior(slice(None))
    residuals, spread = Y - DESIGN @ mean, np.einsum("ij,jk,ik->i", DESIGN, covariance, DESIGN)
    waic = np.sum(stats.norm(0, np.sqrt(1 + spread)).logpdf(residuals) - residuals**2 * spread - spread**2 / 2)

    draws = np.random.default_rng(0).multivariate_normal(mean, covariance, 20_000)
    models = {"draws": stats.norm(draws @ DESIGN.T).logpdf(Y), "fit": Linear.fitted(DESIGN, Y, stats.norm(0, 3))}
    table = criteria(models, Y, include=["elpd_waic", "elpd_loo"], rng=0).table[["elpd_waic", "elpd_loo"]]
    np.testing.assert_allclose(table.loc["draws"], [waic, loo], atol=0.05)
    np.testing.assert_allclose(table.loc["fit"], [waic, loo], atol=0.25)


def test_complexity_of_a_gaussian_mean():
    result = criteria({"m": Linear.fitted(DESIGN[:, 1:], Y, stats.uniform(-2, 7))}, Y, include="mdl", rng=0)
    row = result.table.loc["m"]
    assert row["complexity"] == pytest.approx(np.log(1 + 7 * np.sqrt(40 / (2 * np.pi))), abs=0.03)
    assert row["mdl"] == row["complexity"] - row["log_likelihood"]


@pytest.mark.parametrize(("categories", "n", "tolerance"), [(2, 100, 0.1), (3, 300, 0.2)])
def test_complexity_of_categories_against_the_sum_over_all_data_sets(categories, n, tolerance):
    counts = np.indices([n + 1] * (categories - 1)).reshape(categories - 1, -1)
    counts = np.vstack([counts, n - counts.sum(axis=0)])[:, counts.sum(axis=0) <= n]
    terms = special.gammaln(n + 1) + (special.xlogy(counts, counts / n) - special.gammaln(counts + 1)).sum(axis=0)
    names, y = list("pq"[: categories - 1]), np.arange(n) % categories
    model = Categorical(dict.fromkeys(names), dict.fromkeys(names, stats.uniform())).refit(y, rng=0)
    found = criteria({"m": model}, y, include="mdl", rng=0).table.loc["m", "complexity"]
    assert found == pytest.approx(special.logsumexp(terms), abs=tolerance)


def test_a_missing_input_is_named():
    models = {"bare": Linear.fitted(DESIGN, Y, None), "array": -np.ones(40)}
    result = criteria(models, Y)
    assert result.needs["log_evidence"]["bare"] == "a prior for b0, b1"
    assert "n_parameters" in result.needs["aic"]["array"]
    assert "a prior for b0, b1 (bare)" in " ".join(str(result).split())
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["models"]["bare"]["mdl"] is None


def test_a_model_off_its_maximum_is_refitted_and_a_prior_off_the_fit_is_doubted():
    best = Linear.fitted(DESIGN, Y, stats.uniform(5, 1))
    with pytest.warns(MisspecWarning, match="'off' was not at its maximum"):
        table = criteria({"best": best, "off": best.with_parameters({"b0": 0, "b1": 0})}, Y, include="aic").table
    assert table.loc["off", "aic"] == table.loc["best", "aic"]
    with pytest.warns(MisspecWarning, match="lies outside its prior"):
        criteria({"best": best}, Y, include="mdl", mdl_samples=16, rng=0)


def test_the_sign_follows_from_how_the_numbers_are_given():
    counts, ones = {"a": 0, "b": 0}, np.ones(3)
    results = [
        criteria({"b": -2 * ones, "a": -ones}, n_parameters=counts),
        criteria({"b": Losses(2 * ones, []), "a": Losses(ones, [])}, n_parameters=counts),
        criteria(held_out={"b": 2 * ones, "a": ones}),
    ]
    assert [result.table.index[0] for result in results] == ["a"] * 3
    assert "lower wins" in str(results[0])
    assert "higher wins" in str(results[2])


def test_a_held_out_set_of_another_size_is_counted_apart():
    result = criteria({"m": -np.ones(40)}, n_parameters={"m": 1}, held_out={"m": np.ones(7)})
    assert "Totals over 40 observations, and 7 held out." in str(result)


def test_single_precision_loses_no_difference():
    first = np.full(1_000_000, 100, np.float32)
    second = first.copy()
    second[7] += 2
    assert criteria(held_out={"a": first, "b": second}).differences.loc["b", "elpd_held_out"] == 2


def test_errors_are_paired_totals_and_thin_evidence_is_flagged():
    with pytest.warns(MisspecWarning, match="only 4 observations"):
        result = criteria(held_out={"a": Y[:4], "b": np.add(Y[:4], [1, -1, 1, -1])})
    assert result.errors["elpd_held_out"].max() == pytest.approx(2.309, abs=1e-3)
    with pytest.warns(MisspecWarning, match="rests on one observation, number 99"):
        result = criteria(held_out={"a": np.zeros(100), "b": [0] * 99 + [50]})
    assert result.contenders["elpd_held_out"] == ["a", "b"]


@pytest.mark.parametrize("gap", [0, 1e-6])
def test_ties_are_called_ties(gap):
    draws = np.random.default_rng(0).normal(-1, 0.05, (1000, 20))
    assert "cannot choose between a and b" in str(criteria({"a": draws, "b": draws - gap}))


def test_the_best_of_many_equal_models_is_doubted():
    with pytest.warns(MisspecWarning, match="partly by chance"):
        result = criteria(held_out=dict(enumerate(np.random.default_rng(0).normal(1, 1, (50, 100)))))
    assert len(result.contenders["elpd_held_out"]) > 10


def test_the_order_of_the_models_changes_nothing():
    models = {terms: Linear.fitted(np.vander(X, terms), Y, stats.norm(0, 3)) for terms in (1, 2)}
    first, second = (criteria(dict(order(models.items())), Y, mdl_samples=8, rng=0) for order in (list, reversed))
    assert first.to_dict() == second.to_dict()


@pytest.mark.parametrize(
    ("models", "options", "message"),
    [
        ({1: [-1.0], "1": [-1.0]}, {}, "both named '1'"),
        ({"a": -104.0}, {}, "not a sum or a mean"),
        ({"a": [-1, np.nan]}, {}, "'a': observation 1 is nan"),
        ({"a": [-1.0], "b": [-1.0, -2]}, {}, "'a' has 1, 'b' has 2"),
        ({"a": [-1.0]}, {"held_out": {"c": [1]}}, "held_out names 'c'"),
        ({"a": [-1.0]}, {"n_parameters": {"a": 1.5}}, "whole number"),
        ({"a": [-1.0]}, {"include": ["dic"]}, "one of"),
        ({"a": Linear.fitted(DESIGN, Y, stats.norm())}, {"priors": {"a": {"b9": stats.norm()}}}, "no parameter 'b9'"),
        ({"a": Linear.fitted(DESIGN, Y, stats.poisson(1))}, {}, "frozen, continuous"),
        (None, {}, "Give models"),
    ],
)
def test_bad_input(models, options, message):
    with pytest.raises(InputError, match=message):
        criteria(models, Y, **options)


def test_names_stay_text_in_the_report_and_the_terminal(tmp_path):
    result = criteria(held_out={"<b>\x1b[31m": np.zeros(100), "other": np.ones(100)})
    page = misspec.report.write(result, tmp_path / "criteria.html").read_text()
    assert "&lt;b&gt;" in page
    assert "<b>" not in page
    assert "elpd held out (higher wins)" in page
    assert "\x1b" not in str(result)
