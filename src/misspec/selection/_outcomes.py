"""What a check needs to know of a model: where each outcome fell in the distribution that was predicted for it."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import special

from misspec._checks import Floats, finite_array
from misspec._errors import InputError

_ONE_SIGMA = float(special.ndtr(1.0))


@dataclass(frozen=True, eq=False, repr=False)
class Outcomes:
    """A model's predictions beside what happened. A candidate returns it from ``outcomes_of(data)`` to be checked.

    Make one with `from_distribution`, `from_mixture` or `from_chances`, to which the keyword attributes go. Arrays have
    one value for each row. A model of several outputs returns a list, with one for each. Attributes that are not listed
    here serve misspec's own models, and may change.

    Attributes
    ----------
    y
        The outcomes.
    low, high
        The normal scores of P(Y < y) and P(Y ≤ y). They differ for a count or a censored row. Where the model lets rows
        depend on each other, they are conditional on the rows before.
    centre, width
        The predicted outcome, and the change of it that moves its normal score by one.
    name
        What the outcome is called.
    columns
        A table of anything that is known about the rows. Its index names them.
    inputs
        The columns that the model uses; by default all.
    labels
        Columns of numbers that the model takes as the names of groups.
    series
        Labels of separate series: a row follows the one before it that has the same label.
    discrete, censored
        Whether the outcomes are counts; and which rows give only a limit of theirs.
    zero
        The predicted chance of exactly 0, where there is one.
    chances, classes
        For labels, the chance of each class, (rows, classes), and their names. ``y`` holds positions among them.
    """

    y: Floats
    low: Floats
    high: Floats
    centre: Floats
    width: Floats
    _: KW_ONLY
    name: str = "y"
    columns: pd.DataFrame | None = None
    inputs: Collection[str] | None = None
    labels: Collection[str] = ()
    series: NDArray[Any] | None = None
    discrete: bool = False
    censored: NDArray[np.bool_] | None = None
    zero: Floats | None = None
    chances: Floats | None = None
    classes: NDArray[Any] | None = None
    # By estimated parameter, its effect on each prediction in widths. With them, each residual becomes the one of a fit
    # without that row.
    slopes: Mapping[str, Floats] = field(default_factory=dict)
    # Fisher's information about those parameters, if they were estimated from other rows.
    information: Floats | None = None
    # The degrees of freedom from which the width was estimated: infinite if it is known, 0 if it fits these rows.
    width_rows: float = np.inf
    # Given a Finding, a remedy in the model's own terms, or None for the general one.
    advise: Callable[[Any], str | None] | None = None

    def __post_init__(self) -> None:
        if self.y.shape != np.shape(self.low):
            raise InputError(f"There are {len(self.y):,} outcomes, but predictions of shape {np.shape(self.low)}.")
        if self.columns is not None and len(self.columns) != len(self.y):
            raise InputError(f"There are {len(self.y):,} outcomes, but the columns have {len(self.columns):,} rows.")
        if (broken := np.isnan(self.low) | np.isnan(self.high)).any():
            raise InputError(f"The model gives no distribution for {self._place(int(broken.argmax()))}.")

    @classmethod
    def from_distribution(
        cls, y: ArrayLike, distribution: Any, *, discrete: bool = False, censored: ArrayLike = 0, **options: Any
    ) -> Self:
        """From a frozen SciPy distribution with parameters for each row, or anything with its methods.

        Those are ``cdf`` and ``ppf``; ``logcdf``, ``logsf``, ``mean`` and ``std`` are used where they exist.
        ``discrete`` outcomes are whole numbers. ``censored`` is 1 or True where the true value lies above the one
        given, and -1 where it lies below.
        """
        values = finite_array(y, "y", ndim=1, item="observation")
        side = np.broadcast_to(np.asarray(censored, dtype=float), values.shape)
        quantile = getattr(distribution, "ppf", None) or distribution.icdf
        with np.errstate(all="ignore"):
            high = _scores(distribution, values)
            low = _scores(distribution, values - 1) if discrete else high
            centre = _moment(distribution, "mean")
            if not np.isfinite(centre).all():
                centre = quantile(0.5)
            width = _moment(distribution, "std", "standard_deviation") if discrete else np.nan
            if not np.isfinite(width).all():
                width = (quantile(_ONE_SIGMA) - quantile(1 - _ONE_SIGMA)) / 2
            if discrete and values.min() >= 0 and not side.any():
                zero = distribution.cdf(0.0) - distribution.cdf(-1.0)
                options.setdefault("zero", np.broadcast_to(zero, values.shape))
        low, high = np.where(side < 0, -np.inf, low), np.where(side > 0, np.inf, high)
        centre, width = (np.broadcast_to(each, values.shape) for each in (centre, width))
        return cls(values, low, high, centre, width, discrete=discrete, censored=side != 0, **options)

    @classmethod
    def from_chances(cls, positions: ArrayLike, chances: ArrayLike, **options: Any) -> Self:
        """From a classifier's ``chances``, (rows, classes), and the position of each row's label among the classes."""
        table = finite_array(chances, "The chances", ndim=2, item="(row, class)")
        labels = np.asarray(positions)
        if labels.shape != table.shape[:1] or not np.isin(labels, np.arange(table.shape[1])).all():
            raise InputError(f"Each of the {len(table):,} rows needs a position from 0 to {table.shape[1] - 1}.")
        table = table / table.sum(axis=1, keepdims=True)
        options.setdefault("classes", np.arange(table.shape[1]))
        return cls(labels.astype(float), *event_scores(labels, table), chances=table, **options)

    @classmethod
    def from_mixture(cls, y: ArrayLike, means: Floats, stds: Floats, weights: Any = 1.0, **options: Any) -> Self:
        """From a mixture of normal laws for each row. The arrays broadcast to (components, rows)."""
        values = finite_array(y, "y", ndim=1, item="observation")
        distances = (values - means) / stds
        shares = np.broadcast_to(weights, distances.shape)
        shares = shares / shares.sum(axis=0)
        tails = (special.logsumexp(special.log_ndtr(side * distances), axis=0, b=shares) for side in (1, -1))
        scores, centre = normal_scores(*tails), (shares * means).sum(axis=0)
        width = np.sqrt((shares * (stds**2 + (means - centre) ** 2)).sum(axis=0))
        return cls(values, scores, scores, centre, width, **options)

    def _place(self, position: int) -> str:
        """A row as its user knows it: by its line in the file, or by its label."""
        if self.columns is None:
            return f"row {position}"
        return f"{'line' if self.columns.index.name == 'line' else 'row'} {self.columns.index[position]}"


def input_table(inputs: Any, n_rows: int) -> pd.DataFrame | None:
    """A model's inputs as named columns, if they are a table: images and sequences are not."""
    if isinstance(inputs, pd.DataFrame | pd.Series):
        return pd.DataFrame(inputs).rename(columns=lambda name: name if isinstance(name, str) else f"x{name}")
    if isinstance(inputs, Mapping):
        vectors = {str(name): np.asarray(each) for name, each in inputs.items() if np.shape(each) == (n_rows,)}
        return pd.DataFrame(vectors) if vectors else None
    values = np.asarray(inputs) if isinstance(inputs, list) or hasattr(inputs, "__array__") else np.empty(0)
    if values.ndim not in (1, 2) or len(values) != n_rows:
        return None
    names = ["x"] if values.ndim == 1 else [f"x{j}" for j in range(values.shape[1])]
    return pd.DataFrame(values, columns=names).infer_objects()


