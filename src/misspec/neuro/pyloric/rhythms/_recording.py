"""One cell's voltage over time, as it was measured."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from misspec._checks import Floats, finite_array, of_type, one_of, positive
from misspec._errors import InputError, warn
from misspec.neuro._neo import by_name, in_unit, is_neo, loaded, only_segment
from misspec.neuro.pyloric._circuit import checked_times, read_only
from misspec.neuro.pyloric.rhythms._cycles import cycle_table
from misspec.neuro.pyloric.rhythms._rhythm import summary_table
from misspec.neuro.pyloric.rhythms._spikes import GAP, Electrode, find_spikes

if TYPE_CHECKING:
    import pandas as pd

_SLOWEST_SAMPLING = 1.5  # ms


@dataclass(frozen=True, eq=False, init=False)
class Recording:
    """A measured voltage: its spikes and bursts, and the data of a `CircuitModel` or a `CycleModel`.

    Arrays that carry units, as Neo's do, are converted.

    Attributes
    ----------
    time
        (samples,) in ms, increasing from 0 or later. The samples may be unevenly spaced and have gaps.
    voltage
        (samples,) in mV.
    cell
        The name of the cell.
    spike_height
        The least rise of a spike above the voltage around it, in mV. By default 6 times the noise, 15% of the tall
        spikes or 1 mV, whichever is most.
    """

    time: Floats
    voltage: Floats
    cell: str = "cell"
    spike_height: float | None = None

    def __init__(
        self, time: ArrayLike, voltage: ArrayLike, *, cell: str = "cell", spike_height: float | None = None
    ) -> None:
        times = checked_times(in_unit(time, "ms", "The recording's times"), "The recording's times")
        voltages = finite_array(in_unit(voltage, "mV", "The recording's voltage"), "The recording's voltage", ndim=1)
        if len(times) != len(voltages):
            raise InputError(f"The recording has {len(times):,} times but {len(voltages):,} voltages.")
        of_type(cell, "cell", str)
        height = None if spike_height is None else positive(spike_height, "spike_height (mV)")
        vars(self).update(time=times, voltage=read_only(voltages), cell=cell, spike_height=height)

    @classmethod
    def from_neo(
        cls,
        source: Any,
        channel: str | int | None = None,
        *,
        cell: str | None = None,
        spike_height: float | None = None,
    ) -> Self:
        """From an AnalogSignal or IrregularlySampledSignal of Neo, or the Segment or Block that holds it.

        ``channel`` is the name or the position of one of several voltages. The ``cell`` is by default the channel's
        name. Times keep the signal's ``t_start``, unless that is negative: then they start at 0.
        """
        channels = _voltage_channels(only_segment(source))
        names = list(channels)
        if channel is None and len(names) > 1:
            raise InputError(f"There are {len(names)} voltages: {', '.join(map(repr, names))}. Choose a channel.")
        if not isinstance(channel, str) and (channel or 0) in range(len(names)):
            channel = names[channel or 0]
        name = one_of(channel, "channel, unless it is a position,", names)
        signal, column = channels[name]
        signal = loaded(signal)
        time = in_unit(signal.times, "ms", "The signal's times")
        voltage = in_unit(signal[:, column], "mV", "The signal").ravel()
        return cls(time - time.min(initial=0), voltage, cell=cell or name, spike_height=spike_height)

    def __len__(self) -> int:
        return len(self.time)

    def groups(self, width: float) -> NDArray[np.int64]:
        """A label for each sample that marks blocks of ``width`` ms, for ``misspec.compare(groups=...)``."""
        return np.asarray((self.time - self.time[0]) // positive(width, "width (ms)"), dtype=np.int64)

    @property
    def spikes(self) -> Floats:
        """The times in ms at which spikes rose through half their height."""
        return self._detected[0]

    @property
    def summary(self) -> "pd.DataFrame":
        """One row, as in `Trace.summary`."""
        return summary_table({self.cell: self.spikes}, self.time[0], self.time[-1])

    @property
    def cycles(self) -> "pd.DataFrame":
        """A row for each whole cycle, as in `Trace.cycles`."""
        return cycle_table({self.cell: self.spikes}, self.time[0], self.time[-1])

    @cached_property
    def _detected(self) -> tuple[Floats, Electrode]:
        spikes, electrode = find_spikes(self.time, self.voltage, self.spike_height)
        doubts = unit_doubts(self)
        if electrode.interval > _SLOWEST_SAMPLING:
            doubts.append(f"The samples are {electrode.interval:.3g} ms apart, so spikes may fall between them.")
        elif len(gaps := np.flatnonzero(np.diff(self.time) > GAP)):
            doubts.append(
                f"The recording has {len(gaps):,} gap{'s' * (len(gaps) > 1)} of over {GAP:g} ms, first at "
                f"{self.time[gaps[0]]:,.0f} ms. Spikes there are lost, which falsifies the cycles that span a gap."
            )
        warn(doubts)
        return read_only(spikes), electrode


def _voltage_channels(source: Any) -> Mapping[str, tuple[Any, int]]:
    if is_neo(source, "Segment"):
        signals = [*source.analogsignals, *source.irregularlysampledsignals]
    elif is_neo(source, "AnalogSignal") or is_neo(source, "IrregularlySampledSignal"):
        signals = [source]
    else:
        raise InputError(
            f"from_neo takes a signal, a Segment or a Block of Neo, not a {type(source).__name__}. "
            "For spike trains, use SpikeTrains.from_neo."
        )
    names, places, refusals = [], [], []
    for signal in signals:
        try:
            in_unit(signal.units, "mV", f"Signal {signal.name!r}")
        except InputError as error:
            refusals.append(str(error))
            continue
        names += list(signal.array_annotations.get("channel_names", [signal.name] * signal.shape[1]))
        places += [(signal, column) for column in range(signal.shape[1])]
    if not places:
        raise InputError(" ".join(["There is no voltage to read.", *refusals]))
    return by_name(names, places)


def checked_recording(data: object) -> Recording:
    if not isinstance(data, Recording):
        raise InputError(f"The data must be a Recording(time, voltage), in ms and mV, not a {type(data).__name__}.")
    return data


def unit_doubts(data: Recording) -> list[str]:
    doubts = []
    if (largest := np.abs(data.voltage).max()) < 1:
        doubts.append(f"The recording never leaves ±{largest:.2g} mV. If it is in volts, multiply it by 1,000.")
    if (typical := np.median(np.abs(data.voltage))) > 1000:
        doubts.append(f"The recording's typical size is {typical:,.0f} mV. If it is in µV, divide it by 1,000.")
    if len(data) > 1 and (interval := np.median(np.diff(data.time))) < 0.004:
        doubts.append(f"The samples are {interval:.2g} ms apart. If the times are in seconds, multiply them by 1,000.")
    return doubts
