"""Reduce a model's observed and simulated losses to the few hundred quantiles that the process uses."""

from dataclasses import dataclass

import numpy as np

from misspec._checks import Floats, NotFiniteError, finite_array
from misspec._errors import InputError

PROCESSES = ("cell-mean", "published")
MAX_CELLS = 256
SIMULATED_PER_CELL = 16
# Leaves room for the sums of many losses, and for end points drawn far out.
_LARGEST_LOSS = 1e290


@dataclass(frozen=True, eq=False)
class Grid:
    """Quantiles at Φ = 0, 1/N, …, 1, less ``offset`` so that a large common level costs no digits.

    Cell j adds ``(q[j] + weights[j] * (q[j + 1] - q[j])) / N`` to the risk of a path q. No path starts below ``floor``.
    """

    offset: float
    observed: Floats
    simulated: Floats
    discrepancy: Floats
    weights: Floats
    floor: float

    @property
    def n_cells(self) -> int:
        return len(self.weights)

    @property
    def levels(self) -> Floats:
        return np.linspace(0, 1, self.n_cells + 1)

    @property
    def fingerprint(self) -> bytes:
        """Equal for grids that give the same distribution of the risk."""
        return np.concatenate([[self.offset, self.floor], self.observed, self.discrepancy, self.weights]).tobytes()


def checked_losses(values: object, what: str) -> Floats:
    """``values`` as one finite float64 loss for each of at least two observations."""
    try:
        losses = finite_array(values, what, item="observation")
    except NotFiniteError as error:
        if error.value != np.inf:
            raise
        raise InputError(
            f"{error} An infinite loss means that the model gives the observation zero probability: "
            "give it a noise model that allows the observation, or leave the model out."
        ) from None
    if losses.ndim != 1:
        raise InputError(
            f"{what}: expected one value per observation, but the shape is {losses.shape}. "
            "Sum over the axes that belong to one observation."
        )
    if len(losses) < 2:
        raise InputError(f"{what}: at least 2 are needed, but there {'is 1' if len(losses) else 'are none'}.")
    if max(losses.max(), -losses.min()) > _LARGEST_LOSS:
        index = np.abs(losses).argmax()
        raise InputError(f"{what}: observation {index} is {losses[index]:g}, beyond the limit of {_LARGEST_LOSS:g}.")
    return losses


def count_cells(n_observed: int, process: str) -> int:
    if process == "published":
        return MAX_CELLS
    return min(max(1 << max(n_observed.bit_length() - 3, 0), 2), MAX_CELLS)


def make_grid(observed: Floats, simulated: Floats, process: str) -> Grid:
    n_cells = count_cells(len(observed), process)
    if process == "published":
        levels = np.linspace(0, 1, n_cells + 1)
        ordered, offset = _sorted_about_median(observed)
        return published_grid(quantiles(ordered, levels), quantiles(np.sort(simulated) - offset, levels), offset)

    nodes, means, offset = _cell_nodes(observed, n_cells)
    simulated_nodes, _, simulated_offset = _cell_nodes(simulated, n_cells)
    simulated_nodes += simulated_offset - offset
    rise = np.diff(nodes)
    weights = np.divide(means - nodes[:-1], rise, out=np.full(n_cells, 0.5), where=rise > 0)
    # Constant losses are their own risk, whatever the model expected.
    discrepancy = np.abs(nodes - simulated_nodes) if rise.any() else np.zeros_like(nodes)
    return Grid(offset, nodes, simulated_nodes, discrepancy, weights, min(nodes[0], simulated_nodes[0]))


def published_grid(observed: Floats, simulated: Floats, offset: float = 0.0) -> Grid:
    """The grid of the published process, from quantiles at an odd number of levels. Its weights are Simpson's."""
    weights = np.resize([2 / 3, 1 / 3], len(observed) - 1)
    return Grid(offset, observed, simulated, np.abs(observed - simulated), weights, -np.inf)


def quantiles(ordered: Floats, levels: Floats) -> Floats:
    """Put the k-th of L sorted values at k / (L + 1), join them by lines, and prolong the first and last line."""
    position = levels * (len(ordered) + 1)
    below = np.minimum(np.maximum(np.floor(position).astype(np.intp), 1), len(ordered) - 1)
    return np.asarray(ordered[below - 1] + (position - below) * (ordered[below] - ordered[below - 1]))


def grid_doubts(grid: Grid, n_simulated: int) -> list[str]:
    doubts = []
    enough = SIMULATED_PER_CELL * grid.n_cells
    if n_simulated < enough and np.isfinite(grid.floor) and np.ptp(grid.observed) > 0:
        doubts.append(
            f"there are only {n_simulated:,} simulated losses, and their noise inflates the discrepancy; "
            f"give at least {enough:,}"
        )
    if not grid.discrepancy.any() and (grid.observed != grid.simulated).any():
        doubts.append(
            f"every observed loss is {grid.offset:g} although the simulated losses differ from it, so the risk is "
            "taken as that constant, with no uncertainty"
        )
    return doubts


def _sorted_about_median(losses: Floats) -> tuple[Floats, float]:
    ordered = np.sort(losses)
    median = float(ordered[len(ordered) // 2])
    ordered -= median
    return ordered, median


def _cell_nodes(losses: Floats, n_cells: int) -> tuple[Floats, Floats, float]:
    """The nodes, the mean loss between them, and the median that was subtracted from both."""
    ordered, median = _sorted_about_median(losses)
    size = len(ordered)
    edges = np.arange(n_cells + 1) * (size / n_cells)
    first = edges.astype(np.intp)
    # Summed cell by cell: differences of one running sum would spread an outlier's rounding error over all cells.
    whole = np.where(first[1:] > first[:-1], np.add.reduceat(ordered, first[:-1]), 0.0)
    cut = (edges - first) * ordered[np.minimum(first, size - 1)]
    means = (whole + (cut[1:] - cut[:-1])) * (n_cells / size)
    # This clip changes only rounding errors, and keeps tied cells exactly flat.
    means = np.minimum(np.maximum(means, ordered[first[:-1]]), ordered[np.ceil(edges[1:]).astype(np.intp) - 1])
    means = np.maximum.accumulate(means)

    inner = np.minimum(np.maximum(quantiles(ordered, np.arange(1, n_cells) / n_cells), means[:-1]), means[1:])
    return np.concatenate([[2 * means[0] - inner[0]], inner, [2 * means[-1] - inner[-1]]]), means, median
