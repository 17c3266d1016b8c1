"""Find the page that belongs to a result, and write it."""

import importlib
from dataclasses import replace
from pathlib import Path

from misspec._errors import InputError
from misspec._files import PathLike, write_text
from misspec.report._page import Page, render

# Looked up by name, so that reporting on formulas never imports PyTorch. Each module defines `page(result) -> Page`.
_MODULES = {
    "Check": "_checks",
    "Comparison": "_comparison",
    "Calibration": "_calibration",
    "Criteria": "_criteria",
    "Fits": "_curves",
    "Run": "_training",
    "Evaluation": "_evaluation",
    "Study": "_study",
}


def write(result: object, path: PathLike, *more: object) -> Path:
    """Write ``result`` to ``path`` as HTML. The sections of ``more`` results follow its own.

    For example, ``write(comparison, "report.html", fits, criteria, calibration)``.
    """
    page = page_of(result)
    for other in map(page_of, more):
        page = replace(
            page,
            warnings=list(dict.fromkeys([*page.warnings, *other.warnings])),
            sections=[*page.sections, *other.sections],
        )
    write_text(path, render(page))
    return Path(path)


def page_of(result: object) -> Page:
    if isinstance(result, Page):
        return result
    kind = type(result).__name__
    if kind not in _MODULES or not type(result).__module__.startswith("misspec."):
        raise InputError(f"There is no report for a {kind}. Reports exist for: {', '.join(_MODULES)}.")
    page: Page = importlib.import_module(f"misspec.report.{_MODULES[kind]}").page(result)
    return page
