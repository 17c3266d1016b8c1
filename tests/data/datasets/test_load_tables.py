import json
import re

import numpy as np
import pandas as pd
import pytest

from misspec import InputError, MisspecWarning
from misspec.data import load

PLANTS = pd.DataFrame(
    {
        "Height (cm)": np.arange(30) + 0.25,
        "soil": ["sand", "clay"] * 15,
        "species": ["oak", "ash", "elm"] * 10,
        "leaves": np.arange(30) ** 2,
    }
)


@pytest.fixture
def csv(tmp_path):
    def save(table, index=False, **options):
        table.to_csv(tmp_path / "table.csv", index=index, **options)
        return tmp_path / "table.csv"

    return save


def changed(column, row, value):
    table = PLANTS.astype(object)
    table.loc[row, column] = value
    return table


def test_text_becomes_indicators_and_classes(csv):
    dataset = load(csv(PLANTS), target="Species")
    rows = dataset.train.ids
    assert dataset.classes == ("ash", "elm", "oak") and not dataset.has_images
    assert np.array_equal(dataset.train.inputs, np.column_stack([rows + 0.25, rows % 2, 1 - rows % 2, rows**2]))
    assert [dataset.classes[index] for index in dataset.train.targets] == PLANTS.species[rows].tolist()
    assert load(csv(PLANTS, sep=";", decimal=","), target="species").train.digest() == dataset.train.digest()


def test_regression_on_one_column_or_several(csv):
    one = load(csv(PLANTS), target="height", ignore=["soil", "species"])
    assert one.classes is None and np.array_equal(one.test.targets, one.test.ids + 0.25) and one.input_shape == (1,)
    assert load(**one.recipe).test.digest() == one.test.digest()
    assert load(csv(PLANTS), target=["height", "leaves"]).test.targets.shape == (6, 2)


def test_new_rows_are_matched_by_name(csv):
    layout = json.loads(json.dumps(load(csv(PLANTS), target="species").layout))
    new = pd.DataFrame({"note": ["a", "b"], "LEAVES": [4, 5], "Soil": ["sand", "sand"], "height (cm)": [1.5, 2.5]})
    for table in (new, new.assign(species=None)):
        rows = load(csv(table), like=layout).test
        assert rows.inputs.tolist() == [[1.5, 0, 1, 4], [2.5, 0, 1, 5]] and rows.targets is None
    assert load(csv(new.assign(species="oak")), like=layout).test.targets.tolist() == [2, 2]
    with pytest.warns(MisspecWarning, match="column 'Soil': 1 of 2 rows hold a category that training did not, 'peat'"):
        rows = load(csv(new.assign(Soil=["sand", "peat"])), like=layout).test
    np.testing.assert_array_equal(rows.inputs, [[1.5, 0, 1, 4], [2.5, np.nan, np.nan, 5]])
    with pytest.raises(InputError, match="no column 'leaves'"):
        load(csv(new.drop(columns="LEAVES")), like=layout)
    with pytest.raises(InputError, match="is a table, but the model was trained on images"):
        load(csv(new), like=load("digits").layout)


def test_gaps_are_counted_and_become_nan(csv):
    table = changed("leaves", [4, 5], None)
    table.loc[5, "soil"] = None
    with pytest.warns(MisspecWarning, match=r"3 gaps \(2 in 'leaves', 1 in 'soil'\)"):
        rows = load(csv(table), target="species", test=0, validation=0).train.inputs
    np.testing.assert_array_equal(rows[3:6], [[3.25, 1, 0, 9], [4.25, 0, 1, np.nan], [5.25, np.nan, np.nan, np.nan]])


def test_numeric_classes_match_however_they_are_written(csv):
    layout = load(csv(PLANTS.assign(species=[1, 2, 5] * 10)), target="species").layout
    assert load(csv(PLANTS[:2].assign(species=[5.0, 2.0])), like=layout).test.targets.tolist() == [2, 1]


