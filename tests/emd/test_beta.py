import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import digamma, polygamma

from misspec.emd._beta import BetaSampler, solve_shapes


def test_shapes_match_roots_found_in_high_precision(shared):
    roots = pd.read_csv(shared / "reference/emd/beta-params.csv")
    alpha, beta = solve_shapes(roots["r"].to_numpy(), roots["v"].to_numpy())
    np.testing.assert_allclose(alpha, roots["alpha"], rtol=1e-9)
    np.testing.assert_allclose(beta, roots["beta"], rtol=1e-9)


def test_shapes_solve_their_equations_over_the_whole_range():
    rng = np.random.default_rng(0)
    ratio, variance = 10 ** rng.uniform(-12, 12, 20_000), 10 ** rng.uniform(-8, 4, 20_000)
    alpha, beta = solve_shapes(ratio, variance)
    np.testing.assert_allclose(digamma(alpha) - digamma(beta), np.log(ratio), atol=1e-10)
    np.testing.assert_allclose(polygamma(1, alpha) + polygamma(1, beta), variance, rtol=1e-10)


SHAPES = [(0.02, 0.3), (0.5, 0.5), (0.7, 40), (1, 1), (3, 0.9), (2, 5), (300, 70), (1e8, 3e8), (1.5, 1e12)]


@pytest.mark.parametrize(("alpha", "beta"), SHAPES)
def test_draws_follow_the_beta_distribution(alpha, beta):
    size = 400_000
    draws = BetaSampler(np.array([alpha, 2.0]), np.array([beta, 0.1]), size).draw(np.random.default_rng(1))[0]
    assert stats.kstest(draws[:100_000], stats.beta(alpha, beta).cdf).pvalue > 1e-3
    for tail in (1e-3, 1 - 1e-3):
        below = int((draws <= stats.beta.ppf(tail, alpha, beta)).sum())
        assert stats.binomtest(below, size, tail).pvalue > 1e-4


def test_draws_of_different_distributions_and_calls_are_independent():
    sampler, rng = BetaSampler(np.array([2.0, 2.0]), np.array([2.0, 2.0]), 100_000), np.random.default_rng(2)
    draws = np.vstack([sampler.draw(rng).copy(), sampler.draw(rng)])
    for values in (draws, (draws - 0.5) ** 2):
        assert np.abs(np.corrcoef(values) - np.eye(4)).max() < 4 / np.sqrt(100_000)
