"""Find the page that belongs to a result, and write it."""

import importlib
from pathlib import Path
from typing import Any

from misspec._errors import InputError
from misspec._files import PathLike, write_text
from misspec.report._page import Page, joined, render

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
    """Write ``result`` to ``path`` as HTML, together with ``more`` results.

    For example, ``write(comparison, "report.html", fits, criteria, calibration)``. A comparison or fits are told as one
    story, which adds a check of the best model, what to measure next, and a paragraph on the methods.
    """
    page = page_for(result, *more)
    write_text(path, render(page))
    return Path(path)


def page_for(*results: object) -> Page:
    kinds = [_kind(result) for result in results]
    if kinds[0] not in ("Comparison", "Fits"):
        return joined([page_of(result) for result in results])
    from misspec.report._story import story

    # The first of each of these kinds takes part in the story.
    parts: dict[str, Any] = {
        kind: results[kinds.index(kind)] for kind in ("Comparison", "Fits", "Check") if kind in kinds
    }
    others = [page_of(result) for result in results if not any(result is part for part in parts.values())]
    return story(parts.get("Comparison"), parts.get("Fits"), parts.get("Check"), others)


def _kind(result: object) -> str | None:
    return type(result).__name__ if type(result).__module__.startswith("misspec.") else None


def page_of(result: object) -> Page:
    if isinstance(result, Page):
        return result
    kind = type(result).__name__
    if _kind(result) not in _MODULES:
        raise InputError(f"There is no report for a {kind}. Reports exist for: {', '.join(_MODULES)}.")
    page: Page = importlib.import_module(f"misspec.report.{_MODULES[kind]}").page(result)
    return page
