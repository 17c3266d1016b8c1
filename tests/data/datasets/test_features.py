import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from transformers import Dinov2Config, Dinov2Model

from misspec import InputError
from misspec.data import image_features
from misspec.data.datasets import _features

IMAGES = np.random.default_rng(0).integers(0, 256, (7, 30, 41, 3), dtype=np.uint8)


def save_tiny_model(folder, seed):
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        config = Dinov2Config(
            hidden_size=16, num_hidden_layers=1, num_attention_heads=2, patch_size=56, initializer_range=0.2
        )
        model = Dinov2Model(config).eval()
    model.save_pretrained(folder)
    return model


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("MISSPEC_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(_features, "FEATURE_BLOCK", 3)
    save_tiny_model(tmp_path / "model", seed=0)
    return tmp_path / "model"


@pytest.mark.parametrize("images", [IMAGES, IMAGES.swapaxes(1, 2), IMAGES[..., 0]], ids=["wide", "tall", "grey"])
def test_features_are_those_of_the_publishers_pipeline(folder, images):
    # Pillow's processor had the plain name before transformers 5.
    processor = (getattr(transformers, "BitImageProcessorPil", None) or transformers.BitImageProcessor)(
        size={"shortest_edge": 256}, image_mean=[0.485, 0.456, 0.406], image_std=[0.229, 0.224, 0.225]
    )
    with torch.no_grad():
        tokens = Dinov2Model.from_pretrained(folder)(**processor([*map(Image.fromarray, images)], return_tensors="pt"))
    features = image_features(images, model=folder, cache=False)
    np.testing.assert_allclose(features, tokens.last_hidden_state[:, 0], atol=1e-4)
    assert features.dtype == np.float32 and features.std(axis=0).min() > 0.01
    assert not (folder.parent / "cache").exists()


def test_an_interrupted_call_resumes(folder, monkeypatch):
    expected = image_features(IMAGES, model=folder, cache=False)
    compute, blocks = _features._Backbone.compute, []

    def interrupted_once(backbone, block):
        blocks.append(len(block))
        if len(blocks) == 2:
            raise KeyboardInterrupt
        return compute(backbone, block)

    monkeypatch.setattr(_features._Backbone, "compute", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        image_features(IMAGES, model=folder)
    for _ in range(2):
        assert np.array_equal(image_features(IMAGES, model=folder), expected) and blocks == [3, 3, 3, 1]
    next((folder.parent / "cache").rglob("*.safetensors")).write_bytes(b"damaged")
    assert np.array_equal(image_features(IMAGES, model=folder), expected) and len(blocks) == 5


def test_the_cache_follows_pixels_and_weights(folder):
    first = image_features(IMAGES, model=folder)
    np.testing.assert_allclose(image_features(IMAGES[::-1], model=folder), first[::-1], atol=1e-4)
    save_tiny_model(folder, seed=1)
    assert abs(image_features(IMAGES, model=folder) - first).max() > 0.1
    assert image_features(IMAGES[:0], model=folder).shape == (0, 16)


def test_what_cannot_be_used_is_named(folder):
    with pytest.raises(InputError, match="must be uint8"):
        image_features(IMAGES / 255, model=folder)
    with pytest.raises(InputError, match="device 'abacus'"):
        image_features(IMAGES, model=folder, device="abacus")
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    with pytest.raises(InputError, match=r"cannot be loaded as a DINOv2 model.*model\.safetensors"):
        image_features(IMAGES, model=folder)
    (folder / "config.json").write_text('{"model_type": "vit"}')
    with pytest.raises(InputError, match="it is a 'vit' model"):
        image_features(IMAGES, model=folder)
