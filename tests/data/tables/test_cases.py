"""Tables as instruments and spreadsheets save them, from the file to the fit."""

import datetime
import gzip
import io
import json
import pickle
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from misspec import InputError, MisspecWarning
from misspec.curves import Curve, fit, fit_file
from misspec.data import read_table
from misspec.data.tables import (
    column_doubts,
    finite_column,
    label_column,
    midnight_doubts,
    open_table,
    stack_replicates,
    text_column,
    time_axes,
    with_times,
)
from misspec.data.tables.grids import _unpacking

X = [1, 2, 3, 4, 5, 6, 7, 8]
Y = [2.1, 3.9, 6.2, 8.0, 9.8, 12.1, 14.4, 15.7]
ROWS = "".join(f"{x},{y}\n" for x, y in zip(X, Y, strict=True))
NAMED = "sample,x,y\n" + "".join(f"s{row[0]},{row}" for row in ROWS.splitlines(keepends=True))
LINE = Curve("a + b * x", y="y", start={"a": 0, "b": 1})
SLOPE, INTERCEPT = np.polyfit(X, Y, 1)
quiet = pytest.mark.filterwarnings("ignore::misspec.MisspecWarning")


@pytest.fixture
def saved(tmp_path):
    def save(content, name="table.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (NAMED + "Mean,4.50,9.03\nSD,2.45,4.87\nSEM,0.87,1.72\n95% CI,2.05,4.07\n", r"10 \('Mean'\).*13"),
        (NAMED + "Keskiarvo,4.50,9.03\n", "Keskiarvo"),
        (NAMED + "Mean ± SD,4.5 ± 2.4,9.0 ± 4.9\n", "Mean ± SD"),
        (NAMED + "\nStatistics\nn,8,8\nMax,8,15.7\nEND\n", "Statistics"),
        (NAMED.replace("\n", "\nTotal,36,72.2\n", 1), "line 2"),
        (NAMED.replace("s5", "Subtotal,10,20.2\ns5") + "Subtotal,26,52.0\nTotal,36,72.2\n", "lines 6.*11.*12"),
        ("x,y\n" + ROWS + "36,72.2\n", "line 10"),
        ("x,y\n" + ROWS + "1,2.1\n8,15.7\n4.500,9.025\n", "lines 10.*11.*12"),
        ("x,y\n" + ROWS + ",72.2\n", "line 10"),
        ("x,y,note\n" + ROWS + "36,72.2,Total\n", "Total"),
        ("x,y\n" + ROWS + "Mean,9.03\nEND\n", "Mean.*END"),
        ("x,y\n" + ROWS + "(8 rows)\n", "8 rows"),
        ("x,y\n" + ROWS + "\nslope,intercept\n2.01,0.1\n", "lines 11.*12"),
        ("x,y\n" + ROWS + ">>>>>End of data<<<<<\n", "End of data"),
        ("x,y\n" + ROWS.replace("5,9.8", "x,y\n5,9.8"), "header comes again.*line 6"),
    ],
)
def test_what_is_no_observation_is_left_out_and_named(saved, text, named):
    with pytest.warns(MisspecWarning) as caught:
        table = read_table(saved(text))
    assert (table["x"].tolist(), table["y"].tolist()) == (X, Y)
    assert pd.Series([" ".join(str(each.message) for each in caught)]).str.contains(named).all()


@pytest.mark.parametrize("row", ["Max,9,18.2", "SD,9,18.2", "s9,8,15.7", "s9,5,9.4", "n,8,16.1"])
def test_an_observation_that_only_looks_like_a_summary_stays(saved, row):
    assert len(read_table(saved(NAMED + row))) == 9


def test_a_total_that_does_not_add_up_stays_with_a_warning(saved):
    with pytest.warns(MisspecWarning, match="kept as data.*line 10"):
        assert len(read_table(saved(NAMED + "Total,9,18.2"))) == 9


