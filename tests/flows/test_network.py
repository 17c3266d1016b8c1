import copy

import numpy as np
import pytest
import torch
from scipy import stats
from scipy.special import logsumexp
from sklearn.decomposition import PCA

from misspec import MisspecWarning
from misspec.flows.training._epochs import objective


def test_the_round_trip_is_exact(rough):
    flow, x = rough
    np.testing.assert_allclose(flow.inverse_transform(flow.transform(x)), x, atol=1e-12)


def test_the_determinant_is_one_although_the_map_is_no_rotation(rough):
    flow, x = rough
    for point in x[::100]:
        jacobian = (flow.transform(point + 1e-6 * np.eye(20)) - flow.transform(point - 1e-6 * np.eye(20))) / 2e-6
        assert abs(np.linalg.det(jacobian)) == pytest.approx(1, abs=1e-7)
        assert np.linalg.cond(jacobian) > 1.2


def test_the_density_is_the_latent_mixture(rough):
    flow, x = rough
    z = flow.transform(x)
    joint = np.log(flow.weights_) + stats.norm(flow.means_, flow.widths_).logpdf(z[:, None]).sum(-1)
    np.testing.assert_allclose(flow.score_samples(x), logsumexp(joint, axis=1), rtol=1e-9)
    np.testing.assert_allclose(flow.predict_proba(x), np.exp(joint - logsumexp(joint, axis=1)[:, None]), atol=1e-9)


def test_the_density_integrates_to_one_and_describes_the_samples(brief):
    rng = np.random.default_rng(0)
    u = rng.normal(size=600)
    flow = brief(3 * np.column_stack([u, 0.4 * u**2 + rng.normal(0, 0.3, 600)]), n_states=2, max_epochs=6)
    grid = np.stack(np.meshgrid(*[np.arange(-25, 35, 0.2)] * 2), axis=-1).reshape(-1, 2)
    mass = np.exp(flow.score_samples(grid)) * 0.2**2
    assert mass.sum() == pytest.approx(1, abs=1e-3)
    draws = flow.sample(20_000, rng=0)
    assert draws.mean(axis=0) == pytest.approx(mass @ grid, abs=0.07)
    assert np.cov(draws.T) == pytest.approx(np.cov(grid.T, aweights=mass), abs=0.3)


@pytest.mark.parametrize("channels", [6, 30])
def test_it_starts_as_pca(quadric, brief, channels):
    x = quadric(0.5, 0.5, n=1000, channels=channels) + 5
    flow = brief(x, max_epochs=0)
    pca = PCA().fit(np.delete(x, flow.held_out_, axis=0))
    np.testing.assert_allclose(flow.transform(x), pca.transform(x), atol=1e-7)
    with pytest.warns(MisspecWarning, match="have dimension 2, but the flow needs 3"):
        table = flow.reconstruction().table
    held = pca.transform(x[flow.held_out_])
    truth = [(held[:, kept:] ** 2).sum(axis=1).mean() / channels for kept in table.index]
    for column in ("flow", "pca", "distance"):
        np.testing.assert_allclose(table[column], truth, rtol=1e-6)


def test_a_bend_wider_than_a_tangent_starts_behind_it(quadric, brief):
    x = quadric(1.2, 1.2, n=2000)
    assert brief(x, max_epochs=0).widths_[0, :3] == pytest.approx([1.0, 0.7, 0.94], abs=0.1)


def test_the_objective_is_the_likelihood_plus_the_nested_errors(rough):
    flow, x = rough
    network, z = flow._best.network, flow.transform(x)
    errors = [((flow.inverse_transform(z[:, :kept]) - x) ** 2).mean() for kept in range(1, 9)]
    within = float((network.scale * network.mixture.spread).square().mean())
    truth = -flow.score(x) / 20 - np.log(float(network.scale)) + 3 * np.mean(errors) / within
    n_kept = torch.arange(1, 9).repeat_interleave(len(x))
    assert float(objective(network, torch.tensor(np.tile(x, (8, 1))), n_kept, 3.0)) == pytest.approx(truth)
    with pytest.warns(MisspecWarning, match="have dimension 2, but the flow needs"):
        np.testing.assert_allclose(flow.reconstruction(x).table["flow"][1:], errors)


def test_sorting_the_axes_only_renumbers_them(rough):
    flow, x = rough
    network = copy.deepcopy(flow._best.network)
    network.sort_axes(torch.tensor(x))
    z, before = network.encode(x), flow.transform(x)
    assert not np.allclose(z, before)
    np.testing.assert_allclose(np.sort(z), np.sort(before), atol=1e-12)
    np.testing.assert_allclose(network.decode(z), x, atol=1e-12)
    np.testing.assert_allclose(network.log_density(x), flow.score_samples(x))


def test_trailing_widths_allow_for_few_samples(brief):
    x = np.random.default_rng(0).normal(size=(2250, 100))
    flow = brief(x[:250], max_epochs=0)
    # The narrowest principal axis of these 200 training rows has a width of 0.3.
    assert flow.widths_[0, 16:] == pytest.approx(np.ones(84), abs=0.25)
