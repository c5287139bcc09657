"""Writes a file whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from ._typing import PathLike


@contextmanager
def replace_atomically(path: PathLike) -> Iterator[Path]:
    """Yield a new, empty file that takes the place of `path` if the block ends without error."""
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise OSError(f"{os.fspath(path)} exists, and is not a regular file.")
    temporary = target.with_name(f".{target.name[:40]}.{secrets.token_hex(4)}.tmp")
    try:
        with open(temporary, "xb") as file:
            yield temporary
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        os.replace(temporary, target)
    except OSError as error:
        if error.filename == str(temporary):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        raise
    finally:
        if temporary.exists():
            temporary.unlink()


@contextmanager
def open_atomically(path: PathLike) -> Iterator[BinaryIO]:
    with replace_atomically(path) as temporary, open(temporary, "wb") as file:
        yield file
