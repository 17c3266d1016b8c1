import math
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import stats
from sklearn.linear_model import LogisticRegression
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import misspec
from misspec import InputError
from misspec.diagnostics import summarize
from misspec.nn import fit, load, predict, save, stochastic

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def drawing(monkeypatch):
    """A model whose draws give these outputs, (draws, examples, ...)."""

    def model(outputs, **options):
        monkeypatch.setattr("misspec.nn.prediction._chunks._ChunkedDraws.__call__", lambda *_: torch.tensor(outputs))
        return stochastic(nn.Linear(1, 1), **options)

    return model


def test_probabilities_are_averaged(drawing):
    prediction = predict(drawing([[[10.0, 0.0]], [[0.0, 0.0]]]), [[0]], samples=2)
    assert prediction.probabilities[0, 1] == pytest.approx(0.25, abs=1e-4)


def test_certain_draws_that_disagree_are_all_epistemic(drawing):
    prediction = predict(drawing([[[0.0, -math.inf]], [[-math.inf, 0.0]]]), [[0]], samples=2)
    figures = [prediction.entropy, prediction.aleatoric, prediction.epistemic, prediction.variance]
    np.testing.assert_allclose(np.ravel(figures), [math.log(2), 0, math.log(2), 0.25])


@pytest.mark.parametrize("shape", [(1, 1, 3), (5, 1, 3), (5, 5, 5)])
def test_it_agrees_with_the_scores_of_any_ensemble(drawing, shape):
    logits = torch.randn(shape).double()
    prediction = predict(drawing(logits.numpy()), np.zeros((shape[1], 1)), samples=shape[0])
    for name, expected in vars(summarize(logits.softmax(2))).items():
        np.testing.assert_allclose(getattr(prediction, name), expected, atol=1e-12, strict=True)


def test_a_regression_is_the_mixture(drawing):
    model = drawing([[[0.0]], [[2.0]]], likelihood="gaussian", noise_std=1)
    prediction = predict(model, [[0]], samples=2, level=0.9)
    figures = [prediction.mean, prediction.aleatoric, prediction.epistemic, prediction.std**2]
    np.testing.assert_allclose(figures, [[1], [1], [1], [2]])
    members = stats.norm([0, 2])
    assert [members.cdf(prediction.lower).mean(), members.cdf(prediction.upper).mean()] == pytest.approx([0.05, 0.95])
    assert model.loss(([[0]], [0.5])) == pytest.approx(-np.log(members.pdf(0.5).mean()))


def test_the_monte_carlo_error_is_the_spread_over_seeds():
    model = stochastic(nn.Linear(2, 2), init_std=1)
    predictions = [predict(model, [[1, 1]], samples=20, rng=seed) for seed in range(100)]
    spread = np.std([prediction.probabilities[0, 0] for prediction in predictions])
    assert np.mean([prediction.error for prediction in predictions]) == pytest.approx(spread, rel=0.2)


@pytest.mark.parametrize("weights_at_once", [1 << 25, 150])
@pytest.mark.parametrize(
    "first", [nn.Identity(), nn.Sequential(nn.Unflatten(1, (4, 1)), nn.Conv1d(4, 4, 1), nn.Flatten())]
)
def test_held_draws_make_predictions_independent_of_the_chunks(mlp, blobs, first, weights_at_once, monkeypatch):
    monkeypatch.setattr("misspec.nn.prediction._chunks._WEIGHTS_AT_ONCE", weights_at_once)
    model, x = stochastic(nn.Sequential(first, mlp()).double(), init_std=0.5), blobs[0]
    whole = predict(model, x, samples=5, held=True, rng=1)
    parts = predict(model, DataLoader(TensorDataset(torch.tensor(x[::-1].copy())), 32), samples=5, held=True, rng=1)
    np.testing.assert_allclose(parts.probabilities[::-1], whole.probabilities)
    assert whole.epistemic.mean() > 0.05


def test_an_output_that_overflows_is_named_by_its_row():
    x = np.ones((9, 2))
    x[6] = 1e37
    with pytest.raises(InputError, match="output for row 6 is NaN or infinite"):
        predict(stochastic(nn.Linear(2, 2), estimator="local"), x, batch_size=4, rng=0)


@pytest.mark.parametrize("folded", [True, False])
def test_every_chunk_has_the_variance_of_the_posterior(folded):
    """Two layers with means 0 and deviations 1 give |x|² for each hidden unit."""
    net = nn.Sequential(nn.Linear(2, 6, bias=False), nn.Linear(6, 1, bias=False))
    nn.utils.vector_to_parameters(torch.zeros(18), net.parameters())
    if not folded:
        net.register_forward_hook(lambda _, inputs, outputs: outputs + 0 * inputs[0][:, :1])
    model, x = stochastic(net, init_std=1, estimator="local", likelihood="gaussian"), np.arange(1, 15).reshape(7, 2)
    ratio = predict(model, x, samples=400, batch_size=3, rng=0).epistemic / (6 * (x**2).sum(1))
    np.testing.assert_allclose(ratio, 1, atol=0.35)  # four standard errors


