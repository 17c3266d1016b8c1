"""A fit in words."""

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING

from misspec._progress import printable

if TYPE_CHECKING:
    import pandas as pd

_WIDTH = 110


def conclusion(features: "pd.DataFrame", starts: "pd.DataFrame", within: float, fold: float) -> str:
    n_found, n_features = int((starts.circuit != "").sum()), features.shape[1] - 1
    aim = f"within {100 * within:g}% of " + ("the period" if n_features == 1 else f"each of the {n_features} features")
    found = {0: f"No circuit is {aim}.", 1: f"One circuit is {aim}."}.get(
        n_found, f"{n_found} circuits are {aim}, and each pair differs at least {fold:g}-fold in some conductance."
    )
    seconds = starts.seconds.sum()
    cost = f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:.1f} min"
    return (
        f"{found} {(starts.misfit <= within).sum()} of {len(starts)} starts reached the target, "
        f"in {starts.simulations.sum():,} simulations and {cost} of CPU time."
    )


def findings(parameters: "pd.DataFrame", within: float, fold: float) -> list[str]:
    moves = f"moves a feature by over {100 * within:g}%"
    meanings = {
        "pinned": f"Pinned down (halving or doubling one {moves}, and the circuits agree within {fold:g}-fold)",
        "sensitive": f"Sensitive (halving or doubling one {moves}; only more circuits can show that it is pinned)",
        "compensated": "Compensated (each matters, yet the circuits differ, so measuring one would rule some out)",
        "loose": "Loose (the rhythm hardly depends on them, so their fitted values mean little)",
    }
    sentences = []
    for role, meaning in meanings.items():
        chosen = parameters[parameters.role == role].sort_values("effect", ascending=False, kind="stable")
        if len(chosen):
            sentences.append(f"{meaning}: {', '.join(chosen.index)}.")
    if "compensated" in set(parameters.role) and not {"pinned", "sensitive"} & set(parameters.role):
        sentences.insert(0, "The rhythm pins down no parameter by itself.")
    return sentences


def summary(
    headline: str,
    features: "pd.DataFrame",
    values: "pd.DataFrame",
    parameters: "pd.DataFrame",
    sentences: Sequence[str],
    doubts: Sequence[str],
) -> str:
    formats = {name: "{:.3f}".format if name.startswith("phase") else "{:.1f}".format for name in features}
    parts = [_wrapped(headline), features.to_string(formatters=formats | {"misfit": "{:.1%}".format}, na_rep="")]
    if len(values.columns):
        table = values.join(parameters[["unit", "role"]]).rename_axis(None)
        parts.append(table.to_string(float_format="{:.3g}".format))
    parts.append("\n".join(map(_wrapped, sentences)))
    if len(values.columns) > 1:
        advice = (
            "This rhythm cannot choose among the circuits. plan(noise=...) ranks the injected currents that would; "
            "record under the best, and pass candidates(noise, current=...) to misspec.compare."
        )
        parts.append(_wrapped(advice))
    parts.append("\n".join(_wrapped(f"Warning: {doubt}") for doubt in doubts))
    return printable("\n\n".join(filter(None, parts)))


def _wrapped(text: str) -> str:
    return textwrap.fill(text, _WIDTH, subsequent_indent="  ", break_on_hyphens=False)
