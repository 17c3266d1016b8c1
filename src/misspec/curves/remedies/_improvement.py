"""What `Fits.improve` tried, and what came of it."""

import textwrap
from dataclasses import asdict, dataclass
from typing import Any

from misspec._progress import printable

SAME_DATA = (
    "The improved rivals were chosen on the same data that score them, so their lead is somewhat flattered. "
    "Confirm it on new data."
)


@dataclass(frozen=True)
class Trial:
    """One remedy, applied to the model ``base``. ``gain`` is in held-out nats or, after a ``failure``, None."""

    name: str
    base: str
    kind: str
    change: str
    gain: float | None
    failure: str | None = None
    toml: str | None = None


@dataclass(frozen=True, repr=False)
class Improvement:
    """The remedies that were tried on ``model``. Those with ``toml`` were entered as rivals."""

    model: str
    trials: tuple[Trial, ...]
    _found_fault: bool

    @property
    def entered(self) -> tuple[str, ...]:
        """The names of the new rivals."""
        return tuple(trial.name for trial in self.trials if trial.toml)

    @property
    def toml(self) -> str:
        """Their settings, to paste into a models file."""
        return "\n\n".join(trial.toml for trial in self.trials if trial.toml)

    def to_dict(self) -> dict[str, Any]:
        """Plain values, as ``misspec compare --improve --json`` prints them under ``"improve"``."""
        return {
            "model": self.model,
            "entered": list(self.entered),
            "trials": list(map(asdict, self.trials)),
            "toml": self.toml,
            "note": SAME_DATA if self.entered else None,
        }

    def __str__(self) -> str:
        if not self.trials:
            reason = "no setting mends what its check found" if self._found_fault else "its check found nothing wrong"
            return printable(f"There is nothing to try on {self.model}: {reason}.")
        lines = [f"Remedies tried on {self.model}, with the held-out log likelihood that each gained:"]
        for trial in self.trials:
            outcome = f"failed: {trial.failure}" if trial.gain is None else f"{trial.gain:+,.1f} nats"
            outcome += f", entered as {trial.name}" if trial.toml else ""
            on = "" if trial.base == self.model else f" on {trial.base}"
            line = f"{trial.kind}{on}: {trial.change}: {outcome}"
            lines.append(
                textwrap.fill(line, 100, initial_indent="  ", subsequent_indent=" " * 6, break_on_hyphens=False)
            )
        if self.entered:
            lines += [
                "They were chosen on the same data. To keep them, paste this into the models file:",
                "",
                self.toml,
            ]
        else:
            lines.append("None helped enough to be entered as a rival.")
        return printable("\n".join(lines))

    __repr__ = __str__
