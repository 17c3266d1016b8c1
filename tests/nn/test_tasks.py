"""Sequences, one logit, several labels, counts, padding, class weights, and Hugging Face's conventions."""

import math

import numpy as np
import pytest
import torch
from scipy import stats
from torch import nn
from torch.nn import functional
from torch.utils.data import DataLoader

from misspec import InputError, MisspecWarning
from misspec.nn import fit, load, loss, predict, save, stochastic
from misspec.robustness import accuracy_under_attack

QUICK = {"epochs": 25, "learning_rate": 0.1, "kl_weight": 0.1, "batch_size": 512, "rng": 0}


def exact(net, **options):
    return stochastic(net, init_std=1e-8, **options)


def test_the_target_tells_the_class_axis_and_the_model_remembers_it(tmp_path):
    x, model = torch.randn(200, 5, 3), stochastic(nn.Sequential(nn.Linear(3, 3), nn.Flatten(), nn.Unflatten(1, (5, 3))))
    history = fit(model, (x, x.argmax(-1)), validation=(x, x.argmax(-1)), **QUICK)
    save(model, tmp_path)
    prediction = predict(load(tmp_path, model.network), x, samples=5, rng=0)
    np.testing.assert_allclose(prediction.probabilities.sum(-1), np.ones((200, 5)), strict=True)
    assert (prediction.labels == x.argmax(-1).numpy()).mean() > 0.95 < history["validation_accuracy"].iloc[-1]


@pytest.mark.parametrize(("layer", "axis", "word"), [(nn.Linear(4, 4), -1, "last"), (nn.Conv1d(4, 4, 1), 1, "first")])
def test_where_both_axes_fit_a_warning_says_which_was_taken(layer, axis, word):
    x, model = torch.randn(100, 4, 4), stochastic(layer)
    with pytest.warns(MisspecWarning, match=f"The {word} was taken.*class_axis={-axis}"):
        fit(model, (x, x.argmax(axis)), **QUICK)
    assert (predict(model, x, samples=5, rng=0).labels == x.argmax(axis).numpy()).mean() > 0.9
    chosen = exact(layer, class_axis=-axis)
    expected = layer(x).log_softmax(-axis).select(-axis, 0).sum(1)
    torch.testing.assert_close(chosen.likelihood(chosen(x), torch.zeros(100, 4).long())[0], expected)


class Ending(nn.Linear):
    def __init__(self, outputs, function):
        super().__init__(3, outputs)
        self.function = function

    def forward(self, x):
        return self.function(self, 4 * super().forward(x))


@pytest.mark.parametrize(
    "net",
    [
        nn.Sequential(nn.Linear(3, 3), nn.Softmax(1)),
        Ending(3, lambda _, z: functional.softmax(z, -1).view(-1, 3)),
        Ending(3, lambda _, z: z.log_softmax(1).exp()),
        Ending(3, lambda net, z: z if net.training else z.softmax(1)),
    ],
)
def test_a_last_softmax_gives_the_modules_own_probabilities(net):
    x, y, model = torch.rand(9, 3), torch.arange(9) % 3, exact(net)
    expected = net.eval()(x).detach()
    np.testing.assert_allclose(predict(model, x, samples=2).probabilities, expected, atol=1e-6)
    torch.testing.assert_close(model.likelihood(model(x), y)[0], expected[range(9), y].log())


def test_a_sigmoid_is_read_as_a_probability_or_named():
    x, net = torch.rand(9, 3), Ending(1, lambda _, z: z.sigmoid().squeeze(1))
    net.bias.data = -net.weight.data.sum(1) / 2
    np.testing.assert_allclose(predict(exact(net), x).probabilities[:, 1], net(x).detach(), atol=1e-6)
    attacked = accuracy_under_attack(exact(net), x, (net(x) > 0.5).long(), [0, 1], rng=0)
    assert attacked.accuracy[0] == 1 > attacked.accuracy[1]
    net = nn.Sequential(nn.Linear(3, 3), nn.Sigmoid())
    np.testing.assert_allclose(predict(exact(net, likelihood="bernoulli"), x).probabilities, net(x).detach(), atol=1e-6)
    with pytest.raises(InputError, match="ends in a sigmoid"):
        predict(exact(net), x)
    with pytest.raises(InputError, match="ends in a softmax"):
        predict(exact(nn.Sequential(nn.Linear(3, 3), nn.Softmax(0))), x)