def test_spellings_of_one_category(csv):
    accented = load(csv(PLANTS.assign(soil=["gr\u00e8s", "gre\u0300s", "clay"] * 10)), target="species")
    assert accented.input_shape == (4,)
    shouted = load(csv(PLANTS[:1].assign(soil="GRÈS", species="Elm")), like=accented.layout).test
    assert shouted.inputs.tolist() == [[0.25, 0, 1, 0]] and shouted.targets.tolist() == [1]
    with pytest.warns(MisspecWarning, match="column 'soil': 'Sand', 'sand' count as different"):
        assert load(csv(changed("soil", 0, "Sand")), target="species").input_shape == (5,)
    with pytest.warns(MisspecWarning, match="classes: 'oak', 'oak.' count as different"):
        load(csv(changed("species", 0, "oak.")), target="species")


@pytest.mark.parametrize("dress", ["({})", "{}-", "{} cm", "${}", "{}%"])
def test_a_quantity_in_a_dress_does_not_become_classes_unasked(csv, dress):
    heights = [dress.format(height) if row % 2 else height for row, height in enumerate(PLANTS["Height (cm)"])]
    path = csv(pd.concat([PLANTS.assign(**{"Height (cm)": heights})] * 5))
    with pytest.raises(InputError, match=rf"line 3, column 'Height \(cm\)': '{re.escape(heights[1])}' is not a number"):
        load(path, target="height")
    assert len(load(path, target="height", task="classification", validation=0, test=0).classes) == 30
    with pytest.warns(MisspecWarning, match="taken as 30 categories, since .* is not a number"):
        load(path, target="species")


@pytest.mark.parametrize("labels", [[f"{n}A" for n in range(30)], ["36 months", "60 months"] * 15])
def test_codes_and_a_few_quantities_stay_classes(csv, labels):
    assert set(load(csv(pd.concat([PLANTS.assign(tag=labels)] * 10)), target="tag").classes) == set(labels)


def test_row_names_are_no_input(csv):
    with pytest.warns(MisspecWarning, match="left out as row names"):
        assert load(csv(PLANTS, index=True), target="species").input_shape == (4,)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (PLANTS, {}, "name the target column"),
        (PLANTS, {"target": "specie"}, "Did you mean 'species'"),
        (PLANTS, {"target": "species", "task": "regression"}, "line 2, column 'species'"),
        (PLANTS[["leaves"]], {"target": "leaves"}, "no column left"),
        (changed("leaves", 4, "many"), {"target": "species"}, "line 6, column 'leaves': 'many'"),
        (changed("leaves", 4, "many"), {"target": "leaves"}, "line 6, column 'leaves': 'many'"),
        (changed("leaves", 4, None), {"target": "leaves"}, "line 6, column 'leaves'.*missing"),
        (changed("species", 4, None), {"target": "species"}, "line 6, column 'species'.*missing"),
        (PLANTS.assign(tag=[f"p{i}" for i in range(30)]), {"target": "species"}, "'tag' is text with 30 .*--ignore"),
    ],
)
def test_bad_tables_are_named(csv, table, options, message):
    with pytest.raises(InputError, match=message):
        load(csv(table), **options)


def test_a_real_table_without_header(shared):
    path = shared / "data/uci/yacht.txt"
    train = load(path, target="column7").train
    assert np.array_equal(np.column_stack([train.inputs, train.targets]), np.loadtxt(path)[train.ids])


@pytest.mark.filterwarnings("ignore::misspec.MisspecWarning")
def test_dates_in_a_compressed_table_keep_their_origin(tmp_path):
    table = pd.DataFrame({"day": pd.date_range("2024-03-01", periods=30), "kind": ["07", "08"] * 15})
    table.to_csv(tmp_path / "all.csv.gz", index=False)
    table[20:22].to_csv(tmp_path / "late.csv.zip", index=False)
    dataset = load(tmp_path / "all.csv.gz", target="kind", task="classification", validation=0, test=0)
    assert sorted(dataset.train.inputs[:, 0]) == list(range(1, 31))
    assert dataset.classes == ("07", "08") and "day is in days since 2024-02-29" in dataset.warnings[0]
    for classes in (["07", "08"], ["7", "8"]):
        late = load(tmp_path / "late.csv.zip", like={**dataset.layout, "classes": classes}).test
        assert (late.inputs[:, 0].tolist(), late.targets.tolist()) == ([21, 22], [0, 1])
