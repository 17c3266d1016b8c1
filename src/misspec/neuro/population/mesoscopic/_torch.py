"""The mesoscopic likelihood in PyTorch.

With the counts observed, a cohort depends only on itself one bin earlier and one bin younger. So the loop runs over
ages, with all bins at once, and what remains are linear recurrences, which take log2(bins) steps each.
"""

from collections.abc import Mapping
from typing import NamedTuple

from misspec._errors import InputError, require
from misspec.neuro.population._exp import LARGEST_EXPONENT
from misspec.neuro.population._network import IN_WHOLE_BINS, KINDS, locate, whole_steps
from misspec.neuro.population.mesoscopic._likelihood import (
    SMALLEST_PROBABILITY,
    check_recording,
    is_partial,
    log_choose,
)
from misspec.neuro.population.mesoscopic._recursion import Dynamics
from misspec.neuro.population.recordings import Recording, first_scored

require("torch", "torch")

import torch  # noqa: E402
from torch import Tensor  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402

# Beyond this many (bin, age) cells, about 200 MB of saved values, blocks of ages are recomputed in the backward pass.
_CELLS_KEPT = 2_000_000
_AGES_PER_BLOCK = 32


class _AgeSums(NamedTuple):
    """Values in every bin: of the cohort of one age after its update, and sums over that age and all younger ones."""

    potential: Tensor
    hazard: Tensor
    mean: Tensor
    variance: Tensor
    threshold: Tensor
    total_mean: Tensor
    firing_mean: Tensor
    total_variance: Tensor
    firing_variance: Tensor


def log_likelihood(model: Dynamics, data: Recording, values: Mapping[str, Tensor], current: Tensor | None) -> Tensor:
    check_recording(model, data)
    if is_partial(model, data):
        raise InputError(
            f"Back-propagation needs a recording of every neuron, {model.network.sizes}, and this one sees "
            f'{data.sizes}. Use log_likelihood, or fit with method="fisher".'
        )
    given = [*values.values(), *([] if current is None else [current])]
    if not all(isinstance(tensor, Tensor) for tensor in given):
        raise InputError("The parameters and the current must be tensors. Set plain numbers with with_parameters.")
    device = given[0].device if given else None

    def constant(array: object) -> Tensor:
        return torch.tensor(array, dtype=torch.float64, device=device)

    numbers = {name: tensor.detach().double().cpu().numpy() for name, tensor in values.items()}
    model = model._replace(network=model.network.with_parameters(numbers))
    network, dt = model.network, model.dt
    arrays = {kind: constant(getattr(network, kind)) for kind in KINDS}
    for name in sorted(values, key=lambda name: name not in KINDS):
        kind, index = (name, ...) if name in KINDS else locate(network, name)
        if kind in IN_WHOLE_BINS:
            raise InputError(f"{name} acts in whole bins and has no gradient. Set it with with_parameters.")
        tensor = values[name].double()
        arrays[kind][index] = tensor[:, None] if tensor.ndim == 1 and arrays[kind].ndim == 2 else tensor
    if current is not None and (current.shape != data.current.shape or not current.isfinite().all()):
        raise InputError(f"current must be finite and have the shape {data.current.shape}, not {tuple(current.shape)}.")

    counts, size = constant(data.counts.T), constant(list(network.sizes.values()))[:, None]
    drive = _drive(arrays, counts / (size * dt), size, constant(data.current) if current is None else current, model)
    expected = [
        _expected_counts({kind: array[pop] for kind, array in arrays.items()}, counts[pop], drive[pop], model, pop)
        for pop in range(len(size))
    ]
    probability = (torch.stack(expected) / size).clamp(SMALLEST_PROBABILITY, 1 - SMALLEST_PROBABILITY)
    kernel = counts * probability.log() + (size - counts) * torch.log1p(-probability)
    return kernel.T[first_scored(data) :] + constant(log_choose(data))


def _drive(of: Mapping[str, Tensor], activity: Tensor, size: Tensor, current: Tensor, model: Dynamics) -> Tensor:
    """What the input and the synapses add to the potential, (population, bin)."""
    delays = whole_steps(model.network.delay, model.dt).tolist()
    arriving = torch.stack([_later(row, delay) for row, delay in zip(activity, delays, strict=True)])
    membrane, synapse = model.dt / of["tau_m"][:, None], model.dt / of["tau_s"][:, None]
    filtered = _later(_recurrence(torch.exp(-synapse), -torch.expm1(-synapse) * arriving), 1)

    gap = (membrane - synapse.T).abs()
    close = gap < 1e-6
    safe_gap = torch.where(close, 1.0, gap)  # the branch not taken must not yield NaN either
    ratio = torch.where(close, 1 - gap / 2, -torch.expm1(-safe_gap) / safe_gap)
    gain = model.dt * torch.exp(-torch.minimum(membrane, synapse.T)) * ratio

    growth, coupling = -torch.expm1(-membrane), of["p"] * size.T * of["w"]
    external = of["u_rest"][:, None] + of["resistance"][:, None] * current.double().T
    steady = external + of["tau_m"][:, None] * (coupling @ arriving)
    return growth * steady + (coupling * gain) @ (filtered - arriving)


