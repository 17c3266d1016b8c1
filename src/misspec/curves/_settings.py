"""The fields of a `Curve`, which documents them. Whatever reads a curve without fitting it needs no more."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, MISSING, dataclass, field, fields, replace
from typing import Any, Self, TypeVar

from misspec.laws import Law


@dataclass(frozen=True, eq=False)
class Settings:
    formula: str | Callable[..., Any]
    _: KW_ONLY
    y: str | Sequence[str]
    start: Mapping[str, Any] = field(default_factory=dict)
    bounds: Mapping[str, tuple[float | None, float | None]] = field(default_factory=dict)
    constants: Mapping[str, float] = field(default_factory=dict)
    noise: str | Law = "gaussian"
    sigma: float | str | Callable[..., Any] | None = None
    df: float | str = 4.0
    prior: Mapping[str, Any] = field(default_factory=dict)
    per: Mapping[str, str] = field(default_factory=dict)
    let: Mapping[str, str | float] = field(default_factory=dict)
    time: str | None = None
    rates: Mapping[str, str | float] = field(default_factory=dict)
    initial: Mapping[str, str | float] = field(default_factory=dict)
    x: str | None = None
    shape: float | str | Callable[..., Any] | None = None
    trials: int | str | None = None
    zeros: float | str | Callable[..., Any] | None = None
    hurdle: float | str | Callable[..., Any] | None = None
    censored: str | None = None
    censored_below: str | None = None
    random: Mapping[str, str | Sequence[str]] = field(default_factory=dict)
    random_correlated: bool = True
    correlation: str | None = None
    covariance: Any = None
    x_sigma: Mapping[str, float | str] = field(default_factory=dict)
    derived: Mapping[str, str] = field(default_factory=dict)

    @property
    def settings(self) -> dict[str, Any]:
        """The arguments that differ from their defaults."""
        given = {}
        for setting in fields(self):
            default = setting.default if setting.default_factory is MISSING else setting.default_factory()
            value = getattr(self, setting.name, None)
            # An array is no default, and cannot be compared with one.
            if setting.init and (getattr(value, "ndim", False) or value != default):
                given[setting.name] = value
        return given

    def replace(self, **settings: Any) -> Self:
        """The same curve with these arguments in place of its own."""
        return replace(self, **settings)


SettingsT = TypeVar("SettingsT", bound=Settings)
