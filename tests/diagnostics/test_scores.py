import numpy as np
import pytest
from scipy import optimize, stats
from sklearn import metrics

from misspec import InputError
from misspec.diagnostics import classification_scores, regression_scores, summarize


def test_scores_match_scikit_learn_and_scipy():
    rng = np.random.default_rng(0)
    draws, labels = rng.dirichlet(np.ones(4), size=(7, 300)), rng.integers(4, size=300)
    mean = draws.mean(axis=0)
    scores = classification_scores(draws, labels)
    assert scores.accuracy == metrics.accuracy_score(labels, mean.argmax(axis=1))
    assert scores.nll == pytest.approx(metrics.log_loss(labels, mean))
    assert scores.brier == pytest.approx(4 * metrics.mean_squared_error(np.eye(4)[labels], mean))
    assert scores.entropy == pytest.approx(stats.entropy(mean, axis=1).mean())
    # Mutual information is also the mean KL from each draw to the mixture.
    assert scores.mutual_information == pytest.approx(stats.entropy(draws, mean, axis=2).mean())
    assert classification_scores(summarize(draws), labels) == scores


def test_two_sure_draws_that_contradict_each_other():
    summary = summarize([[[1, 0]], [[0, 1]]])
    assert summary.entropy == pytest.approx([np.log(2)])
    assert summary.mutual_information == pytest.approx([np.log(2)])
    assert summary.variance == pytest.approx([0.25])


def test_variance_is_that_of_the_class_that_varies_most():
    assert summarize([[[0.6, 0.4, 0.0]], [[0.5, 0.1, 0.4]]]).variance == pytest.approx([0.04])


def test_calibration_error_by_hand():
    # Three at 0.9 with two right, and one at 0.6 that is right; the errors have opposite signs and do not cancel.
    scores = classification_scores([[0.9, 0.1]] * 3 + [[0.4, 0.6]], [0, 0, 1, 1])
    assert scores.ece == pytest.approx(3 / 4 * (0.9 - 2 / 3) + 1 / 4 * 0.4)
    assert scores.confidence == pytest.approx(0.825)
    assert classification_scores([[0.9, 0.1]] * 3 + [[0.4, 0.6]], [0, 0, 1, 1], bins=1).ece == pytest.approx(0.075)


def test_a_sure_mistake_has_infinite_loss():
    scores = classification_scores([[1.0, 0.0]], [1])
    assert (scores.nll, scores.ece, scores.brier) == (np.inf, 1, 2)


@pytest.mark.parametrize("shape", [(1, 1), (5, 1), (1, 3), (3, 3)])
def test_one_value_for_each_example_whatever_the_shape(shape):
    summary = summarize(np.random.default_rng(0).dirichlet(np.ones(3), size=shape))
    assert summary.variance.shape == summary.entropy.shape == summary.mutual_information.shape == shape[1:]


@pytest.mark.parametrize(
    ("probabilities", "labels", "message"),
    [
        ([[2.0, -1.0]], [0], "softmax"),
        ([[0.5, 0.5], [0.2, 0.2]], [0, 0], "example 1 sums to 0.4"),
        ([[0.5, np.nan]], [0], r"\(0, 1\) is nan"),
        ([0.5, 0.5], [0], r"shape \(2,\)"),
        ([[0.5, 0.5]], [2], "index 0 is 2"),
        ([[0.5, 0.5]], [0.5], "index 0 is 0.5"),
        ([[0.5, 0.5]] * 2, [[0], [1]], r"shape \(2, 1\)"),
    ],
)
def test_bad_classification_input_is_named(probabilities, labels, message):
    with pytest.raises(InputError, match=message):
        classification_scores(probabilities, labels)


def test_regression_scores_are_those_of_the_mixture():
    targets = np.linspace(-4, 9, 131)
    means, stds = np.outer([0.0, 4.0], np.ones(131)), np.array([[1.0], [2.0]])
    parts = stats.norm([0, 4], [1, 2])
    low, high = (optimize.brentq(lambda y, q=q: parts.cdf(y).mean() - q, -20, 20) for q in (0.1, 0.9))
    scores = regression_scores(means, stds, targets, level=0.8)
    assert scores.coverage == ((low <= targets) & (targets <= high)).mean()
    assert scores.nll == pytest.approx(-np.log(parts.pdf(targets[:, None]).mean(axis=1)).mean())
    assert scores.rmse == pytest.approx(metrics.root_mean_squared_error(targets, np.full(131, 2)))


def test_several_outputs_share_their_draw():
    density = np.mean([stats.multivariate_normal(centre).pdf([0, 2]) for centre in ([0, 0], [2, 2])])
    assert regression_scores([[[0, 0]], [[2, 2]]], 1, [[0, 2]]).nll == pytest.approx(-np.log(density))


@pytest.mark.parametrize(
    ("stds", "targets", "message"),
    [
        (1, np.zeros((3, 1)), r"targets \(3, 1\)"),
        (np.ones(3), np.zeros(3), "stds has shape"),
        (0, np.zeros(3), "above 0"),
    ],
)
def test_regression_never_broadcasts_by_accident(stds, targets, message):
    with pytest.raises(InputError, match=message):
        regression_scores(np.zeros((3, 3)), stds, targets)
