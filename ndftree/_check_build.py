"""Explains why the package cannot be imported from a folder of sources."""

from importlib.util import find_spec
from pathlib import Path

if find_spec("ndftree._core._tree") is None:
    raise ImportError(
        f"{Path(__file__).parent} holds ndftree's sources, which are not compiled. Run "
        "`pip install .` in the clone, and then start Python in another folder."
    )
