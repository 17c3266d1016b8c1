"""One contract for every law, against SciPy's distributions and against simulation."""

import numpy as np
import pytest
from scipy import optimize, stats

from misspec import InputError
from misspec.laws import LAWS, Argument, Law, law_of

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

CASES = {
    "gaussian": ({"mean": 3.0, "sigma": 0.7}, stats.norm(3, 0.7)),
    "student-t": ({"mean": 3.0, "sigma": 0.7, "df": 5.0}, stats.t(5, 3, 0.7)),
    "poisson": ({"mean": 3.0}, stats.poisson(3)),
    "log-normal": ({"mean": 3.0, "sigma": 0.7}, stats.lognorm(0.7, scale=3)),
    "binomial": ({"mean": 0.3, "trials": 9.0}, stats.binom(9, 0.3)),
    "negative-binomial": ({"mean": 3.0, "shape": 1.5}, stats.nbinom(1.5, 1.5 / 4.5)),
    "gamma": ({"mean": 3.0, "shape": 2.5}, stats.gamma(2.5, scale=3 / 2.5)),
    "weibull": ({"mean": 3.0, "shape": 1.7}, stats.weibull_min(1.7, scale=3)),
    "exponential": ({"mean": 3.0}, stats.expon(scale=3)),
    "log-logistic": ({"mean": 3.0, "shape": 2.2}, stats.fisk(2.2, scale=3)),
    "gumbel": ({"mean": 3.0, "sigma": 0.7}, stats.gumbel_r(3, 0.7)),
    "gev": ({"mean": 3.0, "sigma": 0.7, "shape": 0.15}, stats.genextreme(-0.15, 3, 0.7)),
}


class Logistic(Law):
    name = "logistic"
    arguments = (Argument("sigma"),)

    def loss(self, y, at):
        return -stats.logistic.logpdf(y, at["mean"], at["sigma"])

    def cdf(self, y, at):
        return stats.logistic.cdf(y, at["mean"], at["sigma"])

    def quantile(self, p, at):
        return stats.logistic.ppf(p, at["mean"], at["sigma"])


def variants():
    yield Logistic(), {"mean": 3.0, "sigma": 0.7}
    for name, (at, _) in CASES.items():
        yield law_of(name), at
        yield law_of(name, censored=True), at | {"lower_limit": 2.0, "upper_limit": 4.0}
        if LAWS[name].positive:
            yield law_of(name, zeros=True), at | {"zeros": 0.3}
            yield law_of(name, hurdle=True), at | {"hurdle": 0.3}
    limits = {"lower_limit": -np.inf, "upper_limit": 4.0}
    yield law_of("poisson", zeros=True, censored=True), {"mean": 3.0, "zeros": 0.3} | limits


every_law = pytest.mark.parametrize(("law", "at"), [pytest.param(*pair, id=pair[0].name) for pair in variants()])


def varying_of(law):
    return ("mean", *(argument.name for argument in law.arguments if not argument.given))


def test_every_law_has_a_case():
    assert set(CASES) == set(LAWS)


@pytest.mark.parametrize("name", CASES)
def test_laws_agree_with_scipy(name):
    law, (at, truth) = LAWS[name], CASES[name]
    levels = np.array([1e-9, 0.01, 0.2, 0.5, 0.9, 1 - 1e-6])
    y = truth.ppf(levels)
    np.testing.assert_allclose(law.quantile(levels, at), y, rtol=1e-8)
    np.testing.assert_allclose(law.loss(y, at), -(truth.logpmf if law.discrete else truth.logpdf)(y), rtol=1e-10)
    np.testing.assert_allclose(law.cdf(y, at), truth.cdf(y), rtol=1e-9)
    np.testing.assert_allclose(np.exp(law.log_survival(y, at)), truth.sf(y), rtol=1e-8)
    np.testing.assert_allclose(law.outcome(at, law.residual(y, at)), y, rtol=1e-6, atol=1e-12)
    assert law.allows(y, at).all()
    assert law.possible(at)


@every_law
def test_draws_follow_the_distribution_function(law, at):
    rng = np.random.default_rng(0)
    for y in (law.draw(at, (4000,), rng), law.quantile(rng.random(4000), at)):
        assert law.allows(y, at).all()
        assert stats.kstest(law.quantile_residual(y, at, rng), "norm").pvalue > 1e-4
    assert np.isfinite(law.loss(law.perturbed(at, 0.1, 1.2, rng.standard_normal((2, 50)), rng), at)).all()


