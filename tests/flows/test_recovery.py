import numpy as np
import pytest
from scipy.stats import ortho_group
from sklearn.datasets import make_s_curve

from misspec import InputError, MisspecWarning
from misspec.flows import OrderedFlow


@pytest.mark.parametrize("channels", [6, 50])
@pytest.mark.parametrize("bends", [(0.5, 0.5), (0.5, -0.5), (0.5, 0.0)], ids=["bowl", "saddle", "cylinder"])
def test_dimension_and_curvature_of_a_noisy_surface(quadric, bowl, bends, channels):
    if (bends, channels) == ((0.5, 0.5), 6):
        flow = bowl[0]
    else:
        # One block takes half the time; benchmarks/bench_manifolds.py fits the default three to every surface.
        flow = OrderedFlow(n_starts=1, n_blocks=1, random_state=0).fit(quadric(*bends, channels=channels))
    result, curvature = flow.reconstruction(), flow.curvature()
    assert flow.dimension_ == result.dimension == curvature.dimension == 2
    assert flow.latent_dimension_ == flow.local_dimension_ == 2
    truth = [np.prod(bends), abs(sum(bends)) / 2]
    assert [curvature.sectional, curvature.mean] == pytest.approx(truth, abs=0.015)
    assert list(curvature.starts.loc[0, ["sectional", "mean"]]) == pytest.approx(truth, abs=0.05)
    assert curvature.scalar == pytest.approx(2 * curvature.sectional)
    assert curvature.noise_floor == pytest.approx(0.03**2 * (channels - 2) / channels, rel=0.15)
    assert result.table["flow"][2] < result.table["pca"][2] / 3


def test_two_states_are_separated_each_with_its_own_curvature(quadric):
    x = np.vstack([quadric(0.5, 0.5, n=3000), quadric(0.5, -0.5, n=2000, seed=1) + 8 / np.sqrt(6)])
    flow = OrderedFlow(n_states=2, n_starts=1, random_state=0).fit(x)
    assert np.mean(flow.predict(x) == (np.arange(5000) >= 3000)) >= 0.999
    assert flow.weights_ == pytest.approx([0.6, 0.4], abs=0.03)
    assert flow.dimension_ == 2
    for width, tolerance in [(None, 0.015), (0.5, 0.05)]:
        found = [flow.curvature(state, width=width).sectional for state in (0, 1)]
        assert found == pytest.approx([0.25, -0.25], abs=tolerance)
    assert np.mean(flow.predict(flow.sample(1000, state=1, rng=0)) == 1) >= 0.99
    # Two latent numbers tell the state as well as the place on it.
    assert np.median(((flow.inverse_transform(flow.transform(x)[:, :2]) - x) ** 2).mean(axis=1)) < 0.01


def test_the_quadratic_has_the_third_cumulants_of_the_data(bowl, quadric):
    x = quadric(0.5, 0.5, n=200_000)
    x -= x.mean(axis=0)
    truth = np.einsum("na,nb,nc->abc", x, x, x, optimize=True) / len(x)
    surface = bowl[0].quadratic()
    assert np.linalg.norm(surface.cumulants(3) - truth) < 0.15 * np.linalg.norm(truth)
    assert np.linalg.norm(surface.cumulants(2) - np.cov(x.T)) < 0.1 * np.linalg.norm(np.cov(x.T))


def test_a_failed_fit_looks_flat_and_says_so(quadric, brief):
    flow = brief(quadric(0.5, 0.5), max_epochs=0)
    with pytest.warns(MisspecWarning) as caught:
        result = flow.curvature(dimension=2, width=0.5)
    assert result.sectional == pytest.approx(0, abs=1e-9)
    assert result.warnings == tuple(str(warning.message) for warning in caught)
    assert "not near the noise floor" in result.warnings[0]
    assert "not near the noise floor" in str(result)

    # It takes the bend for a third dimension, and then does reach the floor.
    assert flow.latent_dimension_ == 3
    with pytest.warns(MisspecWarning):
        result = flow.curvature(dimension=3)
    assert "missed a bend" in result.warnings[0]


def test_few_channels_give_no_noise_floor_to_check_against(brief):
    flow = brief(np.random.default_rng(0).normal(0, [3, 2, 0.5], (500, 3)), max_epochs=0)
    with pytest.warns(MisspecWarning):
        assert "3 channels are too few" in flow.curvature(dimension=2).warnings[0]


def test_a_bend_that_no_quadratic_describes_moves_behind_the_signal(brief):
    # The S's sideways swing is its second principal axis, and its straight breadth only the third.
    x = make_s_curve(2000, noise=0.03, random_state=0)[0]
    result = brief(x, n_blocks=2, max_epochs=500).reconstruction()
    assert result.latent_dimension == 2
    assert result.table["flow"][2] < result.table["pca"][2] / 5
    assert "the estimated dimension is 2" in str(result)


def test_the_spread_is_over_starts_whose_states_are_numbered_alike(rough):
    flow, x = rough
    with pytest.warns(MisspecWarning):
        result, *singles = (each.curvature(1, dimension=2, width=0.5) for each in [flow, *flow.starts_])
    assert result.mean == singles[0].mean != singles[1].mean
    assert result.spread["mean"] == pytest.approx(np.std([single.mean for single in singles], ddof=1))
    assert np.isnan(singles[0].spread["mean"])
    for start in flow.starts_:
        assert np.array_equal(start.predict(x), np.arange(500) >= 300)


def linear(widths, noise, n=3000, channels=40):
    rng = np.random.default_rng(0)
    signal = rng.normal(0, widths, (n, len(widths))) @ ortho_group.rvs(channels, random_state=rng)[: len(widths)]
    return signal + rng.normal(0, noise, (n, channels))


@pytest.mark.parametrize(
    ("x", "dimension"),
    [
        (linear([1], 0.1), 1),
        (linear([10, 1, 0.3], 0.01), 3),
        (linear([1] * 5, 0.1), 5),
        (linear([3, 2], np.linspace(0.05, 0.5, 40)), 2),
        (linear([1, 0.7], 0), 2),
        (linear([1, 0.7], 0.03, channels=8) @ (np.eye(8) - 1 / 8), 2),
    ],
    ids=["line", "falling widths", "equal widths", "uneven noise", "no noise", "common reference"],
)
def test_the_dimension_of_flat_data(brief, x, dimension):
    result = brief(x, max_epochs=0).reconstruction()
    assert result.dimension == result.latent_dimension == result.local_dimension == dimension


@pytest.mark.parametrize(
    ("widths", "dimension", "doubt"), [([0], None, "No dimension stands out"), ([1] * 12, 12, "Raise n_ordered")]
)
def test_no_usable_dimension_is_said_plainly(brief, widths, dimension, doubt):
    flow = brief(linear(widths, 0.1), max_epochs=0)
    with pytest.warns(MisspecWarning, match=doubt):
        assert flow.reconstruction().dimension == dimension
    with pytest.raises(InputError, match=doubt):
        flow.curvature()


def test_a_slowly_falling_spectrum_has_no_sharp_elbow(brief):
    with pytest.warns(MisspecWarning, match="no sharp elbow"):
        brief(linear(np.arange(1, 41) ** -0.5, 0), max_epochs=0).reconstruction()
