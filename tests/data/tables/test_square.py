import numpy as np
import pandas as pd
import pytest

from misspec import InputError
from misspec.data.tables import read_square

STEPS = np.arange(1, 7)
MATRICES = {
    "decaying": 2.5 * 0.6 ** abs(STEPS - STEPS[:, None]),
    "tiny": 1e-9 * (-0.6) ** abs(STEPS - STEPS[:, None]),
    "whole": np.diag(STEPS),
    "brownian": np.minimum.outer(STEPS, STEPS),
}
FORMS = {
    "bare": lambda table: table.to_csv(index=False, header=False),
    "pandas": lambda table: table.to_csv(),
    "pandas without the index": lambda table: table.to_csv(index=False),
    "R": lambda table: table.add_prefix("V").rename(index=lambda row: str(row + 1)).to_csv(quoting=2),
    "redshifts": lambda table: table.set_axis(STEPS / 8).set_axis(STEPS / 8, axis=1).to_csv(),
    "named rows": lambda table: table.rename(index="r{}".format).to_csv(header=False),
}


@pytest.mark.parametrize("form", FORMS)
def test_labels_are_told_from_numbers(form, tmp_path):
    for matrix in MATRICES.values():
        (tmp_path / "matrix.csv").write_text(FORMS[form](pd.DataFrame(matrix)))
        np.testing.assert_array_equal(read_square(tmp_path / "matrix.csv"), matrix)


@pytest.mark.parametrize("cell", ["#DIV/0!", "about 2.5", ""])
def test_a_bad_first_cell_does_not_turn_its_row_and_column_into_labels(cell, tmp_path):
    text = FORMS["bare"](pd.DataFrame(MATRICES["decaying"]))
    (tmp_path / "matrix.csv").write_text(cell + text.removeprefix("2.5"))
    with pytest.raises(InputError, match=r"line 1, column ('column)?1"):
        read_square(tmp_path / "matrix.csv")


def test_a_bad_cell_in_the_first_row_is_blamed_and_not_the_corner(tmp_path):
    text = FORMS["bare"](pd.DataFrame(MATRICES["decaying"]))
    (tmp_path / "matrix.csv").write_text(text.replace(",1.5,", ",#DIV/0!,", 1))
    with pytest.raises(InputError, match="line 1, column 'column2': '#DIV/0!'"):
        read_square(tmp_path / "matrix.csv")


def test_labels_do_not_stand_in_for_a_lost_column(tmp_path):
    (tmp_path / "matrix.csv").write_text(FORMS["named rows"](pd.DataFrame(MATRICES["decaying"][:, 1:])))
    with pytest.raises(InputError, match="6 rows and 5 columns"):
        read_square(tmp_path / "matrix.csv")


@pytest.mark.parametrize("part", [np.s_[1:], np.s_[:, 1:]])
def test_a_lost_row_or_column_is_no_label(part, tmp_path):
    np.savetxt(tmp_path / "matrix.txt", MATRICES["decaying"][part])
    with pytest.raises(InputError, match="must be square"):
        read_square(tmp_path / "matrix.txt")
