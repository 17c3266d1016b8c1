"""The steps of a fit, from checked samples and a flow's options to all that it learns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from misspec._checks import Floats, integer, positive
from misspec._errors import InputError
from misspec.flows._channels import Channels, inspect_channels
from misspec.flows._cross_check import cross_check, survey_states
from misspec.flows._reconstruction import read_spectrum
from misspec.flows.local import Survey
from misspec.flows.training import (
    FlowSchedule,
    FlowSettings,
    TrainedStart,
    check_enough,
    fit_starts,
    hold_out,
    principal_axes,
)

_ORDERED = 8


@dataclass(frozen=True, eq=False)
class Learnt:
    """The ``fits``, best first; PCA's axes; and a survey of each state, or none for a flow of format 1."""

    channels: Channels
    fits: list[TrainedStart]
    pca: Floats
    surveys: list[Survey]
    held_out: NDArray[np.intp]
    doubts: tuple[str, ...]


def learn(x: Floats, names: Sequence[object], groups: ArrayLike | None, options: Mapping[str, Any]) -> Learnt:
    fraction, dequantise, seed = options["validation_fraction"], options["dequantise"], options["random_state"]
    if not 0 < positive(fraction, "validation_fraction") < 1:
        raise InputError(f"validation_fraction must be below 1, not {fraction!r}.")
    if not isinstance(dequantise, bool | np.bool_):
        raise InputError(f"dequantise must be True or False, not {dequantise!r}.")
    if isinstance(seed, np.random.RandomState):
        seed = seed.randint(2**31)  # default_rng takes one only from NumPy 2.2
    try:
        rng = np.random.default_rng(np.random.default_rng(seed).integers(2**63))
    except (TypeError, ValueError):
        raise InputError(f"random_state must be a seed or a generator, not {seed!r}.") from None
    held = hold_out(len(x), fraction, groups, rng)
    if len(x) == 1:
        raise InputError("X: too few samples. It holds 1 sample; rows are samples and columns are channels.")
    channels, doubts = inspect_channels(x, names, dequantise=bool(dequantise))
    settings = settings_from(options, int(channels.used.sum()))
    doubts += check_enough(held, int(channels.used.sum()), settings.n_states)

    rows, steps = x[np.ix_(~held, channels.used)], channels.steps[channels.used]
    principal = principal_axes(rows, steps)
    streams = rng.spawn(integer(options["n_starts"], "n_starts"))
    held_rows = channels.dequantise(x[held], to_fit=True)
    fits = fit_starts(rows, held_rows, steps, principal, settings, streams, options["n_jobs"])
    if principal.n_empty:
        doubts.append(
            f"The training rows do not vary along {principal.n_empty} of {len(steps)} directions, as after a "
            "common reference or with a copied channel, so the likelihood is arbitrary. To compare models, drop as "
            "many of the dependent channels."
        )
    best = fits[0]
    if not best.converged:
        doubts.append(f"Training had not settled after max_epochs={options['max_epochs']}. Raise it.")
    surveys = survey_states(best.network, channels.dequantise(x, to_fit=True))
    doubts += cross_check(read_spectrum(best.network, best.errors).dimension, surveys).doubts()
    return Learnt(channels, fits, principal.axes, surveys, np.flatnonzero(held), tuple(doubts))


def settings_from(options: Mapping[str, Any], n_channels: int) -> FlowSettings:
    n_components, n_ordered = options["n_components"], options["n_ordered"]
    kept = 1 if n_components is None else integer(n_components, "n_components", maximum=n_channels)
    ordered = max(_ORDERED, kept) if n_ordered is None else integer(n_ordered, "n_ordered")
    schedule = FlowSchedule(
        n_ordered=min(ordered, n_channels - 1),
        penalty=positive(options["penalty"], "penalty", or_zero=True),
        learning_rate=positive(options["learning_rate"], "learning_rate"),
        batch_size=integer(options["batch_size"], "batch_size"),
        max_epochs=integer(options["max_epochs"], "max_epochs", minimum=0),
    )
    sizes = {name: integer(options[name], name) for name in ("n_states", "n_blocks", "n_hidden")}
    return FlowSettings(**sizes, schedule=schedule)
