"""Any classifier with its examples, checked and seen through one interface."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from misspec._checks import Seed, integer
from misspec._errors import InputError

# Scoring takes its draws a few at a time, so that memory does not grow with their number.
_DRAWS_AT_ONCE = 25


class Victim:
    def __init__(
        self,
        classifier: Callable[..., Tensor],
        images: ArrayLike | Tensor,
        labels: ArrayLike | Tensor,
        bounds: tuple[float, float],
        batch_size: int,
    ) -> None:
        if not callable(classifier):
            raise InputError(f"classifier must be a module or function that returns logits, not {classifier!r}.")
        if np.shape(bounds) != (2,) or not bounds[0] < bounds[1]:
            raise InputError(f"bounds must be (lowest, highest), not {bounds!r}.")
        self.classifier, self.bounds = classifier, (float(bounds[0]), float(bounds[1]))
        self.batch_size = integer(batch_size, "batch_size")
        self.images: Any = images if isinstance(images, Tensor) else np.asarray(images)
        self.home = images.device if isinstance(images, Tensor) else torch.device("cpu")
        self.labels = np.asarray(labels.cpu() if isinstance(labels, Tensor) else labels)
        if self.labels.dtype.kind not in "iu" or self.labels.shape != self.images.shape[:1] or self.images.ndim < 2:
            raise InputError(
                f"labels must be one class index for each image, but they are {self.labels.dtype} {self.labels.shape} "
                f"and the images have the shape {tuple(self.images.shape)}."
            )
        if not len(self.labels):
            raise InputError("There are no images to attack.")

        module = classifier if isinstance(classifier, torch.nn.Module) else torch.nn.Module()
        self.norms = [layer for layer in module.modules() if getattr(layer, "track_running_stats", False)]
        self.weight = next((weight for weight in module.parameters() if weight.is_floating_point()), None)
        self.device = self.home if self.weight is None else self.weight.device
        forward = module.forward if module is classifier else classifier
        # A stochastic network knows how its outputs are read: one logit, a last softmax, or Hugging Face's logits.
        self._read = getattr(getattr(classifier, "likelihood", None), "log_probabilities", lambda logits: logits)
        self.takes_samples = "samples" in inspect.signature(forward).parameters

    @contextmanager
    def seeded(self, rng: Seed) -> Iterator[None]:
        """Seed all noise and freeze batch-norm statistics; afterwards everything is as it was."""
        seed = int(np.random.default_rng(rng).integers(2**63))
        accelerated = self.device.type != "cpu"
        training = [layer for layer in self.norms if layer.training]
        with torch.random.fork_rng([self.device] if accelerated else [], device_type=self.device.type):
            torch.default_generator.manual_seed(seed)
            if accelerated:
                state = torch.Generator(self.device).manual_seed(seed).get_state()
                torch.get_device_module(self.device).set_rng_state(state, self.device)
            try:
                for layer in training:
                    layer.eval()
                with torch.inference_mode(False):
                    yield
            finally:
                for layer in training:
                    layer.train()

    def batches(self) -> Iterator[tuple[Tensor, Tensor]]:
        low, high = self.bounds
        for start in range(0, len(self.labels), self.batch_size):
            rows = slice(start, start + self.batch_size)
            given = self.images[rows]
            batch = given.detach().clone() if isinstance(given, Tensor) else torch.from_numpy(np.array(given))
            dtype = batch.dtype if batch.is_floating_point() else torch.get_default_dtype()
            dtype = dtype if self.weight is None else self.weight.dtype
            if batch.dtype == torch.uint8 and np.isfinite(high - low):
                batch = (low + (high - low) * (batch.to(dtype) / 255)).clamp(low, high)
            outside = ~((batch >= low) & (batch <= high) & batch.isfinite())
            if outside.any():
                raise InputError(
                    f"images: example {start + int(outside.nonzero()[0, 0])} holds {float(batch[outside][0]):g}, "
                    f"outside the bounds {low:g} to {high:g}. Normalise inside the classifier, or set bounds."
                )
            yield batch.to(self.device, dtype), torch.tensor(self.labels[rows].astype(np.int64), device=self.device)

    def log_probabilities(self, images: Tensor, truth: Tensor, samples: int) -> Tensor:
        """At least ``samples`` fresh draws, (draws, images, classes). An ensemble is never cut short."""
        draws: list[Tensor] = []
        while (missing := samples - sum(map(len, draws))) > 0:
            logits = self.classifier(images, samples=missing) if self.takes_samples else self.classifier(images)
            logits = self._read(logits)
            _check_logits(logits, truth)
            draws.append(logits.reshape(-1, *logits.shape[-2:]))
        joined = torch.cat(draws)
        return joined.log_softmax(-1, dtype=torch.promote_types(joined.dtype, torch.float32))

    @torch.no_grad()
    def count_correct(self, images: Tensor, truth: Tensor, samples: int) -> int:
        total = torch.zeros((), device=self.device)
        while samples > 0:
            logs = self.log_probabilities(images, truth, min(samples, _DRAWS_AT_ONCE))
            total, samples = total + logs.exp().sum(0), samples - len(logs)
        return int((total.argmax(1) == truth).sum())


def _check_logits(logits: object, truth: Tensor) -> None:
    if not isinstance(logits, Tensor):
        raise InputError(f"The classifier must return a tensor of logits, not {type(logits).__name__}.")
    if logits.ndim not in (2, 3) or logits.shape[-2] != len(truth) or logits.shape[-1] < 2 or not logits.numel():
        raise InputError(
            f"For {len(truth)} images the classifier returned the shape {tuple(logits.shape)}. It must be "
            "(images, classes) or (draws, images, classes), with a logit for each of at least 2 classes."
        )
    if logits.isnan().any():
        raise InputError("The classifier returned NaN logits.")
    outside = (truth < 0) | (truth >= logits.shape[-1])
    if outside.any():
        raise InputError(f"labels: {int(truth[outside][0])} is not among the classes 0 to {logits.shape[-1] - 1}.")
