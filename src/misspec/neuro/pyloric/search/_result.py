"""The distinct solutions of a fit: how they differ, what they share, and how to tell them apart."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import betainc

from misspec._checks import Floats, Seed
from misspec._errors import InputError
from misspec.neuro.pyloric._circuit import Circuit
from misspec.neuro.pyloric.candidates import CycleModel
from misspec.neuro.pyloric.search._conditions import conditions_table
from misspec.neuro.pyloric.search._start import CircuitSearch, DescentEnd
from misspec.neuro.pyloric.search._summary import conclusion, findings, summary
from misspec.neuro.pyloric.stepping import InputNoise

if TYPE_CHECKING:
    import pandas as pd

_FEWEST_AT_BOUND = 3  # solutions
_CHANCE = 0.05  # that any parameter seems pinned if the circuits are strewn evenly within the bounds
_NEAR_BOUND = 0.02


@dataclass(frozen=True, eq=False)
class CircuitFit:
    """What `fit` found. ``print`` gives the summary.

    Attributes
    ----------
    circuits
        The distinct solutions, as ``"circuit 1"``, ``"circuit 2"`` and so on. Empty if no start came close enough.
    closest
        The circuit with the least misfit, be it a solution or not.
    features
        A row for the target and each circuit, or else the closest: the mean of each feature, and the ``misfit``.
    values
        A row for each free parameter and a column for each circuit, in mS/cm² or nS.
    parameters
        For each free parameter its bounds, ``lower`` and ``upper``; its ``smallest`` and ``largest`` value among the
        circuits; its ``effect``, the largest relative change of a feature when it alone is halved or doubled, as the
        median over the circuits; and its ``role``:

        - ``"pinned"``: the effect exceeds ``within``, no two circuits differ in it by ``fold``, and they lie
          closer than values drawn evenly within the bounds would;
        - ``"compensated"``: the effect is as large, but the circuits differ, so other parameters make up for it;
        - ``"loose"``: the effect is smaller, so this rhythm says little about it;
        - ``"sensitive"``: as pinned, but so few circuits could agree by chance.
    starts
        For each start its ``misfit``, the ``circuit`` that it became, and its ``simulations`` and CPU ``seconds``.
    warnings
        Doubts about the search.
    """

    circuits: Mapping[str, Circuit] = field(repr=False)
    closest: Circuit = field(repr=False)
    features: "pd.DataFrame"
    values: "pd.DataFrame" = field(repr=False)
    parameters: "pd.DataFrame" = field(repr=False)
    starts: "pd.DataFrame" = field(repr=False)
    within: float
    fold: float
    warnings: tuple[str, ...]

    @property
    def _conclusion(self) -> str:
        """What was found, and what it cost."""
        return conclusion(self.features, self.starts, self.within, self.fold)

    @property
    def findings(self) -> list[str]:
        """A sentence for each role that some parameters have."""
        return findings(self.parameters, self.within, self.fold) if self.circuits else []

    def __str__(self) -> str:
        return summary(self._conclusion, self.features, self.values, self.parameters, self.findings, self.warnings)

    def under(self, current: Mapping[str, Any] | None) -> dict[str, Circuit]:
        """The circuits with this ``current`` injected, in nA, in place of any that those cells had."""
        if not self.circuits:
            raise InputError(
                "This fit found no circuit. Its warnings say what to try, and closest is its best attempt."
            )
        if not isinstance(current, Mapping | None):
            raise InputError(f"current must map names of cells to nA, as in {{'LP': 0.1}}, not {current!r}.")
        return {
            name: replace(each, current={**each.current, **(current or {})}) for name, each in self.circuits.items()
        }

    def candidates(
        self, noise: InputNoise, *, current: Mapping[str, Any] | None = None, **options: Any
    ) -> dict[str, CycleModel]:
        """The circuits as candidates for `misspec.compare`, on cycles recorded under this ``current``.

        ``noise`` and ``options`` go to each `CycleModel`.
        """
        return {name: CycleModel(circuit, noise, **options) for name, circuit in self.under(current).items()}

    def plan(
        self,
        currents: ArrayLike = (-0.3, -0.1, -0.03, -0.01, 0.01, 0.03, 0.1, 0.3),
        *,
        noise: InputNoise | None = None,
        rng: Seed = None,
    ) -> "pd.DataFrame":
        """Which of these constant ``currents``, in nA, into which cell would best tell the circuits apart.

        There is a row for each cell and current. Two circuits are told apart if a feature differs by
        twice ``within`` of its target, or if only one of them still has it. ``pairs`` counts those, ``separation`` is
        the least such difference over all pairs, and ``rhythmic`` counts the circuits that keep all the features.
        The best come first, among those under which most circuits keep them, since a verdict scores cycles.
        Give the ``noise`` that the candidates will have: a rhythm that only just holds may not survive it.
        """
        aims = self.features.loc["target"].drop("misfit")
        return conditions_table(self.under(None), aims, currents, self.within, noise, rng)


def result_of(
    search: CircuitSearch,
    endings: Sequence[DescentEnd],
    distinct: Sequence[DescentEnd],
    fold: float,
    doubts: tuple[str, ...],
) -> CircuitFit:
    import pandas as pd

    space, closest = search.space, min(endings, key=lambda ending: ending.misfit)
    named = {f"circuit {number}": ending for number, ending in enumerate(distinct, 1)}
    rows = {name: [*ending.features, ending.misfit] for name, ending in (named or {"closest": closest}).items()}
    features = pd.DataFrame.from_dict(
        {"target": [*search.target.values, math.nan], **rows},
        orient="index",
        columns=[*search.target.features, "misfit"],
    )
    index = pd.Index(space.names, name="parameter")
    values = pd.DataFrame({name: ending.values for name, ending in named.items()}, index=index, dtype=float)
    effects = np.sort([ending.effects for ending in distinct], axis=0)[(len(distinct) - 1) // 2] if named else math.nan
    parameters = pd.DataFrame(
        {
            "unit": np.where(space.synaptic & (space.circuit.variant == "prinz"), "nS", "mS/cm²"),
            "lower": space.bounds[0],
            "upper": space.bounds[1],
            "logarithmic": space.logarithmic,
            "smallest": values.min(axis=1),
            "largest": values.max(axis=1),
            "effect": effects,
        },
        index=index,
    )
    varied = space.differ(parameters.smallest.to_numpy(), parameters.largest.to_numpy(), fold)
    spans = space.points_at(parameters.largest.to_numpy()) - space.points_at(parameters.smallest.to_numpy())
    alike = np.where(beyond_chance(spans, len(distinct)), "pinned", "sensitive")
    roles = np.where(parameters.effect > search.within, np.where(varied, "compensated", alike), "loose")
    became = {ending.start: name for name, ending in named.items()}
    starts = pd.DataFrame(
        [(each.misfit, became.get(each.start, ""), each.simulations, each.seconds) for each in endings],
        columns=["misfit", "circuit", "simulations", "seconds"],
    ).rename_axis("start")
    circuits = {name: space.circuit_with(ending.values, name) for name, ending in named.items()}
    parameters["role"] = roles if named else ""
    best = space.circuit_with(closest.values, "closest")
    return CircuitFit(circuits, best, features, values, parameters, starts, search.within, float(fold), doubts)


def beyond_chance(spans: Floats, n_circuits: int) -> NDArray[np.bool_]:
    """Which of the parameters' ranges, as shares of their bounds, are too narrow for chance.

    The range of n uniform values follows Beta(n − 1, 2).
    """
    if n_circuits < 2:
        return np.zeros(len(spans), dtype=bool)
    return np.asarray(len(spans) * betainc(n_circuits - 1, 2, spans) < _CHANCE)


def doubts_about(
    search: CircuitSearch, endings: Sequence[DescentEnd], distinct: Sequence[DescentEnd], wanted: int
) -> Iterator[str]:
    space, closest = search.space, min(endings, key=lambda ending: ending.misfit)
    reached = sum(ending.misfit <= search.within for ending in endings)
    if not distinct:
        errors = np.nan_to_num(np.abs(closest.features / search.target.values - 1), nan=math.inf)
        worst = list(search.target.features)[errors.argmax()]
        if math.isinf(closest.misfit):
            fault = "None has every feature in every cycle."
        elif errors.max() > search.within:
            fault = f"The closest is {errors.max():.0%} off in {worst}."
        else:
            fault = "The closest is right on average, but its cycles vary, or its bursts stall or leave spikes out."
        yield (
            f"No start came within {search.within:.0%} of the target. {fault} Free more parameters, widen their "
            "bounds, or make more starts."
        )
    elif len(distinct) < wanted:
        advice = (
            "The others repeat them, so these parameters may allow no more."
            if reached >= 2 * len(distinct)
            else "More starts may find more, and a checkpoint keeps those made."
        )
        yield (
            f"Only {len(distinct)} of the {wanted} distinct circuits asked for were found. {reached} of {len(endings)} "
            f"starts reached the target. {advice}"
        )
    if math.isfinite(closest.misfit) and (not distinct or len(distinct) >= _FEWEST_AT_BOUND):
        points = space.points_at(np.array([ending.values for ending in distinct or [closest]]))
        at_bound = (points > 1 - _NEAR_BOUND).all(axis=0) | ((points < _NEAR_BOUND).all(axis=0) & (space.bounds[0] > 0))
        if at_bound.any():
            whose = "Every circuit" if distinct else "The closest circuit"
            yield f"{whose} has {', '.join(np.array(space.names)[at_bound])} at a bound. Try wider bounds."
