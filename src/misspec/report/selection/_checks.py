"""The page of a check."""

import pandas as pd

from misspec.plot.selection import check, finding
from misspec.report._page import Page, Picture, Section, Stage
from misspec.selection import Check, listed

_MOST_PICTURES = 4


def check_page(result: Check) -> Page:
    summary = [str(each) for each in result.findings[1:] if not each.echo]
    return Page("Model check", result.summary, summary, result.warnings, [section(result)])


def section(result: Check) -> Section:
    subject = "the model" if result.model is None else result.model
    causes = [each for each in result.findings if not each.echo]
    blocks: list[str | pd.DataFrame | Picture] = []
    for number, each in enumerate(causes):
        blocks.append(each.text)
        blocks.append(Picture(finding(each), each.remedy) if number < _MOST_PICTURES else each.remedy)
    if not causes:
        caption = "Each row's residual, on a scale where a true model gives standard normal noise."
        blocks += ["No test found a fault.", Picture(check(result), caption)]
    if echoes := [each.kind for each in result.findings if each.echo]:
        blocks.append(
            f"Probably as an echo of that, {listed(echoes, most=8)} failed too. Mend the cause first, and check again."
        )
    examined = f" It looked along {listed(result.columns, most=12)}." if result.columns else ""
    blocks += [
        f"The check finds fault with a true model in at most 5% of data sets.{examined} {result.unseen}",
        *result.notes,
    ]
    return Section(f"What is wrong with {subject}" if causes else f"The check of {subject}", blocks, Stage.FAULTS)
