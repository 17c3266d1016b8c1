"""Splitting text into records, and a record into cells."""

import csv
import re
from dataclasses import dataclass

from misspec._errors import InputError
from misspec.data.tables._cells import SPREADSHEET_ERROR

SPACES = " "
_BLANK = ' \t,;|"\xa0\x0c\x1a\ufeff'
# The line under a header in Markdown and in printed tables.
_RULE = re.compile(r"(?=.*(?:---|===|:-|-:))[-=:+| \t]+")
# Between groups of digits, a no-break space belongs to the number.
_LOOSE_NO_BREAK_SPACE = re.compile(r"(?<!\d)\xa0|\xa0(?!\d{3}(?!\d))")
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
        if "0" <= line < ":" and '"' not in line:
            # It starts with a digit, as nearly all lines of a large file do.
            texts.append(line)
            numbers.append(number)
        elif not (content := line.lstrip(_BLANK)) or content.startswith("```"):
            gaps.add(number)
        elif content[0] == "#" and line.lstrip(' \t"')[0] == "#" and not SPREADSHEET_ERROR.match(content):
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
        return [quoted or word for quoted, word in _WORD.findall(without_remark(text))]
    cells = (
        next(csv.reader([text], delimiter=separator, skipinitialspace=True)) if '"' in text else text.split(separator)
    )
    return [cell.strip() for cell in cells]


def without_remark(text: str) -> str:
    return text if '"' in text else text.partition(" # ")[0].partition("\t# ")[0]
