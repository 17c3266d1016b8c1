"""One cell's voltage over time, as it was measured."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from misspec._checks import Floats, finite_array, positive
from misspec._errors import InputError
from misspec.neuro.pyloric._circuit import checked_times, read_only


@dataclass(frozen=True, eq=False, init=False)
class Recording:
    """The data that a `CircuitModel` is compared on.

    Attributes
    ----------
    time
        (samples,) in ms, increasing from 0 or later. The samples may be unevenly spaced and have gaps.
    voltage
        (samples,) in mV.
    """

    time: Floats
    voltage: Floats

    def __init__(self, time: ArrayLike, voltage: ArrayLike) -> None:
        times = checked_times(time, "The recording's times")
        voltages = finite_array(voltage, "The recording's voltage", ndim=1)
        if len(times) != len(voltages):
            raise InputError(f"The recording has {len(times):,} times but {len(voltages):,} voltages.")
        vars(self).update(time=times, voltage=read_only(voltages))

    def __len__(self) -> int:
        return len(self.time)

    def groups(self, width: float) -> NDArray[np.int64]:
        """A label for each sample that marks blocks of ``width`` ms, for ``misspec.compare(groups=...)``."""
        return np.asarray((self.time - self.time[0]) // positive(width, "width (ms)"), dtype=np.int64)


def checked_recording(data: object) -> Recording:
    if not isinstance(data, Recording):
        raise InputError(f"The data must be a Recording(time, voltage), in ms and mV, not a {type(data).__name__}.")
    return data
