"""The measurements that make up an evaluation. Each returns plain values, and draws from a stream of its own."""

import functools
import math
from dataclasses import asdict, astuple
from typing import Annotated, Any, Literal, Self

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, model_validator
from scipy.special import logsumexp

from misspec import diagnostics, robustness
from misspec._checks import Floats
from misspec._errors import InputError
from misspec._files import PathLike
from misspec._progress import progress
from misspec.data import Dataset, Split
from misspec.nn import Classification, Run
from misspec.nn.prediction import Batches, output_chunks

EPSILONS = (0.0, 0.01, 0.025, 0.05, 0.1, 0.15, 0.2, 0.25)
_PURPOSES = ("scores", "networks", "simulation", "examples", "attack", "corruptions", "unfamiliar")
_NETWORKS = 10
_FEWEST_SIMULATED = 4096
# The bins are fixed, so that the counts of several networks can be added.
_PREDICTION_VARIANCE_EDGES = np.linspace(0, 0.25, 51)
_WEIGHT_EDGES = {"mean": np.linspace(-2, 2, 81), "variance": np.logspace(-7, 2, 73), "kl": np.logspace(-8, 2, 61)}


class EvaluationOptions(BaseModel):
    """What to measure: the keywords of `evaluate`, and a study's ``[evaluate]`` table."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    samples: Annotated[int, Field(ge=1, le=10_000)] | None = None
    attack: bool = False
    method: Literal["pgd", "fgsm"] = "pgd"
    epsilons: Annotated[tuple[float, ...], Field(min_length=1, max_length=1000)] | None = None
    corruptions: bool = False
    examples: Annotated[int, Field(ge=1)] | None = None

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        for epsilon in self.epsilons or ():
            if not 0 <= epsilon <= 1:
                raise ValueError(f"epsilons: {epsilon:g} is not from 0 to 1. For grey levels, divide it by 255")
        if not self.attack and (self.epsilons or self.method != "pgd"):
            raise ValueError("method and epsilons belong to an attack. Ask for one, or leave them out")
        return self

    def check_fits(self, dataset: Dataset, architecture: str) -> None:
        """Refuse before any work what could not be measured after it."""
        if not len(dataset.test) or dataset.test.targets is None:
            raise InputError(f"{dataset.name} has no labelled test examples to evaluate on. Give some.")
        if (self.attack or self.corruptions) and not (dataset.has_images and dataset.classes):
            held = "is a regression" if dataset.has_images else "does not hold images"
            raise InputError(f"Attacks and corruptions need a classifier of images, and {dataset.name} {held}.")
        if self.attack and architecture == "dinov2":
            raise InputError(
                "A dinov2 network reads stored features, which have no gradient, so it cannot be attacked."
            )


class Examiner:
    """Measures one network on one test split. Two networks with one ``seed`` meet the same images."""

    def __init__(self, run: Run, test: Split, options: EvaluationOptions, seed: int):
        self.run, self.test, self.options, self.seed = run, test, options, seed
        self.samples = run.model._distinct(options.samples or run.recipe.test_samples)
        self.targets = np.asarray(test.targets)

    def basics(self) -> dict[str, Any]:
        """The fields that every `Evaluation` has."""
        measured = self._regression() if self.run.classes is None else self._classification()
        return {"n_examples": len(self.test), "samples": self.samples, **measured, "weights": self._weights()}

    def losses(self) -> dict[str, Floats]:
        """The losses of the test targets and of the network's own, by which networks are compared."""
        rng, data = self._stream("simulation"), (self.test.inputs, self.targets)
        rounds = range(math.ceil(_FEWEST_SIMULATED / len(self.test)))
        if self.run.classes is None:
            simulated = [self.run.loss(self.run.simulate(data, rng=rng)) for _ in rounds]
            return {"observed": self.run.loss(data), "simulated": np.concatenate(simulated)}
        summary, observed, _ = self._classified
        labels = [rng.multinomial(1, summary.probabilities).argmax(axis=1) for _ in rounds]
        return {"observed": observed, "simulated": -np.log(summary.probabilities[range(len(observed)), labels]).ravel()}

    def attack(self) -> dict[str, Any]:
        images, labels = self._some_examples()
        curve = robustness.accuracy_under_attack(
            self.run.model.eval(),
            images,
            labels,
            sorted(set(self.options.epsilons or EPSILONS)),
            method=self.options.method,
            prediction_samples=self.samples,
            # The gradient keeps the activations of every draw, which for convolutions are large.
            batch_size=256 if self.run.recipe.architecture == "mlp" else 32,
            rng=self._stream("attack"),
        )
        return {
            "method": curve.method,
            "n_examples": len(labels),
            "epsilons": curve.epsilons.tolist(),
            "accuracy": curve.accuracy.tolist(),
        }

    def corruptions(self) -> list[dict[str, Any]]:
        images, labels = self._some_examples()
        rng = self._stream("unfamiliar")
        clean, rows = self._uncertainty(images, rng)[1], []
        with progress("Corrupted sets", 5 * len(robustness.CORRUPTIONS)) as advance:
            for name, severity, corrupted in robustness.corrupted_sets(images, rng=self._stream("corruptions")):
                prediction, uncertainty = self._uncertainty(corrupted, rng)
                scores = diagnostics.classification_scores(prediction, labels)
                rows.append(
                    {"corruption": name, "severity": severity, "n_examples": len(labels)}
                    | {key: getattr(scores, key) for key in ("accuracy", "nll", "ece")}
                    | _detection(clean, uncertainty)
                )
                advance(1, name)
        return rows

    def ood(self, dataset: Dataset) -> dict[str, Any]:
        unfamiliar = self._uncertainty(dataset.test.inputs, self._stream("unfamiliar"))[1]
        return {"data": dataset.name, "n_examples": len(dataset.test)} | _detection(self._familiar, unfamiliar)

    @functools.cached_property
    def _familiar(self) -> dict[str, Floats]:
        return self._uncertainty(self.test.inputs, self._stream("scores"))[1]

    @functools.cached_property
    def _classified(self) -> tuple[diagnostics.Summary, Floats, dict[str, float]]:
        """One pass over the draws gives their summary, each example's loss, and the Jensen gap."""
        summaries, gaps, losses = [], [], []
        for rows, logs in self.run.chunks(self.test.inputs, samples=self.samples, rng=self._stream("scores")):
            summaries.append(astuple(diagnostics.summarize(np.exp(logs))))
            of_label = logs[:, np.arange(logs.shape[1]), self.targets[rows]]
            gaps.append(_gap_sums(of_label))
            losses.append(math.log(self.samples) - logsumexp(of_label, axis=0))
        summary = diagnostics.Summary(*map(np.concatenate, zip(*summaries, strict=True)))
        return summary, np.concatenate(losses), self._means(gaps)

    def _classification(self) -> dict[str, Any]:
        summary, losses, gap = self._classified
        held = self.run.chunks(self.test.inputs, samples=_NETWORKS, held=True, rng=self._stream("networks"))
        predicted = np.concatenate([logs.argmax(axis=-1) for _, logs in held], axis=1)
        return {
            # Taken from the logarithms, the NLL stays finite where a probability underflows.
            "scores": asdict(diagnostics.classification_scores(summary, self.targets)) | {"nll": float(losses.mean())},
            "diversity": {
                "jensen_gap": gap,
                "disagreement": diagnostics.disagreement(predicted).tolist(),
                "variance_histogram": _histogram(
                    _counts(summary.variance, _PREDICTION_VARIANCE_EDGES), _PREDICTION_VARIANCE_EDGES
                ),
            },
        }

    def _regression(self) -> dict[str, Any]:
        run, data = self.run, (self.test.inputs, self.targets)
        batches = Batches((run._prepared(data[0]), run._targets(data[1])), "data", labelled=True)
        chunks = output_chunks(run.model, batches, samples=self.samples, rng=self._stream("scores"))
        gaps = [_gap_sums(run.model.likelihood(*chunk).detach().numpy()) for chunk in chunks]
        return {
            "scores": run.score(*data, samples=self.samples, rng=self._stream("scores")),
            "diversity": {"jensen_gap": self._means(gaps)},
        }

    def _weights(self) -> dict[str, Any]:
        if not self.run.model.posteriors:
            return {}
        tensors, counts = {}, dict.fromkeys(_WEIGHT_EDGES, np.zeros((), int))
        for name, posterior in self.run.model.weights().items():
            mean, std, prior_mean, prior_std = (
                torch.as_tensor(value, device="cpu").double().numpy()
                for value in (posterior.mean, posterior.std, posterior.prior_mean, posterior.prior_std)
            )
            found = diagnostics.weights(mean, std, prior_mean=prior_mean, prior_std=prior_std)
            tensors[name] = {
                "count": mean.size,
                "kl": float(found.kl.sum()),
                "variance": float(found.variance.mean()),
                "collapsed": found.collapsed,
            }
            for key, values in {"mean": mean, "variance": found.variance, "kl": found.kl}.items():
                counts[key] = counts[key] + _counts(values, _WEIGHT_EDGES[key])
        rows = tensors.values()
        total = sum(row["count"] for row in rows)
        return {
            "count": total,
            "kl": sum(row["kl"] for row in rows),
            **{key: sum(row[key] * row["count"] for row in rows) / total for key in ("variance", "collapsed")},
            "tensors": tensors,
            "histograms": {key: _histogram(counts[key], edges) for key, edges in _WEIGHT_EDGES.items()},
        }

    def _uncertainty(self, inputs: NDArray[Any], rng: np.random.Generator) -> tuple[Any, dict[str, Floats]]:
        """The prediction, and for each example all of its uncertainty and the part that comes from the weights."""
        found = self.run.predict(inputs, samples=self.samples, rng=rng)
        if isinstance(found, Classification):
            return found, {"entropy": found.entropy, "mutual_information": found.mutual_information}
        parts = {"variance": found.std**2, "epistemic": found.epistemic}
        return found, {name: values.reshape(len(inputs), -1).sum(axis=1) for name, values in parts.items()}

    def _some_examples(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """Drawn at random, since test splits are often sorted by class."""
        if self.options.examples is None or self.options.examples >= len(self.test):
            return self.test.inputs, self.targets
        rows = np.sort(self._stream("examples").choice(len(self.test), self.options.examples, replace=False))
        return self.test.inputs[rows], self.targets[rows]

    def _means(self, sums: list[dict[str, float]]) -> dict[str, float]:
        return {key: sum(part[key] for part in sums) / len(self.test) for key in sums[0]}

    def _stream(self, purpose: str) -> np.random.Generator:
        return np.random.default_rng([self.seed, 1 + _PURPOSES.index(purpose)])


def open_run(folder: PathLike) -> Run:
    """A stored run, on the accelerator if there is one."""
    run = Run.load(folder)
    run.model.to(torch.accelerator.current_accelerator(check_available=True) or "cpu")
    return run


def _gap_sums(log_likelihood: Floats) -> dict[str, float]:
    found = diagnostics.jensen_gap(log_likelihood)
    names = ("gap", "lower", "upper", "variance_lower", "variance_upper", "deviation_upper")
    arrays = {name: getattr(found, name) for name in names}
    arrays |= {f"spread_lower_{p:g}": values for p, values in found.spread_lower.items()}
    with np.errstate(over="ignore"):
        return {name: float(values.sum()) for name, values in arrays.items()}


def _detection(familiar: dict[str, Floats], unfamiliar: dict[str, Floats]) -> dict[str, float]:
    return {
        f"{score}_{figure}": value
        for score in familiar
        for figure, value in asdict(diagnostics.detection(familiar[score], unfamiliar[score])).items()
    }


def _counts(values: Floats, edges: Floats) -> NDArray[np.int64]:
    """The two end bins also hold what lies beyond them."""
    return np.histogram(np.clip(values, edges[0], edges[-1]), edges)[0]


def _histogram(counts: NDArray[Any], edges: Floats) -> dict[str, Any]:
    return {"edges": edges.tolist(), "counts": counts.tolist()}
