"""A network's predictive mixture beside the targets, in the form that `misspec.check` examines."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from scipy import special

from misspec._checks import Floats
from misspec._errors import InputError
from misspec.nn.likelihoods import Bernoulli, Categorical, Numeric, Poisson
from misspec.nn.passes import DrawnNetwork
from misspec.nn.prediction._batches import Batches
from misspec.nn.prediction._candidate import SAMPLES
from misspec.nn.prediction._chunks import output_chunks

if TYPE_CHECKING:
    import pandas as pd

    from misspec.selection import Outcomes

_MOST_OUTPUTS = 100


def network_outcomes(
    model: DrawnNetwork,
    data: Any,
    inputs: Any,
    *,
    names: Sequence[str] = (),
    classes: Any = None,
    scaling: Any = None,
    samples: int = SAMPLES,
    seed: int = 0,
    held: bool = False,
) -> "list[Outcomes]":
    """Of the very mixture that `pointwise_loss` scores, one for each output.

    ``inputs`` are those that the user knows, and ``scaling`` has the ``mean`` and ``std`` that restore the targets.
    """
    from misspec.selection import Outcomes, input_table

    chunks = output_chunks(model, Batches(data, "data", labelled=True), samples=samples, rng=seed, held=held)
    likelihood = model.likelihood
    with torch.no_grad():
        if isinstance(likelihood, Categorical):
            labels, chances = (np.concatenate(each) for each in zip(*_chances(likelihood, chunks), strict=True))
        else:
            assert isinstance(likelihood, Numeric)
            fields = np.concatenate([_scores(likelihood, *chunk) for chunk in chunks], axis=1)
    n, count = labels.shape if isinstance(likelihood, Categorical) else fields.shape[1:]
    columns: pd.DataFrame | None = input_table(inputs.detach().cpu().numpy() if torch.is_tensor(inputs) else inputs, n)
    names = names if len(names) == count else ["y"] if count == 1 else [f"y[{j}]" for j in range(count)]

    if isinstance(likelihood, Categorical):
        options = {} if classes is None else {"classes": np.asarray(classes)}
        if not isinstance(likelihood, Bernoulli) or count > _MOST_OUTPUTS:
            # The labels of an example's tokens or pixels are pooled.
            labels, chances = labels.reshape(-1, 1), chances.reshape(-1, 1, chances.shape[-1])
            columns, names = columns if count == 1 else None, names if count == 1 else ["y"]
        return [
            Outcomes.from_chances(
                labels[kept, j],
                chances[kept, j],
                name=name,
                columns=None if columns is None else columns[kept],
                **options,
            )
            for j, name in enumerate(names)
            if (kept := labels[:, j] >= 0).any()
        ]
    if count > _MOST_OUTPUTS:
        raise InputError(f"The network has {count:,} outputs, and a check takes at most {_MOST_OUTPUTS}.")
    y, low, high, centre, width, zero = fields
    if scaling is not None:
        mean, std = scaling.mean.ravel(), scaling.std.ravel()
        y, centre, width = y * std + mean, centre * std + mean, width * std
    discrete = isinstance(likelihood, Poisson)
    return [
        Outcomes(
            *(each[:, j] for each in (y, low, high, centre, width)),
            name=name,
            columns=columns,
            discrete=discrete,
            zero=zero[:, j] if discrete else None,
        )
        for j, name in enumerate(names)
    ]


def _chances(likelihood: Categorical, chunks: Iterator[tuple[torch.Tensor, Any]]) -> Iterator[tuple[Any, Floats]]:
    """The labels, (examples, positions), with -1 for those ignored; and their chances, with the classes last."""
    for outputs, targets in chunks:
        labels = likelihood.checked(targets, outputs.shape[2:], outputs.shape[1]).numpy()
        chances = likelihood.log_probabilities(outputs).exp().mean(0).movedim(1, -1).numpy()
        yield labels.reshape(len(labels), -1), chances.reshape(len(labels), -1, chances.shape[-1])


def _scores(likelihood: Numeric, outputs: torch.Tensor, targets: torch.Tensor) -> Floats:
    """(6, examples, outputs): the targets, both their normal scores, the centre, the width and the chance of 0."""
    from misspec.selection import Outcomes

    means, stds = (
        part.reshape(len(outputs), -1).numpy() for part in torch.broadcast_tensors(*likelihood.moments(outputs))
    )
    y = likelihood.checked(targets, outputs.shape[2:], outputs.shape[1]).double().numpy().ravel()
    found = Outcomes.from_mixture(y, means, stds)
    low, high, zero = found.low, found.high, np.zeros(len(y))
    if isinstance(likelihood, Poisson):
        before, upto, zero = (likelihood._at_most(each, means).mean(0) for each in (np.maximum(y - 1, 0), y, 0 * y))
        low, high = (special.ndtri(np.minimum(each, 1)) for each in (before * (y > 0), upto))
        # A count so high that its tail rounds to nothing gets about the score that its deviance gives it.
        far = np.maximum(np.minimum(found.low, np.sqrt(2 * special.kl_div(y, found.centre))), 8.3)
        low, high = (np.where(np.isposinf(low), far, each) for each in (low, high))
    return np.array([y, low, high, found.centre, found.width, zero]).reshape(6, outputs.shape[1], -1)
