"""Reading a million rows, beside pandas.read_csv when it is told the file's layout."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from harness import figure, peak_bytes, seconds

from misspec.data import read_table

ROWS = 1_000_000
LAYOUTS = {"commas": {"sep": ",", "decimal": "."}, "semicolons, decimal commas": {"sep": ";", "decimal": ","}}


def main() -> None:
    table = pd.DataFrame(np.random.default_rng(0).normal(50, 20, (ROWS, 5)).round(5), columns=list("abcde"))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        for name, layout in LAYOUTS.items():
            table.to_csv(path, index=False, **layout)
            np.testing.assert_allclose(read_table(path), table, rtol=1e-15)
            ours = seconds(partial(read_table, path), repeats=3)
            theirs = seconds(partial(pd.read_csv, path, **layout), repeats=3)
            print(f"A million rows of five numbers, {path.stat().st_size / 1e6:.0f} MB, with {name}")
            figure("read_table", ours, "s")
            figure("as a multiple of pandas.read_csv", ours / theirs)
            figure("peak of what Python and NumPy allocate", peak_bytes(partial(read_table, path)) / 1e6, "MB")


if __name__ == "__main__":
    main()
