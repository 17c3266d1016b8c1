"""A study file, checked and multiplied out into settings."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from misspec._errors import InputError
from misspec._files import path_from, read_toml, validated
from misspec.data.datasets import canonical
from misspec.nn import Recipe
from misspec.study.results import ALTERNATIVES
from misspec.study.running._measures import EvaluationOptions

MAX_RUNS = 100_000
_VERSION = 1
_OBJECTIVES = ["vi", "baseline", "ml"]
_Strict = ConfigDict(frozen=True, extra="forbid")


class StudyHeader(BaseModel):
    """What holds for the whole study."""

    model_config = _Strict

    format_version: Annotated[int, Field(ge=1, strict=True)] = _VERSION
    title: str | None = None
    seeds: Annotated[int, Field(ge=1, le=MAX_RUNS, strict=True)] = 10
    test: Literal["signed-rank", "rank-sum"] = "signed-rank"
    c: Annotated[float, Field(gt=0, allow_inf_nan=False)] = 0.5
    threads: Annotated[int, Field(ge=1, le=1024, strict=True)] = 1
    variants: Annotated[list[dict[str, Any]], Field(min_length=1)] = [{}]


class DataSource(BaseModel):
    """The arguments of `misspec.data.load`, and a name for reports."""

    model_config = _Strict

    source: Annotated[str, Field(min_length=1)]
    name: str | None = None
    target: str | tuple[str, ...] | None = None
    task: str | None = None
    ignore: str | tuple[str, ...] | None = None
    image_size: int | tuple[int, int] | None = None
    validation: float | None = None
    test: float | None = None
    columns: tuple[str, ...] | None = None
    decimal: str | None = None
    separator: str | None = None
    sheet: str | None = None
    header: int | None = None
    dates: str | None = None


class _Measured(EvaluationOptions):
    ood: str | tuple[str, ...] = ()


@dataclass(frozen=True)
class Setting:
    """Everything but the objective and the seed: what one row of the results holds fixed."""

    source: DataSource
    recipe: Recipe
    objectives: tuple[str, ...]
    options: EvaluationOptions
    ood: tuple[str, ...]


def read_plan(path: Path, changes: Mapping[str, Any]) -> tuple[StudyHeader, list[Setting]]:
    """``changes`` holds the ``data``, ``seeds``, ``epochs`` and ``examples`` that replace the file's."""
    fields = read_toml(path) | {key: changes[key] for key in ["seeds"] if key in changes}
    if isinstance(version := fields.get("format_version"), int) and version > _VERSION:
        raise InputError(f"{path} has format version {version}, and this misspec reads up to 1. Upgrade misspec.")
    header = validated(StudyHeader, {key: fields.pop(key) for key in StudyHeader.model_fields if key in fields}, path)
    settings: list[Setting] = []
    for number, variant in enumerate(header.variants, 1):
        place = f"{path}, variant {number}" if variant else str(path)
        settings += _multiplied(fields | variant, changes, path.parent, place, MAX_RUNS // header.seeds)
        if sum(len(setting.objectives) for setting in settings) * header.seeds > MAX_RUNS:
            raise _too_large(place)
    if "data" in changes:
        settings = _with_data(settings, changes["data"], path)
    merged: dict[tuple[DataSource, Recipe], Setting] = {}
    for setting in settings:
        if merged.setdefault((setting.source, setting.recipe), setting) != setting:
            raise InputError(f"{path}: two variants train the same networks, but differ in objective or evaluate.")
    return header, list(merged.values())


def _multiplied(fields: dict[str, Any], changes: Mapping[str, Any], home: Path, place: str, most: int) -> list[Setting]:
    if "seed" in fields:
        raise InputError(f"{place}: seed: give their number as seeds = 10, and the first with --seed.")
    if "data" not in fields and "data" not in changes:
        raise InputError(f'{place}: data is missing. Add a line such as data = "digits" above any [table].')
    table = fields.pop("evaluate", {})
    if not isinstance(table, dict):
        raise InputError(f"{place}: evaluate must be a table, begun by the line [evaluate].")
    table = table | {key: changes[key] for key in ["examples"] if key in changes}
    measured = validated(_Measured, table, f"{place}, [evaluate]")
    options = EvaluationOptions(**measured.model_dump(exclude={"ood"}))
    ood = tuple(_located(name, home) for name in ([measured.ood] if isinstance(measured.ood, str) else measured.ood))

    if "edition" in fields:
        raise InputError(f"{place}: edition: a study keeps the one that its folder began with. Leave it out.")
    rivals = fields.pop("alternatives", False)
    if not isinstance(rivals, bool):
        raise InputError(f"{place}: alternatives must be true or false. To add only some, name them in objective.")
    fields = {"data": changes.get("data"), "objective": _OBJECTIVES} | fields
    fields |= {key: changes[key] for key in ["epochs"] if key in changes}
    axes = {key: _values(key, value, place) for key, value in fields.items()}
    if math.prod(map(len, axes.values())) > most:
        raise _too_large(place)
    objectives = [validated(Recipe, {"objective": name}, place).objective for name in axes.pop("objective")]
    objectives += list(ALTERNATIVES) * rivals  # type: ignore[arg-type]
    sources = [
        validated(DataSource, entry if isinstance(entry, dict) else {"source": entry}, f"{place}, data")
        for entry in axes.pop("data")
    ]
    if "backbone" in axes:
        axes["backbone"] = [_folder_or_name(backbone, home) for backbone in axes["backbone"]]
    recipes = [validated(Recipe, dict(zip(axes, row, strict=True)), place) for row in itertools.product(*axes.values())]
    located = [source.model_copy(update={"source": _located(source.source, home)}) for source in sources]
    return [
        Setting(source, recipe, tuple(dict.fromkeys(objectives)), options, ood)
        for source in located
        for recipe in recipes
    ]


def _values(key: str, value: Any, place: str) -> list[Any]:
    """A list holds values to try in turn; ``hidden``, being a list already, takes a list of lists."""
    if not isinstance(value, list) or (key == "hidden" and not any(isinstance(item, list) for item in value)):
        return [value]
    if not value:
        raise InputError(f"{place}: {key} is an empty list. Give at least one value.")
    return value


def _located(source: str, home: Path) -> str:
    return canonical(source) or str(path_from(home, source).resolve())


def _folder_or_name(backbone: Any, home: Path) -> Any:
    folder = path_from(home, str(backbone))
    return str(folder.resolve()) if backbone and folder.is_dir() else backbone


def _with_data(settings: list[Setting], data: str, path: Path) -> list[Setting]:
    if len({setting.source.source for setting in settings}) > 1:
        raise InputError(f"{path} names several data sets, so one path cannot replace them. Edit the file instead.")
    update = {"source": _located(data, Path())}
    return [replace(setting, source=setting.source.model_copy(update=update)) for setting in settings]


def _too_large(place: str) -> InputError:
    return InputError(f"{place}: the lists and seeds multiply to more than the limit of {MAX_RUNS:,} runs.")


def names(settings: list[Setting], data_names: Mapping[DataSource, str]) -> list[tuple[str, str]]:
    """For each setting, its data and network, and its λ and prior. Other fields are named only where they differ."""
    dumps = [setting.source.model_dump(exclude={"name"}) | setting.recipe.model_dump() for setting in settings]
    stems = [
        f"{data_names[setting.source]}, {setting.recipe.architecture}"
        + ", matrix-normal" * (setting.recipe.posterior == "matrix-normal")
        for setting in settings
    ]
    varied: dict[str, set[str]] = {stem: set() for stem in stems}
    firsts: dict[str, dict[str, Any]] = {}
    for stem, dump in zip(stems, dumps, strict=True):
        varied[stem] |= {key for key, value in firsts.setdefault(stem, dump).items() if dump[key] != value}
    named = []
    for stem, dump in zip(stems, dumps, strict=True):
        others = [f"{key} = {_shown(dump[key])}" for key in dump if key in varied[stem] - {"kl_weight", "prior_std"}]
        weight = "λ chosen" if dump["kl_weight"] is None else f"λ = {_shown(dump['kl_weight'])}"
        prior = f", prior sd {_shown(dump['prior_std'])}" * ("prior_std" in varied[stem] or dump["prior_std"] != 1)
        named.append((", ".join([stem, *others]), weight + prior))
    return named


def _shown(value: object) -> str:
    if isinstance(value, tuple):
        return "-".join(map(_shown, value)) or "none"
    return "default" if value is None else str(value).removesuffix(".0")
