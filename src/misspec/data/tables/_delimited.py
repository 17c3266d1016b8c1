"""Splitting text into rows and cells, whichever separator it uses."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from misspec._errors import InputError
from misspec.data.tables._cells import is_number
from misspec.data.tables._layout import SAMPLE_ROWS, Row, usual_width

SPACES = " "
# Before 3.1, pandas by default reads 17 digits, leading zeros included.
_EXACT_FLOATS = {"float_precision": "round_trip"} if re.match(r"2\.|3\.0\.", pd.__version__) else {}
_BLANK = ' \t,;|"\xa0\x0c\x1a\ufeff'
# The line under a header in Markdown and in printed tables.
_RULE = re.compile(r"(?=.*(?:---|===|:-|-:))[-=:+| \t]+")
# Between groups of digits, a no-break space belongs to the number.
_LOOSE_NO_BREAK_SPACE = re.compile(r"(?<!\d)\xa0|\xa0(?!\d{3}(?!\d))")
_SPREADSHEET_ERROR = re.compile(r"#(?:N/A|NV|[A-Z/0]+[!?]|#{3,}[,;\t])")
_CLOSED_QUOTES = re.compile(r'(?:^|(?<=[,;\t|])) *"(?:[^"]|"")*+"')
_OPEN_QUOTE = re.compile(r'(?:^|[,;\t|]) *"')
_WORD = re.compile(r'"((?:[^"]|"")*+)"(?![^ \t])|([^ \t]+)')


@dataclass(frozen=True)
class Lines:
    """The records of a file that are neither empty nor comments, and their line numbers."""

    texts: list[str]
    numbers: list[int]
    gaps: frozenset[int]
    comments: dict[int, str]
    declared_separator: str | None

    def rows(self, separator: str, start: int = 0, stop: int = SAMPLE_ROWS) -> list[Row]:
        pairs = zip(self.numbers[start:stop], self.texts[start:stop], strict=True)
        return [Row(line, split(text, separator), line - 1 in self.gaps) for line, text in pairs]


def split_lines(text: str, source: str) -> Lines:
    if "\0" in text:
        at = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"{source}, line {at}: a NUL character, so this is no text table. Save it as CSV or xlsx.")
    if "\xa0" in text:
        text = _LOOSE_NO_BREAK_SPACE.sub(" ", text)
    lines = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n").split("\n")
    declared = re.fullmatch(r'"?sep=(.)"?[,;\t ]*', lines[0], re.I)
    texts, numbers, gaps, comments = [], [], set(), {}
    numbered = enumerate(lines[1:] if declared else lines, 2 if declared else 1)
    for number, line in numbered:
        content = line.lstrip(_BLANK)
        if not content or content.startswith("```"):
            gaps.add(number)
        elif content[0] == "#" and line.lstrip(' \t"')[0] == "#" and not _SPREADSHEET_ERROR.match(content):
            comments[number] = line
        elif not (content[0] in "-=:+" and _RULE.fullmatch(line)):
            if '"' in line and line.count('"') % 2 and _OPEN_QUOTE.search(_CLOSED_QUOTES.sub("_", line)):
                parts = [line]
                for _, more in numbered:
                    parts.append(more)
                    if more.count('"') % 2:
                        break
                else:
                    raise InputError(
                        f'{source}, line {number}: a quote (") opens and never closes. Remove or close it.'
                    )
                line = "\n".join(parts)
            texts.append(line)
            numbers.append(number)
    return Lines(texts, numbers, frozenset(gaps), comments, declared[1] if declared else None)


def split(text: str, separator: str) -> list[str]:
    if separator == SPACES:
        return [quoted or word for quoted, word in _WORD.findall(_without_remark(text))]
    cells = (
        next(csv.reader([text], delimiter=separator, skipinitialspace=True)) if '"' in text else text.split(separator)
    )
    return [cell.strip() for cell in cells]


def _without_remark(text: str) -> str:
    return text if '"' in text else text.partition(" # ")[0].partition("\t# ")[0]


def find_separator(texts: Sequence[str], n_columns: int | None) -> str:
    """Of the separators that most rows hold, the one that leaves the most digits inside numbers."""
    sample = texts[:SAMPLE_ROWS]
    sample = sample[-40:] if len(sample[-1]) > 500 else sample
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
    if data and best == "," and _commas_are_decimal(texts[:60], data, usual_width(options[best]), n_columns):
        return SPACES
    return SPACES if data and best == "\t" and _tabs_only_align(data) else best


def _commas_are_decimal(first_lines: Sequence[str], data: list[str], width: int, n_columns: int | None) -> bool:
    """Whether "0,25" is one number rather than two: only if nothing gives names to two columns."""
    words = [split(text, SPACES) for text in data]
    if not all(is_number(word, ",") for row in words for word in row if "," in word):
        return False
    heads = [split(text, ",") for text in first_lines]
    if any(len(row) > 1 for row in words):
        # "run 1,5" is a label and a number if the last line of words above it has a comma too.
        above = heads[: first_lines.index(data[0])] if data[0] in first_lines else heads
        worded = [row for row in above if not any(map(is_number, " ".join(row).split()))]
        return not (worded and len(worded[-1]) == width)
    if n_columns is not None:
        return n_columns != width
    if any(len(row) == width and any(cell[:1].isalpha() and not is_number(cell) for cell in row) for row in heads):
        return False
    return not any(map(is_number, heads[0])) or any(re.search(r",0\d", text) for text in data)


def _tabs_only_align(data: list[str]) -> bool:
    """Whether numbers are padded with several tabs, or with tabs and spaces, so that tabs do not count the cells."""
    words, cells = ([split(text, separator) for text in data] for separator in (SPACES, "\t"))
    if len(set(map(len, words))) > 1 or not all(is_number(word) for row in words for word in row):
        return False
    return len(set(map(len, cells))) > 1 or any(cell and not is_number(cell) for row in cells for cell in row)


def _digits_in_numbers(rows: list[list[str]]) -> int:
    return sum(sum(map(str.isdigit, cell)) for row in rows[-40:] for cell in row if is_number(cell))


def read_body(
    texts: list[str], numbers: list[int], width: int, separator: str, source: str, *, mark: str | None
) -> pd.DataFrame:
    """Parse rows of data. With a decimal ``mark``, plain columns of numbers are converted; all else stays text."""
    if separator == SPACES:
        texts = [_without_remark(text) if "#" in text else text for text in texts]
        suspects = [i for i, text in enumerate(texts) if len(text.split()) != width or '"' in text]
    else:
        suspects = [i for i, text in enumerate(texts) if text.count(separator) >= width]
    for i in suspects:
        cells = split(texts[i], separator)
        if any(cells[width:]) or (separator == SPACES and len(cells) != width):
            raise InputError(ragged_message(source, numbers[i], texts[i], len(cells), width, separator))
        if len(cells) > width:
            texts[i] = separator.join('"' + cell.replace('"', '""') + '"' for cell in cells[:width])
    try:
        table = pd.read_csv(
            io.BytesIO("\n".join(texts).encode(errors="replace")),
            sep=r"\s+" if separator == SPACES else separator,
            header=None,
            names=range(width),
            index_col=False,
            dtype=None if mark else object,
            decimal=mark or ".",
            keep_default_na=False,
            na_values=[""],
            skipinitialspace=True,
            skip_blank_lines=False,
            low_memory=False,
            **_EXACT_FLOATS,
        )
    except pd.errors.ParserError:
        table = None
    if table is None or len(table) != len(texts):
        line = next(
            (n for n, text in zip(numbers, texts, strict=True) if text.count('"') % 2 or "\n" in text), numbers[0]
        )
        raise InputError(f'{source}, from line {line}: the quotes (") do not pair up. Remove or close the stray one.')
    return table.set_axis(numbers)


def ragged_message(source: str, line: int, text: str, found: int, width: int, separator: str) -> str:
    remedies = {
        SPACES: "Write NA for a missing value, and put quotes round text that holds spaces",
        ",": "Put quotes round any cell that holds a comma, decimal commas included",
    }
    remedy = remedies.get(separator, f"Put quotes round any cell that holds {separator!r}")
    return (
        f"{source}, line {line}: {found} cell{'s' * (found != 1)} where the table has {width}: {text[:60]!r}. "
        f"{remedy}; start a note with #; or set the option separator, if it is not {separator!r}."
    )
