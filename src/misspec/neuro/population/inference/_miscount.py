"""Notice counts that come from another number of neurons than the recording states."""

from collections.abc import Iterator

import numpy as np

from misspec._checks import Floats
from misspec._errors import InputError
from misspec.neuro.population._network import KINDS, Network
from misspec.neuro.population.inference._climb import Summit, fisher_scoring
from misspec.neuro.population.inference._objective import LogPosterior, Point
from misspec.neuro.population.mesoscopic import MesoscopicModel
from misspec.neuro.population.recordings import first_scored, sizes_of, with_counts

_PLAIN_RATIO, _FAR_RATIO = 1.5, 2.5
_FEWEST_SPIKES = 50
_PLAIN_NATS, _TIE = 10.0, -2.0
_STEPS = 6


def size_doubts(posterior: LogPosterior, summit: Summit) -> Iterator[str]:
    """Rates far from those of the model as given suggest other sizes. The likelihood then says which is to blame.

    A fit can bend any rate into place, but not the refractoriness and adaptation that go with the true one.
    """
    model, trials, names = posterior.model, posterior.recordings, list(posterior.model.network.sizes)
    rates = np.concatenate([model.mean_field(data)[first_scored(data) :] for data in trials])
    fired, expected = posterior.counts.sum(axis=0), (rates * posterior.size).sum(axis=0) * model.dt
    ratio = fired / np.maximum(expected, 1e-3)
    off = (np.maximum(fired, expected) >= _FEWEST_SPIKES) & ~((ratio > 1 / _PLAIN_RATIO) & (ratio < _PLAIN_RATIO))
    off &= (ratio > 1e-3) & (ratio < 1e3)
    if not off.any():
        return
    # A fit that stopped short gets as many further steps as its rival.
    best = summit.point if summit.converged else _climbed(posterior, summit.point.coordinates)
    whole = np.array(list(model.network.sizes.values()))
    guesses = [np.ceil(sizes_of(data) * ratio) for data in trials]
    sizes = [
        np.where(
            off,
            np.where(abs(guess / whole - 1) < 0.2, whole, np.maximum(guess, data.counts.max(axis=0))),
            sizes_of(data),
        )
        for data, guess in zip(trials, guesses, strict=True)
    ]
    recounted = [
        with_counts(data, data.counts, sizes=dict(zip(names, map(int, own), strict=True)))
        for data, own in zip(trials, sizes, strict=True)
    ]
    other = LogPosterior(_with_room_for(model, np.max(sizes, axis=0).astype(int).tolist()), recounted, posterior.free)
    try:
        start = posterior.free.coordinates(other.model.network)
    except InputError:  # The fit had starts of its own, and the model's values lie outside the priors.
        start = best.coordinates
    found = other.at(start)
    if found.log_likelihood < best.log_likelihood + _PLAIN_NATS:
        found = _climbed(other, start)
    gain = found.log_likelihood - best.log_likelihood
    # Where the rates are far off, other sizes need only do as well: they explain them without bending the model.
    if gain > (_TIE if np.abs(np.log(ratio[off])).max() > np.log(_FAR_RATIO) else _PLAIN_NATS):
        stated, likely = (
            ", ".join(f"{name!r}: {int(size)}" for name, size in zip(names, np.max(each, axis=0), strict=True))
            for each in (posterior.size, sizes)
        )
        merit = f"better by {gain:,.0f} nats" if gain > -_TIE else "as well"
        yield (
            f"The counts do not match the recording's sizes, {{{stated}}}. They look like those of about {{{likely}}} "
            f"neurons, which fit {merit}. The recording's sizes must count the neurons that were seen, and the "
            "model's all that exist. If the sizes are right, the model's rates were far off."
        )


def _climbed(posterior: LogPosterior, start: Floats) -> Point:
    return fisher_scoring(posterior, start, posterior.n_passes + _STEPS * (posterior.passes_per_curvature + 1)).point


def _with_room_for(model: MesoscopicModel, seen: list[int]) -> MesoscopicModel:
    """The model with at least so many neurons, and as many connections to each."""
    network = model.network
    sizes = {name: max(size, count) for (name, size), count in zip(network.sizes.items(), seen, strict=True)}
    thinning = [network.sizes[name] / size for name, size in sizes.items()]
    values = {kind: getattr(network, kind) for kind in KINDS} | {"p": network.p * thinning}
    return MesoscopicModel(Network(sizes, **values), dt=model.dt, history=model.history, start=model.start)
