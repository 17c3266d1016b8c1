"""Splitting text into records, and a record into cells."""

import csv
import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from misspec._errors import InputError
from misspec.data.tables._cells import SPREADSHEET_ERROR

SPACES = " "
_ALPHANUMERIC = np.array([bytes([code]).isalnum() for code in range(256)])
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
    """The records of a file that are neither empty nor comments, and their line numbers.

    They are spans of its bytes in UTF-8: a million strings would take several times the memory of the table.
    """

    content: bytes
    starts: NDArray[np.intp]
    ends: NDArray[np.intp]
    numbers: NDArray[np.intp]
    gaps: frozenset[int]
    comments: dict[int, str]
    declared_separator: str | None

    def __len__(self) -> int:
        return len(self.numbers)

    def text(self, position: int) -> str:
        return self.content[self.starts[position] : self.ends[position]].decode()

    def first(self, count: int) -> list[str]:
        return [self.text(position) for position in range(min(count, len(self)))]

    def count(self, character: str) -> NDArray[np.intp]:
        """How often each record holds an ASCII character."""
        if character.encode() not in self.content:
            return np.zeros(len(self), dtype=np.intp)
        return _within(np.frombuffer(self.content, np.uint8) == ord(character), self.starts, self.ends)

    def count_words(self) -> NDArray[np.intp]:
        codes = np.frombuffer(self.content, np.uint8)
        filled = (codes != ord(" ")) & (codes != ord("\t")) & (codes != ord("\n"))
        filled[1:] &= ~filled[:-1]
        return _within(filled, self.starts, self.ends)

    def joined(self, positions: NDArray[np.intp], changed: Mapping[int, str]) -> bytes:
        """These records, one a line, with the ``changed`` ones in their place."""
        alone = np.isin(positions, list(changed))
        apart = (self.starts[positions[1:]] != self.ends[positions[:-1]] + 1) | alone[1:] | alone[:-1]
        firsts, lasts = positions[np.append(True, apart)].tolist(), positions[np.append(apart, True)].tolist()
        content = memoryview(self.content)
        return b"\n".join(
            changed[first].encode() if first in changed else content[self.starts[first] : self.ends[last]]
            for first, last in zip(firsts, lasts, strict=True)
        )


def _within(marked: NDArray[np.bool_], starts: NDArray[np.intp], ends: NDArray[np.intp]) -> NDArray[np.intp]:
    places = np.flatnonzero(marked)
    return np.searchsorted(places, ends) - np.searchsorted(places, starts)


def split_lines(text: str, source: str) -> Lines:
    if "\0" in text:
        at = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"{source}, line {at}: a NUL character, so this is no text table. Save it as CSV or xlsx.")
    if "\xa0" in text:
        text = _LOOSE_NO_BREAK_SPACE.sub(" ", text)
    if "\r" in text:
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    content = text.encode(errors="replace") + b"\n\n"
    codes = np.frombuffer(content, np.uint8)
    ends = np.flatnonzero(codes == ord("\n"))[:-1]
    starts = np.append(0, ends[:-1] + 1)
    odd = _within(codes == ord('"'), starts, ends) % 2 == 1 if '"' in text else np.zeros(len(ends), dtype=bool)
    # A line with a letter or digit at its start, or after one sign or quote there, needs no closer look.
    plain = _ALPHANUMERIC[codes[starts + np.isin(codes[starts], list(b'-+" '))]] & ~odd

    declared = re.fullmatch(r'"?sep=(.)"?[,;\t ]*', content[: ends[0]].decode(), re.I)
    kept, gaps, comments = np.ones(len(ends), dtype=bool), set(), {}
    kept[0], unpaired = not declared, np.flatnonzero(odd)
    for i in np.flatnonzero(~plain).tolist():
        if not kept[i]:
            continue
        line = content[starts[i] : ends[i]].decode()
        if not (rest := line.lstrip(_BLANK)) or rest.startswith("```"):
            gaps.add(i + 1)
        elif rest[0] == "#" and line.lstrip(' \t"')[0] == "#" and not SPREADSHEET_ERROR.match(rest):
            comments[i + 1] = line
        elif not (rest[0] in "-=:+" and _RULE.fullmatch(line)):
            if odd[i] and _OPEN_QUOTE.search(_CLOSED_QUOTES.sub("_", line)):
                if i == unpaired[-1]:
                    raise InputError(f'{source}, line {i + 1}: a quote (") opens and never closes. Remove or close it.')
                last = unpaired[np.searchsorted(unpaired, i) + 1]
                ends[i], kept[i + 1 : last + 1] = ends[last], False
            continue
        kept[i] = False
    numbers = np.flatnonzero(kept) + 1
    return Lines(
        content, starts[kept], ends[kept], numbers, frozenset(gaps), comments, declared[1] if declared else None
    )


def split(text: str, separator: str) -> list[str]:
    if separator == SPACES:
        return [quoted or word for quoted, word in _WORD.findall(without_remark(text))]
    cells = (
        next(csv.reader([text], delimiter=separator, skipinitialspace=True)) if '"' in text else text.split(separator)
    )
    return [cell.strip() for cell in cells]


def without_remark(text: str) -> str:
    return text if '"' in text else text.partition(" # ")[0].partition("\t# ")[0]
