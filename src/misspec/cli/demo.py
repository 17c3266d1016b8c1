"""``misspec demo``"""

import textwrap
from importlib import resources
from pathlib import Path
from typing import Annotated

import typer

from misspec._errors import InputError
from misspec._files import write_text
from misspec.cli._common import JsonOption, ReportOption, SeedOption, note, show, write_report

_TABLE = resources.files("misspec.cli") / "el-nino.csv"
_RIVALS = ("constant", "sine", "two-sines")
_QUESTION = (
    "The difference in air pressure between Easter Island and Darwin drives the trade winds. Do 168 monthly "
    "measurements of it hold no cycle, one or two? No starting values are given. The data are from NIST's Statistical "
    "Reference Datasets, after Kahaner, Moler and Nash (1989)."
)
_CYCLES = "The two cycles last {:.1f} and {:.0f} months: they are the year and El Niño."
_REPEAT = f"""To run the first analysis yourself, or to put your own table in its place:

    misspec demo --table el-nino.csv
    misspec compare el-nino.csv --x month --y pressure {" ".join(f"--model {name}" for name in _RIVALS)}"""

TableOption = Annotated[
    Path | None,
    typer.Option("--table", metavar="FILE.csv", dir_okay=False, help="Only save the measurements, to try commands on."),
]


def command(
    report: ReportOption = Path("misspec-demo.html"),
    seed: SeedOption = 0,
    as_json: JsonOption = False,
    table: TableOption = None,
) -> None:
    """Find El Niño in 168 real measurements, offline: fit, verdict, check and report."""
    if table is not None:
        _save(table)
        return

    from misspec.cli._spectra import INTRODUCTION, simulated_cases
    from misspec.curves import Curve, fit
    from misspec.data import read_table

    with resources.as_file(_TABLE) as path:
        fits = fit({name: Curve(name, x="month", y="pressure") for name in _RIVALS}, read_table(path), rng=seed)
    verdict = fits.compare(rng=seed)
    check = fits.check(verdict.best, rng=seed)
    cases = simulated_cases(seed)

    periods = sorted(fits.models["two-sines"].parameters[name] for name in ("period", "period2"))
    outcomes = [textwrap.fill(f"  {case.title}: {case.outcome}.", 100, subsequent_indent="    ") for case in cases]
    parts = {
        "The question": textwrap.fill(_QUESTION, 100),
        "1. Fit": f"{fits}\n\n{_CYCLES.format(*periods)}",
        "2. Verdict": str(verdict),
        "3. Check": str(check),
        "When a lead is not enough": "\n".join([textwrap.fill(INTRODUCTION, 100), *outcomes]),
        "Next": _REPEAT,
    }
    fields = {
        "measured": {**verdict.to_dict(), "fits": fits.to_dict(), "check": check.to_dict()},
        "simulated": True,
        "cases": [{"title": case.title, **case.comparison.to_dict(), "fits": case.fits.to_dict()} for case in cases],
    }
    text = "\n\n".join(f"{heading}\n{'=' * len(heading)}\n{part}" for heading, part in parts.items())
    show(text, fields, as_json=as_json, warnings=dict.fromkeys([*fits.warnings, *verdict.warnings, *check.warnings]))
    write_report(report, verdict, fits, check)


def _save(path: Path) -> None:
    text = _TABLE.read_text(encoding="utf-8")
    if path.exists() and path.read_bytes().splitlines() != text.encode().splitlines():
        raise InputError(f"--table would replace {path}, which holds something else. Give another name.")
    write_text(path, text)
    note(f"Table: {path}")
