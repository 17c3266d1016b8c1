"""The table of named models, and of their sets."""

import re
import tomllib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from typing import Any

from misspec._errors import InputError
from misspec.curves.formulas import Formula
from misspec.data.tables import folded
from misspec.fitting import suggestion


@dataclass(frozen=True)
class Entry:
    """One row of ``catalogue.toml``, which explains the fields."""

    formula: str
    linear: Sequence[str] = ()
    scan: Mapping[str, Any] = field(default_factory=dict)
    after: str | None = None
    needs: str | None = None
    counts: bool = False
    bounds: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    derived: Mapping[str, str] = field(default_factory=dict)
    noise: str | None = None
    df: str | None = None
    zeros: str | None = None

    @property
    def parameters(self) -> tuple[str, ...]:
        names = (*Formula(self.formula, "The formula").names, *self.scan)
        return tuple(name for name in dict.fromkeys(names) if name not in ("x", "dx", "pi"))

    @property
    def has_input(self) -> bool:
        return bool({"x", "dx"} & set(Formula(self.formula, "The formula").names))


_TABLE = tomllib.loads(files("misspec.curves.named").joinpath("catalogue.toml").read_text(encoding="utf-8"))
MODELS = {name: Entry(**fields) for name, fields in _TABLE["models"].items()}
SETS: dict[str, list[str]] = _TABLE["sets"]


class Named(str):
    """The name of a model, even if a column has that name too."""

    __slots__ = ()


def entry_of(formula: object, taken: Collection[str] = ()) -> Entry | None:
    """The model that ``formula`` names, unless it makes sense as a formula of the ``taken`` names."""
    if not isinstance(formula, str) or (entry := MODELS.get(_spelt(formula))) is None:
        return None
    known = {folded(re.split(r"[(\[]", name)[0]) for name in taken}
    is_formula = all(part.isdecimal() or folded(part) in known for part in formula.split("-"))
    return None if is_formula and not isinstance(formula, Named) else entry


def members(names: str | Sequence[str]) -> list[Named]:
    """The models of sets and single models, given as a list or with commas between them."""
    found = []
    for name in map(_spelt, (names if isinstance(names, str) else ",".join(names)).split(",")):
        if name not in SETS and name not in MODELS:
            raise InputError(
                f"There is no named model or set {name!r}.{suggestion(name, [*SETS, *MODELS])} "
                f"The sets are {', '.join(SETS)}; `misspec models` lists their models."
            )
        found += SETS.get(name, [name])
    return [Named(name) for name in dict.fromkeys(found)]


def _spelt(name: str) -> str:
    return "-".join(name.casefold().replace("_", " ").split())
