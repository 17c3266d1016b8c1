"""Outcomes whose distribution is known only by draws from it: those of simulators and of posteriors."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from misspec._checks import Floats, finite_array
from misspec._errors import InputError
from misspec._progress import progress
from misspec.selection._candidate import Candidate
from misspec.selection._outcomes import Outcomes, input_table
from misspec.selection.adapters import DrawMatrix, Posterior

FEWEST_DRAWS = 40
_MOST_VALUES = 4 * 10**7
_MOST_CLASSES = 100
# With fewer, a true model's own most extreme value would too often be called an outlier.
_DRAWS_TO_EXTRAPOLATE = 200


@dataclass(frozen=True, eq=False)
class Simulated:
    """One output, and the whole data sets that were simulated for it, (data sets, rows), if there are any."""

    outcomes: Outcomes
    draws: Floats | None = None


def from_draws(y: Floats, draws: Floats, weights: Floats | None = None, **options: Any) -> Outcomes:
    """Each outcome's rank among its ``draws``, (draws, rows), which is exactly uniform however few they are."""
    # The centre comes from other draws than the ranks, or the luck that they share would look like a trend.
    spare = len(draws) // 5
    centre, width = draws[:spare].mean(axis=0), draws[:spare].std(axis=0, ddof=1)
    draws = draws[spare:]
    if weights is None:
        count: Any = len(draws)
        below, equal = (draws < y).sum(axis=0), (draws == y).sum(axis=0)
    else:
        weights = weights[spare:] / weights[spare:].sum(axis=0)
        count = 1 / (weights**2).sum(axis=0)
        below, equal = (count * (weights * test).sum(axis=0) for test in (draws < y, draws == y))
    low, high = special.ndtri(below / (count + 1)), special.ndtri(np.minimum((below + equal + 1) / (count + 1), 1))
    width = np.where(width > 0, width, width.mean() or 1.0)
    for sign in (1, -1):
        beyond, near, far = _beyond_all(sign * y, sign * draws, width, count)
        low[beyond], high[beyond] = (near, far) if sign > 0 else (-far, -near)
    zero = ((draws == 0).sum(axis=0) + (y == 0)) / (len(draws) + 1) if (draws == 0).any() and draws.min() >= 0 else None
    discrete = bool((draws[:FEWEST_DRAWS] % 1 == 0).all())
    return Outcomes(y, low, high, centre, width, discrete=discrete, zero=zero, **options)


def _beyond_all(y: Floats, draws: Floats, width: Floats, count: Any) -> tuple[NDArray[np.bool_], Floats, Floats]:
    """The outcomes above all their draws, placed by their lead among the leads of each row's highest draw."""
    second, top = np.partition(draws, -2, axis=0)[-2:]
    beyond, leads = y > top, np.sort(((top - second) / width)[top > second])
    lead = ((y - top) / width)[beyond]
    scale = (np.broadcast_to(count, y.shape)[beyond] + 1) * (len(leads) + 1)
    near = -special.ndtri((len(leads) - np.searchsorted(leads, lead, side="left") + 1) / scale)
    far = -special.ndtri((len(leads) - np.searchsorted(leads, lead, side="right")) / scale)
    if len(draws) >= _DRAWS_TO_EXTRAPOLATE and leads.size:
        near = near + np.maximum(lead - leads[-1], 0)
    return beyond, near, far


