import math

import pytest
import torch
from torch import nn
from torch.distributions import MultivariateNormal, Normal, kl_divergence

from misspec.nn import loss, stochastic

POSTERIORS = ["mean-field", "matrix-normal"]


def scrambled(module, **options):
    model = stochastic(module.double(), **options)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(0.4 * torch.randn_like(parameter))
    return model


@pytest.mark.parametrize("posterior", POSTERIORS)
def test_the_kl_is_summed_over_weights_and_layers(posterior):
    net = nn.Sequential(nn.Linear(3, 2), nn.Linear(2, 2))
    for parameter in net.parameters():
        nn.init.ones_(parameter)
    assert stochastic(net[0], init_std=1, posterior=posterior).kl().item() == pytest.approx(4)
    assert stochastic(net, init_std=1, posterior=posterior).kl().item() == pytest.approx(7)
    assert stochastic(net, init_std=1, posterior=posterior).kl(reduction="tensor-mean").item() == pytest.approx(2)


@pytest.mark.parametrize("prior_mean", ["zero", "weights"])
@pytest.mark.parametrize("posterior", POSTERIORS)
def test_the_kl_and_its_gradients_match_torch_distributions(posterior, prior_mean):
    net = nn.Sequential(nn.Conv2d(2, 3, 2), nn.Linear(3, 2, bias=False), nn.ConvTranspose1d(2, 3, 2)).double()
    model = scrambled(net, posterior=posterior, prior_std=0.3, prior_mean=prior_mean)
    terms = {}
    for block in model.posteriors:
        for (name,), mean, std in zip(block.names, block.means(model.network), block.stds(), strict=True):
            centre = net.get_parameter(name).detach() * (prior_mean == "weights")
            terms[name] = kl_divergence(Normal(mean, std), Normal(centre, 0.3))
    torch.testing.assert_close({name: weights.kl for name, weights in model.weights().items()}, terms)
    expected, parameters = sum(term.sum() for term in terms.values()), list(model.parameters())
    torch.testing.assert_close(model.kl(), expected)
    gradient = torch.autograd.grad(expected, parameters, create_graph=True)
    ours = torch.autograd.grad(model.kl(), parameters, create_graph=True)
    torch.testing.assert_close(ours, gradient)
    second = [torch.autograd.grad(sum(part.sum() for part in first), parameters) for first in (ours, gradient)]
    torch.testing.assert_close(*second)


def test_the_matrix_normal_kl_is_that_of_the_kronecker_covariance():
    model = scrambled(nn.Linear(3, 2), posterior="matrix-normal", prior_std=math.sqrt(3))
    block, layer = model.posteriors[0], model.network
    assert sum(parameter.numel() for parameter in block.parameters()) == 3 + 1 + 2
    mean = torch.cat([layer.weight, layer.bias[:, None]], dim=1).flatten()
    covariance = torch.kron((2 * block.log_std_out).exp(), (2 * block.log_std_in).exp()).diag()
    prior = MultivariateNormal(torch.zeros_like(mean), 3 * torch.eye(8).double())
    torch.testing.assert_close(model.kl(), kl_divergence(MultivariateNormal(mean, covariance), prior))


@pytest.mark.parametrize("estimator", ["local", "weights"])
@pytest.mark.parametrize("posterior", POSTERIORS)
@pytest.mark.parametrize("std", [100.0, math.exp(-110)])
def test_extreme_deviations_weights_and_logits_stay_finite(std, posterior, estimator):
    layer = nn.Linear(2, 2, bias=False)
    layer.weight.data = torch.tensor([[1.5, 1.5], [-1.5, -1.5]])
    model = stochastic(layer, prior_std=0.1, init_std=std, posterior=posterior, estimator=estimator)
    x = torch.tensor([[0.0, 0.0], [5e3, 5e3]])
    total = loss(model.likelihood(model(x, samples=5), torch.tensor([0, 1])), model.kl(), objective="ml", n_data=2)
    total.backward()
    assert total.isfinite()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())
