import itertools

import numpy as np
import pytest
from scipy import stats

from misspec.selection.verdict._signflip import _counted_tail, holm, sign_flip_p


def test_few_differences_are_counted_exactly():
    rng = np.random.default_rng(0)
    for size in (1, 2, 5, 11):
        for differences in (rng.normal(0.7, 1, size), rng.integers(-2, 5, size) / 10):
            sums = np.array(list(itertools.product([-1, 1], repeat=size))) @ differences
            assert sign_flip_p(differences) == pytest.approx((abs(sums) >= abs(differences.sum()) - 1e-12).mean())


def test_zeros_are_dropped():
    assert sign_flip_p(np.zeros(9)) == 1
    assert sign_flip_p(np.array([0.0] * 99 + [50])) == 1
    assert sign_flip_p(np.array([0.0] * 9 + [-1e-9, -5e5] * 20)) == 2.0**-39


@pytest.mark.parametrize(("wins", "losses"), [(18, 9), (40, 20), (560, 440), (99, 1), (50_700, 49_300), (30, 30)])
def test_zero_one_losses_give_the_sign_test(wins, losses):
    exact = stats.binomtest(wins, wins + losses).pvalue
    assert sign_flip_p(np.repeat([1.0, -1.0], [wins, losses])) == pytest.approx(exact, rel=0.02)


@pytest.mark.parametrize("kind", ["normal", "skewed", "integer", "wide"])
def test_saddlepoint_agrees_with_counting(kind):
    rng = np.random.default_rng(1)
    for shift in np.linspace(0.2, 1.4, 12):
        differences = {
            "normal": rng.normal(shift, 1, 32),
            "skewed": rng.exponential(size=32) - 1 + shift / 2,
            "integer": rng.choice([-1, 1], 32, p=[0.5 - shift / 4, 0.5 + shift / 4]) * rng.integers(2, 6, 32) / 7,
            "wide": rng.normal(shift, 1, 32) * 10 ** rng.uniform(0, 6, 32),
        }[kind]
        minority = min(differences[differences > 0].sum(), -differences[differences < 0].sum())
        exact = min(2 * _counted_tail(abs(differences), minority), 1)
        # Sizes that span six decades leave only a few that matter, which no smooth approximation resolves.
        factor = 2 if kind == "wide" or exact < 1e-6 else 1.1
        assert exact / factor <= sign_flip_p(differences) <= exact * factor


@pytest.mark.parametrize("scale", [1e-280, 1e280])
def test_the_unit_does_not_matter(scale):
    differences = np.random.default_rng(2).normal(0.2, 1, 300)
    assert sign_flip_p(differences * scale) == pytest.approx(sign_flip_p(differences))


def test_holm_steps_down():
    np.testing.assert_allclose(holm(np.array([0.04, 0.01, 0.03, 0.005, 0.6])), [0.09, 0.04, 0.09, 0.025, 0.6])
