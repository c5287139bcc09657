"""Errors that name their file."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any


class FileError(ValueError):
    """A mistake in a file, which the message names."""


class ColumnErrors(FileError):
    """The first mistake of each column that has any, so that one run shows them all."""

    def __init__(self, path: Path, mistakes: Mapping[str, str], advice: str = "") -> None:
        self.mistakes = dict(mistakes)
        texts = list(mistakes.values())
        if len(texts) > 1:
            places = (text.removeprefix(f"{path}, ").removeprefix(f"{path}: ") for text in texts)
            listed = (f"({number}) {text}" for number, text in enumerate(places, 1))
            texts = [f"{path} has mistakes in {len(texts)} columns:", *listed]
        super().__init__(" ".join([*texts, advice]).rstrip())

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return FileError, (str(self),)


@contextmanager
def decoding(path: Path, kind: str) -> Iterator[None]:
    """Turn whatever a decoder raises for a damaged file into a `FileError`."""
    try:
        yield
    except (FileError, MemoryError, FileNotFoundError, PermissionError, IsADirectoryError):
        raise
    except Exception as error:
        cause = " ".join(str(error).split()).rstrip(".") or type(error).__name__
        raise FileError(f"{path} cannot be read as {kind}: {cause:.200}.") from error


def import_extra(name: str, path: Path) -> Any:
    try:
        return import_module(name)
    except ModuleNotFoundError as error:
        if error.name != name:
            raise
        raise FileError(
            f"{path} needs {name}. Install it with: pip install 'ndftree[volumes]'"
        ) from None


def check_voxels(path: Path, shape: tuple[int, ...], limit: int, advice: str) -> None:
    """Refuse a volume that is too large to unpack at once."""
    if math.prod(shape) > limit:
        raise FileError(
            f"{path} has {math.prod(shape):,} voxels, which is over the limit of {limit:,}: "
            f"{advice}, or raise {option('max_image_pixels')}."
        )


def option(name: str) -> str:
    """Name an option as both the command line and Python spell it."""
    return f"--{name.replace('_', '-')} (in Python, {name})"
