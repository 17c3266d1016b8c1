import copy
import pickle

import pytest
import torch
from torch import nn

from misspec import InputError
from misspec.nn import stochastic

POSTERIORS = ["mean-field", "matrix-normal"]


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(7, 4, padding_idx=0, sparse=True)
        self.out = nn.Linear(4, 7)
        self.out.weight = self.embed.weight

    def forward(self, tokens):
        return self.out(self.embed(tokens).mean(1))


LAYERS = {
    "bare linear": (lambda: nn.Linear(3, 2), (4, 3)),
    "linear on tokens": (lambda: nn.Sequential(nn.Linear(3, 5), nn.GELU(), nn.Linear(5, 2, bias=False)), (4, 6, 3)),
    "circular": (
        lambda: nn.Conv2d(4, 6, (1, 7), padding=(0, 6), groups=2, dilation=2, padding_mode="circular"),
        (2, 4, 5, 16),
    ),
    "conv1d": (lambda: nn.Conv1d(2, 3, 3, stride=2), (2, 2, 9)),
    "transposed": (lambda: nn.ConvTranspose2d(2, 3, 3, stride=2, padding=1, output_padding=1), (1, 2, 8, 8)),
    "transformer": (lambda: nn.TransformerEncoderLayer(8, 2, 16, dropout=0, batch_first=True), (2, 5, 8)),
    "weight norm": (lambda: nn.utils.parametrizations.weight_norm(nn.Linear(3, 2)), (4, 3)),
}


@pytest.mark.parametrize("posterior", POSTERIORS)
@pytest.mark.parametrize("name", LAYERS)
def test_without_noise_it_is_the_same_function_and_with_noise_every_parameter_learns(name, posterior):
    make, shape = LAYERS[name]
    module, x = make().double(), torch.randn(shape, dtype=torch.float64)
    before, expected = copy.deepcopy(module.state_dict()), module(x)
    model = stochastic(module, posterior=posterior)
    with model.mean_weights():
        assert torch.equal(model(x, samples=2), expected.expand(2, *expected.shape))
    quiet = stochastic(module, posterior=posterior, init_std=1e-12)
    torch.testing.assert_close(quiet(x, samples=3), expected.expand(3, *expected.shape))

    outputs = model(x, samples=3)
    assert not torch.allclose(outputs[0], outputs[1])
    (outputs * torch.randn_like(outputs)).sum().backward()
    assert all(parameter.grad.abs().sum() > 0 for parameter in model.parameters())
    torch.testing.assert_close(module.state_dict(), before, rtol=0, atol=0)
    assert all(parameter.grad is None for parameter in module.parameters())


def test_an_lstm_keeps_its_layers_directions_and_state():
    lstm, x = nn.LSTM(3, 4, num_layers=2, bidirectional=True), torch.randn(5, 2, 3)
    model = stochastic(lstm)
    outputs, (hidden, cell) = model(x, samples=3)
    assert outputs.shape == (3, 5, 2, 8)
    assert hidden.shape == cell.shape == (3, 4, 2, 4)
    assert not torch.allclose(outputs[0], outputs[1])
    outputs.sum().backward()
    assert all(parameter.grad is not None for parameter in model.parameters())
    with (twin := copy.deepcopy(model)).mean_weights():
        torch.testing.assert_close(twin(x)[0][0], lstm(x)[0])


def test_tied_weights_share_one_draw_and_one_kl_and_padding_stays_silent():
    model, seen = stochastic(Tied()), []
    assert list(model.weights()) == ["embed.weight", "out.bias"]
    model.network.register_forward_hook(lambda net, *_: seen.append((net.embed.weight, net.out.weight)))
    (model(torch.tensor([[1, 2, 0]]), samples=2).sum() + model.kl()).backward()
    assert all(first is second and not first[0].any() for first, second in seen)
    assert not torch.equal(seen[0][0], seen[1][0])
    assert model.network.embed.weight is model.network.out.weight


