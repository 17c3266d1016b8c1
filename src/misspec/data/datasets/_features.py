"""Frozen DINOv2 features, computed block by block and cached by content."""

import functools
import hashlib
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from misspec._errors import InputError, require
from misspec._files import PathLike
from misspec._progress import progress
from misspec._store import read_tensors, write_tensors
from misspec.data.datasets._dataset import digest
from misspec.data.datasets._disk import cache_folder, chunks
from misspec.data.datasets._pixels import image_batch

require("vision", "torch", "transformers", "PIL")

import torch  # noqa: E402
from PIL import Image  # noqa: E402

_KIND, _VERSION = "block of image features", 1
# A block is the most that an interruption loses. The caches of a CPU favour much smaller batches.
FEATURE_BLOCK = 128
_CPU_BATCH = 4
# The evaluation recipe that every DINOv2 checkpoint shares.
_SHORT_SIDE, _CROP = 256, 224
_MEAN, _STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def image_features(
    images: ArrayLike, *, model: PathLike = "facebook/dinov2-small", device: str | None = None, cache: bool = True
) -> NDArray[np.float32]:
    """The [CLS] features of a frozen DINOv2, after its last layer norm.

    Each image is scaled so that its shorter side is 256, cropped to the central 224 × 224 and normalised with
    ImageNet's statistics. Images are read 128 at a time, so they may be a mapped file of any size.

    Parameters
    ----------
    images
        uint8, (N, H, W) or (N, H, W, 3).
    model
        A name on the Hugging Face hub, or a folder, with safetensors weights.
    device
        A PyTorch device. By default the accelerator if there is one, and otherwise the CPU.
    cache
        Keep each finished block on disk, under the checksums of its pixels and of the weights. A later call, or one
        that follows an interruption, computes only what is missing.

    Returns
    -------
    ndarray
        float32, (N, width); 384 wide for the default model. The features are not standardised.
    """
    pixels = image_batch(images)
    name = os.fspath(model)
    saved_at = max((file.stat().st_mtime_ns for file in Path(name).glob("*")), default=None)
    backbone = _load_backbone(name, device, saved_at)
    features = np.empty((len(pixels), backbone.network.config.hidden_size), np.float32)
    with progress("Computing image features", len(pixels)) as advance:
        for start, block in chunks(pixels, FEATURE_BLOCK):
            features[start : start + len(block)] = backbone.cached(block) if cache else backbone.compute(block)
            advance(len(block))
    return features


@dataclass(frozen=True)
class _Backbone:
    network: Any
    checksum: str

    def compute(self, block: NDArray[np.uint8]) -> torch.Tensor:
        device = self.network.device
        crops = torch.from_numpy(np.stack([_central_crop(image) for image in block]))
        mean, std = (torch.tensor(values, device=device) for values in (_MEAN, _STD))
        features = []
        with torch.no_grad():
            for batch in crops.split(_CPU_BATCH if device.type == "cpu" else FEATURE_BLOCK):
                normalised = (batch.to(device) / 255 - mean) / std
                # A copy, since the view would keep every token of the batch alive.
                features.append(self.network(normalised.permute(0, 3, 1, 2)).pooler_output.to("cpu", copy=True))
        return torch.cat(features)

    def cached(self, block: NDArray[np.uint8]) -> torch.Tensor:
        path = cache_folder("features") / self.checksum[:32] / f"{digest(block)[:32]}.safetensors"
        # A block that is absent or damaged is simply computed again.
        with suppress(InputError):
            return read_tensors(path, kind=_KIND, version=_VERSION)[0]["features"]
        features = self.compute(block)
        write_tensors(path, {"features": features}, {}, kind=_KIND, version=_VERSION)
        return features


@functools.lru_cache(maxsize=1)
def _load_backbone(name: str, device: str | None, saved_at: int | None) -> _Backbone:
    """``saved_at`` only makes sure that a folder which was saved again is loaded again."""
    from safetensors import SafetensorError
    from transformers import AutoConfig, AutoModel
    from transformers.utils import logging

    bars_were_on = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()
    try:
        config = AutoConfig.from_pretrained(name, trust_remote_code=False)
        if not config.model_type.startswith("dinov2"):
            raise ValueError(f"it is a {config.model_type!r} model")
        network, report = AutoModel.from_pretrained(
            name, config=config, use_safetensors=True, trust_remote_code=False, output_loading_info=True
        )
        if report["missing_keys"]:
            raise ValueError(f"its weights lack {min(report['missing_keys'])}")
    except (OSError, ValueError, SafetensorError) as error:
        raise InputError(
            f"{name} cannot be loaded as a DINOv2 model: {str(error).splitlines()[0].rstrip('.')}. "
            "Give a name on the Hugging Face hub, or a folder with config.json and model.safetensors."
        ) from None
    finally:
        if bars_were_on:
            logging.enable_progress_bar()

    network = network.float().eval().requires_grad_(False)
    checksum = hashlib.sha256(f"{config.num_attention_heads} {config.hidden_act} {config.layer_norm_eps}".encode())
    for weights in network.state_dict().values():
        checksum.update(weights.contiguous().numpy())
    try:
        network.to(device or torch.accelerator.current_accelerator(check_available=True) or "cpu")
    # A PyTorch built without CUDA asserts.
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"The device {device!r} cannot be used: {error}") from None
    return _Backbone(network, checksum.hexdigest())


def _central_crop(image: NDArray[np.uint8]) -> NDArray[np.uint8]:
    height, width = image.shape[:2]
    rows, columns = (_SHORT_SIDE * side // min(height, width) for side in (height, width))
    top, left = (rows - _CROP) // 2, (columns - _CROP) // 2
    scaled = Image.fromarray(image).resize((columns, rows), Image.Resampling.BICUBIC)
    return np.asarray(scaled.crop((left, top, left + _CROP, top + _CROP)).convert("RGB"))
