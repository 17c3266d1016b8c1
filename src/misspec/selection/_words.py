"""Lists and numbers as they stand in a sentence."""

from collections.abc import Sequence


def listed(names: Sequence[str], *, most: int = 6) -> str:
    shown = [*names[: most - 1], f"{len(names) - most + 1} others"] if len(names) > most else list(names)
    return shown[0] if len(shown) == 1 else f"{', '.join(shown[:-1])} and {shown[-1]}"


def c_text(c: float) -> str:
    return f"{c:.4g}"
