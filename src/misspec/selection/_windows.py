"""Data whose observations are windows of finer bins, and whose losses are means over those bins."""

from typing import Any, Protocol, Self, runtime_checkable

from misspec._errors import InputError


@runtime_checkable
class Windowed(Protocol):
    """``dt`` is the width of a bin and ``window`` that of an observation, in seconds."""

    @property
    def dt(self) -> float: ...
    @property
    def window(self) -> float: ...

    def in_bins(self) -> Self:
        """The same data, with each bin as an observation."""


def windowed_parts(data: Any) -> list[Windowed]:
    """``data``, or each trial in a list of them, if they are windowed; otherwise nothing."""
    parts = data if isinstance(data, list | tuple) else [data]
    return list(parts) if all(isinstance(part, Windowed) for part in parts) else []


def bins_per_window(data: Any) -> int:
    """The factor that turns a sum of losses over observations into one over bins."""
    steps = {round(part.window / part.dt) for part in windowed_parts(data)}
    if len(steps) > 1:
        raise InputError("The trials have windows of different numbers of bins. Give them all the same width.")
    return steps.pop() if steps else 1


def in_bins(data: Any) -> Any:
    """Data that are not windowed stay as they are."""
    if not (parts := [part.in_bins() for part in windowed_parts(data)]):
        return data
    return parts if isinstance(data, list | tuple) else parts[0]
