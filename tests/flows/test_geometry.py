import numpy as np
import pytest
import torch
from scipy.stats import ortho_group
from torch import cos, sin

from misspec import InputError
from misspec.flows import Quadratic

# Each chart with its Gaussian curvature and the length of its mean curvature vector.
CHARTS = {
    "plane": (lambda u, v: (u + v, u - 2 * v, 3 * v), lambda u, v: (0, 0)),
    "quadric": (
        lambda u, v: (u, v, (0.5 * u**2 - 2 * v**2) / 2),
        lambda u, v: (
            -1 / (w := 1 + 0.25 * u**2 + 4 * v**2) ** 2,
            abs(0.5 * (1 + 4 * v**2) - 2 * (1 + 0.25 * u**2)) / (2 * w**1.5),
        ),
    ),
    "sphere": (lambda u, v: (2 * cos(u) * cos(v), 2 * sin(u) * cos(v), 2 * sin(v)), lambda u, v: (1 / 4, 1 / 2)),
    "torus": (
        lambda u, v: ((3 + 0.5 * cos(v)) * cos(u), (3 + 0.5 * cos(v)) * sin(u), 0.5 * sin(v)),
        lambda u, v: (np.cos(v) / (0.5 * (3 + 0.5 * np.cos(v))), (2 + np.cos(v) / (3 + 0.5 * np.cos(v))) / 2),
    ),
    "helicoid": (lambda u, v: (u * cos(v), u * sin(v), 1.5 * v), lambda u, v: (-(1.5**2) / (1.5**2 + u**2) ** 2, 0)),
    "Swiss roll": (lambda u, v: (u * cos(u), u * sin(u), v), lambda u, v: (0, (2 + u**2) / (1 + u**2) ** 1.5 / 2)),
    "flat torus": (lambda u, v: (cos(u), sin(u), cos(v), sin(v)), lambda u, v: (0, 0.5**0.5)),
}


def taylor(chart, point):
    """The chart's expansion by autograd, turned at random into 7 channels."""

    def embedded(p):
        y = torch.stack(chart(*p))
        return y @ torch.from_numpy(ortho_group.rvs(7, random_state=0)[: len(y)])

    point = torch.tensor(point, dtype=torch.float64)
    first = torch.func.jacrev(embedded)
    return Quadratic(*(f(point).numpy() for f in (embedded, first, torch.func.jacrev(first))))


def graph(hessians):
    d = hessians.shape[-1]
    return Quadratic(np.zeros(d + len(hessians)), np.eye(d + len(hessians), d), [*np.zeros((d, d, d)), *hessians])


@pytest.mark.parametrize("point", [(0.4, 0.3), (1.3, 2.2)])
@pytest.mark.parametrize("name", CHARTS)
def test_surfaces_match_their_closed_forms(name, point):
    chart, truth = CHARTS[name]
    gaussian, mean = truth(*point)
    geometry = taylor(chart, point).geometry()
    assert geometry.sectional([1, 0], [0.3, 2]) == pytest.approx(gaussian, abs=1e-10)
    assert geometry.sectional_range() == pytest.approx((gaussian, gaussian), abs=1e-10)
    assert geometry.scalar == pytest.approx(2 * gaussian, abs=1e-10)
    assert geometry.riemann[0, 1, 0, 1] == pytest.approx(gaussian * np.linalg.det(geometry.metric), abs=1e-10)
    assert geometry.mean == pytest.approx(mean, abs=1e-10)


def test_a_sphere_in_four_dimensions_bends_towards_its_centre():
    surface = taylor(lambda *u: (*u, (9 - sum(x**2 for x in u)).sqrt()), (0.3, -1.0, 0.5, 0.8))
    geometry = surface.geometry()
    assert geometry.scalar == pytest.approx(4 * 3 / 9)
    assert geometry.sectional_range() == pytest.approx((1 / 9, 1 / 9))
    assert geometry.mean_vector == pytest.approx(-surface.offset / 9)


def test_a_quadric_away_from_its_centre():
    assert graph(np.diag([0.5, -2.0])[None]).geometry([1.0, 0.5]).scalar == pytest.approx(2 * -1 / 2.25**2)


def test_extremal_planes_of_a_quadric_in_a_skewed_chart():
    plain = graph(np.diag([2.0, 1.5, 0.3, -0.4, -1.0])[None])
    assert plain.geometry().sectional(np.eye(5)[1], np.eye(5)[3]) == pytest.approx(1.5 * -0.4)
    skew = np.random.default_rng(0).normal(size=(5, 5))
    skewed = Quadratic(plain.offset, plain.linear @ skew, skew.T @ plain.quadratic @ skew)
    assert skewed.geometry().sectional_range() == pytest.approx((-2.0, 3.0))


@pytest.mark.parametrize("d", [3, 4])
def test_extremes_are_those_of_a_search_over_random_planes(d):
    rng = np.random.default_rng(d)
    geometry = graph(rng.normal(size=(4, d, d))).geometry()
    s, t = np.linalg.qr(rng.normal(size=(50_000, d, 2)))[0].transpose(2, 0, 1)
    found = np.einsum("ijkl,ni,nj,nk,nl->n", geometry.riemann, s, t, s, t, optimize=True)
    least, greatest = geometry.sectional_range()
    assert 0 <= found.min() - least < 0.02 * (greatest - least)
    assert 0 <= greatest - found.max() < 0.02 * (greatest - least)


def test_a_circle_has_only_mean_curvature():
    geometry = taylor(lambda u: (4 * cos(u), 4 * sin(u)), (0.7,)).geometry()
    assert geometry.mean == pytest.approx(1 / 4)
    assert geometry.scalar == pytest.approx(0, abs=1e-12)
    assert np.isnan(geometry.sectional_range()).all()


def test_degenerate_planes_and_charts_are_refused():
    with pytest.raises(InputError, match="parallel"):
        graph(np.eye(2)[None]).geometry().sectional([1, 1], [2, 2])
    with pytest.raises(InputError, match="dependent"):
        Quadratic(np.zeros(3), np.ones((3, 2)), np.zeros((3, 2, 2))).geometry()
