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
_MOST_DEVIATIONS = 1e18  # a square beyond this overflows float32


@dataclass(frozen=True, eq=False)
class Scaling:
    """The mean and deviation of each column. Applied in float64, so that a large offset costs no precision."""

    mean: Floats
    std: Floats

    @classmethod
    def of(cls, values: NDArray[Any]) -> Self:
        """Read a few rows at a time. A constant column gets a deviation of 1."""
        parts = [values[start : start + _ROWS_AT_ONCE] for start in range(0, len(values), _ROWS_AT_ONCE)]
        mean = np.asarray(sum(part.sum(axis=0, dtype=np.float64) for part in parts) / len(values))
        std = np.sqrt(sum(np.square(part - mean).sum(axis=0) for part in parts) / len(values))
        return cls(mean, np.where(std > 1e-12 * np.abs(mean), std, 1.0))

    @classmethod
    def from_record(cls, fields: Mapping[str, Any] | None) -> Self | None:
        return None if fields is None else cls(np.array(fields["mean"]), np.array(fields["std"]))

    def record(self) -> dict[str, Any]:
        return asdict(self)

    def standardised(self, values: Any, what: str) -> Floats:
        array = finite_array(values, what)
        if array.shape[1:] == (1,) and not self.mean.ndim:
            array = array[:, 0]
        if not array.ndim or array.shape[1:] != self.mean.shape:
            raise InputError(f"{what}: the shape is {array.shape}, but each example must have shape {self.mean.shape}.")
        scaled: Floats = (array - self.mean) / self.std
        if scaled.size and max(scaled.max(), -scaled.min()) > _MOST_DEVIATIONS:
            place = np.unravel_index(np.abs(scaled).argmax(), scaled.shape)
            raise InputError(
                f"{what}: row {place[0]} holds {array[place]:g}, which lies too far from the training data. "
                "If it is a code for a missing value, remove or fill it."
            )
        return scaled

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
