"""Examples, given as arrays or by a DataLoader, as checked batches of tensors."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, DistributedSampler

from misspec._checks import finite_array
from misspec._errors import InputError
from misspec.nn.passes import DrawnNetwork
from misspec.nn.prediction._hugging_face import as_trained, split_labels, without_labels

_CHECKED_AT_ONCE = 1 << 22


@dataclass(frozen=True)
class Examples:
    """Arrays with one row for each example: the network's arguments, by position or by name, and the targets.
    ``from_labels`` says that these came as the ``labels`` of a dict, so Hugging Face's conventions hold."""

    inputs: Mapping[int | str, Any]
    targets: Any = None
    from_labels: bool = False

    @classmethod
    def of(cls, inputs: Any, targets: Any, what: str, first_row: int = 0) -> "Examples":
        """A tuple, or a list of arrays, holds positional arguments, and a mapping holds keyword arguments."""
        several = isinstance(inputs, tuple | list) and inputs and all(getattr(part, "ndim", 0) for part in inputs)
        if several or isinstance(inputs, Mapping):
            parts = dict(enumerate(inputs) if several else inputs.items())
            names = {key: f"{what}: input {key!r}" for key in parts}
        else:
            parts, names = {0: inputs}, {0: f"{what}: the inputs"}
        arrays = {key: _array(part, names[key], first_row) for key, part in parts.items()}
        lengths = {names[key].removeprefix(f"{what}: "): len(array) for key, array in arrays.items()}
        if targets is not None:
            targets = _array(targets, f"{what}: the targets", first_row)
            lengths["the targets"] = len(targets)
        if len(set(lengths.values())) != 1:
            counts = ", ".join(f"{length:,} in {name}" for name, length in lengths.items())
            raise InputError(f"{what}: the numbers of rows differ ({counts}). Give one row for each example.")
        return cls(arrays, targets)

    def __len__(self) -> int:
        return len(next(iter(self.inputs.values())))

    def __getitem__(self, rows: Any) -> "Examples":
        targets = None if self.targets is None else self.targets[rows]
        return Examples({key: array[rows] for key, array in self.inputs.items()}, targets, self.from_labels)

    def for_model(self, model: DrawnNetwork) -> tuple[tuple[Tensor, ...], dict[str, Tensor], Any]:
        """The positional and keyword arguments and the targets, on the model's device and in its dtype."""
        like = model._like

        def converted(array: Any) -> Tensor:
            values = as_tensor(array)
            if model._reads_pixels and values.dtype == torch.uint8:
                return values.to(like.device).to(like.dtype).div_(255)
            if values.is_floating_point() or (len(self.inputs) == 1 and not _takes_indices(model)):
                values = values.to(like.dtype)  # before it moves: Apple's GPUs refuse float64
            return values.to(like.device)

        args = tuple(converted(array) for key, array in self.inputs.items() if isinstance(key, int))
        kwargs = {key: converted(array) for key, array in self.inputs.items() if isinstance(key, str)}
        if self.targets is None:
            return args, without_labels(model.network, kwargs), None
        targets = as_tensor(self.targets)
        if targets.is_floating_point():
            targets = targets.to(torch.promote_types(like.dtype, torch.float32))
        targets = targets.to(like.device)
        return args, *(as_trained(model.network, kwargs, targets) if self.from_labels else (kwargs, targets))


