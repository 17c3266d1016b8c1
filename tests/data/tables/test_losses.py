import pytest

from misspec import InputError, MisspecWarning
from misspec.data.tables._losses import read_losses

OBSERVED = "a,b\n0.5,1.5\n0.25,2.5\n0.75,3.5\n"


@pytest.fixture
def read(tmp_path):
    def write_and_read(observed, simulated=OBSERVED, **options):
        (tmp_path / "observed.csv").write_text(observed)
        (tmp_path / "simulated.csv").write_text(simulated)
        losses, groups, _ = read_losses(tmp_path / "observed.csv", tmp_path / "simulated.csv", **options)
        return {name: [each.tolist() for each in pair] for name, pair in losses.items()}, groups

    return write_and_read


@pytest.mark.parametrize(
    "text",
    [
        OBSERVED,
        ",a,b\n0,0.5,1.5\n1,0.25,2.5\n2,0.75,3.5\n",
        ",Unnamed: 0,a,b\n0,0,0.5,1.5\n1,1,0.25,2.5\n2,2,0.75,3.5\n",
        '"","a","b"\n"1",0.5,1.5\n"2",0.25,2.5\n"3",0.75,3.5\n',
        '"";"a";"b"\n"x";0,5;1,5\n"y";0,25;2,5\n"z";0,75;3,5\n',
        '"a" "b"\n"1" 0.5 1.5\n"2" 0.25 2.5\n"3" 0.75 3.5\n',
        "a\tb\n1\t0.5\t1.5\n2\t0.25\t2.5\n3\t0.75\t3.5\n",
        "id,a,b\n11,0.5,1.5\n12,0.25,2.5\n15,0.75,3.5\n",
    ],
)
def test_row_names_are_no_model(read, text):
    assert read(text, text) == ({"a": [[0.5, 0.25, 0.75]] * 2, "b": [[1.5, 2.5, 3.5]] * 2}, None)


def test_columns_pair_by_name_and_simulated_ones_may_end_early(read):
    losses, _ = read(OBSERVED, "B ,A\n1,5\n2,6\n,7\nNA,8\n")
    assert [losses["a"][1], losses["b"][1]] == [[5, 6, 7, 8], [1, 2]]


def test_a_column_of_remarks_is_left_out_with_a_warning(read):
    with pytest.warns(MisspecWarning, match=r"'Remarks' holds no losses.*option groups"):
        assert list(read("a,b,Remarks\n1,2,redone\n3,4,\n")[0]) == ["a", "b"]


def test_groups(read):
    losses, groups = read("Subject,a,b\nx,1,2\nx,3,4\ny,5,6\n", groups="subject")
    assert (list(losses), groups.tolist()) == (["a", "b"], ["x", "x", "y"])


@pytest.mark.parametrize(
    ("observed", "simulated", "message"),
    [
        (OBSERVED, "a,c\n1,2\n", "simulated.csv: there is no column for the model 'b'"),
        (OBSERVED, "a,b,c\n1,2,3\n", "observed.csv: there is no column for the model 'c'"),
        (OBSERVED, "a,b\n1,2\n,3\n4,5\n", "simulated.csv, line 3, column 'a': the value is missing"),
        (OBSERVED, "a,b\n1,\n2,\n", "simulated.csv, line 2, column 'b': the value is missing"),
        ("a,b\n1,2\n3,\n", OBSERVED, "observed.csv, line 3, column 'b': the value is missing"),
        ("1.5,2\n3,4\n", OBSERVED, "the models have no names.*option columns"),
    ],
)
def test_refusals(read, observed, simulated, message):
    with pytest.raises(InputError, match=message):
        read(observed, simulated)


def test_labels_that_stand_in_both_files_are_left_out(read):
    text = "subject,a,b\ns0,1,2\ns1,3,4\n"
    with pytest.warns(MisspecWarning, match="'subject' holds no losses"):
        assert list(read(text, text)[0]) == ["a", "b"]
    with pytest.raises(InputError, match="2 columns are named 'a'"):
        read("a,a,b\n1,2,3\n4,5,6\n")
