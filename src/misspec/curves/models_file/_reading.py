"""A problem as a TOML file: a table, rival formulas, and how to score them."""

import dataclasses
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from misspec._checks import Seed, integer
from misspec._errors import InputError, warn
from misspec._files import PathLike, path_from, read_toml, validated
from misspec.curves._curve import Curve
from misspec.curves._named_sets import suited
from misspec.curves.building import starts_of
from misspec.curves.models_file._sharing import curves_of
from misspec.curves.named import members
from misspec.curves.rivals import Defaults, Fits, fit
from misspec.data.tables import (
    READING_OPTIONS,
    STANDARD_INPUT,
    folded,
    match_column,
    names_in,
    open_table,
    stack_replicates,
)
from misspec.emd import checked_c
from misspec.fitting import Variation, about, suggestion
from misspec.laws import LAWS
from misspec.selection.verdict import checked_threshold

_NOISE_SPELLINGS = {folded(name): name for name in LAWS} | {
    **dict.fromkeys(("normal", "gauss"), "gaussian"),
    **dict.fromkeys(("t", "student"), "student-t"),
    **dict.fromkeys(("negbin", "nbinom"), "negative-binomial"),
}
_REQUIRED = {
    "data": 'Name the table at the top of the file, as in data = "measurements.csv"',
    "y": 'Name the measured column, with y = "..." at the top of the file or with --y',
}
_CURVE_SETTINGS = [setting.name for setting in dataclasses.fields(Curve) if setting.init and setting.name != "y"]


def _number(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError(f"expected a number, not {str(value).lower()}")
    return value


def _number_or_text(value: object) -> object:
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        raise ValueError(f"expected a number or text, not {value!r}")
    try:
        return float(value)
    except ValueError:
        return value


def _c(value: object) -> object:
    if isinstance(value := _number_or_text(value), str) and value.strip().lower() != "auto":
        raise ValueError(f'expected a number or "auto", not {value!r}')
    return "auto" if isinstance(value, str) else value


Number = Annotated[float, BeforeValidator(_number)]
Count = Annotated[int, BeforeValidator(_number)]
NumberOrText = Annotated[float | str, BeforeValidator(_number_or_text)]
NoiseName = Annotated[str, BeforeValidator(lambda name: _NOISE_SPELLINGS.get(folded(name), name))]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, fields: Any) -> Any:
        if not isinstance(fields, Mapping):
            raise ValueError(f"expected a table of settings, not {fields!r}")
        for key in sorted(fields.keys() - cls.keys()):
            if key in _TopTable.keys() - _ModelTable.keys():
                raise ValueError(f"{key!r} belongs at the top of the file, above the first [table]")
            raise ValueError(f"there is no setting {key!r}.{suggestion(key, cls.keys())}".removesuffix("."))
        for key, example in _REQUIRED.items():
            if key in cls.model_fields and key not in fields:
                raise ValueError(f"{key} is missing. {example}")
        return fields

    @classmethod
    def keys(cls) -> set[str]:
        own = {field.alias or name for name, field in cls.model_fields.items()}
        return own.union(_CURVE_SETTINGS) if issubclass(cls, _ModelTable) else own

    def given(self, *keys: str) -> dict[str, Any]:
        return {key: value for key in keys if (value := getattr(self, key)) is not None}


class _ModelTable(_Table):
    """Any setting of `Curve`, which checks it. Those listed here are also read from text, as options give them."""

    model_config = ConfigDict(extra="allow")

    formula: str | None = None
    noise: NoiseName | None = None
    sigma: NumberOrText | None = None
    df: NumberOrText | None = None
    start: Annotated[dict[str, Number], BeforeValidator(starts_of)] | None = None
    bounds: dict[str, tuple[Number, Number]] | None = None
    constants: dict[str, Number] | None = None

    def settings(self) -> dict[str, Any]:
        return {key: value for key, value in self if key in _CURVE_SETTINGS and value is not None}


class _CalibrationTable(_Table):
    experiments: Count | None = None
    c: list[Number] | None = None
    truths: tuple[str, ...] | None = None
    parameters: Number | None = None
    noise_level: tuple[Number, Number] | None = None
    noise_families: tuple[NoiseName, ...] | None = None
    bias: Number | None = None


