"""A stochastic head on a frozen DINOv2 from the Hugging Face hub, for ultrasound images of breast lesions.

Usage: pretrained_head.py [DATA], where DATA is a name or a path of grey images, by default breastmnist.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from torch.utils.data import DataLoader
from transformers import AutoModelForImageClassification

import misspec
from misspec.nn import fit, load, predict, save, stochastic

SIDE = 56  # 16 patches keep it quick on a CPU; the backbone was trained at 224


def batches(split: misspec.data.Split, *, shuffle: bool = False) -> DataLoader:
    pixels = torch.nn.functional.interpolate(torch.tensor(split.inputs)[:, None] / 255, SIDE, mode="bicubic")
    images = ((pixels - 0.45) / 0.225).expand(-1, 3, -1, -1)
    rows = [{"pixel_values": image, "labels": label} for image, label in zip(images, split.targets, strict=True)]
    return DataLoader(rows, batch_size=32, shuffle=shuffle)


data = misspec.data.load(sys.argv[1] if len(sys.argv) > 1 else "breastmnist")
torch.manual_seed(0)
network = AutoModelForImageClassification.from_pretrained("facebook/dinov2-small", num_labels=len(data.classes))
network.base_model.requires_grad_(False)

model = stochastic(network, prior_std=0.03, init_std=0.01)
fit(model, batches(data.train, shuffle=True), epochs=4, learning_rate=0.003, schedule="cosine", rng=0)

with tempfile.TemporaryDirectory() as folder:
    save(model, folder, frozen=False)
    size = (Path(folder) / "weights.safetensors").stat().st_size
    model = load(folder, network)

passes, test = [], batches(data.test)
model.network.base_model.register_forward_hook(lambda *_: passes.append(1))
prediction = predict(model, test, rng=0)
scores = misspec.diagnostics.classification_scores(prediction, data.test.targets)
right, surer = prediction.labels == data.test.targets, prediction.entropy < np.median(prediction.entropy)
commonest = np.bincount(data.test.targets).max() / len(data.test)
print(f"Accuracy {scores.accuracy:.1%} (the commonest class: {commonest:.1%}), NLL {scores.nll:.3f}.")
print(f"On the surer half of the images {right[surer].mean():.1%}, on the other half {right[~surer].mean():.1%}.")
print(f"For 100 draws on {len(test)} batches the backbone ran {len(passes)} times. The save takes {size / 1e3:.0f} kB.")
