"""FGSM and PGD in the L∞ norm."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from misspec._checks import Floats, Seed, finite_array, integer, one_of, positive
from misspec._errors import InputError, require
from misspec._progress import progress

require("torch", "torch")

import torch  # noqa: E402
from torch import Tensor  # noqa: E402

from misspec.robustness._victim import Victim  # noqa: E402


@dataclass(frozen=True, eq=False)
class AttackCurve:
    """Accuracy against the size of the attack.

    Attributes
    ----------
    method
        "fgsm" or "pgd".
    epsilons
        The largest change allowed to any pixel, (E,).
    accuracy
        The fraction of examples that is classified correctly after each attack, (E,).
    """

    method: str
    epsilons: Floats
    accuracy: Floats


def pgd(
    classifier: Callable[..., Tensor],
    images: ArrayLike | Tensor,
    labels: ArrayLike | Tensor,
    epsilon: float,
    *,
    steps: int = 10,
    step_size: float | None = None,
    random_start: bool = True,
    samples: int = 10,
    bounds: tuple[float, float] = (0.0, 1.0),
    batch_size: int = 256,
    rng: Seed = None,
) -> Tensor:
    """Projected gradient descent: move each image by at most ``epsilon`` a pixel to make its label unlikely.

    Each step is x ← clip(x − step_size · sign(mean_s ∇ p_s(label | x))), over fresh draws s of the classifier. That
    climbs the cross-entropy of the mean prediction.

    Parameters
    ----------
    classifier
        Maps a batch to logits, (B, classes), or (draws, B, classes). It is called until it has given ``samples`` draws,
        with ``samples=`` if it has that parameter. Any normalisation belongs inside it.
    images
        (N, ...) within ``bounds``, laid out as the classifier reads them. uint8 is mapped from 0-255 onto ``bounds``.
    labels
        Class indices, (N,).
    epsilon
        In the units of ``bounds``: by default 8 / 255 is eight grey levels.
    steps, step_size
        The step is 2.5 epsilon / steps by default, which can cross the whole ball.
    random_start
        Start from a uniform point of the ball.
    samples
        Draws for each gradient. 1 is enough for a deterministic classifier.
    bounds
        The range of a pixel. Either end may be infinite.
    batch_size
        Examples attacked at a time.
    rng
        Seeds the start and the classifier's own noise. PyTorch's global generator is put back afterwards.

    Returns
    -------
    Tensor
        The attacked images, floating point, on the device of ``images``.
    """
    attack = _Attack.checked(epsilon, steps, step_size, random_start, samples)
    victim = Victim(classifier, images, labels, bounds, batch_size)
    attacked = []
    with victim.seeded(rng), progress("Attacking", len(victim.labels)) as advance:
        for clean, truth in victim.batches():
            attacked.append(attack(victim, clean, truth).to(victim.home))
            advance(len(truth))
    return torch.cat(attacked)


def fgsm(
    classifier: Callable[..., Tensor],
    images: ArrayLike | Tensor,
    labels: ArrayLike | Tensor,
    epsilon: float,
    *,
    samples: int = 10,
    bounds: tuple[float, float] = (0.0, 1.0),
    batch_size: int = 256,
    rng: Seed = None,
) -> Tensor:
    """The fast gradient sign method: one step of `pgd`, of size ``epsilon``, from the image itself."""
    return pgd(
        classifier,
        images,
        labels,
        epsilon,
        steps=1,
        step_size=epsilon,
        random_start=False,
        samples=samples,
        bounds=bounds,
        batch_size=batch_size,
        rng=rng,
    )


def accuracy_under_attack(
    classifier: Callable[..., Tensor],
    images: ArrayLike | Tensor,
    labels: ArrayLike | Tensor,
    epsilons: Sequence[float] | Floats,
    *,
    method: str = "pgd",
    steps: int = 10,
    step_size: float | None = None,
    random_start: bool = True,
    samples: int = 10,
    prediction_samples: int | None = None,
    bounds: tuple[float, float] = (0.0, 1.0),
    batch_size: int = 256,
    rng: Seed = None,
) -> AttackCurve:
    """Attack at each of ``epsilons``, and score the mean prediction of draws that the attack has not seen.

    ``method`` is "pgd" or "fgsm", which disregards ``steps``, ``step_size`` and ``random_start``.
    ``prediction_samples`` draws are scored, by default as many as ``samples``. The other arguments are those of `pgd`.
    Only one batch of attacked images exists at a time.
    """
    sizes = finite_array(epsilons, "epsilons", ndim=1).copy()
    if one_of(method, "method", ("fgsm", "pgd")) == "pgd":
        attacks = [_Attack.checked(size, steps, step_size, random_start, samples) for size in sizes.tolist()]
    else:
        attacks = [_Attack.checked(size, 1, size, False, samples) for size in sizes.tolist()]
    scored = samples if prediction_samples is None else integer(prediction_samples, "prediction_samples")
    victim = Victim(classifier, images, labels, bounds, batch_size)
    correct = np.zeros(len(sizes))
    with victim.seeded(rng), progress("Attacking", len(sizes) * len(victim.labels)) as advance:
        for clean, truth in victim.batches():
            for index, attack in enumerate(attacks):
                correct[index] += victim.count_correct(attack(victim, clean, truth), truth, scored)
                advance(len(truth))
    return AttackCurve(method, sizes, correct / len(victim.labels))


@dataclass(frozen=True)
class _Attack:
    epsilon: float
    steps: int
    step_size: float
    random_start: bool
    samples: int

    @classmethod
    def checked(
        cls, epsilon: float, steps: int, step_size: float | None, random_start: bool, samples: int
    ) -> "_Attack":
        epsilon, steps = positive(epsilon, "epsilon", or_zero=True), integer(steps, "steps")
        step = 2.5 * epsilon / steps if step_size is None else positive(step_size, "step_size", or_zero=epsilon == 0)
        return cls(epsilon, steps, step, random_start, integer(samples, "samples"))

    def __call__(self, victim: Victim, clean: Tensor, truth: Tensor) -> Tensor:
        low, high = victim.bounds
        if self.epsilon > high - low:
            raise InputError(
                f"epsilon is {self.epsilon:g}, but pixels only range from {low:g} to {high:g}. "
                "For grey levels, divide it by 255."
            )
        if self.epsilon == 0:
            return clean
        lowest, highest = (_edge(clean, sign * self.epsilon).clamp(low, high) for sign in (-1, 1))
        moved = clean
        if self.random_start:
            moved = (clean + self.epsilon * (2 * torch.rand_like(clean) - 1)).clamp(lowest, highest)
        for _ in range(self.steps):
            moved = (moved + self.step_size * _ascent(victim, moved, truth, self.samples)).clamp(lowest, highest)
        return moved


def _edge(clean: Tensor, change: float) -> Tensor:
    """``clean + change``, rounded towards ``clean`` so that not even the last bit leaves the ball."""
    centre = clean.cpu()
    edge = (centre.double() + change).to(centre.dtype)
    outside = (edge.double() - centre.double()).abs() > abs(change)
    return torch.where(outside, torch.nextafter(edge, centre), edge).to(clean.device)


def _ascent(victim: Victim, images: Tensor, truth: Tensor, samples: int) -> Tensor:
    with torch.enable_grad():
        images = images.detach().requires_grad_()
        logs = victim.log_probabilities(images, truth, samples).logsumexp(0)
        if not logs.requires_grad:
            raise InputError("The classifier's logits carry no gradient. It must not detach them or use no_grad.")
        # The log odds against the label rise and fall with the cross-entropy, whose own gradient is lost to rounding
        # wherever the classifier is sure.
        against = logs.scatter(1, truth[:, None], -math.inf).logsumexp(1) - logs.gather(1, truth[:, None])[:, 0]
        (gradient,) = torch.autograd.grad(against.sum(), images, allow_unused=True)
    if gradient is None or gradient.isnan().any():
        raise InputError(
            f"The classifier's gradient with respect to the images is {'missing' if gradient is None else 'NaN'}, "
            "so an attack would only make it look robust. Every step from pixels to logits must be differentiable."
        )
    return gradient.sign()
