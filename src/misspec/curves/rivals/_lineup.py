"""Curves fitted on the same folds, and the ways to add to them, drop some, and fit them again."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from misspec._checks import Seed
from misspec._errors import InputError
from misspec._progress import progress
from misspec.curves._curve import Curve, Fit
from misspec.curves.building import build
from misspec.curves.named import written_out
from misspec.data.tables import stack_replicates
from misspec.fitting import (
    Design,
    FitError,
    HeldOut,
    Model,
    Table,
    Variation,
    about,
    as_frame,
    design_for,
    rivalry_doubts,
    suggestion,
)
from misspec.selection import child_seed, draw_entropy


@dataclass(frozen=True)
class Defaults:
    """What a problem's file says about its verdict and its calibration."""

    compare: Mapping[str, Any] = field(default_factory=dict)
    calibrate: Mapping[str, Any] = field(default_factory=dict)
    variation: Variation = field(default_factory=Variation)


@dataclass(frozen=True, eq=False, repr=False)
class Lineup:
    """The fields of `Fits`, which documents them. The methods are private because `Fits` inherits them."""

    models: Mapping[str, Fit]
    held_out: Mapping[str, HeldOut]
    data: pd.DataFrame
    training: pd.DataFrame
    groups: NDArray[Any] | None
    x: str | None
    y: str
    warnings: tuple[str, ...]
    failures: Mapping[str, str] = field(default_factory=dict)

    _design: Design = field(kw_only=True)
    _defaults: Defaults = field(kw_only=True, default=Defaults())

    @classmethod
    def _fitted(cls, curves: Mapping[str, Curve], data: Table, test: Table | None, rng: Seed, **options: Any) -> Self:
        """Doubts are kept, and not raised."""
        first = next(iter(curves.values())).y
        table, y = stack_replicates(as_frame(data), first)
        if y is not first:
            if any(curve.y != first for curve in curves.values()):
                raise InputError("Rival models must describe the same columns. Give all of them the same y.")
            curves = {name: curve.replace(y=y) for name, curve in curves.items()}
            test = None if test is None else stack_replicates(as_frame(test), first)[0]
        models = _built(curves, table)
        design = design_for(models, table.copy(), None if test is None else as_frame(test).copy(), **options)
        doubts = (*design.warnings, *design.column_doubts)
        empty = cls({}, {}, design.scored, design.training, design.labels, design.x, design.y, doubts, _design=design)
        # Where dates have become numbers, the models must be built for those.
        return empty._with_models(curves, _built(curves, design.training) if design.times else models, rng, None)

    def _with_models(
        self, curves: Mapping[str, Curve], built: Mapping[str, Model], rng: Seed, warm: Mapping[str, float] | None
    ) -> Self:
        """These fits and those of ``curves``, on the same folds. They start from ``warm``, if it is given."""
        design, entropy = self._design, draw_entropy(rng)
        models, held_out, failures = dict(self.models), dict(self.held_out), dict(self.failures)
        with progress("Fitting", len(curves)) as advance:
            for name, curve in curves.items():
                with about(f"Model {name!r}"):
                    model, child = built[name], np.random.default_rng(child_seed(entropy, name))
                    try:
                        held_out[name] = design.fit_and_score(model, child, warm)
                        models[name] = Fit(written_out(curve, self.training), held_out[name].estimate)
                    except FitError as error:
                        failures[name] = str(error)
                advance()
        if not models:
            raise InputError(" ".join(f"Model {name!r}: {reason}" for name, reason in list(failures.items())[:3]))
        unjudged = (
            f"Model {name!r} is not judged: {reason[0].lower()}{reason[1:]}" for name, reason in failures.items()
        )
        doubts = dict.fromkeys([*self.warnings, *unjudged, *rivalry_doubts(held_out)])
        return replace(self, models=models, held_out=held_out, failures=failures, warnings=tuple(doubts))

    def _only(self, names: Collection[str]) -> Self:
        """With no doubts: `_joined` words those about the models anew."""
        return replace(
            self,
            models={name: self.models[name] for name in names},
            held_out={name: self.held_out[name] for name in names},
            failures={},
            warnings=(),
        )

    def _regrouped(self, groups: str | None, rng: Seed) -> Self:
        """The same curves, with whole groups of this column held out."""
        curves, design = {name: fitted.curve for name, fitted in self.models.items()}, self._design
        test, options = self.data if design.folds is None else None, {**design.options, "groups": groups}
        return replace(self._fitted(curves, self.training, test, rng, **options), _defaults=self._defaults)

    def _joined(self, other: Self) -> Self:
        """With the models of ``other``, which has the same folds."""
        models, held_out = {**self.models, **other.models}, {**self.held_out, **other.held_out}
        warnings = tuple(dict.fromkeys([*self.warnings, *rivalry_doubts(held_out)]))
        return replace(self, models=models, held_out=held_out, warnings=warnings)

    def _refit(self, data: Table, rng: Seed) -> Self:
        """The same curves and settings on another table, with no test table."""
        curves = {name: fitted.curve for name, fitted in self.models.items()}
        return replace(self._fitted(curves, data, None, rng, **self._design.options), _defaults=self._defaults)

    def _total_loss(self, name: str) -> float:
        held = self.held_out.get(name)
        return math.inf if held is None else float(np.sum(held.loss(held.rows.y)))

    def _ranked(self) -> list[str]:
        """The names, from the lowest held-out loss up."""
        return sorted(self.models, key=lambda name: (self._total_loss(name), name))

    def _chosen(self, name: str | None) -> str:
        if name is None:
            return self._ranked()[0]
        if name not in self.models:
            hint, known = suggestion(str(name), self.models), ", ".join(map(repr, self.models))
            raise InputError(f"No fitted model is named {name!r}.{hint} There are {known}.")
        return name


LineupT = TypeVar("LineupT", bound=Lineup)


def _built(curves: Mapping[str, Curve], table: pd.DataFrame) -> dict[str, Model]:
    models = {}
    for name, curve in curves.items():
        with about(f"Model {name!r}"):
            models[name] = build(curve, table)
    return models