class Batches:
    """A pair ``(x, y)``, a dict with ``labels``, bare inputs if no targets are needed, or a DataLoader of any."""

    def __init__(self, data: Any, what: str, *, labelled: bool):
        self.what, self.labelled = what, labelled
        self.loader = data if isinstance(data, DataLoader) else None
        self.arrays = None if self.loader is not None else self._examples(data, 0)
        if self.loader is not None and isinstance(self.loader.sampler, DistributedSampler):
            raise InputError(f"{what}: each batch is shared out among the processes. Remove the DistributedSampler.")

    def size(self) -> int | None:
        """The number of examples, if it can be known without reading them."""
        if self.loader is None:
            return len(self.arrays or ())
        # A sampler may pick a subset, and the sampler of an iterable data set has no length.
        sampler = getattr(self.loader.batch_sampler, "sampler", None)
        counted = self.loader.dataset if isinstance(self.loader.dataset, torch.utils.data.IterableDataset) else sampler
        return len(counted) if hasattr(counted, "__len__") else None  # type: ignore[arg-type]

    def count(self, batch_size: int) -> int | None:
        size = self.size()
        if size is None:
            return None
        return math.ceil(size / batch_size) if self.loader is None else len(self.loader)

    def own_generators(self) -> list[torch.Generator]:
        """Those that a loader shuffles by instead of the global one."""
        owners = () if self.loader is None else (self.loader, self.loader.sampler)
        generators = [getattr(owner, "generator", None) for owner in owners]
        return [generator for generator in generators if isinstance(generator, torch.Generator)]

    def __call__(self, batch_size: int, shuffle: np.random.Generator | None = None) -> Iterator[Examples]:
        """A loader keeps its own order and batch size."""
        if self.arrays is not None:
            order = None if shuffle is None else shuffle.permutation(len(self.arrays))
            for start in range(0, len(self.arrays), batch_size):
                rows = slice(start, start + batch_size)
                yield self.arrays[rows if order is None else order[rows]]
            return
        assert self.loader is not None
        seen = 0
        for batch in self.loader:
            if not self.labelled and isinstance(batch, tuple | list):
                batch = batch[0] if len(batch) <= 2 else batch[:-1]
            examples = self._examples(batch, seen)
            seen += len(examples)
            yield examples
        if not seen:
            raise InputError(f"{self.what}: the DataLoader gave no examples.")

    def _examples(self, data: Any, first_row: int) -> Examples:
        if not self.labelled:
            return Examples.of(data, None, self.what, first_row)
        if (pair := split_labels(data)) is not None:
            return replace(Examples.of(*pair, self.what, first_row), from_labels=True)
        if not isinstance(data, tuple | list) or len(data) < 2 or data[-1] is None:
            found = f"a dict of {', '.join(map(str, data))}" if isinstance(data, Mapping) else type(data).__name__
            raise InputError(
                f"{self.what}: expected a pair (x, y), a dict with labels, or a DataLoader of either, not {found}."
            )
        return Examples.of(data[0] if len(data) == 2 else data[:-1], data[-1], self.what, first_row)


def as_tensor(array: Any) -> Tensor:
    # The copy serves arrays that are read-only or reversed, which PyTorch cannot share.
    return array if isinstance(array, Tensor) else torch.from_numpy(np.array(array, order="C"))


def _takes_indices(model: DrawnNetwork) -> bool:
    return any(isinstance(layer, nn.Embedding | nn.EmbeddingBag) for layer in model.network.modules())


def _array(values: Any, what: str, first_row: int) -> Any:
    """A tensor or a numeric array, never copied whole: it may be a mapped file larger than the memory."""
    array = values.detach() if isinstance(values, Tensor) else np.asarray(values)
    if not array.ndim or not len(array):
        raise InputError(f"{what}: expected one row for each example, but the shape is {tuple(array.shape)}.")
    if isinstance(array, np.ndarray) and (array.dtype.kind not in "biuf" or np.ma.is_masked(values)):
        return finite_array(values, what)
    if array.is_floating_point() if isinstance(array, Tensor) else array.dtype.kind == "f":
        step = max(1, _CHECKED_AT_ONCE // max(1, math.prod(array.shape[1:])))
        for start in range(0, len(array), step):
            part = as_tensor(array[start : start + step])
            if not part.sum().isfinite() and not part.isfinite().all():  # the sum is far quicker
                row, *place = (~part.isfinite()).nonzero()[0].tolist()
                where = f", at index {place[0] if len(place) == 1 else tuple(place)}," if place else ""
                raise InputError(
                    f"{what}: row {first_row + start + row}{where} is {part[row, *place].item()}. "
                    "Remove or fill values that are NaN or infinite."
                )
    return array
