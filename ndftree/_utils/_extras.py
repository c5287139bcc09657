"""Imports what only an extra installs."""

from importlib import import_module
from typing import Any


def import_extra(module: str, extra: str, purpose: str) -> Any:
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{purpose} needs {error.name}. Install it with: pip install 'ndftree[{extra}]'",
            name=error.name,
        ) from error
