"""A known table, saved in random combinations of the forms that people and instruments use.

Each must give the clean values, or a refusal that names the option which then gives them. MISSPEC_COMBINATIONS sets
how many are tried.
"""

import bz2
import datetime
import gzip
import io
import os
import random
import re
import statistics
import zipfile
from dataclasses import dataclass, field

import numpy as np
import openpyxl
import pytest

from misspec import InputError
from misspec.data.tables import column_doubts, finite_column, open_table, text_column, time_axes, with_times

NAMES = [
    ("x", "y", "z"),
    ("time", "signal", "ref"),
    ("Größe", "Höhe", "T2"),
    ("dose", "rate", "err"),
    ("X", "CH1", "CH2"),
]
UNITS = ["s", "min", "OD600", "RFU", "AU", "rpm", "mmHg", "CFU/mL", "Volts", "Second", "°C", "[a.u.]", "(widgets)", "%"]
TITLES = [["Results of run 4"], ["Operator", "Ann"], ["Gain:", "80"], ["Exported", "2024-05-01"], ["[Data]"], []]
MARKERS = [["END"], [">>>>>End of data<<<<<"], ["Source: notebook 4"], ["*** 12 rows ***"], ["Checked by", "Bo"]]
SUMMARIES = {
    "Mean": statistics.fmean,
    "Mittelwert": statistics.fmean,
    "Keskiarvo": statistics.fmean,
    "Total": sum,
    "Yhteensä": sum,
    "SD": statistics.stdev,
    "SEM": lambda values: statistics.stdev(values) / len(values) ** 0.5,
    "n": len,
    "Max": max,
    "Min": min,
    "Median": statistics.median,
}
DATES = {
    "%Y-%m-%d": None,
    "%Y/%m/%d": None,
    "%d.%m.%Y": "day-first",
    "%d/%m/%Y": "day-first",
    "%m/%d/%Y": "month-first",
    "%m/%d/%y": "month-first",
    "%d-%b-%Y": None,
    "%b %d, %Y": None,
    "%Y-%m-%dT%H:%M:%S": None,
    "%Y-%m-%d %H:%M": None,
    "%m/%d/%Y %I:%M:%S %p": "month-first",
}


@dataclass
class Saved:
    """The rows of a file, what its columns should give, and the options that say how it was written."""

    rows: list
    numbers: dict
    labels: dict
    options: dict
    left_out: list = field(default_factory=list)


def written(value, decimals, mark, grouped):
    text = f"{value:{',' * grouped}.{decimals}f}"
    return text.translate(str.maketrans(".,", ",.")) if mark == "," else text


def time_column(draw, n, options):
    """Cells, and the numbers that they should give."""
    steps = np.cumsum([0] + [draw.randint(1, 9) for _ in range(n - 1)]).tolist()
    if draw.random() < 0.3:
        seconds = [14 + 1817 * step for step in steps]
        return [f"{s // 3600}:{s // 60 % 60:02}:{s % 60:02}" for s in seconds], seconds
    form = draw.choice(list(DATES))
    options["dates"] = DATES[form]
    first = datetime.datetime(2024, draw.randint(1, 12), draw.randint(1, 28), 9 * ("%M" in form))
    unit = datetime.timedelta(minutes=90) if "%M" in form else datetime.timedelta(days=1)
    days = [step / 16 if "%M" in form else step + 1 for step in steps]
    return [(first + step * unit).strftime(form) for step in steps], days


def table(draw):
    n, mark, grouped = draw.choice([5, 8, 12, 30, 70, 320]), draw.choice("..,"), draw.random() < 0.2
    saved = Saved([], {}, {}, {"decimal": mark})
    columns, places = {}, {}
    for name in draw.choice(NAMES)[: draw.choice([2, 2, 3])]:
        if not columns and draw.random() < 0.3:
            columns[name], saved.numbers[name] = time_column(draw, n, saved.options)
            continue
        decimals, scale = draw.choice([0, 1, 2, 3, 5]), draw.choice([10, 100, 5000, 3e6])
        centre = draw.choice([0, scale])
        values = [round(draw.gauss(centre, scale / 3), decimals) for _ in range(n)]
        if not columns and draw.random() < 0.5:
            values = list(range(start := draw.choice([0, 1]), start + n))
        saved.numbers[name], places[name] = values, decimals
        columns[name] = [written(value, decimals, mark, grouped) for value in values]
    if draw.random() < 0.5:
        kinds = [
            [f"s{i}" for i in range(n)],
            [draw.choice(["control", "wild type", "SD", "Max"]) for _ in range(n - 1)] + ["control"],
            [f"{i // 12 + 1}{mark}{i % 12 + 1}" for i in range(n)],
            [f"{i % 9:03}" for i in range(n)],
        ]
        saved.labels["group"] = draw.choice(kinds)
        columns = saved.labels | columns if draw.random() < 0.5 else columns | saved.labels
    names, rows = list(columns), [list(row) for row in zip(*columns.values(), strict=True)]

    closing = []
    if draw.random() < 0.4:
        # Words that no list holds, or none at all, must be known by their numbers.
        telling = len(places) > 1 and n >= 8
        labels = draw.sample([word for word in SUMMARIES if telling or word not in ("Keskiarvo", "Yhteensä")], 3)
        spare = [name for name in names if name not in places]
        for label in labels[: draw.randint(1, 3)] if spare else ["Total"] * telling:
            cells = {k: written(SUMMARIES[label](saved.numbers[k]), d + 2, mark, grouped) for k, d in places.items()}
            closing.append([cells.get(name, label if spare and name == spare[0] else "") for name in names])
    if draw.random() < 0.3:
        closing.append(draw.choice(MARKERS))
    saved.left_out = closing

    header = [names]
    if draw.random() < 0.4:
        header.append([draw.choice(UNITS) if name != "group" else "-" for name in names])
        header += [["-", *["Avg"] * (len(names) - 1)]] * (draw.random() < 0.2)
    if draw.random() < 0.2:
        for row in header + rows:
            row += ["note", "note"] if row is names else ["-", "-"] if row in header else ["ok", "p"]
        for row in closing:
            row += ["", ""] * (row not in MARKERS)
    titles = draw.sample(TITLES, draw.choice([0, 0, 1, 2, 4]))
    saved.rows = [*titles, *header, *rows, *[[]] * (draw.random() < 0.3), *closing]
    for _ in range(draw.choice([0, 0, 1, 2])):
        saved.rows.insert(
            draw.randint(len(titles) + len(header), len(saved.rows)), draw.choice([[], ["# lamp changed"]])
        )
    return saved