def normal_outcomes(values: Floats, names: Any, weights: Any, means: Any, factors: Any) -> list[Outcomes]:
    """Each column given those before it, under a mixture of normal laws with these Cholesky ``factors``."""
    table = pd.DataFrame(
        values, columns=[f"x{j}" for j in range(values.shape[1])] if names is None else map(str, names)
    )
    white = np.array([np.linalg.solve(factor, (values - mean).T) for mean, factor in zip(means, factors, strict=True)])
    logs, found = np.log(weights)[:, None] + np.zeros(len(values)), []
    for j, name in enumerate(table.columns):
        stds = np.array([factor[j, j] for factor in factors])[:, None]
        centres, shares = values[:, j] - stds * white[:, j], special.softmax(logs, axis=0)
        found.append(Outcomes.from_mixture(values[:, j], centres, stds, shares, name=name, columns=table.iloc[:, :j]))
        logs -= white[:, j] ** 2 / 2 + np.log(stds)
    return found


def event_scores(labels: NDArray[Any], chances: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """Scores, centre and width of one event: the second of two classes, or else that the likeliest class is right."""
    chosen = np.ones(len(labels), dtype=np.intp) if chances.shape[1] == 2 else chances.argmax(axis=1)
    chance, happened = chances[np.arange(len(labels)), chosen], labels == chosen
    cut = -special.ndtri(np.clip(chance, 1e-16, 1 - 1e-16))
    return np.where(happened, cut, -np.inf), np.where(happened, np.inf, cut), chance, np.sqrt(chance * (1 - chance))


def normal_scores(log_below: Floats, log_above: Floats) -> Floats:
    """From the smaller of the two tails, which keeps its digits however far out it lies."""
    scores = special.ndtri_exp(np.minimum(log_below, log_above))
    return np.asarray(np.where(log_below < log_above, scores, -scores))


def _scores(distribution: Any, values: Floats) -> Floats:
    log_above = getattr(distribution, "logsf", None) or getattr(distribution, "logccdf", None)
    if log_above is None:
        return np.asarray(special.ndtri(distribution.cdf(values)))
    return normal_scores(distribution.logcdf(values), log_above(values))


def _moment(distribution: Any, *spellings: str) -> Any:
    return next((getattr(distribution, name)() for name in spellings if hasattr(distribution, name)), np.nan)
