"""Errors that name their file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class FileError(ValueError):
    """A mistake in a file, which the message names."""


@contextmanager
def decoding(path: Path, kind: str) -> Iterator[None]:
    """Decoders raise errors of many types for a damaged file."""
    try:
        yield
    except (FileError, MemoryError, FileNotFoundError, PermissionError, IsADirectoryError):
        raise
    except Exception as error:
        cause = " ".join(str(error).split()).rstrip(".") or type(error).__name__
        raise FileError(f"{path} cannot be read as {kind}: {cause:.200}.") from error


def option(name: str) -> str:
    """Name an option for both of its users."""
    return f"--{name.replace('_', '-')} (in Python, {name})"
