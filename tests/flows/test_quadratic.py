import itertools

import numpy as np
import pytest
from scipy import stats

from misspec import InputError
from misspec.flows import Quadratic
from misspec.flows.surfaces import fit_quadratic


@pytest.fixture
def surface():
    rng = np.random.default_rng(0)
    return Quadratic(rng.normal(size=4), rng.normal(size=(4, 2)), 0.5 * rng.normal(size=(4, 2, 2)))


def quadrature(surface):
    """Gauss-Hermite values and weights, which give the moments of a polynomial exactly."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(60)
    return surface(list(itertools.product(nodes, nodes))), np.outer(weights, weights).ravel() / weights.sum() ** 2


def test_joint_cumulants_match_quadrature(surface):
    y, weights = quadrature(surface)
    mean = weights @ y
    y = y - mean
    second = np.einsum("n,na,nb->ab", weights, y, y)
    third = np.einsum("n,na,nb,nc->abc", weights, y, y, y)
    fourth = np.einsum("n,na,nb,nc,nd->abcd", weights, y, y, y, y)
    fourth -= sum(np.einsum(f"{pairs}->abcd", second, second) for pairs in ["ab,cd", "ac,bd", "ad,bc"])
    for order, truth in enumerate([mean, second, third, fourth], start=1):
        np.testing.assert_allclose(surface.cumulants(order), truth, atol=1e-10)
    np.testing.assert_allclose(surface.cumulants(3, directions=np.eye(4)[[0, 2]]), third[::2, ::2, ::2], atol=1e-10)


def test_high_cumulants_of_a_noncentral_chi_square():
    square = Quadratic([1.5**2], [[2 * 1.5]], [[[2.0]]])
    for n in range(1, 9):
        assert square.cumulants(n).item() == pytest.approx(2 ** (n - 1) * np.prod(range(1, n)) * (1 + n * 1.5**2))


def test_the_characteristic_function_matches_quadrature(surface):
    y, weights = quadrature(surface)
    k = 0.4 * np.random.default_rng(1).normal(size=(5, 4))
    np.testing.assert_allclose(surface.characteristic(k), weights @ np.exp(1j * y @ k.T), atol=1e-7)


def test_the_characteristic_function_stays_on_its_branch():
    chi_square = Quadratic([0.0], np.zeros((1, 7)), [2 * np.eye(7)])
    assert chi_square.characteristic([1.0]) == pytest.approx(
        stats.chi2(7).expect(np.cos, limit=200) + 1j * stats.chi2(7).expect(np.sin, limit=200), abs=1e-6
    )


@pytest.mark.parametrize("width", [0.01, 1.0])
def test_fitting_returns_a_quadratic_chart_itself(surface, width):
    fitted = fit_quadratic(surface, 2, width)
    for name, truth in vars(surface).items():
        np.testing.assert_allclose(getattr(fitted, name), truth, atol=1e-9)


def test_fitting_averages_derivatives_over_the_width():
    # By Stein's lemma the fitted coefficients are the expected derivatives: exp(w²/2) for the exponential.
    fitted = fit_quadratic(np.exp, 1, 0.5)
    assert [fitted.linear.item(), fitted.quadratic.item()] == pytest.approx([np.exp(0.125)] * 2, rel=0.01)


def test_bad_requests_are_refused(surface):
    with pytest.raises(InputError, match="last axis must have 4"):
        surface.characteristic([1, 2])
    with pytest.raises(InputError, match="Expected shapes"):
        Quadratic(np.zeros(3), np.zeros((3, 2)), np.zeros((3, 3, 3)))
    with pytest.raises(InputError, match="Choose a few with `directions`"):
        Quadratic(np.zeros(200), np.zeros((200, 2)), np.zeros((200, 2, 2))).cumulants(4)
