"""A change of a curve's settings."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from misspec.curves._settings import SettingsT
from misspec.curves.formulas import symbol_of
from misspec.curves.remedies._toml import spelt
from misspec.fitting import Model
from misspec.selection import listed

_BY_PARAMETER = ("start", "bounds", "prior", "per")


@dataclass(frozen=True)
class Change:
    """New ``settings``, of which None turns one off; the starts of the parameters that they bring; a part of a name."""

    tag: str
    settings: Mapping[str, Any]
    start: Mapping[str, float] = field(default_factory=dict)
    # A long part of the old formula, which a sentence need not repeat.
    elided: str = ""

    def __str__(self) -> str:
        words = listed([f"{name} = {spelt(value)}" for name, value in self.settings.items() if value is not None])
        if self.elided:
            words = f"formula = {spelt(self.settings['formula'].replace(self.elided, '…', 1))}"
        dropped = "".join(f", with no {name}" for name, value in self.settings.items() if value is None)
        starts = listed([f"{name} = {spelt(value)}" for name, value in self.start.items()]) if self.start else ""
        return f"{words}{dropped}{f', starting from {starts}' * bool(starts)}"

    def applied(self, curve: SettingsT, model: Model) -> SettingsT:
        """What the old settings said of parameters that are gone goes too."""
        kept = {
            name for setting, stated in model.arguments.items() if setting not in self.settings for name in stated.names
        }
        kept |= {*model.predictor.names, *(parameter.name for parameter in model.dependence.parameters)}
        for setting in ("sigma", "shape"):
            if setting in model.arguments and model.arguments[setting].text in str(self.settings.get(setting)):
                kept |= set(model.arguments[setting].names)
        if not {"noise", "sigma", "shape"} & self.settings.keys():
            kept |= set(model.fitted.values())
        tables = {
            setting: {name: value for name, value in getattr(curve, setting).items() if symbol_of(name) in kept}
            for setting in _BY_PARAMETER
        }
        tables["start"] |= self.start
        return curve.replace(**tables | dict(self.settings))
