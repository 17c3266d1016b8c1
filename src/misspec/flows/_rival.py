"""Other density models, held to the same channels and the same dequantised values as a flow."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from misspec._checks import Floats
from misspec.flows._channels import Channels
from misspec.selection import Candidate


@dataclass(frozen=True, eq=False)
class Rival:
    """A candidate that takes whole recordings, and shows its density only what the flow sees."""

    density: Candidate
    channels: Channels
    checked: Callable[[Any], Floats]

    def loss(self, data: Any) -> Floats:
        return np.asarray(self.density.loss(self.channels.dequantise(self.checked(data))))

    def simulate(self, data: Any, *, rng: np.random.Generator) -> Any:
        draws = self.density.simulate(self.channels.select(self.checked(data)), rng=rng)
        return shaped_like(data, self.channels.widen(draws))


def shaped_like(data: Any, rows: Floats) -> Any:
    return pd.DataFrame(rows, index=data.index, columns=data.columns) if isinstance(data, pd.DataFrame) else rows
