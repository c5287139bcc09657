"""Lets a benchmark skip the commits that lack what it measures."""

from pkgutil import resolve_name
from typing import Any


def require(name: str) -> Any:
    """Return the object that "module:attribute" names. Call it in `setup`."""
    try:
        return resolve_name(name)
    except (ImportError, AttributeError) as error:
        raise NotImplementedError(f"{name} is missing") from error  # asv skips it
