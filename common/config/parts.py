"""Classes of the user's own, which a setting names as `module:Class`."""

import importlib
import sys
from collections.abc import Iterable
from typing import TypeVar

from common.errors import UserError

Part = TypeVar("Part")


def import_modules(modules: Iterable[str]) -> None:
    """For those that the user named on the command line."""
    for module in modules:
        try:
            importlib.import_module(module)
        except (ImportError, ValueError, TypeError) as error:
            raise UserError(
                f"Cannot import {module} ({error}). Run from its folder, or set PYTHONPATH."
            ) from error


def find(name: str, base: type[Part]) -> type[Part]:
    """Imports nothing, since the name may come from someone else's model, and importing runs code."""
    module, _, attribute = name.partition(":")
    if module not in sys.modules:
        raise UserError(
            f"{name} is not part of optotype. If you trust that module, add --import={module} to the command "
            "or, in Python, import it first."
        )
    part = vars(sys.modules[module]).get(attribute)
    if not (isinstance(part, type) and issubclass(part, base)):
        raise UserError(f"{name} is not a subclass of {base.__module__}.{base.__name__}.")
    return part