def simulated_outcomes(model: Candidate, data: Any, simulations: int, rng: np.random.Generator) -> list[Simulated]:
    """The outcomes are whatever parts of ``data`` the model's simulation changes, and the other parts are columns."""
    given, first = _parts(data), [_parts(model.simulate(data, rng=rng)) for _ in range(3)]
    changed = [key for key, part in given.items() if any(not _same(part, other.get(key)) for other in first)]
    shapes = {np.shape(each.get(key, ()))[:1] for key in changed for each in (given, *first)}
    if not changed or len(shapes) > 1 or any(np.ndim(given[key]) not in (1, 2) for key in changed):
        raise InputError(
            f"The outcomes cannot be read from a {type(data).__name__} and its simulation. The data must be an array, "
            "a pair (x, y) or a table, of which simulate replaces the outcomes and keeps the rows. Or give the model "
            "a method outcomes_of(data) that returns misspec.Outcomes."
        )
    n = len(given[changed[0]])
    kept = {key: part for key, part in given.items() if key not in changed}
    if isinstance(data, pd.DataFrame):
        columns = input_table(data[list(kept)], n)
    else:
        columns = input_table(next(iter(kept.values()), None) if isinstance(data, tuple) else kept, n)
    columns = pd.DataFrame(index=data.index) if isinstance(data, pd.Series) else columns

    size = sum(np.size(given[key]) for key in changed)
    runs = [[np.asarray(each[key]) for key in changed] for each in first]
    simulations = max(min(simulations, _MOST_VALUES // size), FEWEST_DRAWS)
    with progress("Simulating the model", simulations - len(runs)) as advance:
        while len(runs) < simulations:
            drawn = _parts(model.simulate(data, rng=rng))
            runs.append([np.asarray(drawn[key]) for key in changed])
            advance()

    found = []
    for position, key in enumerate(changed):
        name = key if isinstance(key, str) else "y"
        y, draws = np.asarray(given[key]), np.array([run[position] for run in runs])
        if len(changed) == 1 and y.ndim == 1 and (labelled := _as_labels(model, data, key, y, draws)):
            found.append(
                Simulated(Outcomes.from_chances(*labelled[1:], classes=labelled[0], name=name, columns=columns))
            )
            continue
        if getattr(model, "_allows_missing", False):
            y, draws = _filled(pd.DataFrame(y).to_numpy(np.float64, na_value=np.nan), draws, name, rng)
        y = finite_array(y, name, item="observation").reshape(n, -1)
        draws = finite_array(draws, f"The simulations of {name}", item="(simulation, row)").reshape(len(runs), n, -1)
        for j in range(y.shape[1]):
            output = name if y.shape[1] == 1 else f"{name}[{j}]"
            found.append(Simulated(from_draws(y[:, j], draws[..., j], name=output, columns=columns), draws[..., j]))
    return found


def _filled(y: Floats, draws: Floats, name: str, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Missing values replaced by the model's own, which cannot speak against it."""
    y, draws = y.copy(), draws.reshape(len(draws), *y.shape).copy()
    for j in range(y.shape[1]):
        own = draws[..., j][~np.isnan(draws[..., j])]
        if not len(own):
            raise InputError(f"The model never gives {name} a value. To check the others, leave it out of the data.")
        for values in (y[:, j], draws[..., j]):
            values[np.isnan(values)] = rng.choice(own, np.isnan(values).sum())
    return y, draws


def _parts(data: Any) -> dict[Any, Any]:
    if isinstance(data, pd.DataFrame | Mapping):
        return dict(data.items())
    return dict(enumerate(data)) if isinstance(data, tuple) else {0: data}


def _same(part: Any, other: Any) -> bool:
    if part is other:
        return True
    first, second = np.asarray(part), np.asarray(other)
    return first.shape == second.shape and bool(((first == second) | (pd.isna(first) & pd.isna(second))).all())


def _as_labels(model: Candidate, data: Any, key: Any, y: NDArray[Any], draws: NDArray[Any]) -> tuple[Any, ...] | None:
    """The classes, the labels' positions and the chances, if the loss is that of a classifier."""
    numbers = y.dtype.kind in "iuf"
    positions, classes = pd.factorize(np.concatenate([y, draws.ravel()[:1_000_000]]), sort=True)
    if len(classes) <= (2 if numbers else _MOST_CLASSES):
        losses = [
            np.asarray(model.loss(_with_part(data, key, np.full(len(y), label))), dtype=float) for label in classes
        ]
        chances = np.exp(-np.array(losses)).T
        if chances.shape == (len(y), len(classes)) and np.allclose(chances.sum(axis=1), 1, atol=0.01):
            return classes, positions[: len(y)], chances
    if not numbers and y.dtype.kind != "b":
        raise InputError(
            f"Labels can be checked only if the loss is minus the log of their chance, "
            f"for at most {_MOST_CLASSES} classes."
        )
    return None


def _with_part(data: Any, key: Any, part: NDArray[Any]) -> Any:
    if isinstance(data, tuple):
        return (*data[:key], part, *data[key + 1 :])
    if not isinstance(data, pd.DataFrame | Mapping):
        return part
    changed = data.copy() if isinstance(data, pd.DataFrame) else dict(data)
    changed[key] = part
    return changed


def posterior_outcomes(posterior: Posterior, data: Any) -> Outcomes:
    """Unless the rows were held out, truncated importance sampling weights each one's draws as if it had been."""
    if posterior.outcomes is None or posterior.replicated_outcomes is None:
        raise InputError(
            "To be checked, a posterior needs its outcomes and draws of them. Pass outcomes and replicated_outcomes; "
            "in an ArviZ file, they are the groups observed_data and posterior_predictive."
        )
    y = finite_array(posterior.outcomes, "outcomes", item="observation").ravel()
    likelihood, replicated = (
        posterior._draws,
        DrawMatrix(posterior.replicated_outcomes, posterior.unit, "replicated_outcomes"),
    )
    if replicated.values.shape != likelihood.values.shape or y.size != likelihood.n_observations:
        raise InputError(
            f"There are {y.size:,} outcomes, their draws have shape {replicated.values.shape}, and the log likelihood "
            f"has shape {likelihood.values.shape}. A check needs one outcome, and one draw of it, for each value."
        )
    if likelihood.n_draws < FEWEST_DRAWS:
        raise InputError(f"A check needs {FEWEST_DRAWS} posterior draws, and there are {likelihood.n_draws}.")
    count = int(np.clip(_MOST_VALUES // y.size, FEWEST_DRAWS, likelihood.n_draws))
    chosen = np.random.default_rng(0).permutation(likelihood.n_draws)[:count]
    draws, logs = (np.concatenate([block[:, chosen] for block in each.blocks()]).T for each in (replicated, likelihood))
    weights = None
    if not posterior.held_out:
        weights = special.softmax(-finite_array(logs, "log_likelihood", item="(draw, observation)"), axis=0)
        weights = np.minimum(weights, 1 / np.sqrt(count))
    columns = input_table(data, y.size)
    if likelihood.labels is not None and not isinstance(likelihood.labels, pd.MultiIndex):
        if not isinstance(data, pd.DataFrame):
            columns = pd.DataFrame(index=likelihood.labels) if columns is None else columns.set_index(likelihood.labels)
        elif columns is not None and columns.index.is_unique and likelihood.labels.isin(columns.index).all():
            columns = columns.loc[likelihood.labels]
    return from_draws(
        y, finite_array(draws, "replicated_outcomes", item="(draw, observation)"), weights, columns=columns
    )
