"""Which character parts the cells of a text."""

import re
from collections.abc import Sequence

from misspec.data.tables._cells import is_number, is_value, is_words
from misspec.data.tables.grids import SPACES, split
from misspec.data.tables.layout._block import usual_width


def find_separator(first_lines: Sequence[str], n_columns: int | None) -> str:
    """Of the separators that most rows hold, the one that leaves the most digits inside numbers."""
    sample = first_lines[-40:] if len(first_lines[-1]) > 500 else first_lines
    options = {}
    for separator in "\t;|,":
        if any(separator in text for text in sample):
            rows = [split(text, separator) for text in sample]
            at_both_ends = separator != "," and len(rows[0]) > 1 and len(rows[-1]) > 1
            if usual_width(rows) > 1 or 2 * sum(len(row) > 1 for row in rows) > len(rows) or at_both_ends:
                options[separator] = rows
    if not options:
        return SPACES
    best = max(options, key=lambda separator: _digits_in_numbers(options[separator]))
    with_numbers = [
        text for text in sample[-40:] if any(map(is_number, split(text, best)[:20] + split(text, SPACES)[:20]))
    ]
    # The first of them may still be a title.
    data = with_numbers[len(with_numbers) // 4 :]
    if data and best == "," and _commas_are_decimal(first_lines[:60], data, usual_width(options[best]), n_columns):
        return SPACES
    return SPACES if data and best == "\t" and _tabs_only_align(data) else best


def _commas_are_decimal(first_lines: Sequence[str], data: list[str], width: int, n_columns: int | None) -> bool:
    """Whether "0,25" is one number rather than two: only if nothing gives names to two columns."""
    words = [split(text, SPACES) for text in data]
    if not all(
        is_value(word) if len(row) > 1 else is_number(word, ",") for row in words for word in row if "," in word
    ):
        return False
    heads = [split(text, ",") for text in first_lines]
    if any(len(row) > 1 for row in words):
        # "run 1,5" is a label and a number if the last line of words above it has a comma too.
        above = first_lines[: first_lines.index(data[0])] if data[0] in first_lines else first_lines
        worded = [
            row
            for row, text in zip(heads, above, strict=False)
            if not any(map(is_value, [*" ".join(row).split(), *split(text, SPACES)]))
        ]
        return not (worded and len(worded[-1]) == width)
    if n_columns is not None:
        return n_columns != width
    if any(len(row) == width and any(map(is_words, row)) for row in heads):
        return False
    return not any(map(is_number, heads[0])) or any(re.search(r",0\d", text) for text in data)


def _tabs_only_align(data: list[str]) -> bool:
    """Whether numbers are padded with several tabs, or with tabs and spaces, so that tabs do not count the cells."""
    words, cells = ([split(text, separator) for text in data] for separator in (SPACES, "\t"))
    if len(set(map(len, words))) > 1 or not all(is_number(word) for row in words for word in row):
        return False
    return len(set(map(len, cells))) > 1 or any(cell and not is_number(cell) for row in cells for cell in row)


def _digits_in_numbers(rows: list[list[str]]) -> int:
    return sum(sum(map(str.isdigit, cell)) for row in rows[-40:] for cell in row if is_value(cell))