class _TopTable(_ModelTable):
    format_version: Annotated[Count, Field(ge=1, le=1)] = 1
    data: str
    test: str | None = None
    columns: list[str] | None = None
    decimal: str | None = None
    separator: str | None = None
    sheet: str | int | None = None
    header: Count | None = None
    dates: str | None = None
    y: str | list[str]
    x: str | None = None
    groups: str | None = None
    replications: str | None = None
    folds: Count | None = None
    split: str | None = None
    restarts: Count | None = None
    c: Annotated[float | str, BeforeValidator(_c)] | None = None
    threshold: Number | None = None
    process: str | None = None
    n_paths: Count | None = None
    models: dict[str, _ModelTable] = {}
    sets: str | list[str] | None = Field(None, alias="try")
    calibration: _CalibrationTable = _CalibrationTable.model_construct()


def fit_file(path: PathLike, *, rng: Seed = None, **settings: Any) -> Fits:
    """Fit the rival formulas of a TOML file to its table, as ``misspec compare`` does.

    ``settings`` replace those at the top of the file, as in ``fit_file("models.toml", data="run2.csv")``.
    ``fit_file(path).compare()`` is the verdict.
    """
    return fit_fields(read_problem(path) | settings, path, rng)


def read_problem(path: PathLike) -> dict[str, Any]:
    """The file's settings, with its paths made relative to the working folder."""
    fields = read_toml(path)
    if isinstance(version := fields.get("format_version"), int) and version > 1:
        raise InputError(f"{path} has format version {version}, and this misspec reads up to 1. Upgrade misspec.")
    for key in ("data", "test"):
        if isinstance(fields.get(key), str) and fields[key] != STANDARD_INPUT:
            fields[key] = _beside(path, fields[key])
    return fields


def _beside(file: PathLike, name: str) -> Path:
    return path_from(Path(file).parent, name)


def fit_fields(fields: Mapping[str, Any], source: PathLike | None, rng: Seed) -> Fits:
    """Fit the problem that ``fields`` describe. ``source`` is the file that they came from, if any."""
    plain = {key: str(value) if isinstance(value, Path) else value for key, value in fields.items()}
    problem = validated(_TopTable, plain, source or "The options")
    with about(source):
        settings = problem.calibration
        with about("calibration"):
            variation = Variation(**settings.given(*Variation.__dataclass_fields__))
        if problem.c not in (None, "auto"):
            checked_c(problem.c)
        if problem.threshold is not None:
            checked_threshold(problem.threshold)
        calibrate = settings.given("c")
        if settings.experiments is not None:
            calibrate["n_experiments"] = integer(settings.experiments, "calibration: experiments")
    reading = problem.given(*READING_OPTIONS) | {"expected": names_in(problem.y)}
    table, y = stack_replicates(open_table(problem.data, **reading), problem.y)
    test = None if problem.test is None else stack_replicates(open_table(problem.test, **reading), problem.y)[0]
    with about(source):
        curves, doubts = _curves(problem, table, y, source)
        design = problem.given("folds", "split", "groups", "x", "restarts")
        if problem.x and match_column(table, problem.x) is None and (problem.sets or any(c.x for c in curves.values())):
            del design["x"]  # It is a formula, which only named models take.
        fits = fit(curves, table, test=test, rng=rng, **design)
    defaults = Defaults(problem.given("c", "threshold", "process", "n_paths", "replications"), calibrate, variation)
    return replace(fits, warnings=(*warn(doubts), *fits.warnings), _defaults=defaults)


def _curves(
    problem: _TopTable, table: pd.DataFrame, y: str, source: PathLike | None
) -> tuple[dict[str, Curve], list[str]]:
    """The rivals, and why any of those to try are not among them."""
    top, models = problem.settings(), {name: own.settings() for name, own in problem.models.items()}
    for settings in (top, *models.values()):
        if isinstance(name := settings.get("covariance"), str):
            places = [_beside(source or "", name), _beside(problem.data, name), Path(name)]
            settings["covariance"] = str(next((place for place in places if place.exists()), places[0]))
    tried = [name for name in members(problem.sets) if name not in models] if problem.sets else []
    if not models and not tried:
        raise InputError(
            "there are no models. Give each a table [models.NAME] with a formula, or an option --model NAME=FORMULA; "
            "or name a set, as in --try growth."
        )
    curves = curves_of(top, models | {name: {"formula": name} for name in tried}, y, list(table.columns))
    kept, doubts = suited({name: curves[name] for name in tried}, table) if tried else ({}, [])
    return {name: curves[name] for name in models} | kept, doubts
