import datetime
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from misspec import InputError, MisspecWarning
from misspec.data import read_table
from misspec.data.tables.columns._finding import find_column, finite_column, label_column
from misspec.data.tables.grids import _sheet

PLAIN = "time,signal\n0,0.251\n1,-12.5\n2,1500.75\n"
GERMAN = "time;signal\n0;0,251\n1;-12,5\n2;1500,75\n"
CLEAN = {"time": [0, 1, 2], "signal": [0.251, -12.5, 1500.75]}


@pytest.fixture
def read(tmp_path):
    def write_and_read(content, name="table.csv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, **options)

    return write_and_read


FORMS = {
    "plain": PLAIN,
    "semicolons": PLAIN.replace(",", ";"),
    "tabs": PLAIN.replace(",", "\t"),
    "bars": PLAIN.replace(",", "|"),
    "aligned": "  time    signal\n     0     0.251\n     1\t-12.5  # a remark\n     2   1500.75\n",
    "aligned with tabs": "time\tsignal\n0\t\t0.251\n1\t\t-12.5\n2\t1500.75\n",
    "decimal commas": GERMAN,
    "decimal commas and spaces": GERMAN.replace(";", " "),
    "quoted decimal commas": 'time,signal\n0,"0,251"\n1,"-12,5"\n2,"1500,75"\n',
    "thousands commas": PLAIN.replace("1500.75", '"1,500.75"'),
    "thousands points": GERMAN.replace("1500", "1.500"),
    "thousands spaces": GERMAN.replace("1500", "1\u202f500"),
    "title": "Run 4 of the experiment\n\n" + PLAIN,
    "title with a comma": "Smith, 2024\n" + PLAIN,
    "padded title": "Results,\n,\n" + PLAIN,
    "notes that look like data": "Temperature,23.5\nRuns,3\n\n" + PLAIN,
    "footnote": PLAIN + "\nSource: notebook 4\n",
    "units": PLAIN.replace("\n", "\ns,mV\n", 1),
    "units in brackets": PLAIN.replace("\n", "\n[s],[arbitrary]\n", 1),
    "comments": "# one, two, three\n" + PLAIN.replace("\n1", "\n# lamp changed\n1"),
    "header in a comment": "# a long story\n# time signal\n0 0.251\n1 -12.5\n2 1500.75\n",
    "header after a percent sign": "% time signal\n0 0.251\n1 -12.5\n2 1500.75\n",
    "byte-order mark": PLAIN.encode("utf-8-sig"),
    "utf-16": PLAIN.replace(",", "\t").encode("utf-16"),
    "windows line ends": PLAIN.replace("\n", "\r\n"),
    "doubled carriage returns": PLAIN.replace("\n", "\r\r\n"),
    "old mac line ends": PLAIN.replace("\n", "\r"),
    "empty lines": "\n" + PLAIN.replace("\n", "\n\n"),
    "rows of separators": PLAIN.replace("\n1", "\n,\n1") + ",\n,\n",
    "declared separator": "sep=;\n" + GERMAN,
    "trailing separators": PLAIN.replace("\n", ",\n"),
    "trailing separators on some rows": PLAIN.replace(".5\n", ".5,,\n"),
    "spaces round cells": PLAIN.replace(",", " , "),
    "all quoted": '"time","signal"\n"0","0.251"\n"1","-12.5"\n"2","1500.75"\n',
    "typeset minus": PLAIN.replace("-", "−").encode("utf-8-sig"),
    "fortran exponents": PLAIN.replace("0.251", "2.51D-01"),
    "markdown": "| time | signal |\n|:--|--:|\n| 0 | 0.251 |\n| 1 | -12.5 |\n| 2 | 1500.75 |\n",
    "underlined header": PLAIN.replace(",", "  ").replace("\n", "\n----  ------\n", 1),
    "no-break spaces": GERMAN.replace(";", "\xa0").replace("1500", " 1\xa0500").encode("utf-8-sig"),
    "header and units in comments": "# time signal\n# s mV\n0 0.251\n1 -12.5\n2 1500.75\n",
    "code fence": f"```csv\n{PLAIN}```\n",
    "everything at once": ("Messung über Nacht;\n;\n" + GERMAN.replace("\n1", "\n;\n1") + ";\n").encode("cp1252"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_table(read, form):
    assert read(FORMS[form]).to_dict("list") == CLEAN


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("y\n0.251\n1.5\n", {"y": [0.251, 1.5]}),
        ("y\n0,251\n1,5\n2\n", {"y": [0.251, 1.5, 2]}),
        ("Title\nlog loss\n0,251\n1,5\n", {"log loss": [0.251, 1.5]}),
        ("x,y\n0,251\n1,5\n", {"x": [0, 1], "y": [251, 5]}),
        ("1 2.5\n3 4.5\n", {"column1": [1, 3], "column2": [2.5, 4.5]}),
        ("nm,400,500\n1,0.5,0.25\n2,0.5,0.75\n", {"nm": [1, 2], "400": [0.5, 0.5], "500": [0.25, 0.75]}),
        (",0,1\n0,0.5,1.5\n1,2.5,3.5\n", {"column1": [0, 1], "0": [0.5, 2.5], "1": [1.5, 3.5]}),
        ('"a" "b"\n"1" 0.5 2\n"2" 1.5 3\n', {"column1": [1, 2], "a": [0.5, 1.5], "b": [2, 3]}),
        ("t (s) U (mV)\n1 2\n3 4\n", {"t (s)": [1, 3], "U (mV)": [2, 4]}),
        ("# t (s)  U (mV)\n1 2\n3 4\n", {"t (s)": [1, 3], "U (mV)": [2, 4]}),
        ("# run\n5 2\n3 4\n", {"column1": [5, 3], "column2": [2, 4]}),
        ("# y\n1 2\n2 4\n", {"#": [1, 2], "y": [2, 4]}),
        ("    a    b\n0  0.5  2\n1  1.5  3\n", {"column1": [0, 1], "a": [0.5, 1.5], "b": [2, 3]}),
        ("#,y\n1,0.5\n2,0.75\n", {"#": [1, 2], "y": [0.5, 0.75]}),
        ("name,y\nrun 1 a,5\nrun 2 b,6\n", {"name": ["run 1 a", "run 2 b"], "y": [5, 6]}),
        ("name,y\nrun 1,5\nrun 2,6\n", {"name": ["run 1", "run 2"], "y": [5, 6]}),
        ("x, y\n1, 2.5\n3, 4\n", {"x": [1, 3], "y": [2.5, 4]}),
        ("x,\ty\n1,\t2\n3,\t4\n", {"x": [1, 3], "y": [2, 4]}),
        ("dose (mg),n\n1 000,5\n2 000,6\n", {"dose (mg)": [1000, 2000], "n": [5, 6]}),
        ("Smith, Jones\nx y\n1 2,5\n2 3,5\n", {"x": [1, 2], "y": [2.5, 3.5]}),
        ("tags,y\na;b,1.5\nc;d,2.5\n", {"tags": ["a;b", "c;d"], "y": [1.5, 2.5]}),
        ('pipe,y\n5" long,1\n6" long,2\n', {"pipe": ['5" long', '6" long'], "y": [1, 2]}),
        ("country,y\nNA,1\nDE,2\n", {"country": ["NA", "DE"], "y": [1, 2]}),
        ("a,b\nx,y\nz,w\n", {"a": ["x", "z"], "b": ["y", "w"]}),
        ("n;y\n1.234;0,5\n12;1,5\n", {"n": [1234, 12], "y": [0.5, 1.5]}),
        ("x\t\ty\n1\t\t2\n3\t\t4\n", {"x": [1, 3], "y": [2, 4]}),
        ("Notes:,Ann\nm,T\n1,2\n3,4\n", {"m": [1, 3], "T": [2, 4]}),
        ("a,b\nV,A\n1,2\n3,4\n", {"a": [1, 3], "b": [2, 4]}),
    ],
)
def test_layouts(read, text, expected):
    assert read(text).to_dict("list") == expected


def test_the_index_holds_line_numbers(read):
    table = read('Title\n\nnote,y\n"two\n\nlines",1\n# gap\n\nlast,2\n')
    assert table.index.tolist() == [4, 9]
    assert table["note"].tolist() == ["two\n\nlines", "last"]


def test_evidence_far_down_the_file_counts(read):
    table = read("x;y\n" + "1;1,234\n" * 400 + "2;0,5\n")
    assert table["y"].iloc[[0, -1]].tolist() == [1.234, 0.5]


@pytest.mark.parametrize(
    ("text", "line", "point", "comma"),
    [
        ('x,y\n1,12\n2,"1,234"\n', 3, 1234, 1.234),
        ("x;y\n1;1.234\n2;12\n", 2, 1.234, 1234),
        ("y\n1,234\n5,678\n", 2, 1234, 1.234),
    ],
)
def test_two_readings_are_refused_until_the_option_settles_them(read, text, line, point, comma):
    with pytest.raises(InputError, match=rf"column 'y', line {line}: 1.234 has two readings.*option decimal"):
        read(text)
    assert read(text, decimal=".").loc[line, "y"] == point
    assert read(text, decimal=",").loc[line, "y"] == comma


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "no rows of data"),
        ("x,y\n", {}, "no rows of data"),
        ("# only\n", {}, "no rows of data"),
        ("x,y\n1,5,2,5\n2,5,3,5\n", {}, "line 2: 4 cells where the table has 2.*decimal commas"),
        ("x,y\n1,2,5\n2,3,5\n", {}, "line 2: 3 cells where the table has 2"),
        ("x,y\n1,2\n3,4,5\n6,7\n", {}, "line 3: 3 cells where the table has 2"),
        ("x y z\n1 2 3\n4 5\n6 7 8\n", {}, "line 3: 2 cells where the table has 3.*NA"),
        ("1 2\n3 4 5\n6 7 8\n", {}, "line 1: 2 cells where the table has 3"),
        ('x,y\n"a,1\nb,2\n', {}, "line 2: a quote"),
        ("x,y\n1,2\x003\n", {}, "line 2: a NUL"),
        ("1 2\n3 4\n", {"columns": ["a", "b", "c"]}, "gives 3 names, but the table has 2"),
        (PLAIN, {"columns": "ab"}, "list of names"),
        (PLAIN, {"decimal": ";"}, "decimal must be one of"),
        (PLAIN, {"separator": ";;"}, "one character"),
        (PLAIN, {"sheet": 1}, "not a workbook"),
        (PLAIN, {"name": "table.xlsx"}, "rename it"),
    ],
)
def test_refusals_name_the_cause(read, content, options, message):
    with pytest.raises(InputError, match=message):
        read(content, **options)


