"""The rhythm that a fit aims at, and how far a circuit's rhythm lies from it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from misspec._checks import Floats, Seed, finite_array
from misspec._errors import InputError
from misspec.fitting import suggestion
from misspec.neuro.pyloric._circuit import Circuit
from misspec.neuro.pyloric.rhythms import cycle_features, find_bursts, pacemaker_of
from misspec.neuro.pyloric.stepping import (
    DEFAULT_TOLERANCE,
    InputNoise,
    Integration,
    better_abreast,
    run_abreast,
    run_singly,
)

_PERIODS = (20.0, 60_000.0)  # ms
_KNEE = 0.25  # relative errors beyond this count only by their logarithm
_MISSING = 6.0  # the loss of a feature that a cycle lacks, as much as an error of 500%
_SHORTEST_PAUSE = 0.1  # periods
# Spikes that stall on a plateau leave an interval 20 times the one beside it; ordinary bursts, under 3 times.
_STALL = 8.0
_EDGE = 1e-3  # ms, so that rounding cannot move a cycle's first spike into another


class Effort(NamedTuple):
    """How a circuit is simulated. Times are in periods of the target.

    The circuit is given up once a cell that must burst has been silent, or has not paused, for as long as ``patience``.
    """

    settle: float
    duration: float
    patience: float
    tolerance: float


ROUGH = Effort(1.5, 6.0, 2.0, 3e-5)
# For circuits that were changed on purpose, whose rhythm may be much slower than the target.
PROBE = Effort(3.0, 13.0, 4.0, ROUGH.tolerance)
FULL = Effort(5.0, 25.0, 2.0, DEFAULT_TOLERANCE)
LASTING = FULL._replace(duration=65.0)


class Score(NamedTuple):
    """``loss`` guides the search. ``misfit`` is the largest relative error of a feature, as the root mean square over
    the cycles, and is infinite unless each cycle has each feature. ``features`` are the means.
    """

    loss: float
    misfit: float
    features: Floats


@dataclass(frozen=True, eq=False)
class Target:
    features: Mapping[str, float]

    @cached_property
    def values(self) -> Floats:
        return np.array(list(self.features.values()))

    def scores(
        self, circuits: Sequence[Circuit], effort: Effort, noise: InputNoise | None = None, rng: Seed = None
    ) -> list[Score]:
        """Simulate the circuits abreast, giving up on each as soon as a cell that must burst plainly does not."""
        period, cells = self.features["period"], list(circuits[0].cells)
        pacemaker = pacemaker_of(circuits[0].cells)
        bursters = [cell for cell in cells if cell == pacemaker or self._mentions(cell)]
        streams = np.random.default_rng(rng).spawn(len(circuits)) if noise else [None] * len(circuits)
        runs = [
            Integration(circuit, np.empty(0), tolerance=effort.tolerance, noise=noise, rng=stream)
            for circuit, stream in zip(circuits, streams, strict=True)
        ]
        trains = [dict.fromkeys(cells, np.empty(0)) for _ in circuits]
        failing = [0] * len(circuits)

        def receive(index: int, spikes: list[Floats]) -> bool:
            own, now = trains[index], runs[index].t
            own.update({cell: np.concatenate([own[cell], new]) for cell, new in zip(cells, spikes, strict=True)})
            if now >= (0.5 + effort.patience) * period:
                failing[index] = sum(_fails_to_burst(own[cell], now, period, effort.patience) for cell in bursters)
            return not failing[index]

        run_all = run_abreast if better_abreast(len(runs), effort.tolerance) else run_singly
        for index in run_all(runs, effort.duration * period, receive):
            failing[index] = len(cells) + 1
        window = effort.settle * period, effort.duration * period
        return [
            self._no_rhythm(n_failing) if n_failing else self._score(spikes, bursters, *window)
            for spikes, n_failing in zip(trains, failing, strict=True)
        ]

    def furthest_cell(self, score: Score, circuit: Circuit) -> str:
        """The cell whose feature is furthest from its aim, or is missing. The period is the pacemaker's."""
        name = list(self.features)[np.nan_to_num(np.abs(score.features / self.values - 1), nan=math.inf).argmax()]
        return name.partition("[")[2][:-1] or pacemaker_of(circuit.cells)

    def _mentions(self, cell: str) -> bool:
        return f"duration[{cell}]" in self.features or f"phase[{cell}]" in self.features

    def _no_rhythm(self, n_failing: int) -> Score:
        return Score(_MISSING * (2 * len(self.values) + n_failing), math.inf, self.values * math.nan)

    def _score(self, trains: Mapping[str, Floats], bursters: Sequence[str], start: float, stop: float) -> Score:
        spikes = {cell: times[times.searchsorted(start) :] for cell, times in trains.items()}
        found = cycle_features(spikes, start, stop)
        periods = found["period"]
        if len(periods) < 2:
            return self._no_rhythm(0)
        cycles = np.array([found[name] for name in self.features])
        errors = cycles / self.values[:, None] - 1
        # A burst's features say nothing of spikes outside it, of a stall within it, or of a rhythm that soon ends.
        first = find_bursts(spikes[pacemaker_of(spikes)], start, stop).starts[0] - _EDGE
        strays = [_stray_share(spikes[c], found[f"spikes[{c}]"], first, first + periods.sum()) for c in bursters]
        stalls = [_stalled_share(spikes[cell], start, stop) for cell in bursters]
        flaws = np.array([*strays, *stalls, max(1 - (periods.sum() + 3 * periods.max()) / (stop - start), 0)])
        loss = (
            np.fmin(np.log1p((errors / _KNEE) ** 2), _MISSING).mean(axis=1).sum() + np.log1p((flaws / _KNEE) ** 2).sum()
        )
        misfit = np.append(np.sqrt((errors**2).mean(axis=1)), flaws).max()
        return Score(float(loss), float(np.nan_to_num(misfit, nan=math.inf)), cycles.mean(axis=1))


