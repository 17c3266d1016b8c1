"""Find the page that belongs to a result, and write it."""

import pkgutil
from pathlib import Path
from typing import Any

from misspec._errors import InputError
from misspec._files import PathLike, write_text
from misspec.report._page import Page, joined, render

# The function that makes each result's page, by name, so that reporting on formulas never imports PyTorch.
_PAGES = {
    "Check": "selection:check_page",
    "Comparison": "selection:comparison_page",
    "Calibration": "selection:calibration_page",
    "Criteria": "selection:criteria_page",
    "Fits": "curves:fits_page",
    "population.Fit": "_population:fit_page",
    "CircuitFit": "_circuit_fit:circuit_fit_page",
    "Run": "networks:run_page",
    "Evaluation": "networks:evaluation_page",
    "Study": "networks:study_page",
    "OrderedFlow": "_flow:flow_page",
}


def write(result: object, path: PathLike, *more: object) -> Path:
    """Write ``result`` to ``path`` as HTML, together with ``more`` results.

    For example, ``write(comparison, "report.html", fits, criteria, calibration)``. A comparison or fits are told as one
    story, which adds a check of the best model, what to measure next, and a paragraph on the methods.
    A flow may be followed by its samples, which are then drawn too: ``write(flow, "flow.html", X)``.
    """
    page = page_for(result, *more)
    write_text(path, render(page))
    return Path(path)


def page_for(*results: object) -> Page:
    kinds = [_kind(result) for result in results]
    if kinds[0] == "OrderedFlow" and kinds[1:2] == [None]:
        return page_for(page_of(*results[:2]), *results[2:])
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
    """The name of one of our classes. Where families share a name, the family's comes first."""
    path, name = type(result).__module__.split("."), type(result).__name__
    return next((key for part in path if (key := f"{part}.{name}") in _PAGES), name) if path[0] == "misspec" else None


def page_of(result: object, *data: object) -> Page:
    if isinstance(result, Page):
        return result
    if (kind := _kind(result)) not in _PAGES:
        raise InputError(f"There is no report for a {type(result).__name__}. Reports exist for: {', '.join(_PAGES)}.")
    page: Page = pkgutil.resolve_name(f"misspec.report.{_PAGES[kind]}")(result, *data)
    return page
