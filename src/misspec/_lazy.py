"""Namespaces whose members load on first use, so that heavy libraries load only when needed."""

import importlib
import sys
from collections.abc import Callable, Sequence


def lazy_members(
    package: str, submodules: Sequence[str] = (), **members: Sequence[str]
) -> tuple[Callable[[str], object], Callable[[], list[str]]]:
    """Make a package's ``__getattr__`` and ``__dir__``. Each keyword is a submodule, with the names that it defines."""
    homes = {name: home for home, names in members.items() for name in names}

    def load(name: str) -> object:
        if name in submodules:
            return importlib.import_module(f"{package}.{name}")
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        member = getattr(importlib.import_module(f"{package}.{homes[name]}"), name)
        setattr(sys.modules[package], name, member)
        return member

    return load, lambda: sorted({*sys.modules[package].__all__, *submodules})