@pytest.mark.parametrize("name", ["absent.csv", "absent.xlsx"])
def test_a_missing_file(tmp_path, name):
    with pytest.raises(InputError, match="No such file"):
        read_table(tmp_path / name)


def test_columns_option(read):
    assert read("Three word title\n1 2\n3 4\n", columns=["a", "b"]).to_dict("list") == {"a": [1, 3], "b": [2, 4]}
    assert read("0,25\n1,5\n", columns=["a"])["a"].tolist() == [0.25, 1.5]
    assert read("0,25\n1,5\n", columns=["a", "b"])["b"].tolist() == [25, 5]
    assert read("B,A\n1,2\n", columns=["a", "b"]).to_dict("list") == {"b": [1], "a": [2]}
    with pytest.warns(MisspecWarning, match="line 1: the option columns replaces this header"):
        assert read(PLAIN, columns=["a", "b"])["a"].tolist() == CLEAN["time"]


def test_nothing_that_could_be_data_is_dropped_unseen(read):
    with pytest.warns(MisspecWarning, match=r"summaries.*line 4 \('Total'\)"):
        table = read("name,y\na,1\nb,2\nTotal,3\n")
    assert table["y"].tolist() == [1, 2]
    assert len(table.attrs["warnings"]) == 1
    with pytest.warns(MisspecWarning, match="line 3: rows that start with #"):
        read("name,y\na,1\n#2,2\nc,3\n")
    with pytest.warns(MisspecWarning, match="header on line 4, and line 2 is taken for a note"):
        assert read("Operator,Ann\nRuns,2\n\nname,y\na,1\nb,2\n")["y"].tolist() == [1, 2]
    with pytest.warns(MisspecWarning, match="left out below the data.*line 5"):
        assert len(read("name,y\na,1\nb,2\n\nc,\n")) == 2
    assert len(read("method,y\nmean,1\nmax,2\nmean,3\n")) == 3


