"""The state of training at the end of its last good epoch, in memory and on disk."""

import math
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from misspec._errors import InputError
from misspec._files import PathLike
from misspec._store import read_tensors, write_tensors
from misspec.nn.likelihoods import Categorical
from misspec.nn.model import StochasticModule, load_state
from misspec.nn.training._adamw import AdamW

_KIND, _VERSION = "training checkpoint", 2
# Epochs shorter than this share a write, which would otherwise take longer than they do.
_SECONDS_BETWEEN_WRITES = 2.0


class EpochCheckpoint:
    """Each epoch draws from its own seed, so the weights, the optimiser and the history are all that resuming needs.

    ``settings`` must be those of the stored run. A seed of None takes the stored one. ``digests`` of the data are
    compared where both runs have them. With a ``patience`` among the settings, the best epoch's weights are kept too.
    """

    def __init__(
        self,
        path: PathLike | None,
        model: StochasticModule,
        optimizer: AdamW,
        generators: Sequence[torch.Generator],
        settings: Mapping[str, Any],
        digests: Mapping[str, str],
        *,
        writes: bool,
    ):
        self.path = None if path is None else Path(path)
        self.model, self.optimizer, self.generators = model, optimizer, generators
        self.settings, self.digests, self.writes = dict(settings), dict(digests), writes
        self.history: list[dict[str, Any]] = []
        self._tensors: dict[str, Tensor] = {}
        self._written_epochs, self._written_at = 0, -float("inf")

    def resume(self, epochs: int) -> None:
        if self.path is None or not self.path.exists():
            return
        tensors, fields = read_tensors(self.path, kind=_KIND, version=_VERSION)
        if self.settings["rng"] is None:
            self.settings["rng"] = fields["settings"]["rng"]
        for name in self.settings | fields["settings"]:
            if fields["settings"].get(name) != (value := self.settings.get(name)):
                change = f"another {name} ({fields['settings'].get(name)!r}, not {value!r})"
                change = {"rng": "another seed", "data": "other data"}.get(name, change)
                raise InputError(f"{self.path} belongs to a run with {change}. Choose another file, or delete it.")
        for name, digest in fields.get("digests", {}).items():
            if self.digests.get(name, digest) != digest:
                raise InputError(f"{self.path} belongs to a run with other {name}. Choose another file, or delete it.")
        if len(fields["history"]) > epochs:
            raise InputError(f"{self.path} is already at epoch {len(fields['history'])}, beyond epochs={epochs}.")
        self._tensors, self.history = tensors, fields["history"]
        self._written_epochs = len(self.history)
        self.restore_model()
        self.optimizer.restore(self._part("optimizer"))
        if isinstance(self.model.likelihood, Categorical):
            self.model.likelihood.class_axis = fields.get("class_axis", 1)
        for generator, stored in zip(self.generators, self._part("loader").values(), strict=False):
            generator.set_state(stored.clone())

    def remember(self) -> None:
        tensors = {f"model.{name}": tensor for name, tensor in self.model.state_dict().items()}
        tensors |= {f"optimizer.{name}": tensor for name, tensor in self.optimizer.state().items()}
        tensors |= {f"loader.{index}": generator.get_state() for index, generator in enumerate(self.generators)}
        best = {f"best.{name}": tensor for name, tensor in self._part("best").items()}
        self._tensors = best | {name: tensor.to("cpu", copy=True) for name, tensor in tensors.items()}

    def finish_epoch(self, record: dict[str, Any]) -> None:
        self.remember()
        self.history.append(record)
        if "patience" in self.settings and not self.epochs_since_best():
            rest = {name: tensor for name, tensor in self._tensors.items() if not name.startswith("best.")}
            self._tensors = rest | {f"best.{name}": tensor for name, tensor in self._part("model").items()}
        if time.monotonic() - self._written_at > _SECONDS_BETWEEN_WRITES:
            self.write()

    def epochs_since_best(self) -> int:
        losses = [record["validation_nll"] for record in self.history]
        losses = [math.inf if loss is None or math.isnan(loss) else loss for loss in losses]
        return len(losses) - 1 - losses.index(min(losses)) if losses else 0

    def write(self) -> None:
        if self.path is not None and self.writes and len(self.history) > self._written_epochs:
            fields: dict[str, Any] = {"settings": self.settings, "digests": self.digests, "history": self.history}
            fields["class_axis"] = getattr(self.model.likelihood, "class_axis", None)
            write_tensors(self.path, self._tensors, fields, kind=_KIND, version=_VERSION)
            self._written_epochs, self._written_at = len(self.history), time.monotonic()

    def restore_model(self, which: str = "model") -> None:
        load_state(self.model, self._part(which), self.path)

    def _part(self, prefix: str) -> dict[str, Tensor]:
        start = f"{prefix}."
        return {name.removeprefix(start): tensor for name, tensor in self._tensors.items() if name.startswith(start)}
