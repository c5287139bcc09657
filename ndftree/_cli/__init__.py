"""The command line, which is a thin layer over the library.

`_main` runs one of the `_commands`, and turns any error into a sentence. A command gathers its
files and reading options in a `Data`, lets `_overwriting` check its output, and then hands the work
to `_tables` or `_images`.
"""

from ._main import main

__all__ = ["main"]
