"""How much the settings that the paper leaves open move `ml` on CIFAR-10, one at a time.

Usage: paper_settings.py [SOURCE], where SOURCE is what `misspec.data.load` takes. To be quick, the network reads each
image as 8 × 8 blocks. A block is the sum of its 16 pixels over 4, so that the prior over smooth functions stays that
of the full network.
"""

import sys

import numpy as np
from torch import nn

import misspec
from misspec.nn import fit, predict, stochastic
from misspec.nn.presets import build

EPOCHS = 25
CHANGES = {
    "as in the full run": {},
    "inputs standardised": {"standardised": True},
    "weights drawn in every layer": {"estimator": "weights"},
    "λ = 0.3": {"kl_weight": 0.3},
    "initial sd 0.007": {"init_std": 0.007},
}


def blocks(images: np.ndarray) -> np.ndarray:
    return images.reshape(-1, 8, 4, 8, 4, 3).sum((2, 4), dtype=np.float32) / (255 * 4)


def network() -> nn.Module:
    return build({"architecture": "mlp", "input_shape": (8, 8, 3), "hidden": (256, 128), "outputs": 10}, 0)


if __name__ == "__main__":
    dataset = misspec.data.load(sys.argv[1] if sys.argv[1:] else "cifar10", validation=0)
    train, test, labels = blocks(dataset.train.inputs), blocks(dataset.test.inputs), dataset.test.targets
    pixels = dataset.train.inputs[::50].reshape(-1, 3) / 255
    print("| Change | Accuracy (%) | NLL | Confidence (%) | Variance | KL (nats) |")
    for name, change in CHANGES.items():
        options = dict(change)
        kl_weight = options.pop("kl_weight", 1)
        shift, scale = (4 * pixels.mean(0), pixels.std(0)) if options.pop("standardised", False) else (0, 1)
        x, x_test = (((part - shift) / scale).astype(np.float32) for part in (train, test))
        model = stochastic(network(), **options)
        history = fit(model, (x, dataset.train.targets), kl_weight=kl_weight, epochs=EPOCHS, weight_decay=0.01, rng=0)
        found = predict(model, x_test, rng=0)
        nll = -np.log(found.probabilities[np.arange(len(labels)), labels]).mean()
        print(
            f"| {name} | {100 * (found.labels == labels).mean():.2f} | {nll:.3f} "
            f"| {100 * found.probabilities.max(1).mean():.2f} | {found.variance.mean():.3f} "
            f"| {history['kl'].iloc[-1]:,.0f} |",
            flush=True,
        )
