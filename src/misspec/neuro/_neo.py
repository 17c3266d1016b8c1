"""Plain arrays from Neo's objects, in the units that a model asks for. Neo itself is never imported."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from misspec._checks import Floats, finite_array
from misspec._errors import InputError


class Train(NamedTuple):
    """Sorted spike times, and the span in which the cell was observed."""

    times: Floats
    start: float
    stop: float


def is_neo(value: object, kind: str) -> bool:
    """Whether this is one of Neo's objects of that class, or a lazy reader's proxy for one."""
    return any(each.__name__ in (kind, f"{kind}Proxy") for each in type(value).__mro__)


def in_unit(values: Any, unit: str, what: str) -> Any:
    """The numbers of a quantity in ``unit``. Whatever carries no unit is taken to be in it already."""
    if not hasattr(values, "dimensionality"):
        return values
    try:
        factor = float(values.units.rescale(unit).magnitude)
    except ValueError:
        raise InputError(f"{what}: the unit is {values.dimensionality}, which cannot be turned into {unit}.") from None
    return np.asarray(values.magnitude, dtype=np.float64) * factor


def read_train(train: Any, unit: str, what: str) -> Train:
    if not is_neo(train, "SpikeTrain"):
        raise InputError(f"{what} must be a neo.SpikeTrain, not a {type(train).__name__}.")
    train = loaded(train)
    start, stop = (float(in_unit(edge, unit, what)) for edge in (train.t_start, train.t_stop))
    return Train(np.sort(finite_array(in_unit(train.times, unit, what), what, ndim=1)), start, stop)


def loaded(value: Any) -> Any:
    return value.load() if type(value).__name__.endswith("Proxy") else value


def only_segment(source: Any) -> Any:
    """A Block stands for its segment, if it has just one. Anything else stands for itself."""
    if not is_neo(source, "Block"):
        return source
    if len(source.segments) != 1:
        raise InputError(f"The Block has {len(source.segments)} segments. Pass one of them, as in block.segments[0].")
    return source.segments[0]


def by_name(names: Sequence[Any], values: Sequence[Any]) -> Mapping[str, Any]:
    """Under their own names. Where those are lacking or repeat, their positions tell them apart."""
    counts = Counter(names)
    return {
        str(name) if name and counts[name] == 1 else f"{name or ''} {position}".strip(): value
        for position, (name, value) in enumerate(zip(names, values, strict=True))
    }
