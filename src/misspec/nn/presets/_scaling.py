"""Between the units of the user's data and the standardised values that a network works on."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from misspec._checks import Floats, finite_array
from misspec._errors import InputError
from misspec.nn.prediction import Regression

_ROWS_AT_ONCE = 1024
_NEVER_SEEN = 1e300  # the deviation of a column that was empty in training, whose values then count for nothing
_MOST_DEVIATIONS = 1e18  # a square beyond this overflows float32


@dataclass(frozen=True, eq=False)
class Scaling:
    """The mean and deviation of each column. Applied in float64, so that a large offset costs no precision.

    Unless ``flagged`` is None, NaN is a gap and becomes the mean. Each of the ``flagged`` columns then adds one that
    is 1 at its gaps; ``gapped`` are all the columns that had some in training.
    """

    mean: Floats
    std: Floats
    flagged: tuple[int, ...] | None = None
    gapped: tuple[int, ...] = ()

    @classmethod
    def of(cls, values: NDArray[Any], *, gaps: bool = False) -> Self:
        """Read a few rows at a time. A constant column gets a deviation of 1."""
        parts = [values[start : start + _ROWS_AT_ONCE] for start in range(0, len(values), _ROWS_AT_ONCE)]
        counts = np.asarray(sum((part == part).sum(axis=0) for part in parts))
        mean = np.asarray(sum(np.nansum(part, axis=0, dtype=np.float64) for part in parts) / np.maximum(counts, 1))
        std = np.sqrt(sum(np.nansum(np.square(part - mean), axis=0) for part in parts) / np.maximum(counts, 1))
        std = np.where(std > 1e-12 * np.abs(mean), std, 1.0)
        if not gaps:
            return cls(mean, std)
        gapped = tuple(np.flatnonzero(counts < len(values)).tolist())
        # The indicators of one category have the same gaps, and need one flag.
        patterns = {np.packbits(np.isnan(values[:, column])).tobytes(): column for column in gapped if counts[column]}
        return cls(mean, np.where(counts > 0, std, _NEVER_SEEN), tuple(patterns.values()), gapped)

    @classmethod
    def from_record(cls, fields: Mapping[str, Any] | None, *, gaps: bool = False) -> Self | None:
        if fields is None:
            return None
        flagged = tuple(fields.get("flagged") or ()) if gaps else None
        return cls(np.array(fields["mean"]), np.array(fields["std"]), flagged, tuple(fields.get("gapped", ())))

    def record(self) -> dict[str, Any]:
        return asdict(self)

    def new_gaps(self, values: Any) -> int:
        """The number of gaps in columns that had none in training."""
        array = np.asarray(values)
        if self.flagged is None or array.dtype.kind != "f" or array.ndim != 2:
            return 0
        return int(np.delete(np.isnan(array).sum(axis=0), self.gapped).sum())

    def standardised(self, values: Any, what: str) -> Floats:
        given = np.asanyarray(values)
        gaps = np.isnan(given) if self.flagged is not None and given.dtype.kind == "f" else np.zeros(given.shape, bool)
        array = finite_array(np.where(gaps, 0, given) if gaps.any() else values, what)
        if array.shape[1:] == (1,) and not self.mean.ndim:
            array = array[:, 0]
        if not array.ndim or array.shape[1:] != self.mean.shape:
            raise InputError(f"{what}: the shape is {array.shape}, but each example must have shape {self.mean.shape}.")
        scaled: Floats = (array - self.mean) / self.std
        scaled[gaps.reshape(scaled.shape)] = 0
        if scaled.size and max(scaled.max(), -scaled.min()) > _MOST_DEVIATIONS:
            place = np.unravel_index(np.abs(scaled).argmax(), scaled.shape)
            raise InputError(
                f"{what}: row {place[0]} holds {array[place]:g}, which lies too far from the training data. "
                "If it is a code for a missing value, remove or fill it."
            )
        return np.hstack([scaled, gaps[:, self.flagged]]) if self.flagged else scaled

    def restored(self, values: Any) -> Floats:
        restored: Floats = np.asarray(values).reshape(-1, *self.mean.shape) * self.std + self.mean
        return restored

    def restored_prediction(self, prediction: Regression) -> Regression:
        def scaled(values: Floats, power: int) -> Floats:
            return values.reshape(-1, *self.mean.shape) * self.std**power

        return Regression(
            mean=self.restored(prediction.mean),
            std=scaled(prediction.std, 1),
            lower=self.restored(prediction.lower),
            upper=self.restored(prediction.upper),
            aleatoric=scaled(prediction.aleatoric, 2),
            epistemic=scaled(prediction.epistemic, 2),
            error=scaled(prediction.error, 1),
        )

    @property
    def log_scale(self) -> float:
        """What a negative log density gains on the way back from standardised values."""
        return float(np.log(self.std).sum())