@pytest.mark.parametrize("estimator", ["local", "weights"])
@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16, torch.float16])
def test_the_dtype_is_kept(mlp, dtype, estimator):
    model = stochastic(mlp().to(dtype), estimator=estimator)
    assert {parameter.dtype for parameter in model.parameters()} == {dtype}
    assert model(torch.randn(5, 4).to(dtype), samples=2).dtype == dtype
    assert model.kl().item() == pytest.approx(stochastic(mlp()).kl().item(), rel=0.01)


def test_the_device_is_kept(mlp):
    assert {tensor.device.type for tensor in stochastic(mlp().to("meta")).state_dict().values()} == {"meta"}


def test_layers_are_chosen_by_name_pattern_class_or_identity():
    net = nn.Sequential(nn.Conv1d(1, 2, 1), nn.BatchNorm1d(2), nn.Flatten(), nn.Sequential(nn.Linear(4, 2)))
    assert stochastic(net).deterministic == ["1.weight", "1.bias"]
    for layers in ("3", "3.*", nn.Linear, net[3][0], ["3.0.weight", "3.0.bias"]):
        assert list(stochastic(net, layers=layers).weights()) == ["3.0.weight", "3.0.bias"]
    assert list(stochastic(net, layers=nn.BatchNorm1d).weights()) == ["1.weight", "1.bias"]
    with pytest.raises(InputError, match=r"'head' matches no weights.* 0, 1, 3\.0"):
        stochastic(net, layers="head")


def test_frozen_weights_stay_frozen_and_deterministic(mlp):
    net = mlp()
    net[0].requires_grad_(False)
    net[2].bias.requires_grad_(False)
    model = stochastic(net)
    assert model.deterministic == ["0.weight", "0.bias", "2.bias"]
    assert "deterministic=['0.weight'" in repr(model)
    model(torch.randn(5, 4), samples=2).sum().backward()
    assert [name for name, weight in model.network.named_parameters() if weight.grad is not None] == ["2.weight"]


def test_batch_statistics_belong_to_each_draw_and_the_running_ones_move_once():
    model = stochastic(nn.Sequential(nn.Linear(4, 3), nn.BatchNorm1d(3, affine=False)), init_std=2, estimator="local")
    outputs = model(torch.randn(64, 4) + 1, samples=5)
    torch.testing.assert_close(outputs.mean(1), torch.zeros(5, 3))
    torch.testing.assert_close(outputs.var(1, correction=0), torch.ones(5, 3), atol=1e-4, rtol=0)
    assert model.network[1].num_batches_tracked == 1
    assert model.network[1].running_mean.any()


@pytest.mark.parametrize("estimator", ["local", "weights"])
def test_replaced_parameters_take_effect(estimator):
    model, x = stochastic(nn.Linear(1, 1, bias=False), init_std=1e-9, estimator=estimator), torch.ones(1, 1)
    model(x)
    model.network.weight = nn.Parameter(torch.tensor([[7.0]]))
    assert model(x).item() == pytest.approx(7)
    model.load_state_dict(model.state_dict() | {"network.weight": torch.tensor([[-3.0]])}, assign=True)
    model(x).sum().backward()
    assert model(x).item() == pytest.approx(-3)
    assert all(parameter.grad is not None for parameter in model.parameters())


def test_it_can_be_copied_and_pickled_after_a_backward_pass(mlp):
    model, x = stochastic(mlp()), torch.randn(5, 4)
    (model(x, samples=2).sum() + model.kl()).backward()
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert torch.equal(twin(x, samples=2, rng=1), model(x, samples=2, rng=1))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda net: stochastic(nn.Linear), "instance of torch.nn.Module"),
        (lambda net: stochastic(stochastic(net)), "stochastic already"),
        (lambda net: stochastic(nn.LazyLinear(2)), "lazy layer"),
        (lambda net: stochastic(net.requires_grad_(False)), "frozen"),
        (lambda net: stochastic(net, prior_std=0), "prior_std"),
        (lambda net: stochastic(net, posterior="full"), "'mean-field', 'matrix-normal'"),
        (lambda net: stochastic(net, noise_std=1), "likelihood='gaussian'"),
        (lambda net: stochastic(net)(torch.ones(1, 4), samples=0), "samples"),
    ],
)
def test_what_cannot_be_converted_is_named(mlp, call, message):
    with pytest.raises(InputError, match=message):
        call(mlp())
