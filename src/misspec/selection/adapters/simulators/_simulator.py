"""The candidate: run the simulator, set some of its rows aside, and score data by the density of the others."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from misspec._checks import Floats, Seed, integer, one_of
from misspec._errors import InputError
from misspec._progress import progress
from misspec.selection._inputs import child_seed, draw_entropy
from misspec.selection._words import listed
from misspec.selection.adapters.simulators._density import Density, Mask, Ruler
from misspec.selection.adapters.simulators._rows import Columns, columns_of, length, numbers, paired, stacked

_MOST_EMPTY_RUNS = 1000  # in a row
_FEWEST_RUNS_TO_DEAL = 12
_FEWEST_ROWS = 300
_ROWS_A_PARAMETER = 6  # with fewer, the estimate costs over an eighth of a nat a row
_ROWS_AN_OBSERVATION = 3  # with fewer, the luck of the simulations is over half the sampling error


class Simulator:
    """Any stochastic simulator of rows of features, as a candidate for `compare`, `check` and `criteria`.

    The loss of an observed row is minus the log of a density estimated from two thirds of the simulated rows, in nats.
    The other third gives the model's losses on its own data, which are thus out of sample.

    Parameters
    ----------
    run
        ``run(rng)`` takes a NumPy generator and returns any number of rows: a DataFrame, a dict of columns or of single
        values, an array (rows, features), or None. Or simulations that you have made: a table, or a list of DataFrames
        with one for each run.
    n_rows
        ``run`` is called until it has given this many rows, or none 1,000 times in a row.
    features
        The columns to score; by default all of the data's. It also names the columns of arrays.
    missing
        What NaN in the data means. ``"unmeasured"``: the row's other features are scored. ``"absent"``: the thing did
        not occur, and the model is charged for the chance of that too. In simulations, NaN always means absent.
    rng
        Seeds the simulations, which are made once, when they are first needed.
    """

    _allows_missing = True

    def __init__(
        self,
        run: Callable[[np.random.Generator], Any] | Any,
        *,
        n_rows: int = 6000,
        features: Sequence[str] | None = None,
        missing: str = "unmeasured",
        rng: Seed = 0,
    ) -> None:
        self._run, self._wanted = run, integer(n_rows, "n_rows", maximum=10**7)
        self._features = None if features is None else [features] if isinstance(features, str) else list(features)
        if self._features is not None and not 0 < len(self._features) == len(set(self._features)):
            raise InputError(f"features must name at least one column, and none twice, not {features!r}.")
        self._absence_counts = one_of(missing, "missing", ("unmeasured", "absent")) == "absent"
        self._entropy = draw_entropy(rng)
        self._densities: dict[tuple[Any, ...], Density] = {}

    @property
    def rows(self) -> pd.DataFrame:
        """All simulated rows, indexed by the number of their run."""
        return self._simulations[0].copy()

    def loss(self, data: Any) -> "pd.Series | Floats":
        """One value for each row, in nats; labelled as the data are."""
        table = self._observed(data)
        x = numbers(table, "The data")
        losses = self._density(table).score(x, Ruler.of(x), absence_counts=self._absence_counts)[0]
        return pd.Series(losses, table.index) if isinstance(data, pd.DataFrame | pd.Series) else losses

    def simulate(self, data: Any, *, rng: Seed = None) -> Any:
        """Data of the same form, whose features are consecutive rows of the simulations from a random one on."""
        table = self._observed(data)
        x = self._simulated(table)
        if not len(x):
            raise InputError("The simulator gave no rows, so there is nothing to draw or to check.")
        drawn = x[(np.random.default_rng(rng).integers(len(x)) + np.arange(len(table))) % len(x)]
        if isinstance(data, pd.Series) and drawn.shape == (len(data), 1):
            return pd.Series(drawn[:, 0], data.index, name=data.name)
        if isinstance(data, np.ndarray):
            return drawn.reshape(data.shape)
        whole = self._whole(data)
        whole[list(table.columns)] = drawn
        return whole

    def _simulated_losses(self, data: Any, count: int, rng: np.random.Generator) -> Floats:
        """The losses of the rows that were set aside, measured as the data were. `compare` asks for them."""
        table = self._observed(data)
        x, own = numbers(table, "The data"), self._simulated(table)[self._set_aside]
        ruler = Ruler.of(x)
        if len(own) < 2:
            # Nothing stands against the observed losses, so they are taken at face value.
            own = np.tile(x, (count, 1))
        origin = np.nan_to_num(np.fmin.reduce(x))
        own = np.where(ruler.on_lattice, origin + np.round((own - origin) / ruler.steps) * ruler.steps, own)
        if not self._absence_counts:
            own[np.resize(np.isnan(x), own.shape)] = np.nan
        return self._density(table).score(own, ruler, absence_counts=self._absence_counts)[0]

    def _warnings_on(self, data: Any) -> Iterator[str]:
        """What `compare` and `criteria` should say about the losses of these data."""
        table = self._observed(data)
        x, own, (rows, n_runs) = numbers(table, "The data"), self._simulated(table), self._simulations
        if not len(own):
            yield (
                f"there were no rows in {n_runs:,} simulation{'s' * (n_runs > 1)}, so the data are impossible. "
                "The loss stands for infinity: it is 100 nats above that of a vague guess."
            )
            return
        density = self._density(table)
        needed = max(_FEWEST_ROWS, _ROWS_A_PARAMETER * density.n_parameters, _ROWS_AN_OBSERVATION * len(x))
        if len(own) < needed:
            yield (
                f"{len(own):,} simulated rows are too few to score {len(x):,} rows of {x.shape[1]} "
                f"feature{'s' * (x.shape[1] > 1)}: the error of the estimated density may decide the verdict. "
                f"Simulate at least {100 * math.ceil(1.2 * needed / 100):,}."
            )
        if 2 * (n_empty := n_runs - rows.index.nunique()) > n_runs:
            yield f"{n_empty:,} of {n_runs:,} simulations gave no rows. The loss does not charge for that."
        fixed = (np.fmax.reduce(own) == np.fmin.reduce(own)) & (np.fmax.reduce(x) > np.fmin.reduce(x))
        if names := [repr(name) for name in table.columns[fixed]]:
            yield f"{listed(names)} never varies in the simulations, but does in the data. Add the missing noise."
        if 2 * density.score(x, Ruler.of(x), absence_counts=self._absence_counts)[1].sum() > len(x):
            yield "most rows lie beyond the simulations. The loss there grows with distance, but its size is a guess."

    def _whole(self, data: Any) -> pd.DataFrame:
        if not (columns := columns_of(data, "The data", self._features)):
            raise InputError("The data have no rows to score. A Simulator is compared by compare(models, data).")
        labelled = isinstance(data, pd.DataFrame | pd.Series) and len(data) == length(columns)
        return pd.DataFrame(columns, data.index if labelled else None)

    def _observed(self, data: Any) -> pd.DataFrame:
        table = self._whole(data)
        if lacking := [repr(name) for name in self._features or () if name not in table.columns]:
            raise InputError(f"features names {listed(lacking)}, which the data lack.")
        return table[self._features] if self._features else table

    def _simulated(self, observed: pd.DataFrame) -> Floats:
        rows = self._simulations[0]
        return (
            numbers(rows[paired(rows, observed)], "The simulations") if len(rows) else np.empty((0, observed.shape[1]))
        )

    def _density(self, observed: pd.DataFrame) -> Density:
        if (key := tuple(observed.columns)) not in self._densities:
            self._densities[key] = Density(self._simulated(observed)[~self._set_aside])
        return self._densities[key]

    @cached_property
    def _set_aside(self) -> Mask:
        """Every third run, since the rows of a run may depend on each other; or, of few runs, a random third."""
        runs, distinct = pd.factorize(self._simulations[0].index)
        if len(distinct) < _FEWEST_RUNS_TO_DEAL:
            runs = np.random.default_rng(child_seed(self._entropy, "aside")).permutation(len(runs))
        return np.asarray(runs % 3 == 2)

    @cached_property
    def _simulations(self) -> tuple[pd.DataFrame, int]:
        """The rows, and the number of runs."""
        if callable(self._run):
            runs = list(self._runs())
        else:
            several = isinstance(self._run, list | tuple) and all(isinstance(t, pd.DataFrame) for t in self._run)
            runs = [columns_of(t, "The simulations", self._features) for t in (self._run if several else [self._run])]
        return stacked(runs), len(runs)

    def _runs(self) -> Iterator[Columns]:
        rng, n_rows, n_empty = np.random.default_rng(child_seed(self._entropy, "runs")), 0, 0
        with progress("Simulating rows", self._wanted) as advance:
            while n_rows < self._wanted and n_empty < _MOST_EMPTY_RUNS:
                columns = columns_of(self._run(rng), "The simulator's result", self._features)
                n_rows, n_empty = n_rows + length(columns), 0 if columns else n_empty + 1
                advance(length(columns))
                yield columns
