"""What the drop-ins share."""

import importlib.machinery
import os
import sys
import types
from collections.abc import Mapping
from typing import Any


def configured(options: Mapping[str, Any]) -> dict[str, Any]:
    """A session's options, where DUNNOCK_BACKENDS and DUNNOCK_PRECISION overrule what the program asks for."""
    variables = {name: os.environ.get(f"DUNNOCK_{name.upper()}") for name in ("backends", "precision")}
    return {**options, **{name: value for name, value in variables.items() if value}}


def redirect(modules: Mapping[str, types.ModuleType | None]) -> None:
    """Makes each name import its module, or for None an empty package. A package comes before what is in it."""
    for name, given in modules.items():
        module = given or types.ModuleType(name)
        if given is None:
            module.__spec__, module.__path__ = importlib.machinery.ModuleSpec(name, None, is_package=True), []
        sys.modules[name] = module
        package, _, leaf = name.rpartition(".")
        if package:
            setattr(sys.modules[package], leaf, module)
