"""One self-contained HTML page: a conclusion, then sections of text, tables and pictures."""

import base64
import enum
import io
import numbers
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import jinja2
import pandas as pd
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

# Columns with longer cells hold prose, which wraps and is set flush left.
_LONG_CELL = 40


@dataclass(frozen=True)
class Picture:
    figure: Figure
    caption: str


@dataclass(frozen=True)
class Verbatim:
    """Text to copy, with its line breaks. ``code`` keeps its columns too."""

    text: str
    code: bool = False


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


Block: TypeAlias = str | pd.DataFrame | Picture | Verbatim | Bullets


class Stage(enum.IntEnum):
    """Where a section belongs in the story of a comparison. The details are folded."""

    DATA = enum.auto()
    STANDING = enum.auto()
    FAULTS = enum.auto()
    PARAMETERS = enum.auto()
    NEXT = enum.auto()
    OTHER = enum.auto()
    METHODS = enum.auto()
    DETAILS = enum.auto()


@dataclass(frozen=True)
class Section:
    """Blocks under a heading. Text is a paragraph, and a table shows its index. Everything is escaped."""

    heading: str
    blocks: Sequence[Block]
    stage: Stage = Stage.OTHER

    @property
    def folded(self) -> bool:
        return self.stage is Stage.DETAILS


@dataclass(frozen=True)
class Page:
    """``conclusion`` is the headline, ``summary`` the few lines that support it."""

    title: str
    conclusion: str
    summary: Sequence[str] = ()
    warnings: Sequence[str] = ()
    sections: Sequence[Section] = ()


def joined(pages: Sequence[Page]) -> Page:
    """The first page, with the warnings and sections of them all."""
    doubts = dict.fromkeys(warning for page in pages for warning in page.warnings)
    return replace(pages[0], warnings=list(doubts), sections=[section for page in pages for section in page.sections])


def render(page: Page) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("misspec.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(cell=_cell, image=_image, long_columns=_long_columns)
    environment.tests.update(a=lambda block, kind: type(block).__name__ == kind)
    return environment.get_template("page.html").render(page=page)


def _cell(value: object) -> str:
    if isinstance(value, tuple):
        return ", ".join(map(_cell, value))
    if pd.isna(value):
        return "–"
    if isinstance(value, numbers.Real) and not isinstance(value, numbers.Integral):
        return f"{float(value):.6g}"
    return str(value)


def _long_columns(table: pd.DataFrame) -> list[bool]:
    return [any(len(_cell(value)) > _LONG_CELL for value in values) for _, values in table.items()]


def _image(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.set_dpi(140)
    with warnings.catch_warnings():
        # A name in a script that the plots' font lacks still stands in the page's tables.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        # savefig would draw the figure twice.
        FigureCanvasAgg(figure).print_png(buffer, metadata={"Software": None})  # type: ignore[no-untyped-call]
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()
