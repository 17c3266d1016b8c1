"""A comparison as one story: the answer, the data, the standing, the faults, the values, what next, and the methods."""

import math
from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from misspec._errors import InputError
from misspec.curves import Fits
from misspec.report._methods import methods, settings
from misspec.report._page import Block, Page, Section, Stage, Verbatim, joined
from misspec.report.curves import fits_page
from misspec.report.selection import check_page, comparison_page
from misspec.selection import Check, Comparison, listed
from misspec.selection.verdict import rounded

_MOST_SHOWN, _MOST_PLANNED = 4, 3
# A lead of this many standard errors is found four times in five.
_DECISIVE = 2.8


def story(verdict: Comparison | None, fits: Fits | None, check: Check | None, others: Sequence[Page]) -> Page:
    pages = [] if verdict is None else [comparison_page(verdict)]
    sections = []
    if fits is not None:
        possible = [name for name in (verdict.contenders if verdict else ()) if name in fits.models][:_MOST_SHOWN]
        pages.append(fits_page(fits, possible or None))
        if check is None and len(fits.data) > 1:
            check = fits.check(possible[0] if possible else None, rng=0)
        sections += _remedies(fits)
    if check is not None:
        pages.append(check_page(check))
    if verdict is not None and len(verdict.contenders) > 1:
        sections.append(Section("What to measure next", _next(verdict, fits), Stage.NEXT))
    page = joined([*pages, *others])
    sections = [*page.sections, *sections, methods(verdict, fits, check), settings(verdict, fits)]
    summary = [*page.summary, *([] if check is None else [check.summary])]
    return replace(page, summary=summary, sections=sorted(sections, key=lambda section: section.stage))


def _remedies(fits: Fits) -> list[Section]:
    if not (found := fits.improvement) or not found.trials:
        return []
    rows = [
        {
            "applied to": trial.base,
            "change": trial.change,
            "held-out gain, nats": trial.failure if trial.gain is None else f"{trial.gain:+,.1f}",
            "entered as": trial.name if trial.toml else None,
        }
        for trial in found.trials
    ]
    blocks: list[Block] = [pd.DataFrame(rows, pd.Index([trial.kind for trial in found.trials], name="fault"))]
    if found.entered:
        advice = "These rivals were chosen on the same data. To keep them, paste this into the models file."
        blocks += [advice, Verbatim(found.toml, code=True)]
    return [Section(f"Remedies tried on {found.model}", blocks, Stage.FAULTS)]


def _next(verdict: Comparison, fits: Fits | None) -> list[Block]:
    names = verdict.contenders[:_MOST_PLANNED]
    if fits is None or verdict._n_experiments > 1 or not fits.models.keys() >= set(names):
        return [_more_of_the_same(verdict)]
    if any(fits.models[name]._estimate.model.costly for name in names):
        return [_more_of_the_same(verdict), "misspec plan says where to measure. For these models it takes a while."]
    try:
        plan = fits.plan(models=names)
    except InputError:
        return [_more_of_the_same(verdict)]
    scope = (
        f"To tell {names[0]} from {listed(names[1:])}, within the ranges of these data. For others, run misspec plan."
    )
    return [scope, Verbatim(str(plan), code=True)]


def _more_of_the_same(verdict: Comparison) -> str:
    rival = verdict.contenders[1]
    lead, error = verdict.table.loc[rival, ["difference", "difference_se"]]
    if not lead > error:
        return (
            f"The lead of {verdict.best} over {rival} is within one standard error, so nothing says that more of the "
            "same data would separate them. Measure where their predictions differ."
        )
    count, unit = (verdict.n_groups, "groups") if verdict.n_groups else (verdict.n_observations, "rows")
    needed = math.ceil(count * max((_DECISIVE * error / lead) ** 2, 2))
    return (
        f"If the lead of {verdict.best} over {rival} is as large as it looks, about {rounded(needed, 2)} {unit} like "
        "these would show it. That figure is rough. Rows where their predictions differ most would do so sooner."
    )
