"""``misspec models``"""

import textwrap
from typing import Annotated, Any

import typer

from misspec.cli._common import JsonOption, show

_USE = """\
x is the input, and dx is x minus its first value if the data lie far from 0, as years do.
Try a set:      misspec compare DATA.csv --x COLUMN --y COLUMN --try growth
Choose models:  misspec compare DATA.csv --x COLUMN --y COLUMN --model logistic --model gompertz"""


def command(
    names: Annotated[list[str] | None, typer.Argument(metavar="[NAME]...", help="Sets or models; all if none.")] = None,
    as_json: JsonOption = False,
) -> None:
    """List the named models, which need no formula or starting values."""
    from misspec.curves.named import MODELS, SETS, members

    lines: list[str] = []
    fields: dict[str, Any] = {"sets": {}, "models": {}}
    for title in names or SETS:
        chosen = members(title)
        if len(chosen) > 1:
            fields["sets"][title] = chosen
            lines.append(title)
        for name in chosen:
            entry = MODELS[name]
            formula = " ".join(entry.formula.split())
            noise = {key: value for key in ("noise", "df", "zeros") if (value := getattr(entry, key))}
            fields["models"][name] = {"formula": formula, "parameters": entry.parameters, "derived": entry.derived}
            fields["models"][name] |= noise
            notes = [f"{key} = {value}" for key, value in noise.items()]
            if names:
                notes += [f"{key} = {value}" for key, value in entry.derived.items()]
            elif entry.derived:
                notes.append(f"gives {', '.join(entry.derived)}")
            lines += textwrap.wrap(f"  {name:<23} {'; '.join([formula, *notes])}", 120, subsequent_indent=" " * 28)
        lines.append("")
    show("\n".join([*lines, _USE]), fields, as_json=as_json)
