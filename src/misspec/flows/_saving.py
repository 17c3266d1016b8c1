"""A fitted flow as a folder of safetensors and JSON."""

import numbers
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from misspec._errors import InputError
from misspec._files import PathLike
from misspec._store import load_model, save_model
from misspec.flows._channels import Channels
from misspec.flows._estimator import OrderedFlow
from misspec.flows._learning import Learnt
from misspec.flows.local import Survey
from misspec.flows.network import FlowNetwork, Initialisation
from misspec.flows.training import ReconstructionErrors, TrainedStart

_KIND = "flow"
_VERSION = 2


def save(flow: OrderedFlow, folder: PathLike, *, overwrite: bool = False) -> None:
    """Store a fitted flow with all its starts, held-out errors and local estimates. The samples are not stored."""
    if not isinstance(flow, OrderedFlow):
        raise InputError(f"Expected a fitted OrderedFlow, not a {type(flow).__name__}.")
    check_is_fitted(flow)
    arrays: dict[str, Any] = {
        "pca": flow._learnt.pca,
        "held_out": flow.held_out_,
        **_under("channels", vars(flow._channels)),
    }
    starts = []
    for index, fit in enumerate(flow._learnt.fits):
        network = fit.network
        arrays |= _under(f"network{index}", network.state_dict()) | _under(f"errors{index}", vars(fit.errors))
        arrays[f"history{index}"] = fit.history
        starts.append(
            {"core": network.core, "splits": network.splits, "hidden": network.hidden, "converged": fit.converged}
        )
    options = flow.get_params()
    if not isinstance(flow.random_state, numbers.Integral):
        options["random_state"] = None
    fields = {
        "options": options,
        "n_components": flow.n_components_,
        "channel_names": flow._names,
        "starts": starts,
        "surveys": [asdict(each) for each in flow._learnt.surveys],
        "warnings": flow.warnings_,
    }
    tensors = {name: array if isinstance(array, Tensor) else torch.tensor(array) for name, array in arrays.items()}
    save_model(folder, tensors, fields, kind=_KIND, version=_VERSION, overwrite=overwrite)


def load(folder: PathLike) -> OrderedFlow:
    """Load what `save` stored. Loading runs no code from the folder."""
    tensors, fields = load_model(folder, kind=_KIND, version=_VERSION)
    try:
        flow = OrderedFlow(**fields["options"])
        channels = Channels(**_arrays("channels", tensors))
        flow.n_features_in_, flow._names = len(channels.used), fields["channel_names"]
        if isinstance(flow._names[0], str):
            flow.feature_names_in_ = np.array(flow._names, dtype=object)
        fits = [_fitted(index, start, tensors) for index, start in enumerate(fields["starts"])]
        surveys = [Survey.from_record(each) for each in fields["surveys"]] if fields["format_version"] > 1 else []
        pca, held_out = tensors["pca"].numpy(), tensors["held_out"].numpy()
        flow._adopt(Learnt(channels, fits, pca, surveys, held_out, tuple(fields["warnings"])))
        flow.n_components_ = fields["n_components"]
    except (KeyError, IndexError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{folder} holds a damaged flow: {error!r}. Save it again.") from None
    return flow


def _fitted(index: int, start: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> TrainedStart:
    weights = _within(f"network{index}", tensors)
    states, channels = weights["mixture.centres"].shape
    shape = {name: start[name] for name in ("core", "splits", "hidden")}
    network = FlowNetwork(Initialisation.blank(channels, states), **shape, rng=np.random.default_rng(0))
    network.load_state_dict(weights)
    errors = ReconstructionErrors(**_arrays(f"errors{index}", tensors))
    return TrainedStart(
        network.eval().requires_grad_(False), tensors[f"history{index}"].numpy(), start["converged"], errors
    )


def _under(prefix: str, members: Mapping[str, Any]) -> dict[str, Any]:
    return {f"{prefix}.{name}": member for name, member in members.items()}


def _within(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name.partition(".")[2]: tensor for name, tensor in tensors.items() if name.partition(".")[0] == prefix}


def _arrays(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Any]:
    return {name: tensor.numpy() for name, tensor in _within(prefix, tensors).items()}
