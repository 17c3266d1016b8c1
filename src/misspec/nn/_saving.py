"""A stochastic network as a folder of safetensors and JSON."""

import copy
from collections.abc import Mapping
from contextlib import suppress
from glob import escape
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from misspec._errors import InputError
from misspec._files import PathLike
from misspec._store import load_model, read_record, save_model, write_record
from misspec.nn._architectures import build
from misspec.nn._convert import stochastic
from misspec.nn._model import StochasticModule
from misspec.nn._predict import check_model

_KIND, _VERSION = "stochastic network", 1


def save(model: StochasticModule, folder: PathLike, *, overwrite: bool = False) -> None:
    """Store the posterior, the prior, the likelihood and the options. The network's code is not stored."""
    check_model(model)
    write(getattr(model, "_orig_mod", model), folder, {}, overwrite=overwrite)


def load(folder: PathLike, module: nn.Module | None = None) -> StochasticModule:
    """Load what `save` stored, onto the device of ``module``. Loading runs no code from the folder.

    ``module`` is an ordinary network of the same architecture, whose own weights do not matter and do not change.
    A folder written by `train` is opened by `Run.load` instead.
    """
    if not isinstance(module, nn.Module) or isinstance(module, StochasticModule):
        raise InputError(
            f"A saved model holds no code, so load needs an ordinary torch.nn.Module of the same architecture, not "
            f"{type(module).__name__}. To open a folder that train wrote, use misspec.nn.Run.load(folder)."
        )
    return read(folder, module)[0]


def write(model: StochasticModule, folder: PathLike, more: Mapping[str, Any], *, overwrite: bool) -> None:
    fields = {
        "options": model._options,
        "stochastic": [aliases[0] for posterior in model.posteriors for aliases in posterior.names],
        "frozen": [name for name, parameter in model.network.named_parameters() if not parameter.requires_grad],
    }
    save_model(folder, model.state_dict(), fields | dict(more), kind=_KIND, version=_VERSION, overwrite=overwrite)


def read(folder: PathLike, module: nn.Module | None = None) -> tuple[StochasticModule, dict[str, Any]]:
    tensors, fields = load_model(folder, kind=_KIND, version=_VERSION)
    if module is None and "network" not in fields:
        raise InputError(f"{folder} holds the weights of your own network, but not its code: use load(folder, module).")
    network = build(fields["network"], 0) if module is None else copy.deepcopy(module)
    parameters = dict(network.named_parameters())
    if missing := [name for name in fields["stochastic"] if name not in parameters]:
        raise InputError(f"{folder} was saved from another architecture: this module has no {missing[0]}.")
    for name, tensor in [*parameters.items(), *network.named_buffers()]:
        tensor.data = tensor.data.to(tensors.get(f"network.{name}", tensor).dtype)
    for name, parameter in parameters.items():
        parameter.requires_grad_(name not in fields["frozen"] or name in fields["stochastic"])
    model = stochastic(network, layers=[escape(name) for name in fields["stochastic"]], **fields["options"])
    load_state(model, tensors, folder)
    return model.eval(), fields


def restore_record(folder: PathLike) -> None:
    """A run that was stopped between its two files is whole, but the JSON for people is absent, or an earlier run's."""
    record, fields = Path(folder) / "record.json", load_model(folder, kind=_KIND, version=_VERSION)[1]
    with suppress(InputError):
        if read_record(record, kind=_KIND, version=_VERSION) == fields:
            return
    write_record(record, fields, kind=_KIND, version=_VERSION)


def load_state(model: StochasticModule, tensors: Mapping[str, Tensor], source: object) -> None:
    """Check first, since PyTorch would load the tensors that fit and then raise."""
    wanted = {name: tuple(tensor.shape) for name, tensor in model.state_dict().items()}
    stored = {name: tuple(tensor.shape) for name, tensor in tensors.items()}
    for name in wanted | stored:
        if wanted.get(name) != stored.get(name):
            raise InputError(
                f"{source} was saved from another architecture: {name} is {stored.get(name, 'absent')} there "
                f"and {wanted.get(name, 'absent')} here."
            )
    model.load_state_dict(tensors)
