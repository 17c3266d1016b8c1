"""The page of a calibration."""

from dataclasses import asdict

import pandas as pd

from misspec.plot.selection import calibration
from misspec.report._page import Page, Picture, Section
from misspec.selection.calibration import Calibration, headline, readable_tables


def calibration_page(result: Calibration) -> Page:
    caption = (
        "Each point is a bin of comparisons. The bars are binomial bounds at 95% over all the bins of a curve; a bin "
        "is significantly overconfident when its whole bar misses the white region."
    )
    sections = [
        Section(f"Calibration of c: {name}", [table, Picture(calibration(result, distribution=name), caption)])
        for name, table in readable_tables(result).items()
    ]
    if result.failures:
        failures = pd.DataFrame(map(asdict, result.failures)).set_index("distribution")
        sections.append(Section("Experiments that failed", [failures]))
    settings = (
        f"{result.n_experiments:,} simulated experiments for each distribution; threshold {result.threshold:g}; "
        f"{result.process} process."
    )
    return Page("Calibration of c", headline(result), [result.reason, settings], result.warnings, sections)
