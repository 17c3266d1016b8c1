"""A stochastic network as a folder of safetensors and JSON."""

import copy
import hashlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from glob import escape
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from misspec._errors import InputError
from misspec._files import PathLike
from misspec._store import load_model, read_record, save_model, write_record
from misspec.nn.likelihoods import Categorical
from misspec.nn.model._convert import stochastic
from misspec.nn.model._module import StochasticModule
from misspec.nn.passes import check_model, exclusive

_KIND, _VERSION = "stochastic network", 2


def save(model: StochasticModule, folder: PathLike, *, overwrite: bool = False, frozen: bool = True) -> None:
    """Store the posterior, the prior, the likelihood and the options. The network's code is not stored.

    With ``frozen=False``, frozen weights are left out for their checksums, and `load` takes them from its module.
    """
    check_model(model)
    write_model(getattr(model, "_orig_mod", model), folder, {}, overwrite=overwrite, frozen=frozen)


def load(folder: PathLike, module: nn.Module | None = None) -> StochasticModule:
    """Load what `save` stored, onto the device of ``module``. Loading runs no code from the folder.

    ``module`` is an ordinary network of the same architecture, which does not change. Its weights do not matter,
    except for frozen ones that were left out.
    A folder written by `train` is opened by `Run.load` instead.
    """
    if not isinstance(module, nn.Module) or isinstance(module, StochasticModule):
        raise InputError(
            f"A saved model holds no code, so load needs an ordinary torch.nn.Module of the same architecture, not "
            f"{type(module).__name__}. To open a folder that train wrote, use misspec.nn.Run.load(folder)."
        )
    return read_model(folder, lambda _: copy.deepcopy(module))[0]


def write_model(
    model: StochasticModule, folder: PathLike, more: Mapping[str, Any], *, overwrite: bool, frozen: bool = True
) -> None:
    with exclusive(model.network):
        parameters = dict(model.network.named_parameters(remove_duplicate=False))
        drawn = {name for posterior in model.posteriors for aliases in posterior.names for name in aliases}
        fixed = [name for name, parameter in parameters.items() if not parameter.requires_grad]
        left_out = {} if frozen else {name: _checksum(parameters[name]) for name in fixed if name not in drawn}
        tensors = model.state_dict()
    fields = {
        "options": model._options | {"class_axis": getattr(model.likelihood, "class_axis", None)},
        "stochastic": [aliases[0] for posterior in model.posteriors for aliases in posterior.names],
        "frozen": fixed,
        "left_out": left_out,
    }
    kept = {name: tensor for name, tensor in tensors.items() if name.removeprefix("network.") not in left_out}
    save_model(folder, kept, fields | dict(more), kind=_KIND, version=_VERSION, overwrite=overwrite)


def read_model(
    folder: PathLike, make_network: Callable[[Mapping[str, Any]], nn.Module]
) -> tuple[StochasticModule, dict[str, Any]]:
    """``make_network`` is given the stored fields, and returns an ordinary module or the whole model."""
    tensors, fields = load_model(folder, kind=_KIND, version=_VERSION)
    network, left_out = make_network(fields), fields.get("left_out", {})
    if isinstance(network, StochasticModule):
        load_state(network, tensors, folder)
        return network.eval(), fields
    parameters = dict(network.named_parameters(remove_duplicate=False))
    if missing := [name for name in (*fields["stochastic"], *left_out) if name not in parameters]:
        raise InputError(f"{folder} was saved from another architecture: this module has no {missing[0]}.")
    for name, checksum in left_out.items():
        tensors[f"network.{name}"] = own = parameters[name].detach().to(getattr(torch, checksum.partition(":")[0]))
        if _checksum(own) != checksum:
            raise InputError(
                f"{folder} was saved without its frozen weights, and this module's {name} is not the one that it was "
                "trained with. Load the same pretrained weights into the module first."
            )
    for name, tensor in [*parameters.items(), *network.named_buffers()]:
        tensor.data = tensor.data.to(tensors.get(f"network.{name}", tensor).dtype)
    for name, parameter in network.named_parameters():
        parameter.requires_grad_(name not in fields["frozen"] or name in fields["stochastic"])
    model = stochastic(network, layers=[escape(name) for name in fields["stochastic"]], **fields["options"])
    if fields["format_version"] == 1 and isinstance(model.likelihood, Categorical):
        model.likelihood.class_axis = 1  # the only one that it knew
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
        if wanted.get(name) != stored.get(name) and not name.startswith("_reference."):
            raise InputError(
                f"{source} was saved from another architecture: {name} is {stored.get(name, 'absent')} there "
                f"and {wanted.get(name, 'absent')} here."
            )
    model.load_state_dict(tensors)


def _checksum(tensor: Tensor) -> str:
    content = tensor.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy()
    return f"{str(tensor.dtype).removeprefix('torch.')}:{hashlib.sha256(content.data).hexdigest()[:16]}"
