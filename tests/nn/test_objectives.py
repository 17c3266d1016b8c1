import math

import pytest
import torch
from torch import nn
from torch.distributions import Normal

from misspec import InputError
from misspec.nn import loss, stochastic


def likelihood(name="categorical", **options):
    return stochastic(nn.Linear(1, 1), likelihood=name, **options).likelihood


def test_probabilities_are_averaged_and_never_logits():
    log_likelihood = likelihood()(torch.tensor([[[10.0, 0.0]], [[0.0, 0.0]]]), torch.tensor([1]))
    assert loss(log_likelihood, 0, objective="vi", n_data=1).item() == pytest.approx(5.347, abs=5e-4)
    assert loss(log_likelihood, 0, objective="ml", n_data=1).item() == pytest.approx(1.386, abs=5e-4)


def test_with_one_draw_the_objectives_are_the_same():
    values = -torch.rand(1, 6)
    vi, ml = (loss(values, torch.tensor(8.0), objective=name, n_data=4, kl_weight=0.5) for name in ("vi", "ml"))
    assert vi == ml
    assert vi.item() == pytest.approx(1 - values.mean().item())


@pytest.mark.parametrize("objective", ["vi", "ml"])
def test_batches_weighted_by_size_give_the_whole_loss(objective):
    values = -5 * torch.rand(5, 10)
    parts = [part.shape[1] * loss(part, 30.0, objective=objective, n_data=10) for part in values.split(4, dim=1)]
    torch.testing.assert_close(sum(parts) / 10, loss(values, 30.0, objective=objective, n_data=10))


def test_gaussian_likelihoods_are_summed_over_an_examples_outputs():
    outputs, y = torch.randn(5, 6, 4), torch.randn(6, 4)
    torch.testing.assert_close(
        likelihood("gaussian", noise_std=0.3)(outputs, y), Normal(outputs, 0.3).log_prob(y).sum(2)
    )
    expected = Normal(outputs[..., :2], nn.functional.softplus(outputs[..., 2:]) + 1e-4).log_prob(y[:, :2]).sum(2)
    torch.testing.assert_close(likelihood("heteroscedastic")(outputs, y[:, :2]), expected)


def test_a_label_for_each_pixel_is_summed_like_cross_entropy():
    outputs, y = torch.randn(2, 3, 4, 5, 5), torch.randint(4, (3, 5, 5))
    expected = [-nn.functional.cross_entropy(draw, y, reduction="none").sum((1, 2)) for draw in outputs]
    torch.testing.assert_close(likelihood()(outputs, y), torch.stack(expected))


def test_a_column_and_a_vector_never_broadcast():
    gaussian, outputs, y = likelihood("gaussian"), torch.randn(2, 6), torch.randn(6)
    expected = Normal(outputs, 1).log_prob(y)
    torch.testing.assert_close(gaussian(outputs, y[:, None]), expected)
    torch.testing.assert_close(gaussian(outputs[..., None], y), expected)
    for wrong in (torch.randn(6), torch.randn(6, 1), torch.randn(1, 6)):
        with pytest.raises(InputError, match=r"The target has shape .* call for \(6, 6\)"):
            gaussian(torch.randn(2, 6, 6), wrong)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: loss(torch.zeros(2, 3), 0, objective="ml"), "n_data is missing"),
        (lambda: loss(torch.zeros(3), 0, objective="ml", n_data=3), r"\(draws, batch\), not \(3,\)"),
        (lambda: loss(torch.zeros(2, 3), torch.zeros(3), objective="ml", n_data=3), "kl must be one number"),
        (lambda: loss(torch.zeros(2, 3), 0, objective="elbo", n_data=3), "'vi', 'ml'"),
        (lambda: likelihood()(torch.zeros(1, 2, 3), torch.tensor([0, 3])), "row 1 is 3, .* 0 to 2"),
        (lambda: likelihood()(torch.zeros(1, 2, 3), torch.tensor([0.5, 1])), "row 0 is 0.5.*gaussian"),
        (lambda: likelihood()(torch.zeros(1, 2, 3), torch.tensor([0, math.nan])), "row 1 is nan"),
        (lambda: likelihood()(torch.zeros(1, 2, 1), torch.tensor([0, 2])), "row 1 is 2, .* 2 classes"),
        (lambda: likelihood()((torch.zeros(1, 2, 3),), torch.tensor([0, 0])), "returns a tuple"),
        (lambda: likelihood("heteroscedastic")(torch.zeros(1, 2, 1), torch.zeros(2)), "two outputs for each"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
