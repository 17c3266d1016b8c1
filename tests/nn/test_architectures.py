"""Networks that are more than a stack of layers."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

from misspec import InputError
from misspec.nn import fit, load, predict, save, stochastic


class Wired(nn.Module):
    def __init__(self, wiring, **layers):
        super().__init__()
        self.a, self.b, self.wiring = nn.Linear(4, 6), nn.Linear(6, 2), wiring
        for name, layer in layers.items():
            self.add_module(name, layer)

    def forward(self, x):
        return self.wiring(self, x)


def normalised():
    return nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Linear(8, 3))


def test_each_draw_is_normalised_by_its_own_statistics_of_training_rows(blobs, tmp_path):
    x, y = torch.tensor(blobs[0] + 5).float(), blobs[1]
    model = stochastic(normalised(), init_std=0.3)
    fit(model, (x, y), epochs=30, learning_rate=0.03, kl_weight=0.01, rng=0)
    draws = [model.draw(rng=seed).eval() for seed in range(200)]
    as_drawn = draws[0](x)
    for net in draws:
        torch.optim.swa_utils.update_bn([x], net)
    torch.testing.assert_close(as_drawn, draws[0](x), atol=1e-4, rtol=0)
    refitted = torch.stack([net(x).softmax(1) for net in draws]).mean(0).detach().numpy()

    save(model, tmp_path)
    loaded, fresh = load(tmp_path, normalised()), stochastic(normalised())
    fresh.load_state_dict(model.state_dict())
    found = predict(model, x, samples=200, rng=0).probabilities
    assert abs(found - refitted).mean() < 0.01
    for twin in (loaded, fresh):
        np.testing.assert_array_equal(predict(twin, x, samples=200, rng=0).probabilities, found)
    pooled = stochastic(normalised(), reference_rows=0)
    pooled.load_state_dict({name: value for name, value in model.state_dict().items() if "_reference" not in name})
    assert abs(predict(pooled, x, samples=200, rng=0).probabilities - refitted).mean() > 0.03

    alone, beside = (predict(model, rows, samples=5, held=True, rng=0) for rows in (x[:1], torch.cat([x[:1], 9 * x])))
    np.testing.assert_allclose(alone.probabilities[0], beside.probabilities[0], atol=1e-5)


def test_rows_are_kept_only_for_statistics_that_learn_and_depend_on_the_draw():
    def kept(model, batches=1):
        for _ in range(batches):
            model(torch.randn(100, 4))
        return sum(len(value) for name, value in model.state_dict().items() if name[:-1] == "_reference.")

    assert kept(stochastic(normalised()), 9) == 300
    assert not kept(stochastic(normalised(), layers="3"))
    assert not kept(stochastic(normalised(), reference_rows=0))
    assert not kept(stochastic(normalised()).eval())


def test_two_threads_get_what_each_would_alone():
    model = stochastic(nn.Sequential(nn.Conv1d(1, 4, 3), nn.Dropout(), nn.Flatten(), nn.Linear(24, 3)))
    x, weight, state = torch.randn(200, 1, 8), model.network[0].weight, torch.get_rng_state()

    def call(seed):
        return predict(model, x, samples=10, rng=seed).probabilities, model.kl().item()

    alone = [call(seed) for seed in range(12)]
    with ThreadPoolExecutor(2) as pool:
        np.testing.assert_equal(list(pool.map(call, range(12))), alone)
    assert model.network[0].weight is weight
    assert model.network[1].training
    assert torch.equal(state, torch.get_rng_state())


class Unseen(nn.Module):
    """Its operations bypass whatever watches, as those of TorchScript and of C++ extensions do."""

    def forward(self, h):
        with torch._C.DisableTorchFunction():
            return h.sub_(h.mean(0))


@pytest.mark.parametrize(
    "between",
    [
        lambda n, h, x: h / len(h),
        lambda n, h, x: h / h.shape[0],
        lambda n, h, x: h / h.size(-2),
        lambda n, h, x: h / h.numel(),
        lambda n, h, x: h if len(h) < 10 else -h,
        lambda n, h, x: h if len(x) < 10 else h - h.mean(0),
        lambda n, h, x: n.unseen(h),
    ],
)
def test_draws_never_see_each_other(between):
    net = Wired(lambda n, x: n.b(between(n, n.a(x), x)), unseen=Unseen())
    wide, narrow = stochastic(net, init_std=1, estimator="weights"), stochastic(net, init_std=1e-7)
    for x in (torch.randn(8, 4), torch.randn(12, 4)):
        torch.testing.assert_close(narrow(x, samples=5), torch.stack([net(x)] * 5), atol=1e-4, rtol=0)
    assert not wide._plan((x,), {}).folded


def test_a_channels_last_model_resumes_exactly(tmp_path):
    net = nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(), nn.Flatten(), nn.Linear(64, 2))
    net, data = net.to(memory_format=torch.channels_last), (torch.randn(32, 3, 6, 6), torch.randint(2, (32,)))

    def run(file, *stops):
        for epochs in stops:
            model = stochastic(net)
            fit(model, data, epochs=epochs, batch_size=16, learning_rate=0.01, checkpoint=tmp_path / file, rng=0)
        return model.network[0].weight

    assert torch.equal(run("a", 4), run("b", 2, 4))


@pytest.mark.parametrize(("flat", "last"), [(lambda h: h.flatten(1), True), (lambda h: h.view(len(h), -1), False)])
def test_channels_go_last_only_where_the_network_allows_it(flat, last):
    net, x = Wired(lambda n, x: n.b(flat(n.conv(x))), conv=nn.Conv2d(2, 3, 2)), torch.randn(4, 2, 3, 2)
    model = stochastic(net, init_std=1e-8)
    torch.testing.assert_close(model(x, samples=2), torch.stack([net(x)] * 2))
    assert model._plan((x,), {}).channels_last == last


def test_inputs_are_cast_before_they_move(mlp, monkeypatch):
    moved, to = [], torch.Tensor.to

    def watched(tensor, *args, **kwargs):
        moved.extend(tensor.dtype for arg in args if isinstance(arg, torch.device))
        return to(tensor, *args, **kwargs)

    model = stochastic(mlp())
    monkeypatch.setattr(torch.Tensor, "to", watched)
    predict(model, np.zeros((2, 4)), samples=1)
    assert moved == [torch.float32]


@pytest.mark.parametrize("frozen", [True, False])
@pytest.mark.parametrize("head", [nn.Conv1d(3, 2, 4), nn.Sequential(nn.Flatten(), nn.Dropout(1e-9), nn.Linear(12, 2))])
def test_what_no_draw_affects_runs_once_and_keeps_its_gradient(head, frozen):
    body = nn.Sequential(nn.Conv1d(1, 3, 3), nn.Dropout(1e-9 * frozen)).requires_grad_(not frozen)
    net, x = nn.Sequential(body, nn.ELU(inplace=True), head, nn.Flatten()), torch.randn(16, 1, 6)
    model, calls = stochastic(net, layers="2", init_std=1e-8), []
    model.network[0][0].register_forward_hook(lambda *_: calls.append(1))
    for work in (lambda: predict(model, x), lambda: model(x, samples=4)):
        for expected in (2, 1):  # the first call is also watched
            calls.clear()
            outputs = work()
            assert len(calls) == expected
    torch.testing.assert_close(outputs, torch.stack([net(x)] * 4))
    if not frozen:
        outputs.mean(0).sum().backward()
        net(x).sum().backward()
        torch.testing.assert_close(model.network[0][0].weight.grad, body[0].weight.grad)


def test_a_module_is_replayed_only_on_the_inputs_that_it_had():
    def wiring(n, x):
        h = n.a(x)
        return n.fixed(h[:, :4] if x.sum() > 0 else x) + 0 * h.sum()

    model = stochastic(Wired(wiring, fixed=nn.Linear(4, 2)), layers="a", init_std=1)
    assert not model(-torch.ones(3, 4), samples=4).std(0).any()
    assert model(torch.ones(3, 4), samples=4).std(0).all()


def test_dropout_before_trained_weights_differs_between_draws():
    net = Wired(lambda n, x: n.b(n.a(functional.dropout(x))))
    assert stochastic(net, layers="b", init_std=1e-9)(torch.ones(9, 4), samples=6).std(0).mean() > 0.01


def test_frozen_weights_can_be_left_out_and_must_then_be_the_same(tmp_path):
    net = nn.Sequential(nn.Linear(100, 100).requires_grad_(False), nn.Linear(100, 2))
    model, x = stochastic(net), torch.randn(3, 100)
    save(model, tmp_path, frozen=False)
    assert (tmp_path / "weights.safetensors").stat().st_size < 4000
    other = nn.Sequential(nn.Linear(100, 100), nn.Linear(100, 2))
    with pytest.raises(InputError, match=r"0\.weight is not the one"):
        load(tmp_path, other)
    other[0].load_state_dict(net[0].state_dict())
    assert torch.equal(load(tmp_path, other)(x, rng=0), model(x, rng=0))


def test_a_network_and_a_checkpoint_of_format_2_open(tmp_path):
    fixtures, x = Path(__file__).parents[1] / "fixtures", torch.arange(8.0)[:, None]
    net = nn.Sequential(nn.Linear(1, 1, bias=False).requires_grad_(False), nn.Linear(1, 1), nn.BatchNorm1d(1))
    nn.init.ones_(net[0].weight)
    stored, resumed = load(fixtures / "network-v2", net), stochastic(net)
    path = shutil.copy(fixtures / "checkpoint-v2" / "checkpoint.safetensors", tmp_path)
    data = x, torch.arange(8) > 3
    assert len(fit(resumed, data, validation=data, epochs=2, patience=1, checkpoint=path)) == 2
    torch.testing.assert_close(resumed.state_dict(), stored.state_dict())
    assert stored.draw(rng=0).eval()(x).std(correction=1).item() == pytest.approx(1, abs=0.01)