@pytest.mark.parametrize(
    "above",
    [
        *(f"x,y\nmin,{unit}\n" for unit in ("OD600", "RFU", "AU", "rpm", "mmHg", "CFU/mL", "Volts", "furlongs")),
        "x,y\nVolt,Volt\n",
        'TOA5,plot7,CR300,1234\nx,y\nDeg C,umol/m2/s\n"",Avg\n',
        "x,y\n20d,14n\n",
        "Operator,Ann\nx,y\n",
        "x,y\n[Data]\n",
        "Gain,80\n" * 120 + "x,y\n",
    ],
)
@quiet
def test_the_line_that_best_names_the_columns_is_the_header(saved, above):
    assert read_table(saved(above + ROWS)).to_dict("list") == {"x": X, "y": Y}
    with pytest.warns(MisspecWarning, match="left out above the data.*The names are from line"):
        open_table(saved(above + ROWS))


@quiet
def test_a_name_in_use_or_the_option_chooses_between_lines_of_words(saved):
    path = saved("pears,apples\ncrates,barrels\n" + ROWS)
    assert list(open_table(path, expected=["apples"])) == list(read_table(path, header=1)) == ["pears", "apples"]
    assert list(open_table(path, expected=["barrels"])) == list(read_table(path, header=2)) == ["crates", "barrels"]
    with pytest.raises(InputError, match="line 1: this does not name the 2 columns"):
        read_table(saved("Title\n" + ROWS), header=1)


def test_a_header_of_numbers(saved):
    decimals = "".join(f"{x + 20.5},{y},{y / 8 - 30}\n" for x, y in zip(X, Y, strict=True))
    with pytest.warns(MisspecWarning, match="line 1: this row of numbers is read as the header"):
        table = read_table(saved("0,1,2\n" + decimals))
    assert finite_column(table, "1").tolist() == finite_column(table, "column2").tolist() == Y
    assert len(read_table(saved("0,1,2\n" + decimals), header=0)) == 9
    with pytest.warns(MisspecWarning, match="read as the header"):
        assert read_table(saved(NAMED.replace("sample,x,y", "site,2021,2022")))["2022"].tolist() == Y
    assert len(read_table(saved("0 1\n0.5 1.61\n1.0 2.37\n1.5 3.22\n2.0 4.14\n"), columns=["t", "y"], header=0)) == 5


@pytest.mark.parametrize(
    "text",
    [
        "0,1\n0.05,1.3\n0.15,1.5\n0.25,1.7\n0.35,1.9\n",
        "site,2021,2022\nElm,1500,1600\nOak,2250,2130\nAsh,1870,2660\nFir,2610,1890\n",
        "well,0.1,1,10\np1,0.11,0.15,0.19\np2,0.21,0.25,0.29\np3,0.31,0.35,0.39\np4,0.41,0.45,0.49\n",
    ],
)
def test_numbers_that_are_unlike_the_data_name_them(saved, text):
    with pytest.warns(MisspecWarning, match="read as the header"):
        assert list(read_table(saved(text))) == text.split()[0].split(",")


@pytest.mark.parametrize("text", ["group,y\nA,NA\nB,2.5\nC,3\nD,NA\n", "id,y\nblank,0.1\n1,3.1\n2,3.3\nctrl,1.2\n"])
def test_odd_rows_at_either_end_stay(saved, text):
    assert read_table(saved(text)).index.tolist() == [2, 3, 4, 5]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_short_files_with_signs_in_their_names(saved, encoding):
    assert read_table(saved("°C,°F\n0,32\n10,50\n".encode(encoding))).to_dict("list") == {"°C": [0, 10], "°F": [32, 50]}


def test_one_file_has_one_decimal_mark(saved):
    rows = ["1\t1.500\n"] * 200
    table = read_table(saved("".join(["x\ty\n", *rows, "1.234.567\t2.500\n", *rows])))
    assert set(table["y"]) == {1500, 2500}
    with pytest.raises(InputError, match=r"1\.974 has two readings.*option decimal"):
        read_table(saved("x\ty\n1\t987\n2\t1.974\n"))
    table = read_table(saved("x\ty\n1\t1.500\n2\t1.974\n"))
    assert "1.500 is read as 1.5. If it means 1500" in column_doubts(table, ["y"])[0]


