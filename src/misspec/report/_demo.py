"""The page of ``misspec demo``: its cases one after the other."""

from collections.abc import Sequence
from dataclasses import replace

from misspec.curves._demo import INTRODUCTION, Case
from misspec.report._page import Page, Section
from misspec.report._write import page_for


def page(cases: Sequence[Case]) -> Page:
    conclusions, warnings, sections = [], [], []
    for number, case in enumerate(cases, 1):
        verdict = page_for(case.comparison, case.fits)
        conclusions.append(f"Case {number} is {case.outcome}.")
        warnings += [f"Case {number}: {warning}" for warning in verdict.warnings]
        sections.append(Section(f"Case {number}. {case.title}", [verdict.conclusion, *verdict.summary]))
        sections += [replace(part, heading=f"Case {number}: {part.heading}") for part in verdict.sections]
    summary = [INTRODUCTION, *(f"Case {number}: {case.title}." for number, case in enumerate(cases, 1))]
    return Page(
        "misspec demo: three radiation laws on simulated spectra", " ".join(conclusions), summary, warnings, sections
    )
