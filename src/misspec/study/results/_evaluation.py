"""What was measured on one network, and how it reads in words."""

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from misspec._progress import printable

# The heading of each score, the factor that it is shown by, and its format.
SCORES = {
    "accuracy": ("Accuracy (%)", 100, ".2f"),
    "rmse": ("RMSE", 1, ".4g"),
    "nll": ("NLL (nats)", 1, ".3f"),
    "confidence": ("Confidence (%)", 100, ".2f"),
    "variance": ("Variance", 1, ".3f"),
    "ece": ("ECE", 1, ".3f"),
    "coverage": ("Inside 95% interval (%)", 100, ".1f"),
    "brier": ("Brier", 1, ".3f"),
    "entropy": ("Entropy (nats)", 1, ".3f"),
    "mutual_information": ("Mutual information (nats)", 1, ".3f"),
}
UNCERTAINTIES = {
    "entropy": "entropy",
    "mutual_information": "mutual information",
    "variance": "total variance",
    "epistemic": "epistemic variance",
}


@dataclass(frozen=True, repr=False)
class Evaluation:
    """One network, examined. All attributes are plain values, as ``misspec evaluate --json`` prints them.

    Attributes
    ----------
    run, data, n_examples, samples
        The run's folder, the name and size of the test data, and the draws of each prediction.
    scores
        The fields of `misspec.diagnostics.ClassificationScores` or `RegressionScores`.
    diversity
        ``jensen_gap``: the gap and its bounds, as means over the examples in nats. For a classifier also
        ``disagreement``, the matrix between 10 drawn networks, and ``variance_histogram`` (``edges``, ``counts``).
    weights
        ``count``, the summed ``kl``, the mean ``variance`` and the ``collapsed`` share; the same by name under
        ``tensors``; and ``histograms`` of each weight's ``mean``, ``variance`` and ``kl``. Empty with no posterior.
    attack
        ``method``, ``n_examples``, ``epsilons`` and the ``accuracy`` at each; or None.
    corruptions
        One row for each ``corruption`` and ``severity``: ``accuracy``, ``nll``, ``ece``, and the columns of ``ood``.
    ood
        One row for each data set: ``entropy_auroc``, ``entropy_fpr95``, and the same for ``mutual_information``.
        A regression has ``variance`` and ``epistemic`` in their place.
    warnings
        Doubts about the data and the measurements.
    """

    run: str
    data: str
    n_examples: int
    samples: int
    scores: dict[str, float]
    diversity: dict[str, Any]
    weights: dict[str, Any]
    attack: dict[str, Any] | None = None
    corruptions: list[dict[str, Any]] = field(default_factory=list)
    ood: list[dict[str, Any]] = field(default_factory=list)
    warnings: tuple[str, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """Plain values, as ``misspec evaluate --json`` prints them."""
        return asdict(self)

    def __str__(self) -> str:
        return printable("\n".join([headline(self), *(f"  {line}" for line in findings(self))]))

    def __repr__(self) -> str:
        return f"Evaluation({self.run!r} on {self.data!r})"


def headline(result: Evaluation) -> str:
    scores = result.scores
    quality = f"an accuracy of {scores['accuracy']:.2%}" if "accuracy" in scores else f"an RMSE of {scores['rmse']:.4g}"
    tested = f"{result.n_examples:,} examples of {result.data}"
    return f"On {tested}, the network has {quality} and an NLL of {scores['nll']:.3f}."


def findings(result: Evaluation) -> list[str]:
    scores, weights, gap = result.scores, result.weights, result.diversity["jensen_gap"]
    gap_text = f"the Jensen gap is {gap['gap']:.3g} nats an example"
    if "accuracy" in scores:
        lines = [
            f"Calibration: mean confidence {scores['confidence']:.2%}, ECE {scores['ece']:.3f}.",
            f"Diversity: two drawn networks disagree on {mean_disagreement(result):.1%} of the examples; the "
            f"prediction variance is {scores['variance']:.3g}; {gap_text}.",
        ]
    else:
        lines = [
            f"Calibration: {scores['coverage']:.1%} of the targets lie inside their 95% intervals.",
            f"Diversity: {gap_text}.",
        ]
    if weights:
        lines.append(
            f"Weights: {weights['collapsed']:.1%} of {weights['count']:,} have collapsed to the prior; "
            f"the KL is {weights['kl']:,.0f} nats."
        )
    if attack := result.attack:
        points = zip(attack["epsilons"], attack["accuracy"], strict=True)
        curve = ", ".join(f"{accuracy:.1%} at {epsilon:.3g}" for epsilon, accuracy in points)
        lines.append(f"{attack['method'].upper()} on {attack['n_examples']:,} examples, accuracy by ε: {curve}.")
    if rows := result.corruptions:
        means = {key: np.mean([row[key] for row in rows]) for key in rows[0] if key.endswith(("accuracy", "_auroc"))}
        lines.append(
            f"Corruptions: over {len(rows)} sets of {rows[0]['n_examples']:,} images, accuracy "
            f"{means['accuracy']:.1%}; {_detected(means)}."
        )
    return lines + [f"Out of distribution, {row['data']}: {_detected(row)}." for row in result.ood]


def mean_disagreement(result: Evaluation) -> float:
    matrix = np.array(result.diversity["disagreement"])
    return float(matrix[np.triu_indices(len(matrix), 1)].mean()) if len(matrix) > 1 else 0.0


def _detected(row: dict[str, Any]) -> str:
    found = [f"{row[f'{key}_auroc']:.3f} by {name}" for key, name in UNCERTAINTIES.items() if f"{key}_auroc" in row]
    return f"AUROC {' and '.join(found)}"
