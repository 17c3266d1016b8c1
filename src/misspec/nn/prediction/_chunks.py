"""A network's outputs under many draws, a chunk of examples at a time."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from misspec._checks import Seed, integer
from misspec._errors import InputError
from misspec._progress import progress
from misspec.nn._processor import flushed_subnormals, sized_threads
from misspec.nn._random import borrowed_global_generator, integer_seed, torch_generator
from misspec.nn.likelihoods import with_batch
from misspec.nn.passes import DrawnNetwork, Replay, Shortcuts, check_model, evaluating, exclusive, repeated
from misspec.nn.prediction._batches import Batches, Examples

_WEIGHTS_AT_ONCE = 1 << 25
_OUTPUTS_AT_ONCE = 1 << 19
_ROWS_AT_ONCE = 1 << 13
_FEWEST_EXAMPLES, _MOST_EXAMPLES = 64, 1024


def output_chunks(
    model: DrawnNetwork,
    batches: Batches,
    *,
    samples: int,
    rng: Seed,
    held: bool = False,
    batch_size: int | None = None,
) -> Iterator[tuple[Tensor, Any]]:
    """The outputs of each chunk, as (draws, examples, ...) in float64 on the CPU, and its targets."""
    check_model(model)
    generator = np.random.default_rng(rng)
    samples = model._distinct(integer(samples, "samples"))
    mixture = _ChunkedDraws(model, samples, generator, held, batches.size())
    rows = mixture.usual_rows if batch_size is None else integer(batch_size, "batch_size")
    done = 0
    with progress("Predicting", batches.size()) as advance, sized_threads() as suit:
        for batch in _undisturbing(batches(batch_size or batches.size() or rows), generator):
            start = 0
            while start < len(batch):
                chunk = batch[start : start + rows]
                args, kwargs, targets = chunk.for_model(model)
                with exclusive(model.network), evaluating(model):
                    plan = model._plan(args, kwargs)
                    suit(plan.work * samples * len(chunk) / 3)  # with no backward pass, a third of a step's
                    outputs = _checked(mixture(plan, args, kwargs), len(chunk), batches.what, done)
                start, done = start + len(chunk), done + len(chunk)
                if batch_size is None and plan.width is not None and mixture.kept:
                    # Such a pass takes a few draws at a time, so only its outputs limit the examples.
                    rows = max(rows, min(_OUTPUTS_AT_ONCE * len(chunk) // outputs.numel(), _MOST_EXAMPLES))
                yield outputs, None if targets is None else targets.cpu()
                advance(len(chunk))


class _ChunkedDraws:
    """Weights are drawn once for all chunks if they fit in memory, and otherwise again for each, a few at a time."""

    def __init__(self, model: DrawnNetwork, samples: int, rng: np.random.Generator, held: bool, examples: int | None):
        self.model, self.samples, self.rng, self.held, self.device = model, samples, rng, held, model._like.device
        weights = sum(mean.numel() for posterior in model.posteriors for mean in posterior.means(model.network))
        group = max(1, _WEIGHTS_AT_ONCE // max(1, weights))
        self.groups = [(min(group, samples - start), integer_seed(rng)) for start in range(0, samples, group)]
        self.estimator = "weights" if held else model.estimator
        self.kept, self.usual_rows = None, 256
        if samples <= group:
            generator = torch_generator(self.groups[0][1], self.device)
            self.kept = model._draws(samples, generator, self.estimator, examples or _ROWS_AT_ONCE)
            self.usual_rows = min(max(_ROWS_AT_ONCE // samples, _FEWEST_EXAMPLES), _MOST_EXAMPLES)

    def __call__(self, plan: Shortcuts, args: tuple[Tensor, ...], kwargs: dict[str, Tensor]) -> Tensor:
        with borrowed_global_generator(self.rng, self.device), flushed_subnormals():
            if not self.model._noise_on:
                return with_batch(repeated(self.model.network(*args, **kwargs), self.samples))
            if self.kept:
                return with_batch(self.kept(plan, args, kwargs))
            parts, replay = [], Replay()
            for count, seed in self.groups:
                generator = torch_generator(seed if self.held else self.rng, self.device)
                draws = self.model._draws(count, generator, self.estimator)
                parts.append(with_batch(draws(plan, args, kwargs, replay)))
            return torch.cat(parts)


def _checked(outputs: Tensor, rows: int, what: str, first_row: int) -> Tensor:
    """A logit of minus infinity is allowed: it rules a class out."""
    if outputs.shape[1] != rows:
        if rows > 1:
            raise InputError(
                f"{what}: for {rows:,} examples the network returns shape {tuple(outputs.shape[1:])}. "
                "Its outputs must have the batch first."
            )
        outputs = outputs.unsqueeze(1)  # squeeze() has dropped the batch
    if not outputs.max() < math.inf:
        finite = (outputs < math.inf).reshape(len(outputs), rows, -1).all(2).all(0)
        raise InputError(
            f"{what}: the network's output for row {first_row + int(finite.int().argmin())} is NaN or infinite. "
            "Check that row for values far larger than those in training."
        )
    return outputs.cpu().double()


def _undisturbing(batches: Iterator[Examples], rng: np.random.Generator) -> Iterator[Examples]:
    """A DataLoader draws from the global generator even when it does not shuffle."""
    while True:
        with borrowed_global_generator(rng, torch.device("cpu")):
            batch = next(batches, None)
        if batch is None:
            return
        yield batch


def joined(chunks: Iterable[tuple[Tensor, ...]]) -> list[Any]:
    """Each field's rows as one array. Small tensors, kept until the end, would each pin a freed chunk in the heap."""
    buffers: defaultdict[int, bytearray] = defaultdict(bytearray)
    shape = None
    for chunk in chunks:
        arrays = [part.detach().numpy() for part in chunk]
        if shape not in (None, arrays[0].shape[1:]):
            raise InputError(
                f"An example's prediction has shape {shape} in one batch and {arrays[0].shape[1:]} in another. "
                "Pad all batches to one length, or predict them one at a time."
            )
        shape = arrays[0].shape[1:]
        for field, array in enumerate(arrays):
            buffers[field] += array.tobytes()
    return [
        np.frombuffer(buffers[field], array.dtype).reshape(-1, *array.shape[1:]) for field, array in enumerate(arrays)
    ]
