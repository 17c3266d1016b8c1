"""Dimension and curvature from samples alone, against manifolds whose figures are known in closed form."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter1d
from scipy.stats import ortho_group
from sklearn.datasets import make_s_curve, make_swiss_roll

from misspec.flows.local import survey
from misspec.flows.local._polynomials import differentiation, monomials

N = 1500
RNG = np.random.default_rng(0)
A, B = RNG.uniform(0, 2 * np.pi, (2, N))
RING = np.c_[np.cos(A), np.sin(A)]
NORMAL = RNG.normal(size=(N, 10))


def sphere(dimension):
    return NORMAL[:, : dimension + 1] / np.linalg.norm(NORMAL[:, : dimension + 1], axis=1, keepdims=True)


def cap(degrees):
    height = 1 - B / (2 * np.pi) * (1 - np.cos(np.radians(degrees)))
    return np.c_[np.sqrt(1 - height**2)[:, None] * RING, height]


def cylinder(degrees):
    angle = (A / np.pi - 1) * np.radians(degrees)
    return np.c_[np.sin(angle), (B - np.pi) / 2, np.cos(angle)]


def embedded(points, noise=0.02, channels=10):
    rng = np.random.default_rng(1)
    axes = ortho_group.rvs(channels, random_state=rng)[: points.shape[1]]
    return points @ axes + rng.normal(0, noise, (len(points), channels)), axes


MANIFOLDS = {
    "ring": (RING, 1),
    "helix": (np.c_[np.cos(3 * A), np.sin(3 * A), A / 3], 1),
    "S-curve": (make_s_curve(N, random_state=0)[0], 2),
    "Swiss roll": (make_swiss_roll(N, random_state=0)[0] / 7, 2),
    "tube": (cylinder(180), 2),
    "flat torus": (np.c_[RING, np.cos(B), np.sin(B)], 2),
    "torus": (np.c_[(2 + 0.7 * np.cos(B))[:, None] * RING, 0.7 * np.sin(B)], 2),
    "sphere": (sphere(2), 2),
    "5-sphere": (sphere(5), 5),
}


@pytest.mark.parametrize(("noise", "channels"), [(0.02, 10), (0.07, 40), (0, 6)])
@pytest.mark.parametrize("name", MANIFOLDS)
def test_the_dimension_of_a_manifold(name, noise, channels):
    points, dimension = MANIFOLDS[name]
    assert survey(embedded(points, noise, channels)[0]).dimension == dimension


@pytest.mark.parametrize(
    "points",
    [
        NORMAL,
        NORMAL * 0.6 ** np.arange(10),
        embedded(NORMAL[:12, :5][RNG.integers(12, size=N)])[0],
        embedded(RING)[0][:100],
        np.ones((300, 4)),
    ],
    ids=["full rank", "falling widths", "clusters", "too few", "one point"],
)
def test_no_dimension_is_invented(points):
    assert survey(points, points[0]).dimension is None


@pytest.mark.parametrize(("widths", "noise"), [([10, 1, 0.03], 0.003), ([3, 1, 0.18], 0.1)])
def test_a_thin_dimension_is_not_taken_for_noise(widths, noise):
    assert survey(embedded(NORMAL[:, :3] * widths, noise)[0]).dimension == 3


def test_a_smooth_time_series_has_the_dimension_of_the_space_that_it_explores():
    series = gaussian_filter1d(np.random.default_rng(0).normal(size=(3000, 3)), 30, axis=0)
    found = survey(embedded(series / series.std())[0])
    assert (found.dimension, found.traces_path) == (3, True)
    in_order = survey(embedded(RING[A.argsort()])[0])
    assert (in_order.dimension, in_order.traces_path) == (1, False)


@pytest.mark.parametrize("radius", [0.3, 1, 50])
@pytest.mark.parametrize(
    ("points", "sectional", "mean"),
    [(cap(60), 1, 1), (cap(90), 1, 1), (cap(180), 1, 1), (cylinder(60), 0, 0.5), (cylinder(180), 0, 0.5)],
    ids=["cap", "hemisphere", "sphere", "trough", "tube"],
)
def test_the_curvature_of_spheres_and_cylinders(points, sectional, mean, radius):
    x = embedded(radius * points, 0.015)[0]
    figures = survey(x, x.mean(axis=0)).curvature.figures
    assert figures["sectional"] * radius**2 == pytest.approx(sectional, abs=0.05)
    assert figures["mean"] * radius == pytest.approx(mean, rel=0.05)


def test_a_curvature_that_varies_is_that_of_its_place():
    a, b = np.random.default_rng(0).uniform(0, 2 * np.pi, (2, 4000))
    ring = (2 + 0.7 * np.cos(b))[:, None] * np.c_[np.cos(a), np.sin(a)]
    x, axes = embedded(np.c_[ring, 0.7 * np.sin(b)], 0.002)
    sparse = survey(x[:700], [1.3, 0, 0] @ axes).curvature
    assert sparse is None or not sparse.fits
    for place, sectional in [([2.7, 0, 0], 1 / (0.7 * 2.7)), ([1.3, 0, 0], -1 / (0.7 * 1.3))]:
        found = survey(x, place @ axes).curvature
        assert found.figures["sectional"] == pytest.approx(sectional, rel=0.1)
        assert np.linalg.norm(found.point - place @ axes) < 0.15


def test_standard_errors_match_the_scatter_over_new_noise():
    rng, points = np.random.default_rng(2), np.c_[cap(60)[:400], np.zeros((400, 3))]
    found = [survey(points + rng.normal(0, 0.02, points.shape), np.eye(6)[2]).curvature for _ in range(12)]
    scores = [(each.figures["sectional"] - 1) / each.standard_errors["sectional"] for each in found]
    assert 0.5 < np.sqrt(np.mean(np.square(scores))) < 2


def test_derivatives_of_polynomials():
    x, coefficients = NORMAL[:5, :3], np.arange(20.0)
    for axis, step in enumerate(1e-6 * np.eye(3)):
        slope = (monomials(x + step, 3) - monomials(x - step, 3)) @ coefficients / 2e-6
        assert monomials(x, 3) @ differentiation(3, 3)[axis] @ coefficients == pytest.approx(slope, rel=1e-6)