@pytest.mark.parametrize("shape", [lambda z: z, lambda z: z.squeeze()])
@pytest.mark.parametrize("dtype", [torch.long, torch.float32, torch.bool])
def test_one_logit_means_two_classes(shape, dtype):
    net, x = Ending(1, lambda _, z: shape(z)), torch.randn(65, 3)
    model, y = exact(net), (x[:, 0] > 0).to(dtype)
    expected = -functional.binary_cross_entropy_with_logits(net(x).view(-1), y.float(), reduction="none")
    torch.testing.assert_close(model.likelihood(model(x), y)[0], expected)
    fit(model, (x, y), **QUICK | {"batch_size": 64, "epochs": 12})
    assert (predict(model, x, samples=3, batch_size=64).labels == y.numpy()).mean() > 0.8


def test_several_labels_are_independent_logits():
    net, x, y = nn.Linear(3, 4), torch.randn(6, 3), torch.randint(2, (6, 4)).float()
    model, terms = exact(net, likelihood="bernoulli"), functional.logsigmoid(net(x) * (2 * y - 1))
    y[0, 1], terms[0, 1] = -100, 0
    torch.testing.assert_close(model.likelihood(model(x), y)[0], terms.sum(1))
    prediction = predict(model, x, samples=2)
    np.testing.assert_allclose(prediction.probabilities, net(x).sigmoid().detach(), atol=1e-6)
    np.testing.assert_array_equal(prediction.labels, net(x) > 0)
    with pytest.raises(InputError, match="likelihood='bernoulli'"):
        fit(stochastic(net), (x, y))


@pytest.mark.parametrize("likelihood", ["poisson", "negative-binomial"])
def test_counts_follow_scipys_laws(likelihood):
    model = stochastic(nn.Linear(1, 1), likelihood=likelihood, init_std=0.5)
    if likelihood != "poisson":
        model.likelihood.log_shape.data.fill_(math.log(3))
    means, y = np.array([[0.2, 40], [3, 55], [1, 9]]), np.array([0, 47])
    law = stats.poisson(means) if likelihood == "poisson" else stats.nbinom(3, 3 / (3 + means))
    outputs = torch.tensor(means).log()
    with torch.no_grad():
        np.testing.assert_allclose(model.likelihood(outputs, torch.tensor(y)), law.logpmf(y), rtol=1e-6)
        np.testing.assert_allclose(model.likelihood.moments(outputs)[1], law.std(), rtol=1e-6)
        ends = model.likelihood.interval(outputs, 0.05)
    mixture = law.cdf(np.arange(400)[:, None, None]).mean(1)
    np.testing.assert_array_equal(ends, [(mixture >= share).argmax(0) for share in (0.05, 0.95)])
    x = np.ones((4000, 1))
    simulated, prediction = model.simulate((x, None), rng=0)[1], predict(model, x, rng=0)
    assert simulated.mean() == pytest.approx(prediction.mean.mean(), abs=4 * prediction.std.mean() / 4000**0.5)
    with pytest.raises(InputError, match=r"count in row 1 is 0\.5"):
        fit(model, (x[:2], [1, 0.5]))


@pytest.mark.parametrize("objective", ["vi", "ml"])
@pytest.mark.parametrize("ending", [nn.Identity(), nn.Softplus()])
def test_a_rate_is_learnt(objective, ending):
    x = np.arange(2000)[:, None] % 2
    y, model = np.random.default_rng(0).poisson(1 + 2 * x), nn.Sequential(nn.Linear(1, 1), ending)
    model = stochastic(model, likelihood="poisson")
    fit(model, (x, y), objective=objective, **QUICK | {"schedule": "cosine", "learning_rate": 0.2})
    np.testing.assert_allclose(predict(model, [[0], [1]], rng=0).mean, [1, 3], rtol=0.1)


@pytest.mark.parametrize("ignored", [-100, 0])
def test_padding_counts_for_nothing(ignored):
    net, x, y = nn.Linear(3, 4), torch.randn(6, 5, 3), torch.randint(1, 4, (6, 5))
    y[:, 3:], y[0] = ignored, ignored
    model = exact(net, ignore_label=ignored)
    terms = functional.cross_entropy(net(x).mT, y, ignore_index=ignored, reduction="none").detach()
    np.testing.assert_allclose(model.loss((x, y)), terms.sum(1), atol=1e-5)
    assert (model.simulate((x, y), rng=0)[1][y == ignored] == ignored).all()
    history = fit(model, (x, y), validation=(x, y), epochs=1, learning_rate=1e-9)
    assert history.loc[1, "validation_accuracy"] == pytest.approx(
        (net(x).argmax(-1) == y)[y != ignored].double().mean()
    )