def test_a_column_is_at_fault_only_when_it_is_used(saved):
    table = open_table(saved("x\ty\twells\tnote\tnote\n1\t2\t101,201\ta\tb\n2\t4\t102,202\ta\tb\n"))
    assert finite_column(table, "y").tolist() == [2, 4]
    with pytest.raises(InputError, match="line 2: 101,201 has two readings"):
        finite_column(table, "wells")
    with pytest.raises(InputError, match="line 1: 2 columns are named 'note'"):
        label_column(table, "Note")
    frame = pd.DataFrame([[x, y, "a", "b"] for x, y in zip(X, Y, strict=True)], columns=["x", "y", "note", "note"])
    assert LINE.fit(frame, rng=0).parameters["b"] == pytest.approx(SLOPE)
    with pytest.raises(InputError, match="2 columns are named 'note'"):
        label_column(frame, "note")


def test_labels_keep_their_spelling(saved):
    table = read_table(saved("plot,id,dose,y\n1.1,007,1.0,1\n1.10,07,2.5,2\n1.1,7,1,3\n"))
    assert table["plot"].tolist() == [1.1] * 3
    for each in (table, table.reset_index(drop=True), pickle.loads(pickle.dumps(table))):
        assert label_column(each, "plot").tolist() == ["1.1", "1.10", "1.1"]
    assert text_column(table.iloc[::-1][:2], "id").tolist() == ["7", "07"]
    assert label_column(table, "dose").tolist() == [1, 2.5, 1]
    assert text_column(table.assign(plot=[5.0, 6.0, 7.0]), "plot").tolist() == ["5", "6", "7"]
    assert json.loads(json.dumps(table.attrs))["source"].endswith("table.csv")


@pytest.mark.parametrize(
    ("cells", "numbers", "statement"),
    [
        (["2024-02-28", "2024-03-01"], [1, 3], "days since 2024-02-27, so that 2024-02-28 is day 1"),
        (["03/04/2024", "13/04/2024"], [1, 11], "2024-04-03 is day 1 (read as day-first)"),
        (["03/04/24", "03/14/24"], [1, 11], "2024-03-04 is day 1 (read as month-first)"),
        (["01.02.2024", "01.03.2024"], [1, 30], "read as day-first"),
        (["1 Mar 2024", "March 3, 2024", "05-Mar-24"], [1, 3, 5], "2024-03-01 is day 1"),
        (["2024-01", "2024-03"], [1, 61], "2024-01-01 is day 1"),
        (["2024-03-01 06:00", "2024-03-02T18:00:00.0"], [0, 1.5], "days since 2024-03-01 06:00:00."),
        (["2024-03-31T01:00+01:00", "2024-03-31T08:00+02:00"], [0, 0.25], "since 2024-03-31 00:00:00 UTC"),
        (["3/13/2024 12:00 AM", "3/13/2024 12:00 PM", "3/13/2024 6:00 PM"], [0, 0.5, 0.75], "month-first"),
        (["0:00:14", "30:00:14,5", "-0:01:00"], [14, 108014.5, -60], "seconds since 0:00:00."),
        (["1 day, 2:00:00", "0 days 00:00:01", "1.02:00:00"], [93600, 1, 93600], "seconds"),
        (["9:30", "1:15 pm"], [34200, 47700], "read as h:mm"),
        (["0:30.5", "1:15.0"], [30.5, 75], "read as m:ss"),
        (["23:00:00", "23:30:00", "00:00:00", "00:30:00"], [82800, 84600, 86400, 88200], "runs on past midnight"),
        (pd.to_datetime(["2024-03-01", "2024-03-03"]), [1, 3], "2024-03-01 is day 1"),
        (pd.to_datetime(["2024-03-01 01:00", "2024-03-01 13:00"]).tz_localize("Etc/GMT-1"), [0, 0.5], "00:00:00 UTC"),
        (pd.to_timedelta([90, 100], unit="min"), [5400, 6000], "seconds"),
        (pd.period_range("2024-01", periods=2, freq="M"), [1, 32], "2024-01-01 is day 1"),
        ([datetime.time(1), datetime.time(2, 0, 1)], [3600, 7201], "seconds"),
    ],
)
def test_times_become_numbers(cells, numbers, statement):
    table = pd.DataFrame({"t": cells})
    axes = time_axes(table, ["t"])
    assert finite_column(with_times(table, axes), "t").tolist() == numbers
    assert statement in str(axes["t"])


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["03/04/2024", "04/04/2024"], 'option dates to "day-first" for 2024-04-03, or "month-first" for 2024-03-04'),
        (["13/04/2024", "14/04/2024", "04/15/2024"], "line 4.*'04/15/2024' is no date when read day-first"),
        (["2024-02-28", "2024-02-30"], "line 3.*is no date"),
        (["2024-02-28", "soon", "2024-03-01"], "line 3.*'soon' is not a date"),
        (["0:01:00", "NA", "0:03:00"], "line 3.*missing"),
        (["2024-03-01T01:00Z", "2024-03-01T02:00"], "line 3.*time zone"),
    ],
)
def test_times_that_are_refused(saved, cells, message):
    table = read_table(saved("t,y\n" + "".join(f"{cell},1\n" for cell in cells)))
    with pytest.raises(InputError, match=message):
        time_axes(table, ["t"])


