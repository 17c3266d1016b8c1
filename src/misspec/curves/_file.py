"""A problem as a TOML file: a table, rival formulas, and how to score them."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from misspec._checks import Seed, integer
from misspec._errors import InputError
from misspec._files import PathLike, read_toml, validated
from misspec.curves._curve import Curve
from misspec.curves._rivals import Defaults, Fits, fit
from misspec.curves.formulas import Formula, suggestion
from misspec.data import read_table
from misspec.data.tables import folded
from misspec.emd._process import checked_c
from misspec.fitting import Variation, about
from misspec.selection.verdict import checked_threshold

_NOISE_SPELLINGS = {
    "normal": "gaussian",
    "gauss": "gaussian",
    "gaussian": "gaussian",
    "t": "student-t",
    "student": "student-t",
    "studentt": "student-t",
    "poisson": "poisson",
    "lognormal": "log-normal",
}
_REQUIRED = {
    "data": 'Name the table at the top of the file, as in data = "measurements.csv"',
    "y": 'Name the measured column, with y = "..." at the top of the file or with --y',
    "models": "Give each model a table [models.NAME] with a formula, or an option --model NAME=FORMULA",
    "formula": 'Give one, as in formula = "a * x + b"',
}
_SHARED_BY_NAME = ("start", "bounds", "prior")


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
NoiseName = Annotated[str, BeforeValidator(lambda name: _NOISE_SPELLINGS.get(folded(name), name))]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, fields: Any) -> Any:
        if not isinstance(fields, Mapping):
            raise ValueError(f"expected a table of settings, not {fields!r}")
        for key in sorted(fields.keys() - cls.model_fields.keys()):
            if cls is not _Problem and key not in _Shared.model_fields and key in _Problem.model_fields:
                raise ValueError(f"{key!r} belongs at the top of the file, above the first [table]")
            raise ValueError(f"there is no setting {key!r}.{suggestion(key, cls.model_fields)}".removesuffix("."))
        for key, example in _REQUIRED.items():
            if key in cls.model_fields and key not in fields:
                raise ValueError(f"{key} is missing. {example}")
        return fields

    def given(self, *keys: str) -> dict[str, Any]:
        return {key: value for key in keys if (value := getattr(self, key)) is not None}


class _Shared(_Table):
    """What a model may set for itself, or take from the top of the file."""

    noise: NoiseName | None = None
    sigma: Annotated[float | str, BeforeValidator(_number_or_text)] | None = None
    df: Number | None = None
    start: dict[str, Number] = {}
    bounds: dict[str, tuple[Number, Number]] = {}
    constants: dict[str, Number] = {}
    prior: dict[str, Any] = {}


class _Model(_Shared):
    formula: str


class _Calibration(_Table):
    experiments: Count | None = None
    c: list[Number] | None = None
    truths: tuple[str, ...] | None = None
    parameters: Number | None = None
    noise_level: tuple[Number, Number] | None = None
    noise_families: tuple[NoiseName, ...] | None = None
    bias: Number | None = None


class _Problem(_Shared):
    format_version: Annotated[Count, Field(ge=1, le=1)] = 1
    data: str
    test: str | None = None
    columns: list[str] | None = None
    decimal: str | None = None
    separator: str | None = None
    sheet: str | int | None = None
    y: str
    x: str | None = None
    groups: str | None = None
    folds: Count | None = None
    split: str | None = None
    restarts: Count | None = None
    c: Annotated[float | str, BeforeValidator(_c)] | None = None
    threshold: Number | None = None
    process: str | None = None
    n_paths: Count | None = None
    models: dict[str, _Model]
    calibration: _Calibration = _Calibration.model_construct()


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
        if isinstance(fields.get(key), str):
            fields[key] = Path(path).parent / Path(PureWindowsPath(fields[key].strip()).as_posix()).expanduser()
    return fields


def fit_fields(fields: Mapping[str, Any], source: PathLike | None, rng: Seed) -> Fits:
    """Fit the problem that ``fields`` describe. ``source`` is the file that they came from, if any."""
    plain = {key: str(value) if isinstance(value, Path) else value for key, value in fields.items()}
    problem = validated(_Problem, plain, source or "The options")
    with about(source):
        curves = _curves(problem)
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
    reading = problem.given("columns", "decimal", "separator", "sheet")
    table = read_table(problem.data, **reading)
    test = None if problem.test is None else read_table(problem.test, **reading)
    with about(source):
        fits = fit(curves, table, test=test, rng=rng, **problem.given("folds", "split", "groups", "x", "restarts"))
    return replace(
        fits, _defaults=Defaults(problem.given("c", "threshold", "process", "n_paths"), calibrate, variation)
    )


def _curves(problem: _Problem) -> dict[str, Curve]:
    if not problem.models:
        raise InputError("there are no models. Give each a table such as [models.line], with a formula.")
    curves = {}
    for name, own in problem.models.items():
        with about(f"Model {name!r}"):
            curves[name] = _curve(problem, own)
    parameters = {name for curve in curves.values() for name in curve._model.names}
    for setting in _SHARED_BY_NAME:
        for name in getattr(problem, setting).keys() - parameters:
            raise InputError(f"{setting} names {name!r}, which is no model's parameter.{suggestion(name, parameters)}")
    fixed = {name for curve in curves.values() for name in curve.constants}
    for name in problem.constants.keys() - fixed:
        advice = " Take it out of start, or give it as sigma if it is the noise's width." if name in parameters else ""
        raise InputError(f"constants names {name!r}, which no model holds fixed.{advice or suggestion(name, fixed)}")
    return curves


def _curve(problem: _Problem, own: _Model) -> Curve:
    common = problem.noise or "gaussian"
    noise = own.noise or common
    # A sigma in the units of y means nothing to log-normal or Poisson noise, and the reverse.
    inherits = noise == common or {noise, common} == {"gaussian", "student-t"}
    sigma = problem.sigma if own.sigma is None and inherits else own.sigma
    sigma = None if sigma == "fitted" else sigma
    names = set(Formula(own.formula, "The formula").names)
    if isinstance(sigma, str):
        names |= set(Formula(sigma, "sigma").names) - {"mean"}
    start = {name: value for name, value in problem.start.items() if name in names - own.constants.keys()} | own.start
    constants = {name: value for name, value in problem.constants.items() if name in names - own.start.keys()}
    curve = Curve(
        own.formula,
        y=problem.y,
        start=start,
        constants=constants | own.constants,
        noise=noise,
        sigma=sigma,
        **problem.given("df") | own.given("df"),
    )
    for name in own.constants.keys() - names:
        raise InputError(f"constants names {name!r}, which the model does not use.{suggestion(name, names)}")
    shared = {
        setting: {k: v for k, v in getattr(problem, setting).items() if k in curve._model.names} | getattr(own, setting)
        for setting in ("bounds", "prior")
    }
    return replace(curve, **shared)
