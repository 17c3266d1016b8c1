"""Over which widths of window does each rejection hold?

Mean losses do not depend on the windows. The spread of the losses does, and with it the criterion.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from misspec._checks import Floats
from misspec._progress import printable, progress
from misspec.emd import make_grid, win_probabilities
from misspec.selection._candidate import Losses
from misspec.selection._inputs import observed_losses
from misspec.selection._windows import bins_per_window, in_bins, windowed_parts
from misspec.selection._words import listed
from misspec.selection.verdict._rule import draw_risks, over_all_models
from misspec.selection.verdict._scoring import Scored, simulated_losses
from misspec.selection.verdict._sensitivity import SCAN_PATHS, KeptInput

# In bins.
_LADDER = (1, 2, 5, 10, 20, 50, 100, 200, 500, 1000)
_FEWEST_WINDOWS = 16
_SIMULATED_WINDOWS, _FEWEST_SIMULATIONS = 256, 4


@dataclass(frozen=True, eq=False, repr=False)
class WindowSensitivity:
    """A verdict at several widths of window. Both tables have a row for each width in seconds, and one column a model.

    Attributes
    ----------
    width
        That of the comparison itself.
    rejected
        Whether the model is rejected.
    probability
        The highest P(R_rival < R_model) among rivals whose lead is not sampling error; NaN where there is none.
    """

    width: float
    rejected: pd.DataFrame
    probability: pd.DataFrame

    @property
    def holds(self) -> bool:
        """Whether the same models are rejected at every width."""
        return bool((self.rejected.nunique() == 1).all())

    def to_dict(self) -> dict[str, Any]:
        rejected = self.rejected.to_dict("list")
        return {"width": self.width, "widths": self.rejected.index.tolist(), "holds": self.holds, "rejected": rejected}

    def __str__(self) -> str:
        lines = [f"  {name}: {describe_widths(self, name)}" for name in self.rejected]
        return printable("\n".join([widths_line(self), *lines]))

    __repr__ = __str__


def scan_widths(scored: Scored, evidence: KeptInput, order: Sequence[str], process: str) -> WindowSensitivity | None:
    """None unless the data are windowed, and the criterion has two models that can score them anew."""
    parts, models = windowed_parts(scored.data), {name: scored.models[name] for name in evidence.grids}
    if len({(part.dt, part.window) for part in parts}) != 1 or len(models) < 2:
        return None
    if any(isinstance(model, Losses) for model in models.values()):
        return None
    dt, tests, threshold = parts[0].dt, evidence.tests, evidence.threshold
    own = bins_per_window(parts)
    n_bins = own * scored.n_observations
    others = [step for step in _LADDER if step != own and n_bins >= _FEWEST_WINDOWS * step]
    if not others:
        return None
    significant = tests.significant(threshold)
    figures = dict.fromkeys(sorted([own, *others]), evidence.probability)
    if significant[np.ix_(scored.simulated, scored.simulated)].any():
        data, losses = in_bins(scored.data), []
        wanted = max(_SIMULATED_WINDOWS * max(others), _FEWEST_SIMULATIONS * n_bins)
        with progress("Trying other windows", len(models)) as advance:
            for name, model in models.items():
                observed = np.asarray(observed_losses(name, model, data), dtype=np.float64)
                losses.append((observed, simulated_losses(name, model, data, n_bins, wanted, evidence.entropy)))
                advance()
        for step in others:
            grids = [make_grid(_means(real, step), _means(drawn, step), process) for real, drawn in losses]
            risks = draw_risks(list(models), grids, evidence.c, SCAN_PATHS, evidence.entropy)
            figures[step] = over_all_models(win_probabilities(risks, grids)[0], scored.simulated, len(scored.names))

    index = pd.Index([float(f"{step * dt:.12g}") for step in figures], name="width")
    strongest = [np.fmax.reduce(np.where(significant, each, np.nan), axis=0) for each in figures.values()]
    beaten = [tests.rejected(each, threshold) for each in figures.values()]
    judged = [name for name in scored.names if name not in evidence.unconverged]
    return WindowSensitivity(
        float(index[list(figures).index(own)]),
        pd.DataFrame(beaten, index, scored.names)[judged].reindex(columns=order, fill_value=False),
        pd.DataFrame(strongest, index, scored.names)[judged].reindex(columns=order),
    )


def _means(losses: Any, step: int) -> Floats:
    """Over windows of about ``step`` bins. They differ by a bin at most, so that none is left over."""
    edges = np.linspace(0, len(losses), len(losses) // step + 1).round().astype(np.intp)
    return np.asarray(np.add.reduceat(losses, edges[:-1]) / np.diff(edges))


def widths_line(found: WindowSensitivity) -> str:
    first, *_, last = found.rejected.index
    answer = f"The verdict {'is the same for all' if found.holds else 'changes among the'} widths tried"
    return f"Observations are windows of {found.width:g} s. {answer}, from {first:g} to {last:g} s."


def describe_widths(found: WindowSensitivity, name: str) -> str:
    spans: dict[bool, list[str]] = {True: [], False: []}
    for rejected, run in itertools.groupby(found.rejected[name].items(), key=lambda item: bool(item[1])):
        widths = [width for width, _ in run]
        spans[rejected].append(f"at {widths[0]:g} s" if len(widths) == 1 else f"from {widths[0]:g} to {widths[-1]:g} s")
    if not (spans[True] and spans[False]):
        return f"{'rejected' if spans[True] else 'kept'} at every width tried"
    return f"rejected {listed(spans[True])}, but kept {listed(spans[False])}"


def width_doubts(found: WindowSensitivity) -> list[str]:
    return [
        f"Whether {name!r} is ruled out depends on the width of the windows: it is {describe_widths(found, name)}. "
        "The mean losses do not. Choose the width from the system's time scales, not from the verdict."
        for name in found.rejected.columns[found.rejected.nunique() > 1]
    ]
