"""The rows that are no observations, and the messages that name them."""

import numpy as np
import pandas as pd

from misspec.data.tables._cells import is_number, is_value, proven_marks, tidy
from misspec.data.tables.grids import CellGrid, Positions, Row, described
from misspec.data.tables.layout._block import Shape
from misspec.data.tables.layout._header import Header
from misspec.data.tables.layout._summaries import Summaries


def name_lines_outside(
    grid: CellGrid, shape: Shape, header: Header, stop: int, notes: list[str], doubts: list[str]
) -> None:
    """Name the lines above and below the data: in ``doubts`` if they could have been data, or else in ``notes``."""
    source, first = grid.source, grid.row(header.start)
    above = [row for row in map(grid.row, range(header.start)) if not header.row or row.line != header.row.line]
    if header.guessed:
        line, taken = (header.row.line, "is read as the header") if header.row else (first.line, "may be a header")
        remedy = (
            "If it is data, set the option header to 0" if header.row else f"If so, set the option header to {line}"
        )
        doubts.append(f"{source}, line {line}: this row of numbers {taken}, as it is unlike the others. {remedy}.")
    if header.row and (clean := [row for row in above if row.line < header.row.line and shape.is_clean(row)]):
        doubts.append(
            f"{source}: the table is read from the header on line {header.row.line}, and line {clean[0].line} "
            "is taken for a note. Start notes with #, and keep one table to a file."
        )
    if above:
        names = f" The names are from line {header.row.line}." if header.row else ""
        notes.append(f"{source}: left out above the data, as titles, units or notes: {described(above)}.{names}")
    if below := [grid.row(position) for position in range(stop, len(grid))]:
        prose = below[0].after_gap and all(len(row.cells) != shape.width or shape.aligned for row in below)
        (notes if prose and not any(map(shape.values, below)) else doubts).append(
            f"{source}: left out below the data, as summaries, notes or markers: {described(below)}."
        )
    if not is_number(first.cells[0]) and (hidden := grid.commented_data((header.row or first).line, shape.width)):
        doubts.append(
            f"{source}, line {hidden[0].line}: rows that start with # are left out as comments. "
            "If this one is data, remove the #."
        )


def inner_rows(
    grid: CellGrid,
    rows: list[Row],
    shape: Shape,
    header: Header,
    cells: pd.DataFrame,
    positions: Positions,
    mark: str,
    doubts: list[str],
) -> list[int]:
    """The rows of ``cells`` that are no observations: repeats of the header, and summaries."""

    def row(i: int) -> Row:
        return grid.row(int(positions[i]))

    repeats: list[int] = []
    j = next(iter(shape.kinds), None)
    if header.row and j is not None and cells[j].dtype.kind == "O":
        heads = [head for head in rows[: header.start] if head.line >= header.row.line and not is_value(head.cell(j))]
        same = np.flatnonzero(cells[j].isin([head.cell(j) for head in heads])).tolist()
        repeats = [i for i in same if any(row(i).cells == head.cells for head in heads)]
    if repeats:
        doubts.append(
            f"{grid.source}: the header comes again, and the rows below it are read as more of the same table. "
            f"Left out: {described([row(i) for i in repeats])}."
        )
    # Row names, which have no heading, run on through a summary.
    numeric = [
        j for j, holds in shape.kinds.items() if holds is is_number and (j or not header.row or header.row.cell(0))
    ]
    if grid.separator is None:
        mark = "," if "," in proven_marks(tidy(c) for r in rows[header.start :] for c in r.cells) else "."
    summaries, suspects = Summaries(cells, row, numeric, mark).find()
    if summaries:
        doubts.append(
            f"{grid.source}: left out as summaries of the other rows: {described([row(i) for i in summaries])}. "
            "If one is an observation, move it up among the others and give it a label like theirs."
        )
    if suspects:
        doubts.append(
            f"{grid.source}: kept as data, but possibly a summary of the other rows: "
            f"{described([row(i) for i in suspects])}. If so, remove it or start it with #."
        )
    return sorted({*repeats, *summaries})