@pytest.mark.parametrize("line", [2, 3, 5])
@pytest.mark.parametrize("column", ["x", "y"])
@pytest.mark.parametrize(
    ("cell", "fault"),
    [
        ("", "is missing"),
        ("n/a", "is missing"),
        ("#N/A", "is missing"),
        ("#DIV/0!", "'#DIV/0!' is not a number"),
        ("12 mV", "'12 mV' is not a number"),
        ("10²", "is not a number"),
        ("1.5", "decimal mark"),
        ("inf", "inf is not a finite number"),
    ],
)
def test_a_bad_cell_is_named_wherever_it_stands(read, line, column, cell, fault):
    rows = [["x", "y"], ["0,5", "1,5"], ["0,25", "2,5"], ["0,75", "3,5"], ["1,5", "4,5"]]
    rows[line - 1]["xy".index(column)] = cell
    table = read("\n".join(map(";".join, rows)).encode("utf-8-sig"))
    with pytest.raises(InputError, match=rf"table.csv, line {line}, column '{column}': .*{fault}"):
        finite_column(table, column)


def test_finding_columns(read):
    table = read("Time (s), Peak Height ,t,T,group\n1,2,3,4,a\n5,6,7,8,\n")
    assert [find_column(table, name) for name in ("time", "peak_height", "T")] == ["Time (s)", "Peak Height", "T"]
    with pytest.raises(InputError, match=r"Did you mean 'Peak Height'.*from line 1"):
        find_column(table, "peak_hight")
    with pytest.raises(InputError, match="could be the column 't' or 'T'"):
        find_column(table, "t ")
    with pytest.raises(InputError, match="line 3, column 'group': the value is missing"):
        label_column(table, "Group")
    with pytest.raises(InputError, match=r"No header with 2 names.*option columns"):
        find_column(read("1 2\n3 4\n"), "x")
    with pytest.raises(InputError, match="row 1, column 'y': 'b' is not a number"):
        finite_column(pd.DataFrame({"y": ["1", "b"]}), "y")


