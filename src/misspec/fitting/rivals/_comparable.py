"""Whether the losses of rival models are scores of the same thing."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from misspec._errors import InputError
from misspec.data.tables import find_column
from misspec.fitting._rows import read_labels
from misspec.fitting._words import place
from misspec.fitting.models import Model


@np.errstate(all="ignore")
def check_measures(models: Mapping[str, Model], table: pd.DataFrame) -> None:
    """Refuse rivals that differ in which rows have a probability: the unit of y would then decide between them."""
    if not any(model.law.adds_atoms for model in models.values()):
        return
    seen: dict[bool, tuple[str, np.ndarray]] = {}
    for name, model in models.items():
        rows = model.rows(table)
        lumped = np.zeros(rows.y.shape, dtype=bool)
        for limit in model.limits:
            lumped |= limit.side * rows.y >= limit.side * rows.inputs[limit.column]
        if not model.law.discrete:
            lumped = model.law.atoms(rows.y, model.given(rows.inputs))
        for discrete, (other, theirs) in seen.items():
            differ = (lumped != theirs) & ((rows.y != 0) | (not discrete and not model.law.discrete))
            for row in np.flatnonzero(differ)[:1]:
                first, second = (name, other) if lumped[row] else (other, name)
                raise InputError(
                    f"Model {first!r} takes {place(table, row)} as censored or as an extra zero, and {second!r} as an "
                    "exact measurement. Their losses are not comparable. Give all models the same censored and "
                    "censored_below; and give zeros to all models of a continuous outcome, or to none."
                )
        seen.setdefault(model.law.discrete, (name, lumped))


def count_doubts(widths: Mapping[str, float]) -> Iterator[str]:
    """``widths`` has the narrowest noise of each model with a density, whose rivals describe counts."""
    narrow = [name for name, width in sorted(widths.items()) if width < 0.5]
    for name in narrow:
        yield (
            f"Model {name!r}: its noise is in places narrower than half a count, where its density is no match for "
            "the probability of a count and flatters it. Give all models a noise for counts, or none."
        )
    if wide := sorted(widths.keys() - narrow):
        yield (
            f"The density of {', '.join(map(repr, wide))} is set beside the probability of a count. That is about "
            "fair, since the noise is everywhere wider than half a count."
        )


def shared_groups(models: Mapping[str, Model], table: pd.DataFrame, groups: str | None) -> str | None:
    """The column whose groups are held out whole: ``groups``, or else the coarsest of the models' subjects."""
    subjects = {name: model.dependence.groups for name, model in models.items() if model.dependence.groups}
    if groups is None:
        counts = {column: len(set(read_labels(table, column))) for column in sorted(subjects.values())}
        groups = min(counts, key=counts.__getitem__, default=None)
    if groups is None:
        return None
    for name, column in subjects.items():
        inner, outer = (read_labels(table, label) for label in (column, groups))
        if len(set(zip(inner, outer, strict=True))) > len(set(inner)):
            raise InputError(
                f"Model {name!r} has random effects by {column!r}, but rows are held out by "
                f"{find_column(table, groups)!r}, which splits its subjects. Each subject must lie within one group."
            )
    return groups