@pytest.mark.parametrize("objective", ["vi", "ml"])
def test_a_class_weight_of_two_is_the_same_as_its_examples_twice(mlp, blobs, objective):
    x, y = blobs
    options = {"objective": objective, "epochs": 3, "batch_size": 500, "learning_rate": 0.05, "kl_weight": 0, "rng": 0}
    weighted, doubled = (stochastic(mlp().double(), estimator="weights", init_std=0.5) for _ in range(2))
    fit(weighted, (x, y), class_weights=[1, 2, 0], **options)
    rows = np.repeat(np.arange(90), np.array([1, 2, 0])[y])
    fit(doubled, (x[rows], y[rows]), **options)
    torch.testing.assert_close(weighted.state_dict(), doubled.state_dict(), atol=1e-4, rtol=0)
    values = -torch.rand(4, 3)
    once = loss(values, 0, objective=objective, n_data=3, weights=torch.tensor([2.0, 1, 0]))
    torch.testing.assert_close(once, loss(values[:, [0, 0, 1]], 0, objective=objective, n_data=3))


@pytest.mark.parametrize(("likelihood", "outputs"), [("categorical", 1), ("categorical", 2), ("bernoulli", 2)])
def test_balanced_weights_even_out_the_classes(likelihood, outputs):
    x, y = np.zeros((200, 1)), np.arange(200)[:, None] < ([20, 150] if likelihood == "bernoulli" else [20])
    model = stochastic(nn.Linear(1, outputs), likelihood=likelihood)
    fit(model, (x, y), class_weights="balanced", **QUICK | {"epochs": 60, "schedule": "cosine"})
    np.testing.assert_allclose(predict(model, x[:1], rng=0).probabilities, 0.5, atol=0.03)
    with pytest.raises(InputError, match=r"class_weights has shape \(3,\)"):
        fit(model, (x, y), class_weights=[1, 2, 3])


def test_weights_of_tokens_are_those_of_cross_entropy():
    net, x, y, weights = nn.Linear(3, 4), torch.randn(6, 5, 3), torch.randint(4, (6, 5)), torch.tensor([1, 0, 2, 5.0])
    y[0], y[1, 2:] = -100, -100
    history = fit(exact(net), (x, y), class_weights=weights, epochs=1, objective="vi")
    expected = functional.cross_entropy(net(x).mT, y, weights, reduction="sum") / 6
    assert history.loc[1, "e_ln"] == pytest.approx(-expected.item())


def test_patience_stops_early_keeps_the_best_epoch_and_resumes(mlp, blobs, tmp_path):
    x, y = blobs
    noisy = np.where(np.arange(90) % 2, y, (y + 1) % 3)
    options = {"validation": (x, noisy), "learning_rate": 0.03, "kl_weight": 0.01, "rng": 0}
    model, plain, resumed = (stochastic(mlp()) for _ in range(3))
    history = fit(model, blobs, epochs=100, patience=4, **options)
    best = history["validation_nll"].idxmin()
    assert 1 < best == len(history) - 4
    fit(plain, blobs, epochs=int(best), **options)
    for epochs in (int(best) + 1, 100, 100):
        fit(resumed, blobs, epochs=epochs, patience=4, checkpoint=tmp_path / "c", **options)
    for other in (plain, resumed):
        torch.testing.assert_close(model.state_dict(), other.state_dict(), rtol=0, atol=0)
    with pytest.raises(InputError, match="other validation data"):
        fit(resumed, blobs, epochs=100, patience=4, checkpoint=tmp_path / "c", **options | {"validation": blobs})


def test_hugging_face_batches_and_outputs_work_as_they_are():
    from transformers import BertConfig, BertForSequenceClassification, GPT2Config, GPT2LMHeadModel

    sizes = {"vocab_size": 20, "hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    bert, ids = BertForSequenceClassification(BertConfig(intermediate_size=8, **sizes)), torch.randint(20, (16, 7))
    bert.bert.requires_grad_(False)
    rows = [{"input_ids": row, "attention_mask": (torch.arange(7) < 5).long(), "labels": 1} for row in ids]
    model, calls = stochastic(bert), []
    model.network.bert.encoder.register_forward_hook(lambda *_: calls.append(1))
    fit(model, DataLoader(rows, 8), epochs=5, learning_rate=0.1, rng=0)
    assert len(calls) == 1 + 10
    assert (predict(model, DataLoader(rows, 16), rng=0).labels == 1).all()
    assert len(calls) == 1 + 10 + 2

    gpt = GPT2LMHeadModel(GPT2Config(bos_token_id=0, eos_token_id=0, **sizes)).eval()
    batch = {"input_ids": ids, "labels": ids}
    assert exact(gpt, layers="*.mlp").loss(batch).mean() / 6 == pytest.approx(gpt(**batch).loss.item(), rel=1e-5)