def as_text(draw, rows, mark):
    separator, quoted = draw.choice([",", ",", ";", "\t", "|", "   "]), draw.random() < 0.15
    # Thousands points between commas, with no decimal comma anywhere, are byte for byte a plain file of decimals.
    if separator == mark == "," and not any(re.search(r"\d,\d", cell) for row in rows for cell in row):
        separator = ";"
    width = max(map(len, rows)) * (draw.random() < 0.4 and separator != "   ")
    lines = []
    for row in rows:
        cells = row + [""] * (width - len(row))
        if separator == "   ":
            cells = [cell or "NA" for cell in cells]
        risky = separator[0] if len(row) > 1 else None
        lines.append(separator.join(f'"{c}"' if risky and (quoted or risky in c) else c for c in cells))
    ending = draw.choice(["\n", "\r\n"])
    return (ending.join(lines) + ending).encode(draw.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))


def as_workbook(rows, mark, numbers):
    def typed(cell):
        plain = cell.replace("." if mark == "," else ",", "").replace(",", ".")
        return float(plain) if re.fullmatch(r"-?\d+(\.\d+)?", plain) and cell not in numbers else cell

    book, file = openpyxl.Workbook(write_only=True), io.BytesIO()
    sheet = book.create_sheet()
    for row in rows:
        sheet.append([typed(cell) if not re.fullmatch(r"\d\d\.\d\d\.\d{4}", cell) else cell for cell in row])
    book.save(file)
    return file.getvalue()


def save(draw, saved, folder):
    if draw.random() < 0.05:
        labels = set(saved.labels.get("group", ()))
        name, content = "table.xlsx", as_workbook(saved.rows, saved.options["decimal"], labels)
    else:
        name, content = "table.csv", as_text(draw, saved.rows, saved.options["decimal"])
    path = folder / (name + draw.choice(["", "", "", "", ".gz", ".bz2", ".zip"]))
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr(name, content)
    else:
        path.write_bytes({".gz": gzip.compress, ".bz2": bz2.compress}.get(path.suffix, bytes)(content))
    return path


def read(path, saved, **options):
    table = open_table(path, **options)
    table = with_times(table, time_axes(table, saved.numbers))
    numbers = {name: finite_column(table, name) for name in saved.numbers}
    # A number with two readings that is read in the usual way must say so.
    for doubt in column_doubts(table, saved.numbers):
        if any(
            len(numbers[name]) != len(clean) or (numbers[name] != clean).any() for name, clean in saved.numbers.items()
        ):
            raise InputError(doubt)
    return table, numbers


def check(seed, folder):
    """Whether the file was read with no option."""
    draw = random.Random(seed)
    saved = table(draw)
    path, options = save(draw, saved, folder), {}
    while True:
        try:
            found, numbers = read(path, saved, **options)
            break
        except InputError as error:
            named = re.search(r"[Ss]et the option (decimal|dates) to", str(error))
            assert named and named[1] not in options, error
            options[named[1]] = saved.options[named[1]]
    for name, clean in saved.numbers.items():
        np.testing.assert_allclose(numbers[name], clean, rtol=1e-12, atol=0)
    for name, clean in saved.labels.items():
        assert [label.replace(",", ".") for label in text_column(found, name)] == [c.replace(",", ".") for c in clean]
    assert not saved.left_out or any("left out" in warning for warning in found.attrs["warnings"])
    return not options


@pytest.mark.filterwarnings("ignore:.*left out")
def test_summaries_below_whole_numbers_prove_the_mark(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text('name,y\na,769\nb,1.204\nc,2.305\nd,185\n\nMax,"2.305,00"\n')
    assert finite_column(open_table(path), "y").tolist() == [769, 1204, 2305, 185]


@pytest.mark.filterwarnings("ignore:.*left out")
def test_a_marker_has_as_many_words_as_an_aligned_table_has_columns(tmp_path):
    path = tmp_path / "table.txt"
    path.write_text("name   x   y\na   1   2.5\nb   2   4.5\nc   3   7.5\n>>>>>End of data<<<<<\n")
    assert finite_column(open_table(path), "y").tolist() == [2.5, 4.5, 7.5]


@pytest.mark.filterwarnings("ignore::misspec.MisspecWarning")
def test_no_combination_of_forms_is_misread(tmp_path):
    count, faults, at_once = int(os.environ.get("MISSPEC_COMBINATIONS", 150)), {}, 0
    for seed in range(count):
        try:
            at_once += check(seed, tmp_path)
        except AssertionError as fault:
            faults[seed] = str(fault)[:300]
    assert faults == {}
    print(f"{at_once:,} of {count:,} were read at once, and the others with the option that the message named.")
    assert at_once > 0.9 * count
