"""The flow's count of latent dimensions beside the dimension of the samples' neighbourhoods."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from misspec._checks import Floats
from misspec.flows.local import Survey, survey
from misspec.flows.network import FlowNetwork

# A state with less than this share of the samples cannot hold up the estimate of the others.
_MINOR = 0.1


@dataclass(frozen=True)
class Dimensions:
    """``latent`` by the flow and ``local`` by the neighbourhoods; None where one has no estimate."""

    latent: int | None
    local: int | None
    traces_path: bool = False

    @property
    def settled(self) -> int | None:
        """The lower one. A flow errs upwards where it cannot unfold, and neighbourhoods where noise fills a fold."""
        return min((found for found in (self.latent, self.local) if found), default=None)

    @property
    def differ(self) -> bool:
        return self.local not in (None, self.latent)

    def doubts(self) -> list[str]:
        latent, local = self.latent, self.local
        if local is None or local == latent:
            return []
        seen = f"The samples' neighbourhoods have dimension {local}"
        if latent is None:
            return [
                f"{seen}, but none of the flow's latent dimensions stands out from the noise. The dimension is taken "
                f"as {local}; keep all latent coordinates to rebuild the samples."
            ]
        if local > latent:
            return [
                f"{seen}, but the flow rebuilds the samples from {latent}. The dimension is taken as {latent}. Either "
                "noise fills the folds of the manifold, or the flow takes a narrow dimension for noise."
            ]
        return [
            f"{seen}, but the flow needs {latent} latent dimensions to rebuild the samples. Either the manifold closes "
            "on itself, like a ring, which no flow can cut open, or the flow has missed a bend. The dimension is taken "
            f"as {local}; keep {latent} latent coordinates, or raise n_states to cover the manifold with patches."
        ]


def survey_states(network: FlowNetwork, rows: Floats, *, curvature: bool = True) -> list[Survey]:
    """One survey for each state. The flow only says which rows those are, and where their centre is."""
    states, centres = network.log_posterior(rows).argmax(axis=1), network.decode(network.latent_moments()[0])
    return [survey(rows[states == state], centre if curvature else None) for state, centre in enumerate(centres)]


def cross_check(latent: int | None, surveys: Sequence[Survey]) -> Dimensions:
    """Over several states, the local dimension is the highest, as the flow's is."""
    total = sum(each.n_samples for each in surveys)
    found = [each.dimension for each in surveys if each.dimension or each.n_samples >= _MINOR * total]
    local = None if None in found else max(filter(None, found), default=None)
    return Dimensions(latent, local, any(each.traces_path for each in surveys))


def tabulate_neighbourhoods(surveys: Sequence[Survey]) -> pd.DataFrame:
    rows = [
        {"state": state, "size": scale.size, "dimension": scale.dimension or np.nan, "used": scale in each.plateau}
        | {f"variance_{axis}": variance for axis, variance in enumerate(scale.variances, start=1)}
        for state, each in enumerate(surveys)
        for scale in each.scales
    ]
    table = pd.DataFrame(rows, columns=None if rows else ["state", "size", "dimension", "used"])
    return table.set_index(["state", "size"])
