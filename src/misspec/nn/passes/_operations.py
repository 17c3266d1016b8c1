"""What PyTorch's operations do to the rows of a batch. One that is not listed counts as mixing them, which costs time
but never correctness."""

from typing import Any

import torch
from torch import Tensor

ROW_BY_ROW = frozenset(
    """abs add alpha_dropout celu clamp clamp_max clamp_min clone contiguous cos div double dropout elu exp float gelu
    hardsigmoid hardswish hardtanh iadd imul leaky_relu linear log log_sigmoid mish mul neg pow prelu radd relu relu6
    rmul rsub selu sigmoid silu sin softplus softsign sqrt square sub tanh to truediv""".split()  # noqa: SIM905
)
# Probabilities, or rates, are still that after these.
KEEP_MEANING = frozenset(
    """cat chunk clamp clamp_max clamp_min clip clone contiguous detach double dropout flatten float getitem mean
    movedim permute reshape select split squeeze stack to transpose type_as unflatten unsqueeze view""".split()  # noqa: SIM905
)
METADATA = frozenset({"get", "size", "dim", "len", "numel", "nelement", "is_floating_point", "is_contiguous"})
READS_VALUES = frozenset({"bool", "int", "float", "index", "item", "tolist", "numpy", "array", "equal", "allclose"})
# These keep rows apart unless their `dim`, at this position, is the batch's.
_ALONG_A_DIMENSION = {"softmax": 1, "log_softmax": 1, "cat": 1, "squeeze": 1, "unsqueeze": 1, "chunk": 2, "split": 2}
_RANDOM = ("rand", "normal_", "uniform", "bernoulli", "multinomial", "poisson", "gumbel", "exponential")


def keeps_rows_apart(name: str, args: Any, kwargs: dict[str, Any], noisy: list[Tensor], result: Any) -> bool:
    ndim = noisy[0].ndim
    if not ndim:
        return False
    if name in ROW_BY_ROW:
        if name == "linear" and (len(noisy) > 1 or noisy[0] is not args[0] or ndim < 2):
            return False
        return all(operand.ndim == result.ndim and len(operand) == len(result) for operand in noisy)
    if name in _ALONG_A_DIMENSION:
        position = _ALONG_A_DIMENSION[name]
        dim = args[position] if len(args) > position else kwargs.get("dim")
        return isinstance(dim, int) and dim % (ndim + (name == "unsqueeze")) != 0
    if name == "getitem":
        index = args[1]
        plain = isinstance(index, tuple) and len(index) == 2 and isinstance(index[1], int | slice)
        return plain and ndim > 1 and (index[0] is ... or (isinstance(index[0], slice) and index[0] == slice(None)))
    return name in ("layer_norm", "rms_norm") and len(args[1]) < ndim


def reads_batch_size(name: str, func: Any, args: Any, kwargs: dict[str, Any]) -> bool:
    """Of the `METADATA`."""
    if name == "get":
        return func.__self__.__name__ in ("shape", "nbytes")
    if name == "size":
        dim = args[1] if len(args) > 1 else kwargs.get("dim")
        return not isinstance(dim, int) or dim % args[0].ndim == 0
    return name in ("len", "numel", "nelement")


def may_use_own_generator(name: str, kwargs: dict[str, Any]) -> bool:
    """All other noise shows in the state of the global generator."""
    return kwargs.get("generator") is not None or any(word in f"{name}_" for word in _RANDOM)


def generator_state(device: torch.device) -> Tensor:
    state: Tensor = (
        torch.get_rng_state() if device.type == "cpu" else torch.get_device_module(device).get_rng_state(device)
    )
    return state
