"""Settings as a models file spells them."""

import json
import math
import numbers
import re
from collections.abc import Mapping
from typing import Any


def spelt(value: Any) -> str | None:
    """As a TOML value, or None if it holds something that only Python can, such as a function."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, numbers.Real):
        return repr(float(value)).removesuffix(".0") if math.isfinite(value) else str(float(value))
    if isinstance(value, str):
        return f"'{value}'" if value.isprintable() and "'" not in value else json.dumps(value, ensure_ascii=False)
    if isinstance(value, Mapping):
        pairs = [(key(name), spelt(each)) for name, each in value.items()]
        return None if any(text is None for _, text in pairs) else f"{{ {', '.join(f'{k} = {v}' for k, v in pairs)} }}"
    if isinstance(value, list | tuple):
        items = list(map(spelt, value))
        return None if None in items else f"[{', '.join(map(str, items))}]"
    return None


def key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else json.dumps(name, ensure_ascii=False)


def model_table(name: str, settings: Mapping[str, Any]) -> str:
    lines = [f"[models.{key(name)}]"]
    for setting, value in settings.items():
        text = spelt(value)
        lines.append(f"# {setting} is a Python object, as in the original" if text is None else f"{setting} = {text}")
    return "\n".join(lines)
