import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from misspec import InputError
from misspec.nn import loss, stochastic


class Two(nn.Module):
    """Two linear layers, wired by the function that is given."""

    def __init__(self, wiring):
        super().__init__()
        self.a, self.b, self.wiring = nn.Linear(3, 3), nn.Linear(3, 3), wiring

    def forward(self, x):
        return self.wiring(self, x)


# The layers for which local noise is exact, and whether all draws can go as one batch.
WIRINGS = {
    "plain": (lambda n, x: functional.log_softmax(n.b(n.a(x.view(len(x), -1)).relu()), dim=1), (0, 1), True),
    "one column": (lambda n, x: n.b(n.a(x).tanh())[:, 0], (0, 1), True),
    "two heads": (lambda n, x: torch.cat([n.a(x), n.b(x)], dim=1), (0, 1), True),
    "residual": (lambda n, x: n.b(x + n.a(x)), (0, 1), False),
    "dropout first": (lambda n, x: n.b(n.a(functional.dropout(x, 1e-9))), (0, 1), False),
    "noise first": (lambda n, x: n.b(n.a(x + 1e-9 * torch.randn_like(x))), (0, 1), False),
    "used twice": (lambda n, x: n.b(n.a(n.a(x))), (1,), False),
    "weight read directly": (lambda n, x: n.b(n.a(x @ n.a.weight)), (1,), False),
    "examples mixed": (lambda n, x: n.b(n.a(x).softmax(0)), (1,), False),
    "tokens": (lambda n, x: n.b(n.a(x[:, None].expand(-1, 2, -1)).sum(1)), (1,), False),
    "tokens as rows": (lambda n, x: n.b(n.a(x.repeat_interleave(2, 0))), (), True),
    "branch on values": (lambda n, x: n.b(n.a(x)) if x.abs().sum() > 0 else x, (), False),
}


@pytest.mark.parametrize("name", WIRINGS)
def test_shortcuts_are_taken_exactly_where_they_keep_the_law(name):
    wiring, local, folded = WIRINGS[name]
    net, x = Two(wiring), torch.randn(4, 3)
    plan = stochastic(net)._plan((x,), {})
    assert (plan.local, plan.folded) == (local, folded)
    for estimator in ("local", "weights"):
        outputs = stochastic(net, init_std=1e-9, estimator=estimator)(x, samples=3)
        torch.testing.assert_close(outputs, torch.stack([net(x)] * 3))


@pytest.mark.parametrize("wiring", [lambda n, x: n.b(n.a(x.mul_(2))), lambda n, x: n.b(n.a(x.mul_(2))) + x])
def test_inputs_that_the_network_changes_in_place_are_the_same_for_every_draw(wiring):
    net, x = Two(wiring), torch.randn(4, 3)
    expected = torch.stack([net(x.clone())] * 3)
    torch.testing.assert_close(stochastic(net, init_std=1e-9)(x, samples=3), expected)


def test_a_path_that_changes_unseen_is_refused():
    model = stochastic(Two(lambda n, x: n.b(n.a(n.a(x) if n.deep else x))), estimator="local")
    model.network.deep = False
    model(torch.ones(2, 3))
    model.network.deep = True
    with pytest.raises(InputError, match=r"a\.weight was used twice"):
        model(torch.ones(2, 3))


@pytest.mark.parametrize("estimator", ["local", "weights"])
@pytest.mark.parametrize("passes", [lambda m, x: m(x, samples=5), lambda m, x: torch.cat([m(x) for _ in range(5)])])
def test_each_draw_keeps_its_own_noise_until_the_backward_pass(passes, estimator):
    layer = nn.Linear(1, 200_000, bias=False)
    nn.init.zeros_(layer.weight)
    model = stochastic(layer, init_std=1, estimator=estimator)
    (passes(model, torch.ones(1, 1)).square() / 2).mean(0).sum().backward()
    assert model.posteriors[0].log_std[0].grad.mean().item() == pytest.approx(1, abs=0.006)  # four standard errors


@pytest.mark.parametrize("objective", ["vi", "ml"])
@pytest.mark.parametrize("posterior", ["mean-field", "matrix-normal"])
def test_the_estimators_agree_in_expected_loss_and_gradient(mlp, posterior, objective):
    x, y, repeats, samples, blocks = torch.randn(3, 4), torch.tensor([0, 1, 2]), 500, 4, 24

    def estimates(estimator):
        model, rows = stochastic(mlp(), posterior=posterior, init_std=0.6, estimator=estimator), []
        for _ in range(blocks):
            log_likelihood = model.likelihood(model(x, samples=samples * repeats), y).view(samples, -1)
            value = loss(log_likelihood, 0.0, objective=objective, n_data=3)
            parts = torch.autograd.grad(value, list(model.parameters()))
            rows.append(torch.cat([value.detach()[None], *(part.flatten() for part in parts)]))
        return torch.stack(rows)

    local, weights = estimates("local"), estimates("weights")
    error = ((local.var(0) + weights.var(0)) / blocks).sqrt()
    assert ((local.mean(0) - weights.mean(0)) / error).abs().max() < 4.8  # 1% for 135 comparisons, and to spare
    assert error.max() < 0.02