@every_law
def test_the_loss_of_an_atom_is_its_step_in_the_distribution_function(law, at):
    y = law.draw(at, (200,), np.random.default_rng(1))
    low, high = law.cdf_range(y, at)
    slope = (law.cdf(y + 1e-6, at) - law.cdf(y - 1e-6, at)) / 2e-6
    np.testing.assert_allclose(np.exp(-law.loss(y, at)), np.where(law.atoms(y, at), high - low, slope), rtol=1e-5)


@every_law
def test_scores_are_slopes_and_information_is_their_covariance(law, at):
    y, varying = law.draw(at, (40_000,), np.random.default_rng(2)), varying_of(law)
    scores = np.array(law.score(y, at, varying))
    for name, score in zip(varying, scores, strict=True):
        above, below = (law.loss(y[:200], at | {name: at[name] + step}) for step in (1e-6, -1e-6))
        np.testing.assert_allclose(score[:200], (below - above) / 2e-6, rtol=1e-5, atol=1e-7)
    scoring = law.scoring(y, at, varying, expected=True)
    root = np.array([[0.0 if entry is None else np.mean(entry) for entry in row] for row in scoring.root])
    np.testing.assert_allclose(root.T @ scoring.target, scores, rtol=1e-7, atol=1e-9)
    simulated = np.cov(scores).reshape(root.shape)
    sizes = np.sqrt(np.outer(np.diag(simulated), np.diag(simulated)))
    # Censored counts are integrated as if they were continuous. That sets the length of steps alone.
    rough = law.discrete and "upper_limit" in at
    np.testing.assert_allclose(root.T @ root / sizes, simulated / sizes, atol=0.25 if rough else 0.08)


@pytest.mark.parametrize("name", ["gaussian", "log-normal", "student-t"])
def test_the_best_factor_maximises_the_likelihood(name):
    law, (at, _) = LAWS[name], CASES[name]
    y = law.draw(at | {"sigma": 2.0}, (50,), np.random.default_rng(3))
    used = np.arange(50) < 40
    best = optimize.minimize_scalar(lambda s: law.loss(y[used], at | {"sigma": s}).sum(), bounds=(0.1, 10))
    assert at["sigma"] * law.best_factor(y, at, used)[0] == pytest.approx(best.x, rel=1e-4)


def test_limits_of_the_shapes_are_the_simpler_laws():
    y = np.arange(12.0)
    poisson, gumbel = LAWS["poisson"].loss(y, {"mean": 3.0}), LAWS["gumbel"].loss(y, {"mean": 3.0, "sigma": 2.0})
    np.testing.assert_allclose(LAWS["negative-binomial"].loss(y, {"mean": 3.0, "shape": 1e9}), poisson, atol=1e-7)
    for shape in (0.0, 1e-12):
        np.testing.assert_allclose(LAWS["gev"].loss(y, {"mean": 3.0, "sigma": 2.0, "shape": np.array(shape)}), gumbel)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        *((name, {"mean": -1.0}) for name, law in LAWS.items() if law.positive),
        *((name, {"sigma": -1.0}) for name, (at, _) in CASES.items() if "sigma" in at),
        *((name, {"shape": -0.5}) for name in ("gamma", "weibull", "log-logistic", "negative-binomial")),
        ("binomial", {"mean": 1.1}),
    ],
)
def test_impossible_arguments_give_no_finite_loss(name, change):
    at = {key: np.float64(value) for key, value in (CASES[name][0] | change).items()}
    y = np.array([1.0, 3.0])
    assert not np.isfinite(LAWS[name].loss(y, at)).any()
    assert not LAWS[name].possible(at)
    assert not np.isfinite(law_of(name, censored=True).loss(y, at | {"lower_limit": 1.0, "upper_limit": 3.0})).any()


def test_combinations_that_mean_nothing_are_named():
    with pytest.raises(InputError, match="zeros cannot be combined with gaussian"):
        law_of("gaussian", zeros=True)
    with pytest.raises(InputError, match="zeros and hurdle"):
        law_of("poisson", zeros=True, hurdle=True)
