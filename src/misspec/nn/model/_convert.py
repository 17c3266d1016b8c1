"""Turn any module into a stochastic one."""

import copy
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from typing import TypeAlias

import torch
from torch import nn
from torch.nn.modules.batchnorm import _NormBase

from misspec._checks import integer, one_of, positive
from misspec._errors import InputError
from misspec.nn.likelihoods import (
    IGNORED,
    Bernoulli,
    Categorical,
    Gaussian,
    Heteroscedastic,
    NegativeBinomial,
    OutputLikelihood,
    Poisson,
)
from misspec.nn.model._module import StochasticModule
from misspec.nn.passes import DEFAULT_ROWS
from misspec.nn.weights import MatrixNormal, MeanField, WeightPosterior

Selector: TypeAlias = str | type[nn.Module] | nn.Module

POSTERIORS = ("mean-field", "matrix-normal")
LIKELIHOODS = ("categorical", "bernoulli", "gaussian", "heteroscedastic", "poisson", "negative-binomial")
ESTIMATORS = ("auto", "local", "weights")
_LEFT_ALONE = (_NormBase, nn.LayerNorm, nn.GroupNorm, nn.RMSNorm, nn.PReLU)
_BIAS_PER_ROW = (nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d)


def stochastic(
    module: nn.Module,
    *,
    posterior: str = "mean-field",
    prior_std: float = 1.0,
    prior_mean: str = "zero",
    init_std: float = 0.05,
    estimator: str = "auto",
    layers: Selector | Iterable[Selector] | None = None,
    likelihood: str = "categorical",
    noise_std: float | None = None,
    class_axis: int | None = None,
    ignore_label: int = IGNORED,
    reference_rows: int = DEFAULT_ROWS,
) -> StochasticModule:
    """Copy ``module``, and put a Gaussian posterior, centred on its present weights, over the copy's weights.

    Parameters
    ----------
    posterior
        ``"mean-field"``: a variance for each weight. ``"matrix-normal"``: the product of a variance for each input
        and one for each output; tensors with one dimension, other than a layer's bias, are mean-field.
    prior_std
        The standard deviation of the Gaussian prior on each weight.
    prior_mean
        ``"zero"``, or ``"weights"`` to centre the prior on the module's present, pretrained weights.
    init_std
        The posterior's standard deviation at the start.
    estimator
        ``"weights"`` draws weights that a batch shares. ``"local"`` draws a linear layer's outputs instead, wherever
        that gives each example the same law, and weights elsewhere. ``"auto"`` takes the faster, layer by layer.
    layers
        What becomes stochastic: names of layers or parameters (``"head"``, ``"blocks.*.mlp"``), classes, or the
        layers themselves. By default all but normalisation layers and PReLU. Frozen weights never do.
    likelihood
        ``"categorical"``: the outputs are logits, and a single one means two classes. ``"bernoulli"``: each is the
        logit of a yes or no. ``"gaussian"``: they are means, with constant noise. ``"heteroscedastic"``: means in the
        first half, and in the second half deviations before a softplus. ``"poisson"``, ``"negative-binomial"``: the
        logarithms of the means of counts. A last softmax, sigmoid, or for counts exp or softplus, is recognised.
    noise_std
        The constant noise of a ``"gaussian"`` likelihood, in the target's units. Learnt if left out.
    class_axis
        Where an example has several labels: 1 for outputs (batch, classes, ...), and −1 for (batch, ..., classes).
        By default the first target tells it.
    ignore_label
        A label that counts for nothing, such as that of padding.
    reference_rows
        How many of the last training rows are kept, and saved, so that each draw can measure its own batch-norm
        statistics. With 0, all draws use the running statistics, which predicts worse.
    """
    options: dict[str, object] = {
        "posterior": one_of(posterior, "posterior", POSTERIORS),
        "prior_std": positive(prior_std, "prior_std"),
        "prior_mean": one_of(prior_mean, "prior_mean", ("zero", "weights")),
        "estimator": one_of(estimator, "estimator", ESTIMATORS),
        "likelihood": one_of(likelihood, "likelihood", LIKELIHOODS),
        "noise_std": None if noise_std is None else positive(noise_std, "noise_std"),
    }
    # Stored checkpoints compare their options, and know these only where they were given.
    if integer(ignore_label, "ignore_label", minimum=-(2**62)) != IGNORED:
        options["ignore_label"] = int(ignore_label)
    if integer(reference_rows, "reference_rows", minimum=0) != DEFAULT_ROWS:
        options["reference_rows"] = int(reference_rows)
    if class_axis not in (None, 1, -1):
        raise InputError(f"class_axis must be 1, right after the batch, or -1, the last, not {class_axis!r}.")
    if class_axis is not None and likelihood != "categorical":
        raise InputError(f"class_axis belongs to likelihood='categorical', not to {likelihood!r}.")
    if "ignore_label" in options and likelihood not in ("categorical", "bernoulli"):
        raise InputError(f"ignore_label belongs to a likelihood of labels, not to {likelihood!r}.")
    positive(init_std, "init_std")
    if noise_std is not None and likelihood != "gaussian":
        raise InputError(f"noise_std belongs to likelihood='gaussian', not to {likelihood!r}.")
    _check_module(module)
    chosen = _chosen(module, layers)

    _keep_freed_memory()
    network = copy.deepcopy(module)
    for layer in network.modules():
        if isinstance(layer, nn.Embedding | nn.EmbeddingBag):
            layer.sparse = False  # the KL reaches every row
    posteriors: list[WeightPosterior] = []
    for names in _blocks(network, chosen):
        means = [network.get_parameter(aliases[0]) for aliases in names]
        family = MatrixNormal if posterior == "matrix-normal" and means[0].ndim > 1 else MeanField
        posteriors.append(family(names, means, prior_std, prior_mean == "weights", init_std))
    laws: dict[str, Callable[[], OutputLikelihood]] = {
        "categorical": lambda: Categorical(class_axis, int(ignore_label)),
        "bernoulli": lambda: Bernoulli(None, int(ignore_label)),
        "gaussian": lambda: Gaussian(noise_std, means[0]),
        "heteroscedastic": Heteroscedastic,
        "poisson": Poisson,
        "negative-binomial": lambda: NegativeBinomial(means[0]),
    }
    return StochasticModule(network, posteriors, laws[likelihood](), options)


