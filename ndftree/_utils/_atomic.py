"""Writes a file or a folder whole or not at all."""

import errno
import os
import secrets
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from ._typing import PathLike


def _beside(target: Path) -> Path:
    return target.with_name(f".{target.name[:40]}.{secrets.token_hex(4)}.tmp")


@contextmanager
def writing(path: PathLike) -> Iterator[None]:
    """Name the file in the error of a full disk, which names none."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) or error.filename:
            raise
        raise OSError(error.errno, os.strerror(error.errno), os.fspath(path)) from error


@contextmanager
def replace_atomically(path: PathLike) -> Iterator[Path]:
    """Yield a new, empty file that takes the place of `path` if the block ends without error."""
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise OSError(f"{os.fspath(path)} exists, and is not a regular file.")
    temporary = _beside(target)
    try:
        with writing(path), open(temporary, "xb") as file:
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
            with suppress(OSError):  # Windows cannot remove a read-only file
                temporary.chmod(stat.S_IWRITE)
            temporary.unlink()


@contextmanager
def open_atomically(path: PathLike) -> Iterator[BinaryIO]:
    with replace_atomically(path) as temporary, open(temporary, "wb") as file:
        yield file


@contextmanager
def replace_folder(path: PathLike) -> Iterator[Path]:
    """Yield a new folder that takes the place of `path`. For a moment neither has the name."""
    target = Path(os.path.realpath(path))
    new, old = _beside(target), _beside(target)
    new.mkdir()
    try:
        with writing(path):
            yield new
        if target.is_dir():
            target.rename(old)
        else:
            target.unlink(missing_ok=True)
        new.rename(target)
        shutil.rmtree(old, ignore_errors=True)
    finally:
        shutil.rmtree(new, ignore_errors=True)
