import io
import warnings

import numpy as np
import pytest

from misspec import InputError, MisspecWarning
from misspec.flows import OrderedFlow
from misspec.plot import flows as plots

pytestmark = pytest.mark.filterwarnings("ignore::misspec.MisspecWarning")


@pytest.fixture(scope="module")
def fitted():
    rng = np.random.default_rng(0)
    u, v = rng.normal(0, [[1.0], [0.7]], (2, 2000))
    x = np.column_stack([u, v, u**2 / 4, 0 * u]) + rng.normal(0, 0.03, (2000, 4))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", MisspecWarning)
        return OrderedFlow(n_starts=2, n_blocks=1, max_epochs=12, random_state=0).fit(x), x


def test_reconstruction_draws_the_table(fitted):
    result = fitted[0].reconstruction()
    (axes,) = plots.reconstruction(result).axes
    drawn = {line.get_label(): line.get_ydata() for line in axes.lines}
    assert np.array_equal(drawn["flow"], result.table["flow"])
    assert np.array_equal(drawn["PCA"], result.table["pca"])
    assert axes.get_title().startswith(f"Estimated dimension: {result.dimension}")


def test_neighbourhoods_draw_the_tangents_above_the_rest(fitted):
    result = fitted[0].reconstruction()
    (axes,) = plots.neighbourhoods(result).axes
    assert axes.get_title() == "State 0: local dimension 2"
    assert np.array_equal(axes.lines[2].get_ydata(), result.neighbourhoods["variance_1"])
    with pytest.raises(InputError, match="State 1 has no neighbourhoods"):
        plots.neighbourhoods(result, 1)


def test_latents_by_state_by_class_and_by_number(fitted):
    flow, x = fitted
    np.testing.assert_allclose(plots.latents(flow, x).axes[1].collections[0].get_offsets(), flow.transform(x)[:, ::2])
    figure = plots.latents(flow, x, colour=np.where(x[:, 0] > 0, r"$\oops$", "_left"), name="$side")
    figure.savefig(io.BytesIO())
    assert [text.get_text() for text in figure.legends[0].get_texts()] == [r"\$\oops\$", " _left"]
    assert plots.latents(flow, x, colour=x[:, 0], name="speed").axes[-1].get_ylabel() == "speed"


def test_the_samples_of_a_cylinder_follow_one_bent_and_one_straight_section(fitted):
    for axes, bend in zip(plots.manifold(*fitted, dimension=2).axes, [0.5, 0.0], strict=True):
        for points in (axes.collections[0].get_offsets(), axes.lines[0].get_xydata()):
            assert 2 * np.polyfit(*np.transpose(points), 2)[0] == pytest.approx(bend, abs=0.1)


def test_curvature_and_training_show_every_start(fitted):
    flow = fitted[0]
    sampled = flow.curvature(dimension=2)
    assert plots.curvature(sampled).axes[1].containers[0].lines[0].get_ydata()[0] == sampled.mean
    result = flow.curvature(dimension=2, width=0.5)
    mean = plots.curvature([result]).axes[1]
    assert [line.get_ydata()[0] for line in mean.lines[:2]] == list(result.starts["mean"])
    assert "in doubt" in mean.get_xlabel()
    plots.curvature(flow.curvature(dimension=1)).savefig(io.BytesIO())
    assert np.array_equal(plots.training(flow).axes[0].lines[1].get_ydata(), flow.starts_[1].history_)


def test_the_wrong_thing_is_named(fitted):
    flow, x = fitted
    for draw in (plots.reconstruction, plots.curvature):
        with pytest.raises(InputError, match="was given OrderedFlow"):
            draw(flow)
    with pytest.raises(InputError, match="each of the 2000 rows"):
        plots.latents(flow, x, colour=[1, 2])
    two = OrderedFlow(n_states=2, n_starts=1, max_epochs=0, random_state=0).fit(x)
    with pytest.raises(InputError, match="No row of X is in state 1"):
        plots.manifold(two, x[two.predict(x) == 0], 1, dimension=2)
