"""The spike times of several cells that were observed together."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from misspec._checks import Floats, finite_array, of_type, one_of
from misspec._errors import InputError, warn
from misspec.neuro._neo import Train, by_name, in_unit, is_neo, only_segment, read_train
from misspec.neuro.pyloric._circuit import read_only
from misspec.neuro.pyloric.rhythms._cycles import cycle_table, pacemaker_of
from misspec.neuro.pyloric.rhythms._recording import Recording
from misspec.neuro.pyloric.rhythms._rhythm import rhythm, summary_table

if TYPE_CHECKING:
    import pandas as pd

_FASTEST_FIRING = 1.0  # ms between spikes


@dataclass(frozen=True, eq=False, init=False)
class SpikeTrains:
    """A measured rhythm: the spikes of cells that were observed together, with their bursts and cycles.

    Parameters
    ----------
    spikes
        By cell: spike times in ms or with units, a SpikeTrain of Neo, or a `Recording`, whose spikes are found.
    start, stop
        In ms; spikes outside are left out. By default the span that all recordings and SpikeTrains cover, or else that
        of the spikes.
    pacemaker
        The cell whose bursts start the cycles. By default "AB/PD", or else the first.

    Attributes
    ----------
    spikes, start, stop, pacemaker
        As above, with all times as plain numbers in ms.
    """

    spikes: Mapping[str, Floats] = field(repr=False)
    start: float
    stop: float
    pacemaker: str
    _recordings: Mapping[str, Recording] = field(repr=False)

    def __init__(
        self, spikes: Mapping[str, Any], *, start: Any = None, stop: Any = None, pacemaker: str | None = None
    ) -> None:
        if not isinstance(spikes, Mapping) or not spikes:
            raise InputError('spikes must name at least one cell, as in {"LP": times}. For Neo, use from_neo.')
        trains = {cell: _train(cell, given) for cell, given in spikes.items()}
        every = np.concatenate([train.times for train in trains.values()])
        first = _edge(start, "start", max(t.start for t in trains.values()), every.min(initial=np.inf))
        last = _edge(stop, "stop", min(t.stop for t in trains.values()), every.max(initial=-np.inf))
        if not first <= last:
            raise InputError(
                f"The cells share no span of time: it would be {first:g} to {last:g} ms. Check start and stop."
            )
        vars(self).update(
            spikes={cell: read_only(t.times[(t.times >= first) & (t.times <= last)]) for cell, t in trains.items()},
            start=first,
            stop=last,
            pacemaker=pacemaker_of(trains) if pacemaker is None else one_of(pacemaker, "pacemaker", trains),
            _recordings={cell: given for cell, given in spikes.items() if isinstance(given, Recording)},
        )
        intervals = np.concatenate([np.diff(times) for times in self.spikes.values()])
        if len(intervals) and (typical := np.median(intervals)) < _FASTEST_FIRING:
            warn([f"The spikes are {typical:.2g} ms apart. If the times are in seconds, multiply them by 1,000."])

    @classmethod
    def from_neo(cls, source: Any, *, cells: Mapping[str, str] | None = None, pacemaker: str | None = None) -> Self:
        """From a SpikeTrain of Neo, a list of them, or the Segment or Block that holds them.

        ``cells`` picks trains and gives them the names of a circuit's cells, as in ``{"AB/PD": "unit 3"}``.
        """
        source = only_segment(source)
        given = (
            source.spiketrains if is_neo(source, "Segment") else [source] if is_neo(source, "SpikeTrain") else source
        )
        trains = list(given) if isinstance(given, list | tuple) or is_neo(given, "SpikeTrainList") else []
        if not trains or not all(is_neo(train, "SpikeTrain") for train in trains):
            raise InputError(
                f"This {type(source).__name__} holds no SpikeTrains of Neo. For voltages, use Recording.from_neo."
            )
        named = by_name([train.name for train in trains], trains)
        if cells is not None:
            of_type(cells, "cells", Mapping)
            named = {cell: named[one_of(name, f"cells[{cell!r}]", named)] for cell, name in cells.items()}
        return cls(named, pacemaker=pacemaker)

    @property
    def summary(self) -> "pd.DataFrame":
        """A row for each cell, as in `Trace.summary`."""
        return summary_table(self.spikes, self.start, self.stop, self.pacemaker)

    @property
    def cycles(self) -> "pd.DataFrame":
        """A row for each whole cycle, as in `Trace.cycles`."""
        return cycle_table(self.spikes, self.start, self.stop, self.pacemaker)

    @property
    def pyloric(self) -> bool:
        """As `Trace.pyloric`."""
        return rhythm(self.spikes, self.start, self.stop).pyloric


def _train(cell: str, given: Any) -> Train:
    of_type(cell, "The name of a cell", str)
    what = f"The spikes of cell {cell!r}"
    if isinstance(given, Recording):
        return Train(given.spikes, given.time[0], given.time[-1])
    if is_neo(given, "SpikeTrain"):
        train = read_train(given, "ms", what)
    else:
        train = Train(np.sort(finite_array(in_unit(given, "ms", what), what, ndim=1)), -np.inf, np.inf)
    if len(twice := train.times[1:][np.diff(train.times) == 0]):
        raise InputError(f"{what}: there are two at {twice[0]:g} ms. Remove the repeats, or give finer times.")
    return train


def _edge(given: Any, name: str, observed: float, of_spikes: float) -> float:
    if given is not None:
        return float(finite_array(in_unit(given, "ms", name), f"{name} (ms)", ndim=0))
    return float(observed if np.isfinite(observed) else of_spikes)
