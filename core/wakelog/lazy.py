"""Lets a package import each of its public names only when that is first used."""

import importlib
import sys
from collections.abc import Callable


def on_demand(package: str, names_by_module: dict[str, str]) -> Callable[[str], object]:
    """A module's `__getattr__`. Names are separated by spaces, and modules are within `wakelog`."""
    homes = {name: module for module, names in names_by_module.items() for name in names.split()}

    def imported(name: str) -> object:
        if name not in homes:
            raise AttributeError(f"module '{package}' has no attribute '{name}'")
        value = getattr(importlib.import_module(f"wakelog.{homes[name]}"), name)
        setattr(sys.modules[package], name, value)
        return value

    return imported