def save_workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, cells in sheets.items():
        sheet = book.create_sheet(name)
        for place, rows in cells.items():
            for i, row in enumerate(rows):
                for j, value in enumerate(row):
                    sheet[place].offset(i, j).value = value
    book.save(path)
    return path


def test_workbook(tmp_path):
    day = datetime.date(2024, 3, 1)
    rows = [["day", "x", "y"], [day, 1.234, "0,5"], [], [day, 2.345, 7]]
    path = save_workbook(tmp_path / "book.xlsx", Notes={"A1": [["About"]]}, Data={"B2": [["Title"]], "B4": rows})
    table = read_table(path)
    assert table.to_dict("list") == {"day": ["2024-03-01"] * 2, "x": [1.234, 2.345], "y": [0.5, 7]}
    assert table.index.tolist() == [5, 7]


def test_several_sheets_need_the_option(tmp_path):
    path = save_workbook(tmp_path / "book.xlsx", one={"A1": [["y"], [1], [2]]}, two={"A1": [["y"], [3], [4]]})
    with pytest.raises(InputError, match=r"'one', 'two' all hold numbers.*option sheet"):
        read_table(path)
    assert read_table(path, sheet="two")["y"].tolist() == read_table(path, sheet=2)["y"].tolist() == [3, 4]
    with pytest.raises(InputError, match="no sheet 3"):
        read_table(path, sheet=3)


