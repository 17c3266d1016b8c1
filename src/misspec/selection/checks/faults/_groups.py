"""Groups of rows that differ from each other: in their level, or in the effect of a parameter."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from misspec._checks import Floats
from misspec.selection.checks._axes import Axis, level_name
from misspec.selection.checks._finding import RESIDUAL, View, band, rounded, thinned
from misspec.selection.checks._residuals import Residuals
from misspec.selection.checks._scene import Scene
from misspec.selection.checks.faults._diagnosis import Diagnosis, Test, either, explained, f_test

_MOST_EFFECTS = 8
_MOST_DRAWN = 30


def group_tests(residuals: Residuals, axes: list[Axis], scene: Scene) -> Iterator[Test]:
    effects = _effects(residuals, scene) if axes else {}
    for axis in axes:
        chances, strengths = {}, {}
        for name, effect in effects.items():
            # Each effect is asked only what the level does not say.
            tested = effect if name is None else _within(axis, effect, effects[None])
            squares, order = (0.0, 0) if tested is None else _between(residuals, axis, tested)
            if 0 < order < residuals.df:
                chances[name] = f_test(squares, order, residuals.total, residuals.df)
                strengths[name] = explained(squares, residuals.total, residuals.df) - order / 2
        if chances:
            weights = {name: 2.0 * max(len(chances) - 1, 1) if name is None else 1.0 for name in chances}
            diagnose = partial(_diagnose, residuals, axis, {name: effects[name] for name in (None, *chances)})
            yield Test("groups", axis.name, either(chances, weights), max(strengths.values()), diagnose)


def _effects(residuals: Residuals, scene: Scene) -> dict[str | None, Floats]:
    """What may differ between groups: the level (None), and each parameter's effect or else each input's."""
    effects: dict[str | None, Floats] = {None: np.ones(residuals.n)}
    # Vm[treated] and Vm[untreated] are one effect.
    symbols = np.array([name.partition("[")[0] for name in residuals.outcomes.slopes])
    for symbol in list(dict.fromkeys(symbols.tolist()))[:_MOST_EFFECTS]:
        effects[symbol] = residuals.slopes[:, np.flatnonzero(symbols == symbol)].sum(axis=1)
    if not symbols.size:
        for axis in [axis for axis in scene.numeric if axis.used][:_MOST_EFFECTS]:
            effects[axis.name] = np.nan_to_num(axis.numbers - axis.at.mean())
    return effects


def _within(axis: Axis, effect: Floats, other: Floats) -> Floats | None:
    """The part of an effect that is no multiple of ``other`` within each group, unless there is next to none."""
    multiples = axis.sums(effect * other) / np.maximum(axis.sums(other**2), 1e-300)
    rest = effect - axis.spread_out(multiples) * other
    return rest if rest @ rest > 1e-4 * (effect @ effect) else None


def _between(residuals: Residuals, axis: Axis, effect: Floats) -> tuple[float, int]:
    """The sum of squares that one multiple of ``effect`` for each group explains, and its degrees of freedom.

    The model's own parameters are refitted beside them, by Woodbury's identity, so any number of groups is cheap.
    """
    sizes = axis.sums(effect**2)
    present = sizes > 1e-12 * sizes.max()
    root = np.sqrt(sizes[present])
    scores = axis.sums(effect * residuals.e)[present] / root
    cross = axis.sums(effect[:, None] * residuals.basis)[present] / root[:, None]
    room, vectors = np.linalg.eigh(np.eye(cross.shape[1]) - cross.T @ cross)
    new = room > 1e-7
    shared = (vectors.T @ (cross.T @ scores))[new]
    return float(scores @ scores + shared**2 @ (1 / room[new])), int(present.sum() - (~new).sum())


def _random_effect(residuals: Residuals, axis: Axis, effect: Floats) -> tuple[Residuals, float]:
    """The residuals whitened for a normal multiple of ``effect`` in each group, and the gain."""
    sizes, scores = axis.sums(effect**2) + 1e-300, axis.sums(effect * residuals.e)
    candidates = np.geomspace(1e-3, 1e9, 49) / sizes.mean()
    gains = [
        explained(float(scores**2 @ (1 / (sizes + 1 / ratio))), residuals.total, residuals.df)
        - 0.5 * np.log1p(ratio * sizes).sum()
        for ratio in candidates
    ]
    growth = candidates[np.argmax(gains)] * sizes
    taken = (1 - 1 / np.sqrt(1 + growth)) / sizes
    both = np.column_stack([residuals.z, residuals.slopes])
    both -= effect[:, None] * (taken[:, None] * axis.sums(effect[:, None] * both))[axis.bins]
    after = replace(residuals, z=both[:, 0], slopes=both[:, 1:])
    return after, residuals.gain(after) - 0.5 * float(np.log1p(growth).sum()) - residuals.charge


def _diagnose(residuals: Residuals, axis: Axis, effects: dict[str | None, Floats]) -> Diagnosis:
    names = sorted(effects, key=lambda name: -_between(residuals, axis, effects[name])[0])
    after, gain = _random_effect(residuals, axis, effects[names[0]])
    differing = [names[0]]
    seconds = {name: _within(axis, effects[name], effects[names[0]]) for name in names[1:]}
    further = {name: _random_effect(after, axis, rest) for name, rest in seconds.items() if rest is not None}
    if further and further[second := max(further, key=lambda name: further[name][1])][1] > 0:
        after, gain = further[second][0], gain + further[second][1]
        differing.append(second)

    assert axis.levels is not None
    outcomes, means = residuals.outcomes, axis.sums(residuals.e) / axis.counts
    share = max(1 - after.total / residuals.total, 0.0)
    slopes = [name for name in differing if name is not None]
    if not slopes or means**2 @ axis.counts > 0.4 * share * residuals.total:
        scores = means * np.sqrt(axis.counts)
        gaps = means * axis.sums(outcomes.width) / axis.counts
        low, high = int(scores.argmin()), int(scores.argmax())
        how = (
            f"{level_name(axis.levels[high])} lies {rounded(abs(gaps[high]))} {'above' if gaps[high] > 0 else 'below'} "
            f"the model, and {level_name(axis.levels[low])} lies {rounded(abs(gaps[low]))} "
            f"{'above' if gaps[low] > 0 else 'below'} it"
        )
    else:
        effect = effects[slopes[0]]
        effect = effect if None not in differing else effect - axis.spread_out(axis.sums(effect) / axis.counts)
        sizes = axis.sums(effect**2) + 1e-300
        multiples = axis.sums(effect * residuals.e) / sizes
        low, high = (int(end(multiples * np.sqrt(sizes))) for end in (np.argmin, np.argmax))
        how = f"{slopes[0]} would be {rounded(multiples[high] - multiples[low])} larger"
        how = how if outcomes.slopes else f"the outcome rises more steeply with {slopes[0]}"
        how += f" for {level_name(axis.levels[high])} than for {level_name(axis.levels[low])}"
    text = (
        f"The rows differ by {axis.introduced}: {how}. "
        f"Differences between its {axis.size:,} groups make up {rounded(100 * share)}% of the scatter's variance."
    )
    what = "the level" if not slopes else f"the effect of {slopes[0]}"
    remedy = f"Let {what} differ by {axis.name}{', as a random effect' if axis.size > 5 else ''}."
    facts = {"axis": axis, "differing": differing, "ranked": [name for name in names if name is not None]}
    return Diagnosis(text, remedy, gain, after, levels_view(residuals, axis, means), facts)


def levels_view(residuals: Residuals, axis: Axis, found: Floats) -> View:
    """The residuals of each group, in the order of what was ``found`` for it; of many groups, an even choice."""
    order = np.argsort(found.reshape(axis.size, -1)[:, -1])
    order = order[np.unique(np.linspace(0, axis.size - 1, _MOST_DRAWN).round().astype(int))]
    positions = np.full(axis.size, np.nan)
    positions[order] = np.arange(len(order))
    x = positions[axis.bins] + 0.5 * (residuals.uniform - 0.5)
    shown, at = np.isfinite(x), np.arange(len(order), dtype=float)
    assert axis.levels is not None
    return View(
        axis.name if len(order) == axis.size else f"{axis.name} ({len(order)} of {axis.size:,})",
        RESIDUAL,
        thinned(x[shown], residuals.held_out[shown]),
        band(np.array([-0.5, len(order) - 0.5])),
        (at, found[order]),
        ticks=[level_name(level) for level in axis.levels[order]],
    )