def _keep_freed_memory() -> None:
    """glibc returns freed memory to the system, to be faulted in again at every step, until it has seen one larger
    block freed (mallopt(3), on the dynamic threshold). This block is never touched, so it costs nothing."""
    torch.empty(31 << 20, dtype=torch.uint8, device="cpu")


def _check_module(module: object) -> None:
    if not isinstance(module, nn.Module):
        raise InputError(f"stochastic takes an instance of torch.nn.Module, not {module!r}.")
    if any(isinstance(layer, StochasticModule) for layer in module.modules()):
        raise InputError("This module is stochastic already. Its .network is the ordinary module of its means.")
    for name, parameter in module.named_parameters():
        if isinstance(parameter, nn.UninitializedParameter):
            raise InputError(f"{name} belongs to a lazy layer and has no shape yet. Run one batch through it first.")


def _chosen(module: nn.Module, layers: Selector | Iterable[Selector] | None) -> set[str]:
    """Every name of every parameter that is to be stochastic."""
    parameters = dict(module.named_parameters(remove_duplicate=False))
    modules = dict(module.named_modules(remove_duplicate=False))
    ordinary = {name for name in parameters if not isinstance(modules[name.rpartition(".")[0]], _LEFT_ALONE)}
    if layers is None:
        names = ordinary
    else:
        names = set()
        for selector in [layers] if isinstance(layers, str | type | nn.Module) else layers:
            found = {name for name in parameters if isinstance(selector, str) and fnmatchcase(name, selector)}
            for path, layer in modules.items():
                if _selects(selector, path, layer):
                    inside = {name for name, _ in layer.named_parameters(path)}
                    found |= inside if isinstance(layer, _LEFT_ALONE) else inside & ordinary
            if not found:
                owners = dict.fromkeys(name.rpartition(".")[0] or name for name in parameters)
                raise InputError(f"layers: {selector!r} matches no weights. These have some: {', '.join(owners)}.")
            names |= found
    identities = {
        id(parameters[name])
        for name in names
        if parameters[name].requires_grad and parameters[name].is_floating_point()
    }
    if not identities:
        raise InputError("No weight would be stochastic: those chosen are frozen, or the module has none.")
    return {name for name, parameter in parameters.items() if id(parameter) in identities}


def _selects(selector: Selector, path: str, layer: nn.Module) -> bool:
    if isinstance(selector, str):
        return fnmatchcase(path, selector)
    return isinstance(layer, selector) if isinstance(selector, type) else layer is selector


def _blocks(network: nn.Module, chosen: set[str]) -> list[list[list[str]]]:
    """Group the tensors that share a posterior, a weight with its bias, each tensor given by all of its names."""
    aliases: dict[int, list[str]] = {}
    for name, parameter in network.named_parameters(remove_duplicate=False):
        if name in chosen:
            aliases.setdefault(id(parameter), []).append(name)
    blocks: dict[str, list[list[str]]] = {}
    for names in aliases.values():
        path, _, leaf = names[0].rpartition(".")
        weight = names[0].removesuffix("bias") + "weight"
        if leaf == "bias" and weight in blocks and isinstance(network.get_submodule(path), _BIAS_PER_ROW):
            blocks[weight].append(names)
        else:
            blocks[names[0]] = [names]
    return list(blocks.values())