def test_workbook_limits(tmp_path, monkeypatch):
    path = save_workbook(tmp_path / "book.xlsx", one={"A1": [["y"], [1]], "XFD1048576": [[1]]})
    with pytest.raises(InputError, match="spans 1,048,576 rows and 16,384 columns"):
        read_table(path)
    book = openpyxl.load_workbook(path)
    book.active["XFD1048576"].value, book.active["XFD1048576"].number_format = None, "0.0"
    book.save(path)
    assert read_table(path)["y"].tolist() == [1]
    monkeypatch.setattr(_sheet, "MAX_UNPACKED_BYTES", sum(m.file_size for m in zipfile.Path(path).root.infolist()) - 1)
    with pytest.raises(InputError, match="unpacks to more than"):
        read_table(path)


@pytest.mark.parametrize(
    ("name", "skipped"),
    [
        ("firas/firas_monopole_spec_v1.txt", 0),
        ("uci/concrete.txt", 0),
        ("uci/yacht.txt", 0),
        ("nist_strd/Misra1a.dat", 60),
    ],
)
def test_real_files_match_numpy(shared, name, skipped):
    path = shared / "data" / name
    np.testing.assert_array_equal(read_table(path), np.loadtxt(path, skiprows=skipped))


@st.composite
def saved_tables(draw):
    separator = draw(st.sampled_from([",", ", ", ";", "; ", "\t", "|", "  "]))
    comma = draw(st.booleans())
    numbers = st.integers(-5000, 5000) | st.floats(allow_nan=False, allow_infinity=False) | st.floats(-9, 9, width=16)
    width = draw(st.integers(1, 4))
    values = draw(st.lists(st.lists(numbers, min_size=width, max_size=width), min_size=2, max_size=6))
    quote = '"' if (comma and "," in separator) or draw(st.booleans()) else ""
    names = ["dose", "Größe", "y_2", "rate"][:width]
    cells = [[repr(value).replace(".", "," if comma else ".") for value in row] for row in values]
    lines = [separator.join(quote + cell + quote for cell in row) for row in [names, *cells]]
    padding = separator * (width - 1) * draw(st.booleans())
    for extra in draw(st.lists(st.sampled_from(["", padding, "# a note, or two; 1"]), max_size=3)):
        lines.insert(draw(st.integers(0, len(lines))), extra)
    title = draw(st.sampled_from([[], ["Results of the third run" + padding], ["Export" + padding, padding]]))
    text = draw(st.sampled_from(["\n", "\r\n"])).join(title + lines)
    return text.encode(draw(st.sampled_from(["utf-8-sig", "utf-16"]))), names, values


@settings(max_examples=150, derandomize=True, database=None, deadline=None)
@given(saved_tables())
def test_a_table_in_any_dialect_comes_back_exactly_or_is_called_ambiguous(tmp_path_factory, saved):
    content, names, values = saved
    path = tmp_path_factory.getbasetemp() / "dialect.csv"
    path.write_bytes(content)
    try:
        table = read_table(path)
    except InputError as error:
        assert "has two readings" in str(error)
    else:
        assert list(table.columns) == names
        np.testing.assert_array_equal(table.to_numpy(float), values)


@pytest.mark.filterwarnings("ignore::misspec.MisspecWarning")
@settings(max_examples=200, derandomize=True, database=None, deadline=None)
@given(
    st.lists(
        st.sampled_from([*'10.,;\t "#\n\n\n\rxe-|é', "1,5", "2.5", "NA", "9" * 25, "Total", "True", "sep=", "\x0c"])
    ),
    st.sampled_from([{}, {}, {"decimal": ","}, {"separator": "space"}, {"columns": ["a", "b"]}]),
)
def test_any_text_gives_a_table_or_an_input_error(tmp_path_factory, pieces, options):
    path = tmp_path_factory.getbasetemp() / "noise.csv"
    path.write_bytes("".join(pieces).encode())
    try:
        table = read_table(path, **options)
        assert table.size and table.index.is_monotonic_increasing and table.columns.is_unique
        assert all(np.isfinite(finite_column(table, name)).all() for name in table.columns)
    except InputError as error:
        assert "noise.csv" in str(error)
