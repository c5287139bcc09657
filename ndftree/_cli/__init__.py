"""The command line, which is a thin layer over the library."""

from ._main import main

__all__ = ["main"]