def test_the_rows_in_memory_do_not_grow_with_the_examples(mlp):
    model, rows = stochastic(mlp()), []
    model.network[1].register_forward_hook(lambda _, __, hidden: rows.append(len(hidden)))
    assert predict(model, np.zeros((1000, 4)), rng=0).labels.shape == (1000,)
    assert max(rows) <= 8192


def test_prediction_changes_no_mode_statistic_or_generator(mlp, blobs):
    model = stochastic(nn.Sequential(nn.BatchNorm1d(4), nn.Dropout(), mlp()))
    model.network[1].eval()
    state = torch.get_rng_state()
    predict(model, blobs[0], samples=3)
    assert [layer.training for layer in model.network] == [True, False, True]
    assert model.network[0].num_batches_tracked == 0
    assert torch.equal(state, torch.get_rng_state())


def test_bfloat16_a_squeezed_output_and_the_mean_network():
    class Squeezed(nn.Linear):
        def forward(self, x):
            return super().forward(x).squeeze()

    net = Squeezed(2, 1).bfloat16()
    model = stochastic(net, likelihood="gaussian")
    assert predict(model, np.ones((3, 2)), samples=4, batch_size=2).mean.shape == (3,)
    with model.mean_weights():
        assert predict(model, np.ones((1, 2))).mean == net(torch.ones(2).bfloat16()).item()


@pytest.mark.parametrize("likelihood", ["categorical", "gaussian", "heteroscedastic"])
def test_simulated_targets_follow_the_predictive_mixture(likelihood):
    model = stochastic(nn.Linear(1, 1 if likelihood == "gaussian" else 2), likelihood=likelihood, init_std=0.8)
    x = np.ones((4000, 1))
    y, prediction = model.simulate((x, None), rng=0)[1], predict(model, x, rng=0)
    if likelihood == "categorical":
        assert y.mean() == pytest.approx(prediction.probabilities[:, 1].mean(), abs=0.03)
    else:
        assert ((prediction.lower < y.ravel()) & (y.ravel() < prediction.upper)).mean() == pytest.approx(
            0.95, abs=0.014
        )


def test_a_network_is_a_candidate_beside_scikit_learn(mlp, blobs):
    trained = stochastic(mlp())
    fit(trained, blobs, epochs=40, learning_rate=0.05, kl_weight=0.1, rng=0)
    models = {"trained": trained, "untrained": stochastic(mlp()), "logistic": LogisticRegression().fit(*blobs)}
    rng = np.random.default_rng(1)
    y = rng.integers(3, size=1100)
    result = misspec.compare(models, (rng.normal(size=(1100, 4)) + 3 * np.eye(4)[y], y), n_paths=512, rng=0)
    assert result.rejected == ["untrained"]


@pytest.mark.parametrize("posterior", ["mean-field", "matrix-normal"])
def test_a_saved_model_keeps_its_prior_options_and_dtype(mlp, blobs, tmp_path, posterior):
    net = mlp().double()
    net[0].bias.requires_grad_(False)
    options = {"prior_std": 0.1, "prior_mean": "weights", "estimator": "local", "likelihood": "gaussian"}
    model = stochastic(net, posterior=posterior, layers="0", **options)
    fit(model, (blobs[0], blobs[0][:, :3]), epochs=2, rng=0)
    save(model, tmp_path)
    loaded = load(tmp_path, nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 3)))
    assert loaded.kl() == model.kl()
    assert loaded.deterministic == model.deterministic
    assert not loaded.network[0].bias.requires_grad
    np.testing.assert_array_equal(predict(loaded, blobs[0], rng=1).upper, predict(model, blobs[0], rng=1).upper)
    with pytest.raises(InputError, match="already holds a model"):
        save(model, tmp_path)
    with pytest.raises(InputError, match=r"network\.2\.weight is \(3, 8\) there and \(5, 8\) here"):
        load(tmp_path, mlp(outputs=5))
    with pytest.raises(InputError, match="holds no code"):
        load(tmp_path)


def test_a_network_of_format_1_opens():
    model = load(FIXTURES / "network-v1", nn.Linear(3, 2))
    assert model.posterior == "matrix-normal"
    assert model.kl().item() == pytest.approx(8 * (math.log(2) + (1 + 1) / 8 - 0.5))


def test_outputs_that_a_hook_keeps_are_not_overwritten_by_the_relu():
    model = stochastic(nn.Sequential(nn.Linear(3, 8), nn.ReLU(), nn.Linear(8, 2)))
    inputs, kept = np.random.default_rng(0).normal(size=(20, 3)), []
    unwatched = predict(model, inputs, samples=4, rng=0)
    model.network[0].register_forward_hook(lambda layer, given, outputs: kept.append(outputs))
    watched = predict(model, inputs, samples=4, rng=0)
    assert kept[-1].min() < 0
    np.testing.assert_array_equal(watched.probabilities, unwatched.probabilities)
