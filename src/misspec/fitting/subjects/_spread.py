"""The parameters that say how subjects differ: deviations and correlations."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from misspec._checks import Floats
from misspec.fitting.optimiser import Parameter


class Spread:
    """``effects`` pairs a parameter with the column that tells its subjects apart.

    Effects that share a column are ``correlated``. From the third on, correlations are partial, given the earlier
    effects, so that any values between -1 and 1 make a covariance.
    """

    def __init__(self, effects: tuple[tuple[str, str], ...], *, correlated: bool) -> None:
        self.effects = effects
        symbols = [symbol for symbol, _ in effects]
        labels = [symbol if symbols.count(symbol) == 1 else f"{symbol}_{column}" for symbol, column in effects]
        self.deviations = [f"sd_{label}" for label in labels]
        self.correlations: dict[tuple[int, int], str] = {}
        for first, second in itertools.combinations(range(len(effects) if correlated else 0), 2):
            if effects[first][1] == effects[second][1]:
                earlier = [labels[i] for i in range(first) if effects[i][1] == effects[first][1]]
                given = ["given", *earlier] if earlier else []
                self.correlations[first, second] = "_".join(["corr", labels[first], labels[second], *given])
        self.parameters = (
            *(Parameter(name, lower=0.0) for name in self.deviations),
            *(Parameter(name, lower=-1.0, upper=1.0) for name in self.correlations.values()),
        )

    def shifted(self, symbols: Mapping[str, Any], normals: Floats) -> dict[str, Any]:
        """The ``symbols`` with the effects added that standard ``normals`` (..., n, effects) stand for."""
        shifted = dict(symbols)
        for index, (symbol, _) in enumerate(self.effects):
            effect, rest = 0.0, 1.0
            for earlier in range(index):
                if name := self.correlations.get((earlier, index)):
                    effect = effect + rest * symbols[name] * normals[..., earlier]
                    rest = rest * np.sqrt(1 - symbols[name] ** 2)
            shifted[symbol] = shifted[symbol] + symbols[self.deviations[index]] * (effect + rest * normals[..., index])
        return shifted
