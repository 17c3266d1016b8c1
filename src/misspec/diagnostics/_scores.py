"""How well an ensemble predicts, and how unsure it is."""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import entr, logsumexp, ndtr

from misspec._checks import Floats, finite_array, integer, positive
from misspec._errors import InputError

# Wide enough for a softmax in bfloat16, which keeps 8 bits.
_SUM_TOLERANCE = 0.01


@dataclass(frozen=True, eq=False)
class Summary:
    """What S draws of class probabilities p_s say about each of N examples.

    Attributes
    ----------
    probabilities
        (N, classes): the mean of p_s over the draws.
    variance
        (N,): the variance of p_s over the draws (divisor S), for the class where it is largest.
    entropy
        (N,): the entropy of the mean probabilities, in nats: all of the uncertainty.
    mutual_information
        (N,): ``entropy`` less the mean entropy of the draws, in nats: the part that comes from their disagreement.
    """

    probabilities: Floats
    variance: Floats
    entropy: Floats
    mutual_information: Floats


@runtime_checkable
class Summarized(Protocol):
    """Anything with the attributes of a `Summary`, such as a network's prediction."""

    @property
    def probabilities(self) -> ArrayLike: ...
    @property
    def variance(self) -> ArrayLike: ...
    @property
    def entropy(self) -> ArrayLike: ...
    @property
    def mutual_information(self) -> ArrayLike: ...


@dataclass(frozen=True)
class ClassificationScores:
    """Means over the examples. All but the last three judge the mean of the draws' probabilities.

    Attributes
    ----------
    accuracy
        The fraction whose most probable class is the label.
    nll
        -ln of the label's probability, in nats; infinite if some label has probability 0.
    confidence
        The largest probability.
    ece
        Expected calibration error: |accuracy - confidence| in equal-width bins of confidence, weighted by bin size.
    brier
        The squared distance to the one-hot label, summed over classes: from 0 to 2.
    variance, entropy, mutual_information
        As in `Summary`.
    """

    accuracy: float
    nll: float
    confidence: float
    ece: float
    brier: float
    variance: float
    entropy: float
    mutual_information: float


@dataclass(frozen=True)
class RegressionScores:
    """Scores of an equal mixture of Gaussians.

    Attributes
    ----------
    rmse
        The root mean square error of the mixture's mean, in the target's units.
    nll
        -ln of the mixture's density, in nats per example (all of an example's outputs jointly).
    coverage
        The fraction of targets inside the mixture's equal-tailed interval.
    """

    rmse: float
    nll: float
    coverage: float


def summarize(probabilities: ArrayLike) -> Summary:
    """Reduce class probabilities of shape (draws, examples, classes). Shape (examples, classes) is one draw."""
    draws = probability_draws(probabilities)
    mean = draws.mean(axis=0)
    entropy = entr(mean).sum(axis=-1)
    member_entropy = entr(draws).sum(axis=-1).mean(axis=0)
    return Summary(mean, draws.var(axis=0).max(axis=-1), entropy, np.maximum(entropy - member_entropy, 0.0))


def classification_scores(
    predictions: ArrayLike | Summarized, labels: ArrayLike, *, bins: int = 15
) -> ClassificationScores:
    """Score class probabilities against labels.

    Parameters
    ----------
    predictions
        Probabilities of shape (draws, examples, classes) or (examples, classes), or their `Summary`.
    labels
        (examples,): class numbers from 0.
    bins
        The number of confidence bins of the ECE.
    """
    bins = integer(bins, "bins", maximum=1_000_000)
    summary = predictions if isinstance(predictions, Summarized) else summarize(predictions)
    mean = finite_array(summary.probabilities, "probabilities", ndim=2)
    truth = class_labels(labels, *mean.shape)
    confidence, correct = mean.max(axis=1), mean.argmax(axis=1) == truth
    of_label = mean[np.arange(len(truth)), truth]
    bin_of = np.searchsorted(np.linspace(0, 1, bins + 1)[1:-1], confidence)
    with np.errstate(divide="ignore"):
        nll = -np.log(of_label).mean()
    return ClassificationScores(
        accuracy=float(correct.mean()),
        nll=float(nll),
        confidence=float(confidence.mean()),
        ece=float(np.abs(np.bincount(bin_of, correct - confidence)).sum() / len(truth)),
        brier=float((np.square(mean).sum(axis=1) - 2 * of_label + 1).mean()),
        variance=float(np.asarray(summary.variance).mean()),
        entropy=float(np.asarray(summary.entropy).mean()),
        mutual_information=float(np.asarray(summary.mutual_information).mean()),
    )


