"""Namespaces whose members load on first use, so that heavy libraries load only when needed."""

import importlib
import sys
from collections.abc import Callable, Mapping


def lazy_members(package: str, homes: Mapping[str, str]) -> Callable[[str], object]:
    """Make a module ``__getattr__``. ``homes`` maps a name to the submodule that defines it, or that it is."""

    def load(name: str) -> object:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module = importlib.import_module(f"{package}.{homes[name]}")
        member = module if homes[name] == name else getattr(module, name)
        setattr(sys.modules[package], name, member)
        return member

    return load