def _fails_to_burst(times: Floats, now: float, period: float, patience: float) -> bool:
    since = now - patience * period
    recent = times[times.searchsorted(since) :]
    if not len(recent):
        return True
    return bool(
        max((recent[1:] - recent[:-1]).max(initial=0), recent[0] - since, now - recent[-1]) < _SHORTEST_PAUSE * period
    )


def _stray_share(times: Floats, counts: Floats, first: float, last: float) -> float:
    """The share of the spikes from ``first`` to ``last`` that the cycles' bursts, of ``counts`` spikes, leave out."""
    seen = times.searchsorted(last) - times.searchsorted(first)
    return float(max(1 - counts.sum() / max(seen, 1), 0))


def _stalled_share(times: Floats, start: float, stop: float) -> float:
    """The share of the bursts' time in which the spikes have abruptly ceased, as in depolarisation block."""
    bursts, intervals = find_bursts(times, start, stop), np.diff(times)
    inside = bursts.starts.searchsorted(times[:-1], side="right") > bursts.ends.searchsorted(times[:-1], side="right")
    beside = np.minimum(np.append(math.inf, intervals[:-1]), np.append(intervals[1:], math.inf))
    return float(intervals[inside & (intervals > _STALL * beside)].sum() / max(intervals[inside].sum(), _EDGE))


def target_of(given: Any, circuit: Circuit) -> Target:
    """Check a mapping of features to their values, or to their values in each cycle, as in a table of cycles."""
    if not hasattr(given, "items"):
        raise InputError(
            "target must map features to values, as in {'period': 1200, 'phase[LP]': 0.4}, or be a table of cycles "
            f"such as trace.cycles, not a {type(given).__name__}."
        )
    known = cycle_features(dict.fromkeys(circuit.cells, np.empty(0)), 0.0, 1.0)
    features = {}
    for name, values in given.items():
        if name not in known:
            raise InputError(
                f"target: this circuit has no feature {name!r}.{suggestion(str(name), known)} "
                f"It has {', '.join(known)}."
            )
        each = finite_array(values, f"target[{name!r}]", item="cycle")
        if not each.size or not 0 < each.mean() < (1 if name.startswith("phase") else math.inf):
            limits = "a share of the cycle, above 0 and below 1" if name.startswith("phase") else "above 0"
            raise InputError(f"target[{name!r}] must be {limits}, not {each.mean() if each.size else 'empty'}.")
        features[name] = float(each.mean())
    if "period" not in features:
        raise InputError("target needs a 'period' in ms, which also sets how long each circuit is simulated.")
    if not _PERIODS[0] <= features["period"] <= _PERIODS[1]:
        raise InputError(
            f"target['period'] is in ms and must lie from {_PERIODS[0]:g} to {_PERIODS[1]:g}, "
            f"not {features['period']:g}."
        )
    for name, value in features.items():
        if name.startswith("duration") and value >= features["period"]:
            raise InputError(f"target[{name!r}] is {value:g} ms, but a burst must be shorter than the period.")
    return Target({name: features[name] for name in known if name in features})
