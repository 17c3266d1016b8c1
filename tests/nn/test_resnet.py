import pytest
import torch

from misspec.nn.presets import ResNet20, augment, learning_rate_factor


def test_it_has_the_published_number_of_weights():
    layers = [layer for layer in ResNet20().modules() if isinstance(layer, torch.nn.Conv2d | torch.nn.Linear)]
    assert len(layers) == 20
    assert sum(weight.numel() for layer in layers for weight in layer.parameters()) == 268_346


@pytest.mark.parametrize("shape", [(3, 32, 32), (1, 9, 14)])
def test_it_takes_images_of_any_size(shape):
    assert ResNet20(shape[0], 7)(torch.zeros(2, *shape)).shape == (2, 7)


def test_augmentation_draws_every_shift_and_mirror_and_nothing_else():
    image = torch.arange(1.0, 2 * 9 * 10 + 1).reshape(2, 9, 10)
    padded = torch.nn.functional.pad(image, (4, 4, 4, 4))
    crops = [padded[:, top : top + 9, left : left + 10] for top in range(9) for left in range(9)]
    possible = torch.stack(crops + [crop.flip(-1) for crop in crops])
    state = torch.get_rng_state()
    drawn = augment(image.expand(3000, -1, -1, -1), torch.Generator().manual_seed(0))
    assert torch.equal(drawn.unique(dim=0), possible.unique(dim=0))
    assert torch.equal(torch.get_rng_state(), state)


def test_the_schedule_is_the_recipes():
    assert [learning_rate_factor(epoch) for epoch in (0, 79, 80, 120, 160, 180)] == [1, 1, 0.1, 0.01, 0.001, 0.0005]
