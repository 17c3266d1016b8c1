import io

import numpy as np
import pytest

from misspec import InputError, plot
from misspec.neuro import population

NAME = "_$\\bad{$"


@pytest.fixture(scope="module")
def model():
    return population.MesoscopicModel(population.Network({"E": 400, NAME: 100}), history=50)


@pytest.fixture(scope="module")
def data(model):
    return model.simulate(population.step_input(1, [5, 2], start=0.6), burn_in=0.2, rng=0)


def test_the_conditional_line_is_the_expected_activity(model, data):
    figure = plot.population.activity(data, {NAME: model}, prediction="conditional", width=0.1)
    figure.savefig(io.BytesIO())
    recorded, predicted = figure.axes[1].lines
    np.testing.assert_allclose(recorded.get_xdata(), np.arange(0.25, 1, 0.1))
    np.testing.assert_allclose(recorded.get_ydata(), data.counts[200:, 1].reshape(8, 100).sum(axis=1) / 10)
    expected = model.expected_counts(data)[200:, 1].reshape(8, 100).sum(axis=1) / 10
    np.testing.assert_allclose(predicted.get_ydata(), expected)
    assert len(figure.axes[0].get_legend().get_texts()) == 2


def test_free_trials_average_to_the_mean_field(model, data):
    figure = plot.population.activity(data, model, width=0.1, rng=0)
    mean_field = model.mean_field(data)[200:, 0].reshape(8, 100).mean(axis=1)
    np.testing.assert_allclose(figure.axes[0].lines[1].get_ydata(), mean_field, rtol=0.03)
    with pytest.raises(InputError, match="'free', 'conditional'"):
        plot.population.activity(data, model, prediction="mean")


def test_estimates_show_two_errors_each_way(model, data):
    result = population.fit(model, data, free=["c", "resistance[E]"], starts=1)
    figure, best = plot.population.estimates(result), result.optima[0]
    figure.savefig(io.BytesIO())
    bar = figure.axes[0].collections[0].get_segments()[0][:, 0]
    np.testing.assert_allclose(
        np.log(bar / best.parameters["c[E]"]), np.array([-2, 2]) * best.errors["c[E]"] / best.parameters["c[E]"]
    )
    assert [axes.get_xlabel() for axes in figure.axes] == ["c (Hz)", "resistance (Ω)"]
