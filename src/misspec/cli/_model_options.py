"""The options that describe formulas and their calibration, and how they become the fields of a TOML file."""

import copy
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from misspec._errors import InputError

ThresholdOption = Annotated[
    float | None, typer.Option("--threshold", help="How sure a rejection must be. [default: 0.95]")
]
ProcessOption = Annotated[
    str | None, typer.Option("--process", metavar="NAME", help="cell-mean or published. [default: cell-mean]")
]
ExperimentsOption = Annotated[
    int | None, typer.Option("--experiments", metavar="N", min=1, help="Replications that calibrate c. [default: 1024]")
]
CheckpointOption = Annotated[
    Path | None,
    typer.Option("--checkpoint", metavar="FOLDER", file_okay=False, help="Keep finished replications here, to resume."),
]

# Option: the field that it sets, and an example.
_BY_PARAMETER = {
    "start": ("start", "T=3"),
    "constant": ("constants", "k=1.38e-23"),
    "bounds": ("bounds", "T=0:10"),
    "prior": ("prior", "T=uniform(1,5)"),
    "per": ("per", "Vm=state"),
}
_BARE_NAME = r"\s*[^\W\d][\w.-]*\s*"
_BY_MODEL = ("noise", "sigma", "df")


def given(**options: Any) -> dict[str, Any]:
    """The options that were set."""
    return {name: value for name, value in options.items() if value is not None and value is not False}


def number(text: str, option: str) -> float:
    """A decimal, or a fraction such as 1/16."""
    top, slash, bottom = text.partition("/")
    try:
        return float(top) / float(bottom) if slash else float(top)
    except (ValueError, ZeroDivisionError):
        raise InputError(f"{option}: {text!r} is not a number.") from None


def with_options(fields: Mapping[str, Any], options: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of a file, if any, with the options of ``misspec compare`` in their place."""
    fields, options = copy.deepcopy(dict(fields)), dict(options)
    for text in options.pop("model", ()):
        named = re.fullmatch(r"([^=<>!]+)=(?!=)(.*)", text, re.DOTALL)
        name, formula = (named[1].strip(), named[2]) if named else (text.strip(), text)
        if name in _section(fields, "models"):
            raise InputError(f"--model: two models are named {name!r}. Write each as NAME=FORMULA, with its own name.")
        fields["models"][name] = {"formula": formula}
    if "try" in options:
        options["try"] = ",".join(options["try"])
    models = fields["models"] if isinstance(fields.get("models"), dict) else {}
    for text in options.pop("set", ()):
        _set(fields, models, text)

    for option in _BY_MODEL:
        for text in options.pop(option, ()):
            name, equals, value = (part.strip() for part in text.partition("="))
            if equals and name in models:
                _section(models, name)[option] = value
            else:
                fields[option] = text
    for option, (setting, _) in _BY_PARAMETER.items():
        # Values for all models go first, so that they never displace one given for a single model.
        for key, value in sorted(_assignments(option, options.pop(option, ())), key=lambda pair: "." in pair[0]):
            name, _, parameter = key.rpartition(".")
            if name in models:
                _section(_section(models, name), setting)[parameter] = value
            else:
                _section(fields, setting)[key] = value
                for name in models:
                    _section(_section(models, name), setting).pop(key, None)
    return fields | options


def _set(fields: dict[str, Any], models: dict[str, Any], text: str) -> None:
    """Any setting of the file, as [MODEL.]SETTING[.NAME]=VALUE."""
    path, equals, value = (part.strip() for part in text.partition("="))
    if not (path and equals and value):
        raise InputError(f"--set: cannot read {text!r}. Write it as in --set trials=n or --set 'sir.rates.I=-g*I'")
    model = max((name for name in models if path.startswith(f"{name}.")), key=len, default=None)
    if model is not None:
        fields, path = _section(models, model), path[len(model) + 1 :]
    setting, dot, name = path.partition(".")
    try:
        parsed = tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:  # Text needs no quotes here.
        parsed = value
    (_section(fields, setting) if dot else fields)[name if dot else setting] = parsed


def _assignments(option: str, texts: Sequence[str]) -> Iterator[tuple[str, Any]]:
    # A comma starts a new assignment only where a name and = follow it. In --start, a name may also stand alone.
    comma = r",(?=[^,()]*=)" + rf"|,(?={_BARE_NAME}(?:,|$))" * (option == "start")
    for text in texts:
        for assignment in re.split(comma, text):
            alone = option == "start" and re.fullmatch(_BARE_NAME, assignment)
            key, equals, value = (part.strip() for part in (assignment + "=auto" * bool(alone)).partition("="))
            if not (key and equals and value) or (option == "bounds" and value.count(":") != 1):
                raise InputError(
                    f"--{option}: cannot read {assignment!r}. Write it as in --{option} {_BY_PARAMETER[option][1]}"
                )
            if option == "bounds":
                low, high = value.split(":")
                yield key, (number(low or "-inf", "--bounds"), number(high or "inf", "--bounds"))
            else:
                is_text = option in ("prior", "per") or (option, value) == ("start", "auto")
                yield key, value if is_text else number(value, f"--{option}")


def _section(fields: dict[str, Any], key: str) -> dict[str, Any]:
    if not isinstance(section := fields.setdefault(key, {}), dict):
        raise InputError(f"In the TOML file, {key} must be a table of settings, not {section!r}.")
    return section
