"""A piecewise-linear encoding of numeric columns, after Gorishniy, Rubachev and Babenko (2022).

A ReLU network on a table is slow to learn a steep or uneven effect of one column, which a tree gets by splitting. Each
column is therefore also given as ramps from 0 to 1 between its quantiles. The column itself stays, and extrapolates.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

_FEWEST_BINS, _MOST_BINS = 4, 12
_ROWS_PER_BIN = 400
_ROWS_PER_RAMP = 10
_MOST_ROWS = 20_000
# A ramp then varies about as much as a standardised column.
_HEIGHT = 2.0


class Ramps(nn.Module):
    """Appends the centred ramps to its inputs. Each is (column, start, end, mean in training)."""

    columns: Tensor
    starts: Tensor
    slopes: Tensor
    centres: Tensor

    def __init__(self, ramps: Sequence[Sequence[float]]):
        super().__init__()
        columns, starts, ends, means = torch.tensor(ramps, dtype=torch.float32).T
        self.register_buffer("columns", columns.long(), persistent=False)
        for name, values in {"starts": starts, "slopes": _HEIGHT / (ends - starts), "centres": _HEIGHT * means}.items():
            self.register_buffer(name, values.contiguous(), persistent=False)

    def forward(self, rows: Tensor) -> Tensor:
        ramps = ((rows.index_select(1, self.columns) - self.starts) * self.slopes).clamp(0, _HEIGHT)
        return torch.cat([rows, ramps - self.centres], dim=1)


def ramps_for(rows: NDArray[Any], bins: int | None) -> list[list[float]]:
    """For standardised ``rows``. Left to decide, it gives none where too few rows would have to pay for them."""
    some = rows[:: max(1, len(rows) // _MOST_ROWS)].astype(np.float32)
    varied = [index for index, column in enumerate(some.T) if len(np.unique(column)) > 2]
    if bins is None:
        bins = min(_MOST_BINS, len(rows) // _ROWS_PER_BIN, len(rows) // (_ROWS_PER_RAMP * max(1, len(varied))))
        bins = bins if bins >= _FEWEST_BINS else 0
    ramps = []
    for index in varied if bins > 1 else ():
        knots = np.unique(np.quantile(some[:, index], np.linspace(0, 1, bins + 1)).astype(np.float32)).tolist()
        for start, end in pairwise(knots if len(knots) > 2 else ()):
            ramps.append([index, start, end, float(((some[:, index] - start) / (end - start)).clip(0, 1).mean())])
    return ramps