def test_times_that_could_be_misread_draw_a_warning():
    table = pd.DataFrame({"t": [f"{hour % 24}:00" for hour in range(0, 60, 6)], "day": np.arange(20240125, 20240135)})
    assert "row 4, column 't': the time starts again" in midnight_doubts(table, time_axes(table, ["t"]))[0]
    assert column_doubts(table, ["day"]) == []
    assert "If it is a date" in column_doubts(table[:7], ["day"])[0]


def test_other_tables_count_from_the_origin_of_the_fitted_one(saved):
    rows = [f"{x:02}/03/2024,{y}\n" for x, y in zip(X, Y, strict=True)]
    table, late = (read_table(saved("x,y\n" + "".join(part)), dates="day-first") for part in (rows, rows[4:]))
    fits = fit({"line": LINE}, table, test=late, rng=0)
    found = fits.models["line"]
    assert [found.parameters[name] for name in "ab"] == pytest.approx([INTERCEPT, SLOPE])
    assert fits.data["x"].tolist() == X[4:]
    for new in (["2024-03-10"], ["10/03/2024"], [np.datetime64("2024-03-10")], [10.0]):
        assert found.predict({"x": new}) == pytest.approx([INTERCEPT + 10 * SLOPE])
    with pytest.warns(MisspecWarning, match="taken as days since 2024-02-29"):
        fit({"line": LINE}, table, test={"x": [9.0, 10.0], "y": [18.0, 20.0]}, rng=0)
    own = with_times(late, time_axes(late, ["x"]))
    assert found.predict(own) == pytest.approx(found.predict(late))
    assert "x is in days since 2024-02-29" in str(fits) and "x is in days since 2024-02-29" in str(found)
    assert fits.to_dict()["line"]["times"] == {"x": {"unit": "days", "origin": "2024-02-29"}}


def test_times_in_a_workbook_and_between_spaces(saved, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["day", "clock", "elapsed", "y"])
    for i in (0, 1, 2):
        moment = datetime.datetime(2024, 3, 1 + i, 6)
        book.active.append([moment, datetime.time(i, 30), datetime.timedelta(hours=13 * i), 0.5 + i])
    book.save(tmp_path / "book.xlsx")
    table = read_table(tmp_path / "book.xlsx")
    numbers = with_times(table, time_axes(table, table.columns)).to_numpy().T.tolist()
    assert numbers[:3] == [[0, 1, 2], [1800, 5400, 9000], [0, 46800, 93600]]
    table = read_table(saved("time y\n2024-03-01 06:00 1.5\n2024-03-01 18:00 2.5\n"))
    assert with_times(table, time_axes(table, ["time"])).to_dict("list") == {"time": [0, 0.5], "y": [1.5, 2.5]}


@quiet
@pytest.mark.parametrize(
    ("header", "y", "labels"),
    [
        ("x,a1,a2,b1", "a*,b1", ["a1", "a1", "a2", "b1", "b1"]),
        ("x,a,a,b", ["a", "b"], ["a", "a", "a", "b", "b"]),
        ("x,a,,b", "a, b", ["a", "a", "a", "b", "b"]),
        ("x,a,,b\n,1,2,1", "a, b", ["a", "a", "a", "b", "b"]),
    ],
)
def test_replicates_become_rows(saved, header, y, labels):
    table = open_table(saved(f"{header}\n10,0.5,0.25,7.5\n20,1.5,,8.5\n"), expected=["a"])
    stacked, name = stack_replicates(table, y)
    assert (stacked["x"].tolist(), stacked[name].tolist()) == ([10, 20, 10, 10, 20], [0.5, 1.5, 0.25, 7.5, 8.5])
    assert stacked["column"].tolist() == labels
    assert "replicates with no value are left out" in stacked.attrs["warnings"][-1]


