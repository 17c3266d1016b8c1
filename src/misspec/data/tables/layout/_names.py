"""A name of its own for each column."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import pandas as pd

from misspec._errors import InputError
from misspec.data.tables._cells import is_number
from misspec.data.tables.columns import folded
from misspec.data.tables.grids import Row


def name_columns(
    cells: pd.DataFrame, header: Row | None, given: Sequence[str] | None, source: str, doubts: list[str]
) -> tuple[dict[int, str], dict[str, Any]]:
    """A distinct name for each column that has a name or content, by position; and what to remember of the header."""
    found = [" ".join(header.cell(j).split()) if header else "" for j in cells]
    kept = [j for j in cells if found[j] or cells[j].notna().any()]
    names = [found[j] for j in kept]
    if given is not None:
        if len(given) != len(kept):
            raise InputError(
                f"{source}: the option columns gives {len(given)} names, but the table has {len(kept)} columns "
                f"from line {cells.index[0]} on. Name each one, or set the option separator."
            )
        spelling = {folded(name): name for name in given}
        if sorted(spelling) == sorted(map(folded, names)):
            given = [spelling[folded(name)] for name in names]
        elif header:
            doubts.append(
                f"{source}, line {header.line}: the option columns replaces this header ({', '.join(names[:8])}). "
                "Leave the option out to use the file's own names."
            )
        names = list(given)
    counts, distinct, repeated = Counter(names), list[str](), dict[str, list[str]]()
    for place, name in enumerate(names, 1):
        own = name if name and counts[name] == 1 else f"{name} #{place}" if name else f"column{place}"
        while own != name and own in counts:
            own += "'"
        distinct.append(own)
        if name and counts[name] > 1:
            repeated.setdefault(name, []).append(own)
    unnamed = [own for own, name in zip(distinct, names, strict=True) if not name]
    numbered = distinct if any(map(is_number, names)) else []
    return dict(zip(kept, distinct, strict=True)), {"unnamed": unnamed, "repeated": repeated, "numbered": numbered}