def _expected_counts(
    of: Mapping[str, Tensor], counts: Tensor, drive: Tensor, model: Dynamics, population: int
) -> Tensor:
    dt, history, n_bins = model.dt, model.history[population], len(counts)
    size = list(model.network.sizes.values())[population]
    refractory = int(whole_steps(model.network.t_ref, dt)[population])
    silent, leak = model.start == "silent", torch.exp(-dt / of["tau_m"])
    past = torch.cat([counts.new_zeros(history - 1), counts.new_full((1,), 0 if silent else size), counts])
    sharpness, log_scale = 1 / of["delta_u"], torch.log(of["c"] * dt / 2)

    def fired(age: int) -> Tensor:
        return past[history - age : history - age + n_bins]

    def half_bin_hazard(excess: Tensor) -> Tensor:
        return torch.exp((excess * sharpness).clamp(max=LARGEST_EXPONENT) + log_scale)

    tau = of["tau_theta"][:, None]
    old_rate = _recurrence(torch.exp(-dt / tau), -torch.expm1(-dt / tau) * fired(history) / (size * dt))
    threshold = of["u_th"] + (of["j_theta"][:, None] * torch.exp(-history * dt / tau) * old_rate).sum(0)
    hazard = half_bin_hazard(_recurrence(leak, drive, of["u_rest"] if silent else of["u_r"]) - threshold)
    p_free = -torch.expm1(-(hazard + _later(hazard, 1)))

    ages = torch.arange(history + 1, dtype=counts.dtype, device=counts.device)
    own = (of["j_theta"][:, None] / tau * torch.exp(-ages * dt / tau)).sum(0)
    shared = -of["delta_u"] * torch.expm1(-own * sharpness) / size
    # Start from the share of every age but the oldest, and take each out on the way up.
    shares = torch.where((ages > refractory) & (ages < history), shared, 0)
    length = 1 << (len(past) + history).bit_length()
    spectrum = torch.fft.rfft(past, length) * torch.fft.rfft(shares, length)
    threshold = threshold + torch.fft.irfft(spectrum, length)[history : history + n_bins]

    def age_through(block: range, *tensors: Tensor) -> _AgeSums:
        young = _AgeSums(*tensors)
        for age in block:
            mean = fired(age) if age == refractory + 1 else _later(young.mean, 1)
            variance = _later(young.variance, 1)
            potential = leak * _later(young.potential, 1) + drive
            threshold = young.threshold - shared[age] * fired(age)
            hazard = half_bin_hazard(potential - threshold - own[age])
            p = -torch.expm1(-(hazard + _later(young.hazard, 1)))
            firing, staying = p * mean, 1 - p
            young = _AgeSums(
                potential=potential,
                hazard=hazard,
                mean=mean - firing,
                variance=staying.square() * variance + firing,
                threshold=threshold,
                total_mean=young.total_mean + mean,
                firing_mean=young.firing_mean + firing,
                total_variance=young.total_variance + variance,
                firing_variance=young.firing_variance + p * variance,
            )
        return young

    # No cohort is older than the refractory period before bin 1, so the zeros that `_later` shifts in weigh nothing.
    zero, held = torch.zeros_like(counts), torch.stack([fired(age) for age in range(1, refractory + 1)]).sum(0)
    sweep = _AgeSums(zero + of["u_r"], zero, zero, zero, threshold, held, zero, zero, zero)
    active = range(refractory + 1, history + 1)
    if history * n_bins <= _CELLS_KEPT:
        sweep = age_through(active, *sweep)
    else:
        for first in range(0, len(active), _AGES_PER_BLOCK):
            sweep = checkpoint(age_through, active[first : first + _AGES_PER_BLOCK], *sweep, use_reentrant=False)

    start = counts.new_full((1,), size if silent else 0)
    free_mean = torch.cat([start, _recurrence(1 - p_free, sweep.mean, start)[:-1]])
    free_variance = _later(_recurrence((1 - p_free).square(), p_free * free_mean + sweep.variance), 1)
    total_variance = sweep.total_variance + free_variance
    p_missing = (sweep.firing_variance + p_free * free_variance) / torch.where(total_variance > 0, total_variance, 1)
    return sweep.firing_mean + p_free * free_mean + p_missing * (size - sweep.total_mean - free_mean)


def _later(series: Tensor, bins: int, fill: float = 0.0) -> Tensor:
    """The series delayed along its last axis."""
    return torch.constant_pad_nd(series[..., :-bins], (min(bins, series.shape[-1]), 0), fill)


def _recurrence(factor: Tensor, term: Tensor, start: Tensor | float = 0.0) -> Tensor:
    """x[k] = factor[k] · x[k - 1] + term[k] from x[-1] = start, by doubling the reach of each entry."""
    factor, reach = factor.expand_as(term), 1
    while reach < term.shape[-1]:
        term, factor = term + factor * _later(term, reach), factor * _later(factor, reach, 1.0)
        reach *= 2
    return term + factor * start
