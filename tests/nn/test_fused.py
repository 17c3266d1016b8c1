import numpy as np
import pytest
import torch
from scipy import stats
from torch import nn

from misspec.nn import fit, loss, predict, stochastic
from misspec.nn.weights import noise_for_gradient, standard_normal


def gradients(model, x, y, *, samples, twice):
    x = x.clone().requires_grad_()
    value = loss(model.likelihood(model(x, samples=samples, rng=0), y), model.kl(), objective="ml", n_data=7)
    leaves = [x, *(weight for weight in model.parameters() if weight.requires_grad)]
    found = torch.autograd.grad(value, leaves, create_graph=twice)
    return value, found, torch.autograd.grad(sum(part.square().sum() for part in found), leaves) if twice else ()


@pytest.mark.parametrize(("samples", "twice"), [(1, False), (3, False), (3, True)])
@pytest.mark.parametrize("estimator", ["local", "weights"])
def test_the_backward_passes_written_by_hand_are_autograds(estimator, samples, twice, monkeypatch):
    net = nn.Sequential(nn.Linear(4, 5), nn.Tanh(), nn.Linear(5, 6, bias=False), nn.ELU(inplace=True), nn.Linear(6, 3))
    net[4].bias.requires_grad_(False)
    model = stochastic(net.double(), estimator=estimator, init_std=0.3, prior_std=0.7, prior_mean="weights")
    with torch.no_grad():
        for weight in model.parameters():
            weight += 0.2 * torch.randn_like(weight)
    x, y = torch.randn(7, 4).double(), torch.arange(7) % 3
    by_hand = gradients(model, x, y, samples=samples, twice=twice)
    assert "_SummedKL" in type(model.kl().grad_fn).__name__
    monkeypatch.setattr("misspec.nn.weights._fused.is_eager", lambda _: False)
    assert "_SummedKL" not in type(model.kl().grad_fn).__name__
    torch.testing.assert_close(by_hand, gradients(model, x, y, samples=samples, twice=twice), rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize("source", [standard_normal, noise_for_gradient])
def test_the_fast_noise_is_normal_independent_and_seeded(source):
    def block(seed):
        return source(torch.empty(0), (3, 166_667), torch.Generator().manual_seed(seed))

    noise = block(0).double().numpy().ravel()
    assert stats.kstest(noise, "norm").pvalue > 0.001
    assert noise.var() == pytest.approx(1, abs=0.008)  # four standard errors
    assert stats.kurtosis(noise) == pytest.approx(0, abs=0.028)
    for other in (np.roll(noise, 1), np.roll(noise, 4) ** 2, block(1).numpy().ravel()):
        assert abs(np.corrcoef(noise, other)[0, 1]) < 0.0057
    assert torch.equal(block(0), block(0))


@pytest.mark.parametrize("autocast", [True, False])
@pytest.mark.parametrize(("std", "size"), [(1e-3, 1), (1e-4, 1), (1e-4, 100), (1e-3, 300)])
def test_local_noise_in_float16_has_the_figures_of_float32(std, size, autocast):
    layer = nn.Linear(16, 1000, bias=False)
    nn.init.zeros_(layer.weight)

    def figures(model, x, low):
        with torch.autocast("cpu", torch.float16, enabled=low):
            outputs = model(x, samples=5, rng=0).float()
        (outputs / (std * size)).square().mean().backward()
        return [outputs.std().item(), model.posteriors[0].log_std[0].grad.float().sum().item()]

    full, half = (stochastic(layer, init_std=std, estimator="local") for _ in range(2))
    x = torch.full((8, 16), float(size))
    found = figures(half, x, True) if autocast else figures(half.half(), x.half(), False)
    assert found == pytest.approx(figures(full, x, False), rel=0.01)


def test_small_work_takes_one_thread_and_the_setting_comes_back(mlp, blobs, monkeypatch):
    threads, seen = [8], []
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads[-1])
    monkeypatch.setattr(torch, "set_num_threads", threads.append)
    small, large = stochastic(mlp()), stochastic(nn.Sequential(nn.Linear(4, 1024), nn.Linear(1024, 1024)))
    for model in (small, large):
        model.network.register_forward_hook(lambda *_: seen.append(threads[-1]))
    fit(small, blobs, epochs=1)
    predict(small, blobs[0])
    predict(large, blobs[0][:4], samples=30)
    assert seen[-1] == 1
    fit(large, blobs, epochs=1, samples=4)
    assert (threads[:5], seen[-1], threads[-1]) == ([8, 1, 8, 1, 8], 3, 8)
    assert torch.tensor(1e-30) * 1e-10 > 0
