import copy
import math

import numpy as np
import pytest
import torch
from torch import nn

from misspec import InputError
from misspec.robustness import accuracy_under_attack, fgsm, pgd

RNG = np.random.default_rng(0)
WEIGHT = torch.tensor(RNG.normal(size=12))
IMAGES = torch.tensor(RNG.random((40, 3, 4)))
LABELS = (IMAGES.flatten(1) @ WEIGHT > WEIGHT.sum() / 2).long()


def linear(images, scale=1.0):
    margin = scale * (images.flatten(1) - 0.5) @ WEIGHT.to(images.dtype)
    return torch.stack([-margin, margin], dim=-1)


def optimum(epsilon):
    return (IMAGES - epsilon * (2 * LABELS[:, None, None] - 1) * WEIGHT.sign().reshape(3, 4)).clamp(0, 1)


def network():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        layers = nn.Flatten(), nn.Linear(12, 32), nn.BatchNorm1d(32), nn.Tanh(), nn.Dropout(0.3), nn.Linear(32, 3)
        return nn.Sequential(*layers)


@pytest.mark.parametrize("attack", [fgsm, pgd])
@pytest.mark.parametrize("scale", [1.0, 1e4], ids=["unsure", "saturated"])
def test_a_linear_model_is_attacked_to_its_optimum(attack, scale):
    attacked = attack(lambda x: linear(x, scale), IMAGES, LABELS, 0.1, samples=1, batch_size=16, rng=0)
    torch.testing.assert_close(attacked, optimum(0.1))


@pytest.mark.parametrize("method", ["fgsm", "pgd"])
def test_the_curve_of_a_linear_model(method):
    epsilons = [0, 0.02, 0.05, 0.1, 0.5]
    curve = accuracy_under_attack(linear, IMAGES, LABELS, epsilons, method=method, samples=1, batch_size=16, rng=0)
    expected = [(linear(optimum(epsilon)).argmax(1) == LABELS).double().mean().item() for epsilon in epsilons]
    assert curve.accuracy.tolist() == expected and curve.epsilons.tolist() == epsilons
    assert expected[0] == 1 and expected[-1] == 0 and len(set(expected)) == 5


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
@pytest.mark.parametrize("epsilon", [0, 1e-9, 8 / 255, 0.3, 1])
def test_not_one_bit_leaves_the_ball_or_the_range(dtype, epsilon):
    images = (1.4 * IMAGES - 0.2).clamp(0, 1).to(dtype)
    attacked = pgd(network().to(dtype), images, LABELS, epsilon, steps=3, step_size=0.4, samples=2, rng=0)
    assert attacked.dtype == dtype and attacked.min() >= 0 and attacked.max() <= 1
    largest = (attacked.double() - images.double()).abs().max()
    assert epsilon - 0.005 <= largest <= epsilon


def test_the_gradient_is_that_of_the_mean_prediction():
    members = torch.tensor(np.random.default_rng(1).normal(size=(5, 12, 4)))

    def ensemble(images):
        return images.flatten(1) @ members

    images = IMAGES.clone().requires_grad_()
    nn.functional.nll_loss(ensemble(images).softmax(-1).mean(0).log(), LABELS).backward()
    expected = (IMAGES + 0.1 * images.grad.sign()).clamp(0, 1)
    torch.testing.assert_close(fgsm(ensemble, IMAGES, LABELS, 0.1, samples=3), expected)


def test_averaging_draws_sees_through_noise():
    def noisy(images, samples):
        margin = (images.flatten(1) - 0.5) @ (WEIGHT + 2 * torch.randn(samples, 12)).T / 20
        return torch.stack([-margin.T, margin.T], dim=-1)

    def agreement(samples):
        return torch.isclose(fgsm(noisy, IMAGES, LABELS, 0.1, samples=samples, rng=0), optimum(0.1)).double().mean()

    assert agreement(1) < 0.85 and agreement(20_000) > 0.99


def test_every_step_and_the_score_get_fresh_draws():
    noises = []

    def recording(images):
        noises.append(torch.rand(()).item())
        return linear(images)

    accuracy_under_attack(recording, IMAGES, LABELS, [0.1], steps=4, samples=3, prediction_samples=30, rng=0)
    assert len(set(noises)) == len(noises) == 4 * 3 + 30


def test_seeded_and_leaves_no_trace():
    model = network()
    before, state = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    first = pgd(model, IMAGES.numpy(), LABELS.numpy(), 0.1, steps=2, samples=2, rng=1)
    assert torch.equal(torch.get_rng_state(), state) and not first.requires_grad and first.dtype == torch.float32
    torch.testing.assert_close(model.state_dict(), before)
    assert all(layer.training for layer in model) and all(weight.grad is None for weight in model.parameters())
    for context in (torch.no_grad, torch.inference_mode):
        with context():
            assert torch.equal(pgd(model, IMAGES.clone(), LABELS, 0.1, steps=2, samples=2, rng=1), first)
    assert not torch.equal(pgd(model, IMAGES, LABELS, 0.1, steps=2, samples=2, rng=2), first)


def test_pixel_units():
    pixels = (255 * IMAGES).round().to(torch.uint8).numpy()
    unit = fgsm(linear, pixels, LABELS, 8 / 255)
    levels = fgsm(lambda x: linear(x / 255), pixels, LABELS, 8, bounds=(0, 255))
    torch.testing.assert_close(255 * unit, levels)
    assert (levels - torch.tensor(pixels)).abs().max().item() == pytest.approx(8, abs=1e-4)
    unbounded = fgsm(linear, IMAGES, LABELS, 3, bounds=(-math.inf, math.inf))
    torch.testing.assert_close((unbounded - IMAGES).abs(), torch.full_like(IMAGES, 3))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"epsilon": 8}, "divide it by 255"),
        ({"epsilon": -0.1}, "epsilon must be"),
        ({"images": IMAGES * 255}, "example 0 holds .* outside the bounds"),
        ({"images": IMAGES * math.nan}, "example 0 holds nan"),
        ({"labels": LABELS[:, None]}, "one class index for each image"),
        ({"labels": LABELS + 1}, "2 is not among the classes 0 to 1"),
        ({"bounds": (1, 0)}, "bounds must be"),
        ({"classifier": lambda x: linear(x).detach()}, "no gradient"),
        ({"classifier": lambda x: linear(x.detach(), torch.ones((), requires_grad=True))}, "is missing"),
        ({"classifier": lambda x: linear((x * 0).sqrt())}, "is NaN"),
        ({"classifier": lambda x: linear(x)[:, :1]}, r"returned the shape \(40, 1\)"),
        ({"classifier": lambda x: (linear(x), 0)}, "not tuple"),
    ],
)
def test_bad_input_is_named(changes, message):
    with pytest.raises(InputError, match=message):
        pgd(**{"classifier": linear, "images": IMAGES, "labels": LABELS, "epsilon": 0.1, **changes})