@pytest.mark.parametrize("estimator", ["local", "weights"])
@pytest.mark.parametrize("wiring", [lambda n, x: n.a(x), lambda n, x: n.a(x) + 0 * n.b(x).sum()])
def test_a_linear_layer_has_its_closed_form_moments_and_only_weights_are_shared(wiring, estimator):
    model = stochastic(Two(wiring), init_std=0.5, estimator=estimator, layers="a")
    x = torch.tensor([[1.0, 2.0, -2.0]] * 2)
    outputs = model(x, samples=20_000).detach()
    torch.testing.assert_close(outputs.mean(0), model.network.a(x).detach(), atol=0.05, rtol=0)
    torch.testing.assert_close(outputs.var(0), torch.full((2, 3), 0.25 * 10), atol=0.11, rtol=0)
    assert torch.allclose(outputs[:, 0], outputs[:, 1], atol=1e-5) == (estimator == "weights")


def test_a_convolution_draws_from_its_posterior():
    model = stochastic(nn.Conv1d(1, 500, 2, bias=False), init_std=0.5)
    with model.mean_weights():
        mean = model(torch.ones(1, 1, 3))
    noise = (model(torch.ones(1, 1, 3), samples=40) - mean).detach()
    assert noise.var().item() == pytest.approx(0.5, rel=0.04)
    assert noise.mean(0).var().item() == pytest.approx(0.5 / 40, rel=0.25)
    torch.testing.assert_close(noise[..., 0], noise[..., 1])


def test_auto_takes_local_noise_for_a_shared_input_or_a_small_batch_and_weights_otherwise():
    def shares_weights(net, rows, **options):
        outputs = stochastic(net, **options)(torch.ones(rows, 200), samples=5)
        return torch.allclose(outputs[:, 0], outputs[:, 1], atol=1e-5)

    assert not shares_weights(nn.Linear(200, 4), 128)
    assert not shares_weights(nn.Sequential(nn.Dropout(1e-9), nn.Linear(200, 4)), 16)
    assert shares_weights(nn.Sequential(nn.Dropout(1e-9), nn.Linear(200, 4)), 1024)


def test_a_seed_repeats_and_leaves_the_global_generator_alone(mlp):
    model, x = stochastic(mlp()), torch.ones(2, 4)
    state = torch.get_rng_state()
    assert torch.equal(model(x, samples=2, rng=3), model(x, samples=2, rng=3))
    assert not torch.equal(model(x, samples=2, rng=3), model(x, samples=2, rng=4))
    assert torch.equal(state, torch.get_rng_state())


def test_a_held_draw_is_an_ordinary_network(mlp):
    model = stochastic(nn.Linear(100, 100), init_std=0.3)
    drawn = model.draw(rng=0)
    assert type(drawn) is nn.Linear
    assert (drawn.weight - model.network.weight).std().item() == pytest.approx(0.3, rel=0.03)
    assert torch.equal(drawn.weight, model.draw(rng=0).weight)


@pytest.mark.parametrize("warm", [False, True])
def test_it_compiles_as_one_graph_with_the_same_gradients(mlp, warm):
    model, x, y = stochastic(mlp(), estimator="local" if warm else "weights"), torch.randn(5, 4), torch.arange(5) % 3

    def step():
        return loss(model.likelihood(model(x, samples=1 + warm), y), model.kl(), objective="ml", n_data=50)

    def gradients(function):
        torch.manual_seed(0)
        return torch.autograd.grad(function(), list(model.parameters()))

    if warm:
        step()
    torch.compiler.reset()
    torch.testing.assert_close(gradients(torch.compile(step, backend="aot_eager", fullgraph=True)), gradients(step))


@pytest.mark.filterwarnings("ignore:None of the inputs have requires_grad")
@pytest.mark.parametrize("reentrant", [False, True])
@pytest.mark.parametrize("body", [nn.Linear(3, 3), nn.Conv1d(2, 2, 1)])
def test_activation_checkpointing_is_refused_only_around_stochastic_layers(body, reentrant):
    class Checkpointed(nn.Module):
        def __init__(self):
            super().__init__()
            self.body, self.head = body, nn.Conv1d(2, 1, 1)

        def forward(self, x):
            return self.head(checkpoint(self.body, x, use_reentrant=reentrant))

    x = torch.ones(4, 2, 3)
    with pytest.raises(InputError, match="activation checkpointing"):
        stochastic(Checkpointed())(x)
    with torch.no_grad():
        assert stochastic(Checkpointed())(x, samples=2).shape == (2, 4, 1, 3)
    assert stochastic(Checkpointed(), layers="head")(x).requires_grad
    assert checkpoint(stochastic(body), x, use_reentrant=False).requires_grad
