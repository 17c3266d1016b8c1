"""What the samples of one state show by themselves. It is small enough to be stored with a flow."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from misspec._checks import Floats
from misspec.flows.local._dimension import Scale, plateau, scan, traces_path
from misspec.flows.local._osculation import jackknife, osculate
from misspec.flows.surfaces import figures, geometry_of_chart

_MOST_ROWS = 10_000
_MOST_AXES = 24
_EMPTY = 4e-10


@dataclass(frozen=True)
class SampleCurvature:
    """The figures of a curvature at ``point``, from the ``n_samples`` nearest to it. A curve's NaNs are left out.

    Unless it ``fits``, the quadric leaves a pattern even in that window.
    """

    figures: dict[str, float]
    standard_errors: dict[str, float]
    point: list[float]
    n_samples: int
    fits: bool


@dataclass(frozen=True)
class Survey:
    """The neighbourhoods of ``n_samples`` rows at each size, and the curvature if they show a dimension."""

    n_samples: int
    scales: list[Scale]
    curvature: SampleCurvature | None = None

    @property
    def plateau(self) -> list[Scale]:
        return plateau(self.scales, self.n_samples)

    @property
    def dimension(self) -> int | None:
        return next((scale.dimension for scale in self.plateau), None)

    @property
    def traces_path(self) -> bool:
        return traces_path(self.scales, self.n_samples)

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        curvature = record["curvature"] and SampleCurvature(**record["curvature"])
        return cls(record["n_samples"], [Scale(**scale) for scale in record["scales"]], curvature)


def survey(rows: Floats, centre: Floats | None = None) -> Survey:
    """Survey at most 10,000 of the rows, on their 24 leading principal axes. The curvature is that near ``centre``."""
    if len(rows) > _MOST_ROWS:
        rows = rows[np.sort(np.random.default_rng(0).choice(len(rows), _MOST_ROWS, replace=False))]
    if len(rows) < 2:
        return Survey(len(rows), [])
    mean = rows.mean(axis=0)
    variances, axes = np.linalg.eigh(np.cov(rows.T))
    # A common reference or a copied channel leaves a few empty directions, which say nothing about the noise.
    filled = int((variances > _EMPTY * variances.mean()).sum())
    axes = axes[:, ::-1][:, : min(_MOST_AXES, filled if filled > len(axes) / 2 else len(axes))]
    points = (rows - mean) @ axes
    found = Survey(len(rows), scan(points) if filled else [])
    if centre is None or found.dimension is None:
        return found
    d = found.dimension
    clearest = max(found.plateau, key=lambda scale: min(scale.variances[:d]) / max(scale.variances[d:]))
    whole = osculate(points, (centre - mean) @ axes, d, clearest.size)
    if whole is None:
        return found
    fits = [whole, *jackknife(points, whole)]
    table = pd.DataFrame([figures(geometry_of_chart(fit.tangents, fit.second_derivatives)) for fit in fits])
    table = table.dropna(axis="columns")
    errors = table[1:].std(ddof=0) * math.sqrt(len(fits) - 2)
    point = (mean + axes @ whole.point).tolist()
    curvature = SampleCurvature(table.iloc[0].to_dict(), errors.to_dict(), point, len(whole.window), whole.fits)
    return Survey(found.n_samples, found.scales, curvature)