def test_the_column_of_a_replicate_is_a_label_for_per_and_groups():
    wide = {"x": X, "A": Y, "B": np.multiply(Y, 3), "C": np.multiply(Y, 2)}
    found = LINE.replace(y=["A", "B"], per={"a": "column", "b": "column"}).fit(wide, rng=0)
    assert [found.parameters[f"b[{name}]"] for name in "AB"] == pytest.approx([SLOPE, 3 * SLOPE])
    fits = fit({"line": LINE.replace(y="A,B,C")}, wide, groups="column", rng=0)
    assert fits.groups.tolist() == list("A" * 8 + "B" * 8 + "C" * 8)
    assert fits.models["line"].parameters["b"] == pytest.approx(2 * SLOPE)
    with pytest.raises(InputError, match=r"no column matches 'D\*'"):
        LINE.replace(y="D*").fit(wide)


def zipped(**members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def test_packed_tables(saved):
    text, frame = f"x,y\n{ROWS}".encode(), pd.DataFrame({"x": X, "y": Y})
    files = {
        "a.csv.GZ": gzip.compress(text),
        "a.zip": zipped(**{"run/a.csv": text, "__MACOSX/run/._a.csv": b"\0", "README.txt": "About"}),
        "a.parquet": frame.set_index("x").to_parquet(),
        "b.zip": zipped(**{"b.parquet": frame.to_parquet()}),
    }
    for name, content in files.items():
        assert read_table(saved(content, name)).to_dict("list") == {"x": X, "y": Y}
        with pytest.raises(InputError, match=r"cannot be (unpacked|read as Parquet)"):
            read_table(saved(content[:-9], name))
    with pytest.raises(InputError, match=r"holds 2 files, 'a', 'b'"):
        read_table(saved(zipped(a=text, b=text), "a.zip"))


@pytest.mark.parametrize(("limit", "size"), [("MAX_UNPACKED_BYTES", 50), ("MAX_UNPACKED_LINES", 8)])
def test_unpacked_input_has_limits(saved, monkeypatch, limit, size):
    monkeypatch.setattr(_unpacking, limit, size)
    text = f"x,y\n{ROWS}".encode()
    for name, content in {"a.gz": gzip.compress(text), "a.zip": zipped(a=text)}.items():
        with pytest.raises(InputError, match="unpacks to more than"):
            read_table(saved(content, name))


def test_standard_input(cli, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(f"x,y\n{ROWS}".encode("utf-16"))))
    outcome = cli(
        "compare", "-", "--y", "y", "--model", "line=a+b*x", "--model", "flat=a", "--start", "a=0,b=1", "--json"
    )
    assert json.loads(outcome.out)["fits"]["line"]["parameters"]["b"] == pytest.approx(SLOPE)


@pytest.mark.parametrize(
    ("name", "rows", "model", "expected"),
    [
        ("clock", 61, "logistic", {"K": 1.204, "r": 0.440, "half": 13.09, "sigma": 0.01265}),
        ("dates", 45, "line", {"b": 0.3081, "sigma": 0.6243}),
        ("footer", 61, "peak", {"mu": 531.998, "A": 904.3, "sigma": 10.36}),
        ("scope", 80, "rc", {"tau": 2.211e-4, "V": 3.298, "sigma": 0.01995}),
        ("logger", 48, "q10", {"R": 1.084, "k": 0.07139, "sigma": 0.07046}),
        ("numbered-columns", 24, "line", {"b": 1.2185, "a": 4.60, "sigma": 2.268}),
        ("counted-columns", 30, "line", {"b": -1.994, "sigma": 0.2079}),
    ],
)
@quiet
def test_exports_give_the_least_squares_values(shared, name, rows, model, expected):
    fits = fit_file(shared / "cases" / "reports" / f"{name}.toml", rng=0, restarts=0)
    assert len(fits.data) == rows
    assert {key: fits.models[model].parameters[key] for key in expected} == pytest.approx(expected, rel=1.2e-3)
