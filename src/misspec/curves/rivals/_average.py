"""Predictions and derived quantities over rival curves."""

import textwrap
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from misspec._checks import Floats
from misspec._errors import InputError, warn
from misspec._progress import printable
from misspec.curves._curve import Fit
from misspec.fitting import Table, mixed_interval, resampled_weights, stacking_weights, suggestion, with_interval

# A model with less weight than this moves no interval, and is spared the work.
_SLIGHT = 1e-3


@dataclass(frozen=True, eq=False, repr=False)
class Average:
    """Rival curves, weighted by stacking their held-out densities. Print it to read it.

    Attributes
    ----------
    weights
        By model; they sum to 1. They are the best mixture for prediction, and no chances that a model is true.
    derived
        For each quantity that models share: its ``value``, its 95% ``interval``, and the ``weight`` of those models.
    warnings
        Doubts about the average.
    """

    weights: pd.Series
    derived: Mapping[str, Mapping[str, Any]]
    warnings: tuple[str, ...]
    _models: Mapping[str, Fit] = field(kw_only=True)
    _resampled: pd.Series = field(kw_only=True)

    def predict(self, data: Table) -> Floats:
        """The weighted mean of the curves at each row."""
        self._check_curves()
        used = self.weights[self.weights > 0]
        return np.asarray(used.to_numpy() @ np.array([self._models[name].predict(data) for name in used.index]))

    def band(self, data: Table, *, level: float = 0.95) -> tuple[Floats, Floats]:
        """For each row, limits for the curve's value that include the doubt about the model."""
        centre, weights = self.predict(data), self._resampled[self._resampled > _SLIGHT]
        fits = [self._models[name] for name in weights.index]
        values = np.array([fit.predict(data) for fit in fits])
        lows, highs = np.stack([fit.band(data, level=level) for fit in fits], axis=1)
        low, high = mixed_interval(values, lows, highs, (weights / weights.sum()).to_numpy(), level)
        return np.minimum(low, centre), np.maximum(high, centre)

    def to_dict(self) -> dict[str, Any]:
        """Plain values."""
        return {"weights": self.weights.to_dict(), "derived": dict(self.derived), "warnings": list(self.warnings)}

    def __str__(self) -> str:
        shown = self.weights[self.weights >= 0.005].sort_values(ascending=False, kind="stable")
        rest = "; the others have none" if len(shown) < len(self.weights) else ""
        weights = ", ".join(f"{name} {weight:.2f}" for name, weight in shown.items())
        lines = [textwrap.fill(f"Weights by stacking: {weights}{rest}.", 100)]
        if self.derived:
            lines.append("With 95% intervals that include the doubt about the model:")
        for name, found in self.derived.items():
            part = f" (from models with {found['weight']:.0%} of the weight)" if found["weight"] < 0.995 else ""
            lines.append(f"  {name} = {with_interval(found['value'], *found['interval'])}{part}")
        return printable("\n".join(lines))

    __repr__ = __str__

    def _check_curves(self) -> None:
        meanings = {}
        for name in self.weights.index[(self.weights > 0) | (self._resampled > _SLIGHT)]:
            law = self._models[name]._estimate.model.law
            meanings[law.curve_is or law.name] = name, law.name
        if len(meanings) > 1:
            (first, one), (second, other), *_ = meanings.values()
            raise InputError(
                f"The curve of {first!r} ({one} noise) and that of {second!r} ({other} noise) mean different things, "
                "so they cannot be averaged. Give each model the quantity that you want as derived."
            )


def average(
    models: Mapping[str, Fit], losses: Floats, groups: Any, names: Collection[str] | None, rng: np.random.Generator
) -> Average:
    """``losses`` is (rows, models). ``names`` are the quantities to average; by default, all that are derived."""
    weights = pd.Series(stacking_weights(losses), list(models), name="weight")
    resampled = pd.Series(resampled_weights(losses, groups, rng), list(models))
    known = {name: fit._inference.names for name, fit in models.items()}
    if names is None:
        names = dict.fromkeys(quantity for fit in models.values() for quantity in fit._estimate.model.derived)
    derived, doubts = {}, []
    for quantity in [names] if isinstance(names, str) else names:
        having = [name for name in models if quantity in known[name]]
        if not having:
            every = {each for own in known.values() for each in own}
            raise InputError(f"No model has a parameter or derived quantity {quantity!r}.{suggestion(quantity, every)}")
        values = pd.Series({name: models[name]._inference.values[known[name].index(quantity)] for name in having})
        having = [name for name in having if np.isfinite(values[name])]
        if weights[having].sum() < 0.5:
            doubts.append(f"{quantity} is not averaged: most of the weight lies on models that do not have it.")
            continue
        value = float(np.average(values[having], weights=weights[having]))
        doubted = resampled[having][resampled[having] > _SLIGHT]
        ends = np.array([models[name]._inference.intervals[known[name].index(quantity)] for name in doubted.index])
        shares = (doubted / doubted.sum()).to_numpy()
        low, high = mixed_interval(values[doubted.index].to_numpy()[:, None], ends[:, :1], ends[:, 1:], shares, 0.95)
        interval = min(float(low[0]), value), max(float(high[0]), value)
        derived[quantity] = {"value": value, "interval": interval, "weight": float(weights[having].sum())}
    return Average(weights, derived, warn(doubts), _models=models, _resampled=resampled)
