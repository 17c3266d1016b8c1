"""What a flow says when its own count of dimensions is not that of the samples."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.io import loadmat

import misspec
from misspec import InputError, MisspecWarning
from misspec.flows import OrderedFlow
from misspec.flows._cross_check import Dimensions


def noisy(points, channels=8):
    return np.pad(points, [(0, 0), (0, channels - points.shape[1])]) + np.random.default_rng(0).normal(
        0, 0.02, (len(points), channels)
    )


@pytest.fixture(scope="module")
def ring(brief):
    angle = np.random.default_rng(1).uniform(0, 2 * np.pi, 1000)
    x = noisy(2 * np.c_[np.cos(angle), np.sin(angle)])
    return brief(x), x


@pytest.fixture(scope="module")
def hemisphere():
    points = np.random.default_rng(1).normal(size=(1500, 3))
    points[:, 2] = abs(points[:, 2])
    x = noisy(points / np.linalg.norm(points, axis=1, keepdims=True))
    return OrderedFlow(n_starts=1, n_blocks=1, random_state=0).fit(x), x


def without_surveys(flow):
    """The flow as the first format stored it."""
    (old,) = flow.starts_
    old._adopt(replace(old._learnt, surveys=[]))
    return old


def test_a_ring_is_a_curve_that_takes_two_latent_coordinates(ring):
    flow, x = ring
    assert (flow.dimension_, flow.latent_dimension_, flow.local_dimension_) == (1, 2, 1)
    with pytest.warns(MisspecWarning, match="neighbourhoods have dimension 1, but the flow needs 2"):
        result = flow.reconstruction(x[:50])
    assert (result.dimension, result.latent_dimension, result.local_dimension) == (1, 2, 1)
    assert result.warnings[0] in flow.warnings_
    assert "By these errors: 2. By the samples' neighbourhoods: 1." in str(result)
    assert np.abs(flow.inverse_transform(flow.transform(x)[:, : flow.latent_dimension_]) - x).max() < 0.15
    with pytest.warns(MisspecWarning):
        assert flow.quadratic().linear.shape == (8, 2)
    with pytest.warns(MisspecWarning, match="centre is arbitrary"):
        curvature = flow.curvature()
    assert curvature.mean == pytest.approx(0.5, rel=0.01)
    assert np.linalg.norm(curvature.point) == pytest.approx(2, rel=0.01)


def test_a_flow_of_the_first_format_is_checked_on_the_samples_given(ring):
    old = without_surveys(ring[0])
    assert old.dimension_ == 2
    with pytest.warns(MisspecWarning, match="neighbourhoods have dimension 1"):
        assert old.reconstruction(ring[1]).dimension == 1


def test_a_hemisphere_has_its_curvature_and_a_width_keeps_its_meaning(hemisphere):
    flow, _ = hemisphere
    assert flow.warnings_ == flow.reconstruction().warnings == ()
    result = flow.curvature()
    assert [result.sectional, result.mean] == pytest.approx([1, 1], rel=0.02)
    assert "standard errors, from 1,500 samples" in str(result)
    given = flow.curvature(width=0.5)
    assert (given.mean, given.n_samples) == (pytest.approx(flow.quadratic(width=0.5).geometry().mean), 0)


def test_without_the_samples_a_curvature_that_depends_on_the_width_says_so(hemisphere, monkeypatch):
    def peaked(latents):
        """A surface whose bend fades within a standard deviation."""
        u = (latents - old.means_)[:, :2] / old.widths_[0, :2]
        return np.pad(np.c_[u, np.sqrt(0.25 + (u**2).sum(axis=1))], [(0, 0), (0, 5)])

    old = without_surveys(hemisphere[0])
    assert old.curvature().mean == old.curvature(width=0.5).mean
    monkeypatch.setattr(old._best.network, "decode", peaked)
    with pytest.warns(MisspecWarning, match="depends on the width"):
        old.curvature()


@pytest.mark.filterwarnings("ignore::misspec.MisspecWarning")
def test_each_state_has_its_own_dimension(brief):
    rng = np.random.default_rng(0)
    x = noisy(np.vstack([rng.normal(size=(900, 3)) * [1, 0, 0], rng.normal(size=(400, 3)) * [1, 1, 0] + [0, 0, 12]]))
    flow = brief(x, n_states=2, max_epochs=0)
    assert flow.dimension_ == flow.local_dimension_ == 2
    assert [flow.curvature(state).dimension for state in (0, 1)] == [1, 2]


@pytest.mark.parametrize(("latent", "local", "settled"), [(None, 1, 1), (2, 3, 2), (4, 2, 2)])
def test_every_disagreement_is_told(latent, local, settled):
    both = Dimensions(latent, local)
    assert both.settled == settled
    assert f"dimension {local}" in both.doubts()[0]
    assert f"taken as {settled}" in both.doubts()[0]
    assert not Dimensions(latent, None).doubts()


def test_noisy_spike_counts_raise_no_false_alarm(shared, brief):
    flow = brief(loadmat(shared / "data" / "neural" / "dad_chewie_demo.mat")["Yte"], max_epochs=0)
    assert flow.local_dimension_ is None
    assert flow.dimension_ == flow.latent_dimension_


def test_the_report_shows_both_dimensions_and_the_curvature(ring, hemisphere, tmp_path):
    page = misspec.report.write(ring[0], tmp_path / "ring.html").read_text(encoding="utf-8")
    assert "manifold of dimension 1, in 8 channels" in page
    assert "the flow needs 2 latent dimensions" in page
    assert "mean curvature 0.500" in page
    flow, x = hemisphere
    drawn = misspec.report.write(flow, tmp_path / "hemisphere.html", x).read_text(encoding="utf-8")
    assert drawn.count("<img") == page.count("<img") + 2
    with pytest.raises(InputError, match="3 features"):
        misspec.report.write(flow, tmp_path / "wrong.html", x[:, :3])


def test_noise_has_a_report_too(brief, tmp_path):
    flow = brief(np.random.default_rng(0).normal(size=(100, 6)), max_epochs=0)
    page = misspec.report.write(flow, tmp_path / "noise.html").read_text(encoding="utf-8")
    assert "No dimension stands out from the noise in these 6 channels" in page
    assert "No neighbourhoods check this estimate" in page
