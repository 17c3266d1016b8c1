"""The state of training at the end of its last good epoch, in memory and on disk."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from misspec._errors import InputError
from misspec._files import PathLike
from misspec._store import read_tensors, write_tensors
from misspec.nn._model import StochasticModule
from misspec.nn._saving import load_state

_KIND, _VERSION = "training checkpoint", 1
# Epochs shorter than this share a write, which would otherwise take longer than they do.
_SECONDS_BETWEEN_WRITES = 2.0


class Checkpoint:
    """Each epoch draws from its own seed, so the weights, the optimiser and the history are all that resuming needs.

    ``settings`` must be those of the stored run. A seed of None takes the stored one.
    """

    def __init__(
        self,
        path: PathLike | None,
        model: StochasticModule,
        optimizer: torch.optim.Optimizer,
        generators: Sequence[torch.Generator],
        settings: Mapping[str, Any],
        *,
        writes: bool,
    ):
        self.path = None if path is None else Path(path)
        self.model, self.optimizer, self.generators = model, optimizer, generators
        self.settings, self.writes = dict(settings), writes
        self.history: list[dict[str, Any]] = []
        self._tensors: dict[str, Tensor] = {}
        self._written_epochs, self._written_at = 0, -float("inf")

    def resume(self, epochs: int) -> None:
        if self.path is None or not self.path.exists():
            return
        tensors, fields = read_tensors(self.path, kind=_KIND, version=_VERSION)
        if self.settings["rng"] is None:
            self.settings["rng"] = fields["settings"]["rng"]
        for name, value in self.settings.items():
            if fields["settings"].get(name) != value:
                change = f"another {name} ({fields['settings'].get(name)!r}, not {value!r})"
                change = {"rng": "another seed", "data": "other data"}.get(name, change)
                raise InputError(f"{self.path} belongs to a run with {change}. Choose another file, or delete it.")
        if len(fields["history"]) > epochs:
            raise InputError(f"{self.path} is already at epoch {len(fields['history'])}, beyond epochs={epochs}.")
        self._tensors, self.history = tensors, fields["history"]
        self._written_epochs = len(self.history)
        self.restore_model()
        state: dict[int, dict[str, Tensor]] = {}
        for name, tensor in self._part("optimizer").items():
            index, _, key = name.partition(".")
            state.setdefault(int(index), {})[key] = tensor.clone()
        self.optimizer.load_state_dict({"state": state, "param_groups": self.optimizer.state_dict()["param_groups"]})
        for generator, stored in zip(self.generators, self._part("loader").values(), strict=False):
            generator.set_state(stored.clone())

    def remember(self) -> None:
        tensors = {f"model.{name}": tensor for name, tensor in self.model.state_dict().items()}
        for index, state in self.optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer.{index}.{key}": tensor for key, tensor in state.items()}
        tensors |= {f"loader.{index}": generator.get_state() for index, generator in enumerate(self.generators)}
        self._tensors = {name: tensor.to("cpu", copy=True) for name, tensor in tensors.items()}

    def finish_epoch(self, record: dict[str, Any]) -> None:
        self.remember()
        self.history.append(record)
        if time.monotonic() - self._written_at > _SECONDS_BETWEEN_WRITES:
            self.write()

    def write(self) -> None:
        if self.path is not None and self.writes and len(self.history) > self._written_epochs:
            fields = {"settings": self.settings, "history": self.history}
            write_tensors(self.path, self._tensors, fields, kind=_KIND, version=_VERSION)
            self._written_epochs, self._written_at = len(self.history), time.monotonic()

    def restore_model(self) -> None:
        load_state(self.model, self._part("model"), self.path)

    def _part(self, prefix: str) -> dict[str, Tensor]:
        start = f"{prefix}."
        return {name.removeprefix(start): tensor for name, tensor in self._tensors.items() if name.startswith(start)}