def regression_scores(
    means: ArrayLike, stds: ArrayLike, targets: ArrayLike, *, level: float = 0.95
) -> RegressionScores:
    """Score an ensemble whose draw s predicts N(means[s], stds[s]²).

    Parameters
    ----------
    means
        (draws, examples) or (draws, examples, outputs).
    stds
        The noise's standard deviation: one number, or an array with as many dimensions as ``means``.
    targets
        The shape of one draw of ``means``.
    level
        The probability of the interval whose coverage is counted.
    """
    if positive(level, "level") >= 1:
        raise InputError(f"level must lie between 0 and 1, not {level!r}.")
    centres, spreads = finite_array(means, "means"), finite_array(stds, "stds")
    truth = finite_array(targets, "targets")
    if centres.ndim < 2 or centres.size == 0 or truth.shape != centres.shape[1:]:
        raise InputError(
            f"means has shape {centres.shape} and targets {truth.shape}. "
            "Give means as (draws, examples, ...), and targets in the shape of one draw."
        )
    fits = spreads.ndim == centres.ndim and all(a in (1, b) for a, b in zip(spreads.shape, centres.shape, strict=True))
    if spreads.ndim and not fits:
        raise InputError(f"stds has shape {spreads.shape}. Give one number, or the shape of means, {centres.shape}.")
    if spreads.min() <= 0:
        raise InputError(f"stds must be above 0, but the smallest is {spreads.min():g}.")
    z = (truth - centres) / spreads
    log_density = (-0.5 * z**2 - np.log(spreads * np.sqrt(2 * np.pi))).reshape(*centres.shape[:2], -1).sum(axis=-1)
    return RegressionScores(
        rmse=float(np.sqrt(np.square(centres.mean(axis=0) - truth).mean())),
        nll=float(np.log(len(centres)) - logsumexp(log_density, axis=0).mean()),
        # A target is inside the interval exactly when the mixture's distribution function there is.
        coverage=float((np.abs(ndtr(z).mean(axis=0) - 0.5) <= level / 2).mean()),
    )


def probability_draws(probabilities: ArrayLike) -> Floats:
    draws = finite_array(probabilities, "probabilities")
    if draws.ndim not in (2, 3) or draws.size == 0:
        raise InputError(f"probabilities has shape {draws.shape}. Give (draws, examples, classes), none of them empty.")
    draws = draws.reshape(-1, *draws.shape[-2:])
    wrong = (np.abs(draws.sum(axis=-1) - 1) > _SUM_TOLERANCE) | (draws.min(axis=-1) < 0)
    if wrong.any():
        draw, example = np.argwhere(wrong)[0]
        values = draws[draw, example]
        raise InputError(
            f"probabilities: draw {draw} of example {example} sums to {values.sum():g}, and its least is "
            f"{values.min():g}. Put the classes on the last axis, and pass logits through a softmax."
        )
    return draws


def class_labels(labels: ArrayLike, examples: int, classes: int) -> NDArray[np.intp]:
    values = finite_array(labels, "labels")
    if values.shape != (examples,):
        raise InputError(f"labels has shape {values.shape}. Give one for each example: shape ({examples},).")
    wrong = (values != np.round(values)) | (values < 0) | (values >= classes)
    if wrong.any():
        first = int(wrong.argmax())
        raise InputError(f"labels: index {first} is {values[first]:g}. Give class numbers from 0 to {classes - 1}.")
    return values.astype(np.intp)
