"""``misspec demo``"""

import textwrap
from pathlib import Path

from misspec.cli._common import JsonOption, ReportOption, SeedOption, show, write_report


def command(
    report: ReportOption = Path("misspec-demo.html"),
    seed: SeedOption = 0,
    as_json: JsonOption = False,
) -> None:
    """Compare three radiation laws on simulated spectra, offline, and write a report."""
    from misspec.curves._demo import INTRODUCTION, run_demo
    from misspec.report._demo import page

    cases = run_demo(seed)
    text = [textwrap.fill(INTRODUCTION, 100)]
    for number, case in enumerate(cases, 1):
        heading = f"Case {number}. {case.title}"
        text += [f"{heading}\n{'=' * len(heading)}\n{case.comparison}", str(case.fits)]
    text.append(" ".join(f"Case {number} is {case.outcome}." for number, case in enumerate(cases, 1)))
    fields = [{"title": case.title, **case.comparison.to_dict(), "fits": case.fits.to_dict()} for case in cases]
    doubts = [
        f"Case {n}: {doubt}"
        for n, case in enumerate(cases, 1)
        for doubt in (*case.fits.warnings, *case.comparison.warnings)
    ]
    show("\n\n".join(text), {"simulated": True, "cases": fields}, as_json=as_json, warnings=doubts)
    write_report(report, page(cases))
